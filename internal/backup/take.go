package backup

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/scratch"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// TakeOptions say what to back up, and where to.
type TakeOptions struct {
	Store string
	// Access names the masters whose files are kept. They also give the snapshot, unless there are Endpoints.
	Access    cluster.Access
	Endpoints []etcd.Endpoint
	// Stall is how long etcd may send nothing.
	Stall time.Duration
	// Tool is this program's version.
	Tool  string
	Waive []string
}

// Prepared is a backup that is ready to be taken.
type Prepared struct {
	Store     string      `json:"store"`
	Member    string      `json:"member"`
	Revision  int64       `json:"revision"`
	Size      int64       `json:"size"`
	Masters   []Covered   `json:"masters"`
	Uncovered []Uncovered `json:"uncovered"`
	Suspect   []string    `json:"suspect"`

	options TakeOptions
	report  progress.Reporter
	facts   *cluster.Facts
	sources []source
	// doubts are the reasons for suspicion that come from the member, not from its data.
	doubts []string
	files  []masterFiles
}

// Prepare chooses a member and reads the masters' files. It changes nothing.
func Prepare(ctx context.Context, o TakeOptions, report progress.Reporter) (*Prepared, error) {
	if err := checkLocation(o.Store); err != nil {
		return nil, err
	}
	p := &Prepared{Store: o.Store, options: o, report: report}
	err := progress.Do(report, "Finding a healthy member", 0, func(io.Writer) error {
		var past cluster.Past
		// The last backup leads to the other members when the named master has lost its data.
		if earlier, _ := List(o.Store, progress.Silent{}); len(earlier) > 0 {
			past.Members = earlier[0].Etcd.Members
		}
		p.facts = cluster.Survey(ctx, o.Access, cluster.ForBackup, past)
		if err := refuseTopology(p.facts); err != nil {
			return err
		}
		if err := p.choose(ctx); err != nil {
			return err
		}
		rollouts, err := p.checkLiveRollouts(ctx)
		if err != nil {
			return err
		}
		p.Suspect = list(slices.Concat(p.doubts, rollouts))
		p.readFiles(ctx)
		return context.Cause(ctx)
	})
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Close ends the connections.
func (p *Prepared) Close() { p.facts.Close() }

func (p *Prepared) choose(ctx context.Context) error {
	sources, failures := findSources(ctx, p.options.Endpoints, p.facts)
	if len(sources) == 0 {
		for _, absent := range p.facts.Missing {
			failures = append(failures, fmt.Errorf("%s: %w", absent.Name, absent.Err))
		}
		return outcome.New(outcome.Failed, "no etcd member can be reached:\n%w", errors.Join(failures...)).Hint("mend the cause above, or name another member")
	}
	for _, failure := range failures {
		p.report.Warn("%v", failure)
	}
	var err error
	if p.sources, p.doubts, err = rank(sources); err != nil {
		return err
	}
	best := p.sources[0]
	if identity := p.facts.Identity(); len(p.options.Endpoints) > 0 && identity.UID != "" && identity.UID != best.ClusterUID {
		return outcome.New(outcome.Refused, "the endpoints and the masters belong to different clusters").Hint("check --endpoints and --node")
	}
	p.Member, p.Revision, p.Size = best.Name, best.Revision, best.Size
	return nil
}

// Take writes the backup.
func (p *Prepared) Take(ctx context.Context) (entry Entry, err error) {
	earlier, err := List(p.Store, progress.Silent{})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Entry{}, err
	}
	now := time.Now().UTC()
	m := &Manifest{
		Format: manifestFormat, ID: now.Format("20060102T150405Z-") + strings.ToLower(rand.Text()[:4]), Created: now.Truncate(time.Millisecond),
		Tool: p.options.Tool, Masters: p.Masters, Uncovered: p.Uncovered,
	}
	folder := filepath.Join(p.Store, m.ID)
	if err := cmp.Or(os.MkdirAll(p.Store, 0o700), os.Mkdir(folder, 0o700)); err != nil {
		return Entry{}, fmt.Errorf("make the backup's folder: %w", err)
	}
	defer func() {
		if err != nil {
			_ = os.RemoveAll(folder)
		}
	}()
	if err := p.saveSnapshot(ctx, folder, m); err != nil {
		return Entry{}, err
	}
	if len(p.files) > 0 {
		if m.Files, err = writeArchive(filepath.Join(folder, filesFile), p.files, now); err != nil {
			return Entry{}, fmt.Errorf("store the masters' files: %w", err)
		}
	}
	m.Suspect = list(slices.Concat(p.doubts, m.Suspect, compareWithEarlier(m, earlier)))
	if err := commit(folder, m); err != nil {
		return Entry{}, fmt.Errorf("write the manifest: %w", err)
	}
	for _, reason := range m.Suspect {
		p.report.Warn("the backup is marked suspect, and will not be chosen unasked: %s", reason)
	}
	return Entry{folder, m}, nil
}

// saveSnapshot checks the file that it stored, as a restore would read it, and learns its exact revision from that.
func (p *Prepared) saveSnapshot(ctx context.Context, folder string, m *Manifest) error {
	dir, err := scratch.New()
	if err != nil {
		return err
	}
	defer dir.Remove()
	path := filepath.Join(folder, snapshotFile)
	var from source
	for i := range p.sources {
		from = p.sources[i]
		err = progress.Do(p.report, "Saving a snapshot from "+from.Name, from.Size, func(moved io.Writer) (err error) {
			m.Snapshot.Stored, err = writeCompressed(path, func(stored io.Writer) error {
				return p.stream(ctx, from, io.MultiWriter(stored, moved))
			})
			return err
		})
		// A failure of this machine's disk would only happen again.
		if err == nil || ctx.Err() != nil || errors.As(err, new(*fs.PathError)) || i == len(p.sources)-1 {
			break
		}
		p.report.Warn("%s failed, so trying another member: %v", from.Name, err)
	}
	if err != nil {
		return fmt.Errorf("save a snapshot from %s: %w", from.Name, err)
	}
	return progress.Do(p.report, "Checking the snapshot", 0, func(io.Writer) error {
		file, err := readBack(ctx, path, dir.Join("snapshot.db"))
		if err != nil {
			return fmt.Errorf("the snapshot from %s: %w", from.Name, err)
		}
		defer func() { _ = file.Close() }()
		summary, err := objects.Summarize(ctx, file)
		if err == nil {
			m.Suspect, err = p.checkRollouts(summary.OpenShift)
		}
		info := file.Info()
		m.Snapshot.Plain = Digest{Size: info.Size, SHA256: info.SHA256}
		m.Cluster, m.KubernetesVersion, m.OpenShiftVersion = summary.Identity, summary.KubernetesVersion, summary.OpenShift.Version
		m.Cluster.CAFingerprint = cmp.Or(m.Cluster.CAFingerprint, p.facts.Identity().CAFingerprint)
		m.Etcd = Etcd{Version: from.Version, ClusterID: from.ClusterID, Member: from.Name, Revision: info.Revision, Keys: info.Keys, Members: info.Members}
		if len(m.Etcd.Members) == 0 {
			m.Etcd.Members = slices.Clone(from.Members)
		}
		return err
	})
}

func (p *Prepared) stream(ctx context.Context, from source, stored io.Writer) error {
	client, err := from.Connect(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	return snapshot.Save(ctx, etcd.Maintenance(client), stored, p.options.Stall)
}

func readBack(ctx context.Context, path, plain string) (*snapshot.File, error) {
	stored, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = stored.Close() }()
	if err := snapshot.Unwrap(ctx, stored, path, plain); err != nil {
		return nil, err
	}
	return snapshot.Open(ctx, plain, snapshot.Options{})
}
