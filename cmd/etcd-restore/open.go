package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/platform/all"
	"github.com/etcd-restore/etcd-restore/internal/seal"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

// readOptions say how to read a BACKUP or STORE.
type readOptions struct {
	identities []string
	cluster    string
	etcdPrefix string
	store      store.Options
	trust      trustOptions
}

func (o *readOptions) flags() []flag { return append(o.flagsWithoutTrust(), o.trust.flags()...) }

// flagsWithoutTrust are for resume, which trusts the signers that the run's plan showed.
func (o *readOptions) flagsWithoutTrust() []flag {
	return []flag{
		&repeatedFlag{
			Category: storeGroup, Name: "identity", Aliases: []string{"i"}, Destination: &o.identities,
			Usage: "decrypt with the age or SSH private key in `FILE`; can be repeated",
		},
		&cli.StringFlag{
			Category: storeGroup, Name: "etcd-prefix", Destination: &o.etcdPrefix,
			Usage: "in a backup of an etcd that several Kubernetes clusters share, use the cluster under `PREFIX`",
		},
		clusterFlag(&o.cluster), storeTimeoutFlag(&o.store),
	}
}

func (o *readOptions) openOptions(ctx context.Context, in *invocation, waive []string) (backup.OpenOptions, error) {
	var passphrase func(string) (string, error)
	if len(o.identities) > 0 {
		if terminal := in.out.Terminal(in.readsStdin()); terminal != nil {
			passphrase = func(file string) (string, error) { return terminal.Secret(ctx, "Passphrase for "+file) }
		}
	}
	identities, err := seal.ReadIdentities(o.identities, passphrase)
	if err != nil {
		return backup.OpenOptions{}, in.misuse("--identity: %w", err)
	}
	trust, err := o.trust.trust(in)
	if err != nil {
		return backup.OpenOptions{}, err
	}
	trust.AllowUntrusted = slices.Contains(waive, checks.Signer)
	var prefix kube.Prefix
	if o.etcdPrefix != "" {
		prefix = kube.ParsePrefix(o.etcdPrefix)
	}
	return backup.OpenOptions{
		Location: in.argument, Stdin: in.out.Stdin, Store: o.store, Cluster: o.cluster, Prefix: prefix, Identities: identities, Trust: trust,
		Assess: all.Assess, CommandFor: in.commandFor, AllowNoChecksum: slices.Contains(waive, checks.NoChecksum), ReadOnly: in.command.readsObjects,
	}, nil
}

// pointOptions choose a backup by its label, or a point in a change log.
type pointOptions struct {
	at       string
	revision int64
	lineage  string
	label    string
}

func (o *pointOptions) flags() []flag {
	return append([]flag{labelFlag(&o.label)}, inGroup("A point in the change log, in place of a backup",
		&cli.StringFlag{Name: flagAt, Destination: &o.at, Validator: isPoint, Usage: "the data as it was at `TIME`, such as \"2026-03-01 14:05\", \"10m ago\" or latest"},
		&parsedFlag[int64]{Name: flagRevision, Destination: &o.revision, Config: parseRevision, Usage: "the data as it was at etcd's revision `N`"},
		lineageFlag(&o.lineage),
	)...)
}

func lineageFlag(id *string) flag {
	return &cli.StringFlag{
		Name: flagLineage, Destination: id,
		Usage: "look only in the lineage `ID`, if a revision is in several. A lineage is one unbroken part of the change log",
	}
}

// choose adds the choice to open. Only a typed label chooses, since one that the configuration has for backup would lead to older data.
func (o *pointOptions) choose(in *invocation, open *backup.OpenOptions) (err error) {
	switch open.At, err = o.target(in); {
	case err != nil || !in.typed(flagLabel):
	case !open.At.IsSet():
		open.Label = o.label
	default:
		err = in.misuse("--label chooses a backup, and --at or --revision a point in the change log; give one of them")
	}
	return err
}

func (o *pointOptions) target(in *invocation) (changelog.Target, error) {
	t := changelog.Target{Latest: isLatest(o.at), Revision: o.revision, Lineage: o.lineage}
	if at, err := parseTime(o.at); err == nil {
		t.Time = at
	}
	switch {
	case o.at != "" && o.revision != 0:
		return t, in.misuse("give --at or --revision, not both")
	case o.lineage != "" && !t.IsSet():
		return t, in.misuse("--lineage works only with --at or --revision")
	case t.IsSet() && in.argument == "-":
		return t, in.misuse("a change log is in a store, and cannot come from standard input")
	case !t.Time.IsZero():
		in.out.Note("--at %s is %s", o.at, changelog.Time(t.Time))
	}
	return t, nil
}

func isLatest(value string) bool { return value == "latest" || value == "now" }

func isPoint(value string) error {
	if isLatest(value) {
		return nil
	}
	_, err := parseTime(value)
	return err
}

// parseTime also takes a bare "10m", as kubectl's --since does.
func parseTime(value string) (time.Time, error) {
	if t, err := changelog.ParseTime(value+" ago", time.Now()); err == nil {
		return t, nil
	}
	return changelog.ParseTime(value, time.Now())
}

func parseRevision(value string) (int64, error) {
	n, err := strconv.ParseInt(value, 10, 64)
	if err != nil || n < 1 {
		return 0, fmt.Errorf("%q is not a revision", value)
	}
	return n, nil
}

// sourceOptions say which backup a command opens, and how.
type sourceOptions struct {
	waive []string
	read  readOptions
	point pointOptions
}

func (o *sourceOptions) flags() []flag {
	return slices.Concat([]flag{waiveFlag(&o.waive)}, o.read.flags(), o.point.flags())
}

func (o *sourceOptions) openOptions(ctx context.Context, in *invocation) (backup.OpenOptions, error) {
	open, err := o.read.openOptions(ctx, in, o.waive)
	if err == nil {
		err = o.point.choose(in, &open)
	}
	return open, err
}

// open returns a backup that the caller must close.
func (o *sourceOptions) open(ctx context.Context, in *invocation) (*backup.Backup, error) {
	open, err := o.openOptions(ctx, in)
	if err != nil {
		return nil, err
	}
	return backup.Open(ctx, open, in.out)
}
