package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/memberdata"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

var errNothingKept = errors.New("no master has usable data from before the run")

// keptCopy is one master's kept data. Its log has been copied to dir on this machine.
type keptCopy struct {
	name string
	dir  string
	snap keptFolder
	memberdata.Position
	// members and revision are the database's, which lags the log.
	members  []string
	revision int64
}

// keptFolder is the "snap" or the "wal" folder of kept data, on its master.
type keptFolder struct {
	master
	path  string
	sizes map[string]int64
}

// keptSnapshot turns the data that a run set aside into one snapshot with every acknowledged write.
// It works on copies, and applies the most advanced member's log (invariant 13). from, if given, names the master to take.
func (j *Job) keptSnapshot(ctx context.Context, keeper *journal, from string) (file *snapshot.File, master string, err error) {
	dir, err := j.scratch()
	if err != nil {
		return nil, "", err
	}
	r := j.newRun(*keeper)
	var usable, others []keptCopy
	err = progress.Do(j.report, "Reading the kept data", 0, func(io.Writer) error {
		copies, err := r.keptCopies(ctx, dir.Path)
		if err != nil {
			return err
		}
		for usable, others = chooseHistory(copies, from, &j.findings); len(usable) > 0; usable = usable[1:] {
			c := usable[0]
			if err := c.snap.download(ctx, filepath.Join(c.dir, "snap")); err != nil {
				return err
			}
			replayed := filepath.Join(c.dir, "replayed.db")
			if err = memberdata.Replay(ctx, c.dir, replayed); err == nil {
				file, err = snapshot.Open(ctx, replayed, snapshot.Options{})
			}
			if err == nil || isOurFailure(ctx, err) {
				return err
			}
			j.findings.Warn(checks.KeptData, c.name, "its kept data is passed over: %v", err)
			_ = os.RemoveAll(c.dir)
		}
		return nil
	})
	if err != nil {
		return nil, "", err
	}
	checkNoWriteLost(keeper.spec, usable, others, &j.findings)
	if file == nil {
		return nil, "", errNothingKept
	}
	j.closers = append(j.closers, func() { _ = file.Close() })
	return file, usable[0].name, nil
}

// isOurFailure tells the troubles of this machine and its links from damage in the data, which alone may pass a member over.
func isOurFailure(ctx context.Context, err error) bool {
	return ctx.Err() != nil || errors.Is(err, nodes.ErrConnectionLost) || errors.As(err, new(*fs.PathError)) && !errors.Is(err, fs.ErrNotExist)
}

// keptCopies returns the masters' kept data that can be read.
func (r *run) keptCopies(ctx context.Context, dir string) ([]keptCopy, error) {
	masters := r.masters()
	copies, damage := make([]*keptCopy, len(masters)), make([]error, len(masters))
	err := wait.All(masters, func(i int, m master) error {
		c := &keptCopy{name: m.Name, dir: filepath.Join(dir, strconv.Itoa(i))}
		log, err := r.findKept(ctx, m, "wal")
		if err != nil {
			return err
		}
		if c.snap, err = r.findKept(ctx, m, "snap"); err != nil || len(log.sizes)+len(c.snap.sizes) == 0 && !m.spec.HadData {
			return err
		}
		if err := log.download(ctx, filepath.Join(c.dir, "wal")); err != nil {
			return err
		}
		if damage[i] = c.describe(ctx); damage[i] == nil {
			copies[i] = c
		} else if isOurFailure(ctx, damage[i]) {
			return damage[i]
		}
		return nil
	})
	var readable []keptCopy
	for i, c := range copies {
		if c != nil {
			readable = append(readable, *c)
		} else if damage[i] != nil {
			r.findings.Warn(checks.KeptData, masters[i].Name, "its kept data cannot be read: %v", damage[i])
		}
	}
	return readable, err
}

func (c *keptCopy) describe(ctx context.Context) (err error) {
	if c.Position, err = memberdata.ReadPosition(c.dir); err != nil {
		return err
	}
	members, revision, err := snapshot.Peek(c.snap.Kubelet.Node.ReaderAt(ctx, path.Join(c.snap.path, "db")), c.snap.sizes["db"])
	c.members, c.revision = memberIDs(members), revision
	return err
}

// keepers lists the runs that may hold the data from before this one, earliest first. A restore over an
// unfinished run sets aside that run's staged data; the cluster's own is in what that run kept.
func (r *run) keepers() []string {
	ids := []string{r.ID}
	for later := &r.journal; later.spec.Source.KeptBy == ""; {
		earlier := find(r.journals, later.spec.Supersedes)
		if earlier == nil || earlier.Number >= later.Number || earlier.Began(phaseAPI) {
			break
		}
		ids, later = slices.Insert(ids, 0, earlier.ID), earlier
	}
	return ids
}

const sizesScript = `
for file in "$1"/db "$1"/*.snap.db "$1"/*.wal; do [ ! -f "$file" ] || printf '%s %s\n' $(wc -c <"$file") "${file##*/}"; done`

var memberFile = regexp.MustCompile(`^(db|[0-9a-f]{16}\.snap\.db|[0-9a-f]{16}-[0-9a-f]{16}\.wal)$`)

func (r *run) findKept(ctx context.Context, m master, part string) (keptFolder, error) {
	folder, node := keptFolder{master: m, sizes: map[string]int64{}}, m.Kubelet.Node
	for _, id := range r.keepers() {
		if folder.path = path.Join(m.spec.keptIn(id), "member", part); part == "wal" && m.spec.WALDir != "" {
			folder.path = path.Join(m.spec.WALDir, workFolder, id, "old")
		}
		listing, err := node.Run(ctx, nodes.Command{Script: sizesScript, Args: []string{node.Path(folder.path)}, ReadOnly: true})
		if err != nil {
			return folder, fmt.Errorf("list %s on %s: %w", folder.path, m.Name, err)
		}
		for line := range strings.Lines(string(listing)) {
			size, name, _ := strings.Cut(strings.TrimSpace(line), " ")
			if number, err := strconv.ParseInt(size, 10, 64); err == nil && memberFile.MatchString(name) {
				folder.sizes[name] = number
			}
		}
		if len(folder.sizes) > 0 {
			break
		}
	}
	return folder, nil
}

func (f keptFolder) download(ctx context.Context, to string) error {
	err := os.MkdirAll(to, 0o700)
	for name := range f.sizes {
		get := func() error {
			return fetch(ctx, f.Kubelet.Node, f.Disk.Decompressor, path.Join(f.path, name), filepath.Join(to, name))
		}
		if err = cmp.Or(err, get()); errors.Is(err, nodes.ErrConnectionLost) {
			err = get()
		}
		if err != nil {
			return fmt.Errorf("copy %s from %s: %w", f.path, f.Name, err)
		}
	}
	return err
}
