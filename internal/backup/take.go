package backup

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/drill"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/scratch"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// Taken is the result of a backup. Its Entry is the first copy that was stored, and has no Manifest if none was.
type Taken struct {
	Entry
	Copies []Copy        `json:"copies"`
	Drill  *drill.Result `json:"drill,omitempty"`
	Pruned []Pruning     `json:"pruned,omitempty"`
	// DrillFailed is true of a drill that ran and did not pass.
	DrillFailed bool `json:"drillFailed,omitempty"`
}

// Take saves, checks and drills the snapshot on this machine, stores it, and prunes if all of that went well.
// The result says how far it got, even when there is an error.
func (p *Prepared) Take(ctx context.Context) (t Taken, err error) {
	dir, err := scratch.New()
	if err != nil {
		return t, err
	}
	defer dir.Remove()
	if err := p.checkDiskSpace(dir); err != nil {
		return t, adviseOnScratch(err)
	}
	m := p.newManifest(time.Now())
	file, err := p.saveSnapshot(ctx, dir, m)
	if err != nil {
		return t, adviseOnScratch(err)
	}
	defer func() { _ = file.Close() }()
	if len(p.files) > 0 {
		if m.Files, err = writeArchive(dir.Join(m.named(filesFile)), p.options.Recipients, p.files, m.Created); err != nil {
			return t, adviseOnScratch(fmt.Errorf("pack the masters' files: %w", err))
		}
	}
	m.Suspect = list(slices.Concat(p.doubts, m.Suspect, m.placeAmong(p.earlier)))
	m.ClusterName, m.Alone, m.StoreHashes = p.clusterName(m), p.isAlone(m), p.storeHashes()
	drillErr := p.drill(ctx, file, m, &t)

	var errs []error
	entry, files, err := p.sign(m)
	if err != nil {
		return t, err
	}
	t.Copies, errs = p.publish(ctx, m, files, dir)
	if unread := p.unread.Load(); unread != nil && drillErr == nil {
		t.Drill, t.DrillFailed = nil, true
		drillErr = outcome.New(outcome.Failed, "the backup is stored, but the drill cannot read it back: %w", *unread).Hint("allow the credentials to read, or leave --drill off")
	}
	if stored := slices.Index(errs, nil); stored >= 0 {
		t.Entry, t.Location = entry, t.Copies[stored].Location
		for _, reason := range m.Suspect {
			p.report.Warn("the backup is marked suspect: it may lack data, and will not be chosen automatically. The reason: %s", reason)
		}
	}
	if err := errors.Join(errs...); err != nil {
		failure := &outcome.Error{Code: outcome.Failed, Err: cmp.Or(context.Cause(ctx), errors.Join(err, drillErr))}
		return t, failure.Hint("earlier backups are unchanged, and nothing was pruned; run the backup again once the store accepts writes")
	}
	if err := cmp.Or(drillErr, p.Failure()); err != nil {
		return t, err
	}
	return t, p.prune(ctx, &t)
}

// checkDiskSpace refuses to fill the disk: on a master, etcd may be on the same one.
func (p *Prepared) checkDiskSpace(dir *scratch.Dir) error {
	needed := p.Size + p.Size/2
	if p.options.Drill {
		needed += p.Size + 200e6
	}
	if free, err := dir.Free(); err == nil && free < needed {
		return fmt.Errorf("%s has %s free, and the backup needs %s: %w", os.TempDir(), humanize.IBytes(uint64(free)), humanize.IBytes(uint64(needed)), syscall.ENOSPC)
	}
	return nil
}

func adviseOnScratch(err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return (&outcome.Error{Code: outcome.Failed, Err: err}).Hint("a backup needs disk space for the database and its compressed copy; set TMPDIR to a folder with more free space")
	}
	return err
}

func (p *Prepared) newManifest(now time.Time) *Manifest {
	m := &Manifest{Format: plainFormat, ID: newID(now), Created: now.UTC().Truncate(time.Millisecond), Tool: p.options.Tool, Masters: p.Masters, Uncovered: p.Uncovered}
	m.Omission, m.EncryptionKeys, m.Label = p.Omission, p.storedKeys().IDs(), p.options.Label
	if len(p.Recipients) > 0 {
		m.Format, m.Recipients = encryptedFormat, p.Recipients
	}
	return m
}

func (p *Prepared) acceptCommand(e Entry) outcome.Hint {
	if !e.Signature.IsSigned() {
		return outcome.Command("etcd-restore accept %s", shell.Quote(e.Location))
	}
	return outcome.Command("etcd-restore accept %s %s", shell.Quote(e.Location), p.options.KeyFlags)
}

// prune leaves other clusters' backups to their own schedules.
func (p *Prepared) prune(ctx context.Context, t *Taken) error {
	if p.options.Policy.Empty() {
		return nil
	}
	if len(t.Suspect) > 0 {
		p.report.Warn("nothing is pruned after a suspect backup; if its data is correct, run: %s", p.acceptCommand(t.Entry))
		return nil
	}
	var errs []error
	var hints []outcome.Hint
	for i, target := range p.targets {
		pruning, err := Prune(ctx, target.path, PruneOptions{Policy: p.options.Policy, Trust: trustOf(p.signer, p.facts), taken: t.ID, signer: p.signer}, p.report)
		t.Pruned = append(t.Pruned, pruning)
		if damaged, found := errors.AsType[damagedError](err); found && damaged.id == t.ID {
			t.Copies[i].Error = damaged.err.Error()
			if t.Copies[i].Location == t.Location {
				t.Damage = damaged.err.Error()
			}
			errs = append(errs, fmt.Errorf("the copy in %s was damaged when it was read back, so nothing was pruned there: %w", target.path.Label(), damaged.err))
			hints = append(hints, outcome.Hintf("check the disks or the server of that store, and run the backup again"))
		} else if err != nil {
			errs = append(errs, fmt.Errorf("the backup is stored, but pruning %s failed: %w", target.path.Label(), err))
			hints = append(hints, outcome.Of(err).Hints...)
		}
	}
	if len(errs) == 0 {
		return nil
	}
	// A prune's own exit code must not carry over, since a backup was stored.
	return &outcome.Error{Code: outcome.Failed, Err: errors.Join(errs...), Hints: hints}
}

// saveSnapshot keeps a plain copy beside the packed one, checks that, and learns its exact revision from it.
func (p *Prepared) saveSnapshot(ctx context.Context, dir *scratch.Dir, m *Manifest) (file *snapshot.File, err error) {
	plain := dir.Join("snapshot.db")
	var from source
	var etcdCA func() string
	for i := range p.sources {
		from = p.sources[i]
		from.Endpoint, etcdCA = from.NotingCA()
		err = progress.Do(p.report, "Saving a snapshot from "+from.Name, from.Size, func(moved io.Writer) (err error) {
			m.Snapshot.Stored, err = pack(dir.Join(m.named(snapshotFile)), p.options.Recipients, func(packed io.Writer) error {
				return p.stream(ctx, from, plain, io.MultiWriter(packed, moved))
			})
			return err
		})
		// Do not try another member after a local disk error: the error would only repeat.
		if err == nil || ctx.Err() != nil || errors.As(err, new(*fs.PathError)) || i == len(p.sources)-1 {
			break
		}
		p.report.Warn("the snapshot from %s failed; trying another member: %v", from.Name, err)
	}
	if err != nil {
		return nil, fmt.Errorf("save a snapshot from %s: %w", from.Name, err)
	}
	m.ControlPlane.EtcdCA = etcdCA()
	err = progress.Do(p.report, "Checking the snapshot", 0, func(io.Writer) (err error) {
		if file, err = snapshot.Open(ctx, plain, snapshot.Options{}); err != nil {
			return fmt.Errorf("the snapshot from %s: %w", from.Name, err)
		}
		if err = p.describe(ctx, file, from, m); err == nil {
			m.Etcd.Mark, err = changelog.MarkOf(plain, m.Etcd.Revision)
		}
		if err != nil {
			_ = file.Close()
		}
		return err
	})
	return file, err
}

func (p *Prepared) stream(ctx context.Context, from source, plain string, also io.Writer) error {
	client, err := from.Connect(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	file, err := os.OpenFile(plain, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	// Large writes cost the kernel much less than etcd's small messages would.
	blocks := bufio.NewWriterSize(file, 1<<20)
	return cmp.Or(snapshot.Save(ctx, etcd.Maintenance(client), io.MultiWriter(blocks, also), p.options.Stall), blocks.Flush(), file.Close())
}

func (p *Prepared) describe(ctx context.Context, file *snapshot.File, from source, m *Manifest) error {
	summary, err := objects.Summarize(ctx, file, p.facts.Keyring(), from.Status.Prefix)
	if err != nil {
		return err
	}
	info := file.Info()
	m.Snapshot.Plain = Digest{Size: info.Size, SHA256: info.SHA256}
	m.Cluster, m.KubernetesVersion, m.OpenShiftVersion = summary.Identity, summary.KubernetesVersion, summary.OpenShift.Version
	m.Cluster.CAFingerprint = cmp.Or(m.Cluster.CAFingerprint, p.facts.Identity().CAFingerprint)
	if m.KubernetesVersion == "" && m.OpenShiftVersion == "" {
		m.KubernetesVersion = p.facts.KubernetesVersion()
	}
	m.ControlPlane.CAs = mastersCAs(p.facts)
	m.Prefixes = summary.Keyspace.All()
	if others := summary.Keyspace.Others; len(others) > 0 {
		p.report.Note("This etcd also holds Kubernetes data under %s. The backup has all of it, and is listed as one of the cluster under %s", kube.JoinPrefixes(others), m.prefix())
	}
	m.Lasting = &Lasting{Count: summary.Lasting}
	m.Etcd = Etcd{Version: from.Version, ClusterID: from.ClusterID, Member: from.Name, Revision: info.Revision, Keys: info.Keys, Members: info.Members}
	if len(m.Etcd.Members) == 0 {
		m.Etcd.Members = slices.Clone(from.Members)
	}
	p.summary = summary
	p.assess(m, summary)
	m.Suspect, err = p.checkRollouts(summary.OpenShift)
	return err
}
