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

	"github.com/etcd-restore/etcd-restore/internal/memberdata"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// salvage turns the masters' own data, kept or in place, into one snapshot. It works on copies, and
// applies the most advanced member's log (invariant 13).
type salvage struct {
	*Job
	// check and noun are what its findings go by.
	check, noun string
	masters     []master
	// runs may have set the data aside, and come in the order in which to look. "" stands for the data in place.
	runs []string
	// exactly takes the named master's own data, and not the most advanced of its cluster.
	exactly bool

	// file is made from the first of usable. It is nil if no copy can be used.
	file *snapshot.File
	// uncommitted counts the entries in it that were not known to be committed.
	uncommitted uint64
	// others belong to other clusters, damaged have a log that can be read and no more, and ahead were passed over by name.
	usable, others, damaged, ahead []dataCopy
}

// dataCopy is one master's data. Its log has been copied to dir on this machine.
type dataCopy struct {
	name string
	dir  string
	snap dataFolder
	memberdata.Position
	// members and revision are the database's, which lags the log.
	members  []string
	revision int64
	voters   int
	learner  bool
}

// dataFolder is the "snap" or the "wal" folder of a member, on its master.
type dataFolder struct {
	master
	path  string
	sizes map[string]int64
}

// run fills in the results. from, if given, names the master to take.
func (s *salvage) run(ctx context.Context, from string) error {
	dir, err := s.scratch()
	if err != nil {
		return err
	}
	return progress.Do(s.report, "Reading the "+s.noun, 0, func(io.Writer) error {
		copies, err := s.copies(ctx, dir.Path)
		if err != nil {
			return err
		}
		s.usable, s.others = chooseHistory(copies, from, s.check, &s.findings)
		named := slices.IndexFunc(s.usable, func(c dataCopy) bool { return s.exactly && c.name == from })
		if named > 0 {
			s.ahead, s.usable = s.usable[:named], s.usable[named:]
		}
		for ; len(s.usable) > 0 && (named < 0 || s.usable[0].name == from); s.usable = s.usable[1:] {
			c := s.usable[0]
			if err := c.snap.download(ctx, filepath.Join(c.dir, "snap")); err != nil {
				return err
			}
			if err = s.replay(ctx, c); err == nil || isOurFailure(ctx, err) {
				return err
			}
			s.findings.Warn(s.check, c.name, "its %s is passed over: %v", s.noun, err)
			s.damaged = append(s.damaged, c)
			_ = os.RemoveAll(c.dir)
		}
		return nil
	})
}

func (s *salvage) replay(ctx context.Context, c dataCopy) (err error) {
	replayed := filepath.Join(c.dir, "replayed.db")
	if s.uncommitted, err = memberdata.Replay(ctx, c.dir, replayed); err != nil {
		return err
	}
	file, err := snapshot.Open(ctx, replayed, snapshot.Options{Disposable: true})
	if err != nil {
		return err
	}
	s.file, s.closers = file, append(s.closers, func() { release(file) })
	return os.RemoveAll(filepath.Join(c.dir, "snap")) // The replayed database is a copy of it.
}

// release is for a file that has been built from. While it is open, it takes room that staging may need.
func release(file *snapshot.File) { _ = file.Close() }

// isOurFailure tells the troubles of this machine and its links from damage in the data, which alone may pass a member over.
func isOurFailure(ctx context.Context, err error) bool {
	return ctx.Err() != nil || errors.Is(err, nodes.ErrConnectionLost) || errors.As(err, new(*fs.PathError)) && !errors.Is(err, fs.ErrNotExist)
}

// copies returns the masters' data that can be read.
func (s *salvage) copies(ctx context.Context, dir string) ([]dataCopy, error) {
	copies, damage := make([]*dataCopy, len(s.masters)), make([]error, len(s.masters))
	err := wait.All(s.masters, func(i int, m master) error {
		c := &dataCopy{name: m.Name, dir: filepath.Join(dir, strconv.Itoa(i))}
		log, err := findData(ctx, m, "wal", s.runs)
		if err != nil {
			return err
		}
		if c.snap, err = findData(ctx, m, "snap", s.runs); err != nil || len(log.sizes)+len(c.snap.sizes) == 0 && !m.spec.HadData {
			return err
		}
		if err := log.download(ctx, filepath.Join(c.dir, "wal")); err != nil {
			return err
		}
		if copies[i], damage[i] = c, c.describe(ctx); damage[i] != nil && isOurFailure(ctx, damage[i]) {
			return damage[i]
		}
		return nil
	})
	var readable []dataCopy
	for i, c := range copies {
		if damage[i] != nil {
			s.findings.Warn(s.check, c.name, "its %s cannot be read, so it is passed over: %v", s.noun, damage[i])
			s.damaged = append(s.damaged, *c)
		} else if c != nil {
			readable = append(readable, *c)
		}
	}
	return readable, err
}

func (c *dataCopy) describe(ctx context.Context) (err error) {
	if c.Position, err = memberdata.ReadPosition(c.dir); err != nil {
		return err
	}
	members, revision, err := snapshot.Peek(c.snap.Kubelet.Node.ReaderAt(ctx, path.Join(c.snap.path, "db")), c.snap.sizes["db"])
	c.members, c.voters, c.revision = memberIDs(members), len(voters(members)), revision
	c.learner = slices.ContainsFunc(members, func(m snapshot.Member) bool { return m.Learner && c.snap.Is(m) })
	return err
}

const sizesScript = `
for file in "$1"/db "$1"/*.snap.db "$1"/*.wal; do [ ! -f "$file" ] || printf '%s %s\n' $(wc -c <"$file") "${file##*/}"; done`

var memberFile = regexp.MustCompile(`^(db|[0-9a-f]{16}\.snap\.db|[0-9a-f]{16}-[0-9a-f]{16}\.wal)$`)

// folder is where a run keeps a part of the master's data, or with no run where etcd does.
func (m masterSpec) folder(part, run string) string {
	switch ownLog := part == "wal" && m.WALDir != ""; {
	case ownLog && run == "":
		return m.WALDir
	case ownLog:
		return path.Join(m.WALDir, workFolder, run, "old")
	case run == "":
		return path.Join(m.DataDir, "member", part)
	}
	return path.Join(m.keptIn(run), "member", part)
}

func findData(ctx context.Context, m master, part string, runs []string) (dataFolder, error) {
	folder, node := dataFolder{master: m, sizes: map[string]int64{}}, m.Kubelet.Node
	for _, id := range runs {
		folder.path = m.spec.folder(part, id)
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

func (f dataFolder) download(ctx context.Context, to string) error {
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
