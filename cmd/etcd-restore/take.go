package main

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/hostfiles"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/platform/all"
	"github.com/etcd-restore/etcd-restore/internal/seal"
	"github.com/etcd-restore/etcd-restore/internal/store"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

// takeOptions are those of the commands that take backups.
type takeOptions struct {
	take        backup.TakeOptions
	recipients  []string
	unencrypted bool
	dryRun      bool
	keyOptions
}

// flags leaves out those of o.etcd, and --to, which each command describes in its own way.
func (o *takeOptions) flags() []flag {
	return append([]flag{
		&repeatedFlag{Name: "recipient", Destination: &o.recipients, Usage: "encrypt to an age or SSH public `KEY`, or to the keys in a file; can be repeated"},
		&cli.BoolFlag{Name: "unencrypted", Destination: &o.unencrypted, Usage: "allow an upload to a bucket with no --recipient, although a backup holds every Secret and the CA keys"},
		o.signKeyFlag(), clusterNameFlag(&o.take.ClusterName),
		&repeatedFlag{Name: "include", Destination: &o.take.Include, Validator: each(isIncludable), Usage: "also keep the file or folder `PATH` from each master, and put it back on a blank host; can be repeated"},
		&cli.BoolFlag{Name: "drill", Destination: &o.take.Drill, Usage: "test the backup before pruning: start etcd on it, and read the stored files back"},
		&durationFlag{
			Name: "stall-timeout", Destination: &o.take.Stall, Value: 30 * time.Second, Config: parseDuration,
			Usage: "abandon a snapshot if etcd sends nothing for `DURATION`",
		},
		storeTimeoutFlag(&o.take.Store), waiveFlag(&o.take.Waive), dryRunFlag(&o.dryRun),
	}, keepFlags(&o.take.Policy)...)
}

func (o *takeOptions) options(ctx context.Context, in *invocation) (take backup.TakeOptions, err error) {
	take = o.take
	take.Tool, take.Assess = currentVersion(), all.Assess
	if len(take.Stores) == 0 {
		return take, in.misuse("say where the backup goes with --to STORE")
	}
	if take.Recipients, err = seal.ParseRecipients(o.recipients); err != nil {
		return take, in.misuse("--recipient: %w", err)
	}
	if i := slices.IndexFunc(take.Stores, store.IsBucket); i >= 0 && len(take.Recipients.Names) == 0 && !o.unencrypted {
		return take, refuseUnencrypted(take.Stores[i])
	}
	if take.Signer, err = o.ownSigner(in); err != nil {
		return take, err
	}
	take.KeyFlags = strings.TrimSpace(in.settings.only(flagSignKey).shellText() + " " + in.etcdFlags())
	take.Access, take.Endpoints, err = o.etcd.mastersOrEndpoints(ctx, in, "")
	return take, err
}

// isIncludable refuses the folders that would take without end to read.
func isIncludable(name string) error {
	switch clean := path.Clean(name); {
	case !path.IsAbs(name):
		return fmt.Errorf("%q is not an absolute path on the masters", name)
	case slices.Contains([]string{"/", "/usr", "/usr/lib", "/usr/share", "/var", "/var/lib", "/var/log", "/var/lib/kubelet"}, clean),
		slices.ContainsFunc([]string{"/dev", "/proc", "/sys", "/var/lib/containerd", "/var/lib/kubelet/pods", engine.StateDir}, func(dir string) bool { return hostfiles.Within(clean, dir) }):
		return fmt.Errorf("%s is not configuration; name the files or the folder that a master needs", clean)
	}
	return nil
}

func refuseUnencrypted(bucket string) error {
	return outcome.New(outcome.Usage, "a backup holds every Secret and the cluster's CA keys, and would go to %s unencrypted; nothing was uploaded", store.Label(bucket)).
		Hint("add --recipient with an age or SSH public key; to make a key pair, run: %s", outcome.Command("age-keygen -o key.txt")).
		Hint("or add --unencrypted, if everyone who can read the bucket may take over the cluster")
}

// plan is the dry run of a backup.
func (o *takeOptions) plan(ctx context.Context, in *invocation) error {
	take, err := o.options(ctx, in)
	if err != nil {
		return err
	}
	prepared, err := backup.Prepare(ctx, take, in.out)
	if err != nil {
		return err
	}
	defer prepared.Close()
	in.out.Result(prepared, ui.BackupPlan(prepared))
	return cmp.Or(prepared.Unreachable(), prepared.Failure())
}
