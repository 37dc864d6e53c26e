package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/memory"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/ocp"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/scratch"
	"github.com/etcd-restore/etcd-restore/internal/seal"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/store"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// OpenOptions say what to open.
type OpenOptions struct {
	// Location is a backup, a store, a snapshot file in any wrapping, a copy of a data directory, what cluster-backup.sh wrote, or "-" for Stdin.
	Location string
	Stdin    io.Reader
	Store    store.Options
	// Cluster is a cluster's name or the start of its ID, for a store that holds several.
	Cluster string
	// Label, if it is set, is one that the backup must have.
	Label string
	Trust signature.Trust
	// Prefix chooses among several Kubernetes clusters in the data. Without it, the manifest's or the usual one is taken.
	Prefix          kube.Prefix
	Identities      seal.Identities
	AllowNoChecksum bool
	// DigestsSuffice lets an encrypted backup open without a key. Only its digests are checked, and it has no File.
	DigestsSuffice bool
	// ReadOnly is for a caller that only reads objects. It accepts damage that would harm only a restore.
	ReadOnly bool
	// BuildsOnce is for a caller that builds from File at most once. The build may then move the unpacked file instead of copying it.
	BuildsOnce bool
	// At, if it is set, is a point in the store's change log.
	At     changelog.Target
	Assess Assessor
	// CommandFor returns the operator's command with one backup in place of the store that was named.
	CommandFor func(named, backup string) string
}

// Backup is a verified backup or snapshot.
type Backup struct {
	// Location names this backup. Store is the store that it was chosen from, if any.
	Location, Store string
	// Manifest is nil for another tool's snapshot.
	Manifest *Manifest
	File     *snapshot.File
	Summary  objects.Summary
	// Time is when it was taken. TimeFrom is "manifest", "log", "leases" or "file", or "" if the time is unknown.
	Time     time.Time
	TimeFrom string
	// Replayed is set if the change log was replayed onto the backup.
	Replayed *changelog.Replayed
	// ClusterID is the one that --cluster takes, if there is a manifest.
	ClusterID string
	// Signature covers the backup, and the change log that was replayed.
	Signature signature.Verdict
	// Resources are OpenShift's static pod resources, by master. A backup from cluster-backup.sh names no master.
	Resources map[string]ocp.Resources

	options OpenOptions
	// stored is the snapshot's file as it was found, and plain the bare database on this machine.
	stored     store.Path
	storedSize int64
	plain      string
	// member is set if the input is a copy of a member's data, and is the folder that has snap/ and wal/.
	member string
	// archive has the masters' files, still compressed.
	archive []byte
	// keys are for encryption at rest.
	keys        kube.Keyring
	suspect     []string
	clusterName string
	scratch     *scratch.Dir
	// fallbacks are the backups of Store that could be chosen, the best first.
	fallbacks []store.Path
	// mayHaveMoreFallbacks is true if only the newest backups of Store were read.
	mayHaveMoreFallbacks bool
}

// Open finds a backup and verifies all of it. The input is only read (invariant 3).
// A fault in the backup is an error with the code outcome.Refused.
func Open(ctx context.Context, o OpenOptions, report progress.Reporter) (*Backup, error) {
	path, err := Locate(ctx, o.Location, o.Store)
	if err != nil {
		return nil, err
	}
	return openPath(ctx, path, o, report)
}

func openPath(ctx context.Context, path store.Path, o OpenOptions, report progress.Reporter) (_ *Backup, err error) {
	b := &Backup{Location: o.Location, Signature: signature.None(), options: o}
	if o.At.IsSet() {
		err = b.openAt(ctx, path, report)
	} else if err = b.locate(ctx, path, report); err == nil {
		err = b.verify(ctx, nil, report)
	}
	if p, ok := pairOf(b.stored); ok && err == nil && b.Manifest == nil {
		err = b.readPair(ctx, p, report)
	}
	if err != nil {
		b.Close()
		if b.Store != "" && !o.At.IsSet() && isDamage(err) {
			// Leave out the general advice on a damaged file: it would distract from the command that works.
			refusal := &outcome.Error{Code: outcome.Refused, Err: err, Hints: slices.Concat(outcome.Of(err).Hints, SignatureHints(err))}
			err = b.offerNextValid(ctx, refusal, report)
		}
		// An interrupt says nothing about the backup.
		return nil, cmp.Or(context.Cause(ctx), b.advise(err))
	}
	if err := b.checkPrefix(report); err != nil {
		b.Close()
		return nil, err
	}
	if b.isPart() {
		report.Warn("%s is named like an unfinished download, but is complete", b.stored.Label())
	}
	return b, nil
}

// Close removes the unpacked copy, if one was made.
func (b *Backup) Close() {
	if b.File != nil {
		_ = b.File.Close()
	}
	if b.scratch != nil {
		b.scratch.Remove()
	}
}

func (b *Backup) isPart() bool { return strings.HasSuffix(b.stored.Base(), ".part") }

// Disposable reports whether a build may move and change File. It is never true of the input itself (invariant 3).
func (b *Backup) Disposable() bool { return b.options.BuildsOnce && b.scratch != nil }

// verify also replays a plan, if there is one.
func (b *Backup) verify(ctx context.Context, plan *changelog.Plan, report progress.Reporter) error {
	if err := b.options.Trust.Admit(b.Signature); err != nil {
		return inFile(store.Label(b.Location), err)
	}
	if b.Manifest == nil && b.options.Label != "" {
		return outcome.New(outcome.Refused, "%s has no manifest, and so no label", b.stored.Label()).Hint("leave --label off")
	}
	if b.Manifest != nil && len(b.Manifest.Recipients) > 0 && len(b.options.Identities) == 0 {
		if b.options.DigestsSuffice && plan == nil {
			return b.verifyDigests(ctx, report)
		}
		return inFile(b.stored.Dir().Label(), seal.ErrNoKey)
	}
	label := b.stored.Label()
	if err := b.unpack(ctx, report); err != nil {
		return inFile(label, err)
	}
	err := progress.Do(report, "Verifying the backup", 0, func(io.Writer) (err error) {
		// A download that stopped on a page boundary looks like a raw database.
		allowRaw := b.options.AllowNoChecksum && b.Manifest == nil && !b.isPart()
		o := snapshot.Options{AllowNoChecksum: allowRaw, ReadOnly: b.options.ReadOnly && plan == nil, Disposable: b.Disposable()}
		if b.File, err = snapshot.Open(ctx, b.plain, o); err != nil {
			return inFile(label, err)
		}
		if b.Manifest == nil {
			return inFile(label, b.summarize(ctx))
		}
		if err := b.Manifest.Snapshot.Plain.match(Digest{b.File.Info().Size, b.File.Info().SHA256}); err != nil {
			return inFile(label, err)
		}
		if err = b.readArchive(ctx); err == nil {
			err = cmp.Or(b.readResources(), b.readKeys())
		}
		if err != nil && !isAny(err, store.ErrUnavailable, memory.ErrShort) {
			return (&outcome.Error{Code: outcome.Refused, Err: err}).Hint("the snapshot is valid; to use it without the masters' files, name this file: %s", shell.Quote(b.stored.String()))
		}
		if err != nil || plan != nil {
			return err
		}
		return inFile(label, b.summarize(ctx))
	})
	if err != nil || plan == nil {
		return err
	}
	return b.replay(ctx, plan, report)
}

// readSummary keeps what is known from elsewhere, if the data cannot be decrypted to show it.
func (b *Backup) readSummary(ctx context.Context) error {
	summary, err := objects.Summarize(ctx, b.File, b.keys, cmp.Or(b.options.Prefix, b.manifestOrEmpty().prefix()))
	if err != nil {
		return err
	}
	manifest := b.manifestOrEmpty()
	if manifest.prefix() != "" && manifest.prefix() != summary.Keyspace.Prefix {
		manifest = &Manifest{} // It describes another cluster.
	}
	summary.Identity.CAFingerprint = cmp.Or(summary.Identity.CAFingerprint, manifest.Cluster.CAFingerprint, b.Summary.Identity.CAFingerprint)
	if b.Replayed == nil {
		summary.KubernetesVersion = cmp.Or(summary.KubernetesVersion, manifest.KubernetesVersion)
	}
	if b.Manifest == nil && !summary.LastSeen.IsZero() {
		b.Time, b.TimeFrom = summary.LastSeen, "leases"
	}
	b.Summary = summary
	return nil
}

func (b *Backup) summarize(ctx context.Context) error {
	if err := b.readSummary(ctx); err != nil {
		return err
	}
	// Only a backup of our own was checked for a rollout when it was taken.
	if b.Manifest == nil || b.Replayed != nil {
		b.suspect = slices.Concat(b.suspect, b.Summary.OpenShift.Rollouts(nil))
	}
	return nil
}

func (b *Backup) verifyDigests(ctx context.Context, report progress.Reporter) error {
	return progress.Do(report, "Checking the stored files' digests", b.storedSize, func(moved io.Writer) error {
		for _, payload := range b.Manifest.payloads() {
			file := b.stored.Dir().Join(payload.name)
			if err := checkStored(ctx, file, payload.Stored, moved); err != nil {
				return inFile(file.Label(), err)
			}
		}
		return nil
	})
}

func inFile(path string, err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); err == nil || ok && failure.Path == path {
		return err
	}
	if path == "-" {
		path = "standard input"
	}
	return fmt.Errorf("%s: %w", path, err)
}

// unpack sets b.plain to an unpacked database. If the input is one already, it is used in place.
func (b *Backup) unpack(ctx context.Context, report progress.Reporter) (err error) {
	if b.member != "" {
		return b.applyWAL(ctx, report)
	}
	input := b.options.Stdin
	if b.Location != "-" {
		if info, err := os.Stat(b.stored.OnDisk()); err == nil && info.Mode().IsRegular() {
			if plain, err := snapshot.Plain(b.stored.OnDisk()); err != nil || plain && b.Manifest == nil {
				b.plain = b.stored.OnDisk()
				return err
			}
		}
		file, err := b.stored.Open(ctx)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		input = file
	}
	if b.Manifest != nil {
		// One byte more is enough to show that the file is too long.
		input = io.LimitReader(input, b.Manifest.Snapshot.Stored.Size+1)
	}
	if b.scratch, err = scratch.New(); err != nil {
		return &outcome.Error{Code: outcome.Failed, Err: err}
	}
	b.plain = b.scratch.Join("snapshot.db")
	return progress.Do(report, "Unpacking the backup", b.storedSize, func(moved io.Writer) error {
		stored := newDigester()
		input = io.TeeReader(input, io.MultiWriter(stored, moved))
		unwrapErr := snapshot.Unwrap(ctx, b.options.Identities.Decrypt(input), strings.TrimSuffix(b.stored.Base(), seal.Suffix), b.plain)
		if b.Manifest == nil || ctx.Err() != nil || errors.Is(unwrapErr, store.ErrUnavailable) {
			return cmp.Or(context.Cause(ctx), unwrapErr)
		}
		// The manifest's digest explains a fault better than the decompressor, and tells damage from a wrong key.
		_, err := io.Copy(io.Discard, input)
		return cmp.Or(err, b.Manifest.Snapshot.Stored.match(stored.digest()), unwrapErr)
	})
}

// advise gives a failure to open a backup its exit code and next step.
func (b *Backup) advise(err error) error {
	refused, failed := &outcome.Error{Code: outcome.Refused, Err: err}, &outcome.Error{Code: outcome.Failed, Err: err}
	is := func(kinds ...error) bool { return isAny(err, kinds...) }
	switch {
	case errors.As(err, new(*outcome.Error)):
		return err
	case len(SignatureHints(err)) > 0:
		refused.Hints = SignatureHints(err)
	case is(store.ErrNoBucket, store.ErrArchived):
		return refused.Hint("%s", store.Advice(err))
	case is(store.ErrUnavailable):
		return failed.Hint("the backup itself may be fine; if the store stays unreachable, use another copy")
	case is(syscall.ENOSPC, syscall.EDQUOT):
		return failed.Hint("this machine has too little disk space to unpack the backup; set TMPDIR to a folder with more free space")
	case is(memory.ErrShort):
		return refused.Hint("raise the memory limit (ulimit, or the container's), or run the command on a machine with more memory")
	case is(seal.ErrNoKey, seal.ErrWrongKey) && b.Manifest != nil:
		return refused.Hint("give --identity FILE, with the private key for one of: %s", strings.Join(b.Manifest.Recipients, ", "))
	case is(seal.ErrNoKey, seal.ErrWrongKey):
		return refused.Hint("give --identity FILE with the private key, or decrypt the file first")
	case is(fs.ErrPermission):
		return refused.Hint("run the command as root, or as the user who took the backup")
	case is(fs.ErrNotExist):
		return refused.Hint("check the path; BACKUP is a backup's folder, a store or a snapshot file")
	case b.isPart():
		refused.Err = fmt.Errorf("this is a .part file, left by a snapshot that never finished: %w", err)
		return refused.Hint("use the file without .part, or an earlier snapshot")
	case is(snapshot.ErrNoChecksum):
		return refused.Hint("if the file is a copy of member/snap/db and you have no better backup, add --waive no-checksum")
	case is(snapshot.ErrNotSnapshot):
		return refused.Hint("BACKUP is a backup's folder, a store, or an etcd snapshot, which may be compressed or archived")
	case is(snapshot.ErrEmpty, snapshot.ErrTruncated, snapshot.ErrChecksum, snapshot.ErrDamaged):
		return refused.Hint("copy the file again from where it was made, or use another backup")
	}
	return refused
}
