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

var errNothingKept = errors.New("no master had usable data before the run")

// keptCopy is one master's kept data, as far as it has been copied to this machine.
type keptCopy struct {
	master
	dir string
	memberdata.Position
}

// keptSnapshot turns the data that a run set aside into one snapshot with every acknowledged write.
// It works on copies, and applies the most advanced member's log (invariant 13).
func (j *Job) keptSnapshot(ctx context.Context, keeper *journal) (file *snapshot.File, err error) {
	dir, err := j.scratch()
	if err != nil {
		return nil, err
	}
	r := j.newRun(*keeper)
	err = progress.Do(j.report, "Reading the kept data", 0, func(io.Writer) error {
		copies, err := r.keptLogs(ctx, dir.Path)
		if err != nil {
			return err
		}
		for _, c := range copies {
			if err := r.download(ctx, c, "snap"); err != nil {
				return err
			}
			replayed := filepath.Join(c.dir, "replayed.db")
			if err = memberdata.Replay(ctx, c.dir, replayed); err == nil {
				file, err = snapshot.Open(ctx, replayed, snapshot.Options{})
			}
			if err == nil || isLocalFailure(ctx, err) {
				return err
			}
			j.findings.Warn(checks.KeptData, c.Name, "its kept data is passed over, with any write that only it had: %v", err)
			_ = os.RemoveAll(c.dir)
		}
		return nil
	})
	if err != nil || file == nil {
		return nil, cmp.Or(err, errNothingKept)
	}
	j.closers = append(j.closers, func() { _ = file.Close() })
	return file, nil
}

// isLocalFailure tells this machine's troubles from damage in the data, which alone may pass a member over.
func isLocalFailure(ctx context.Context, err error) bool {
	return ctx.Err() != nil || errors.As(err, new(*fs.PathError)) && !errors.Is(err, fs.ErrNotExist)
}

// keptLogs copies each master's log, and returns the readable ones, best first.
func (r *run) keptLogs(ctx context.Context, dir string) ([]keptCopy, error) {
	masters := slices.DeleteFunc(r.masters(), func(m master) bool { return !m.spec.HadData })
	copies, damage := make([]keptCopy, len(masters)), make([]error, len(masters))
	err := wait.All(masters, func(i int, m master) error {
		copies[i] = keptCopy{master: m, dir: filepath.Join(dir, strconv.Itoa(i))}
		if err := r.download(ctx, copies[i], "wal"); err != nil {
			return err
		}
		if copies[i].Position, damage[i] = memberdata.ReadPosition(copies[i].dir); damage[i] != nil && isLocalFailure(ctx, damage[i]) {
			return damage[i]
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	var readable []keptCopy
	for i, c := range copies {
		if damage[i] == nil {
			readable = append(readable, c)
		} else {
			r.findings.Warn(checks.KeptData, c.Name, "its kept log cannot be read: %v", damage[i])
		}
	}
	return mostAdvanced(readable), nil
}

// mostAdvanced keeps the members of the cluster that most belonged to, since an emptied master may have
// founded one of its own. They come in Raft's order: the first has every committed write that any has.
func mostAdvanced(copies []keptCopy) []keptCopy {
	votes := map[string]int{}
	for _, c := range copies {
		votes[c.ClusterID]++
	}
	slices.SortStableFunc(copies, func(a, b keptCopy) int {
		return cmp.Or(votes[b.ClusterID]-votes[a.ClusterID], cmp.Compare(b.Term, a.Term), cmp.Compare(b.Index, a.Index))
	})
	if len(copies) == 0 {
		return nil
	}
	best := copies[0].ClusterID
	return slices.DeleteFunc(copies, func(c keptCopy) bool { return c.ClusterID != best })
}

var memberFile = regexp.MustCompile(`^(db|[0-9a-f]{16}\.snap\.db|[0-9a-f]{16}-[0-9a-f]{16}\.wal)$`)

// download copies the "wal" or "snap" part of a master's kept data.
func (r *run) download(ctx context.Context, c keptCopy, part string) error {
	from := path.Join(c.spec.keptIn(r.ID), "member", part)
	if part == "wal" && c.spec.WALDir != "" {
		from = path.Join(c.spec.WALDir, workFolder, r.ID, "old")
	}
	node, to := c.Kubelet.Node, filepath.Join(c.dir, part)
	listing, err := node.Run(ctx, nodes.Command{Script: `[ ! -d "$1" ] || ls "$1"`, Args: []string{node.Path(from)}, ReadOnly: true})
	err = cmp.Or(err, os.MkdirAll(to, 0o700))
	for name := range strings.FieldsSeq(string(listing)) {
		if err != nil || !memberFile.MatchString(name) {
			continue
		}
		get := func() error {
			return fetch(ctx, node, c.Disk.Decompressor, path.Join(from, name), filepath.Join(to, name))
		}
		if err = get(); errors.Is(err, nodes.ErrConnectionLost) {
			err = get()
		}
	}
	if err != nil {
		return fmt.Errorf("copy %s from %s: %w", from, c.Name, err)
	}
	return nil
}
