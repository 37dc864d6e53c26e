// Package salvage turns the masters' own data, kept or in place, into one snapshot. It only reads the masters.
// It works on copies, and applies the WAL of the member that is furthest ahead (invariant 13).
package salvage

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/memberdata"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// InPlace stands for the data that etcd runs on, in a list of runs.
const InPlace = ""

// Search says which data to look at.
type Search struct {
	// Check is the check name of the search's findings, and Noun what they call the data.
	Check, Noun string
	Hosts       []runs.Host
	// Runs may have set the data aside, and come in the order in which to look.
	Runs []string
	// From names the master whose cluster to take, if the operator chose one. With Exactly, that master's own data is taken.
	From    string
	Exactly bool
	// Rescue makes do with a member whose WAL is damaged, if no other has usable data or if From names it.
	Rescue bool
}

// Result is what a search found.
type Result struct {
	// File is made from the first of Usable. It is nil if no copy can be used. The caller closes it.
	File *snapshot.File
	// Uncommitted counts the entries in it that were not known to be committed.
	Uncommitted uint64
	// Rescued is set if that member's WAL is damaged.
	Rescued *Rescued
	// Others belong to other clusters. Damaged have only a readable WAL. Ahead were skipped because --data-from names another master.
	Usable, Others, Damaged, Ahead []Copy
	Findings                       checks.Findings
}

// Copy is one master's data. Its WAL has been copied to this machine.
type Copy struct {
	Name string
	memberdata.Position
	// Members, Voters and Revision are the database's, which lags the WAL.
	Members  []string
	Voters   int
	Revision int64
	Learner  bool

	dir       string
	snap, wal folder
	damage    error
}

// Live is the search for the data that etcd runs on, or that one of the given runs has just set aside.
// It leaves out a master that has bootstrapped an empty cluster, unless the operator asks for it.
func Live(facts *cluster.Facts, from string, inRuns ...string) (Search, checks.Findings) {
	s := Search{Check: checks.Survivor, Noun: "data", Runs: append(inRuns, InPlace), From: from, Exactly: true, Rescue: true}
	var findings checks.Findings
	for _, m := range facts.EtcdHosts() {
		if m.Emptied && m.Name != from {
			findings.Warn(checks.Survivor, m.Name, "this master has started an empty cluster of its own, so its data is not used")
		} else if m.LayoutErr == nil {
			s.Hosts = append(s.Hosts, runs.Host{Spec: runs.NewMaster(m, false), Master: m})
		}
	}
	return s, findings
}

// Run does the search in dir, a private folder on this machine.
func (s Search) Run(ctx context.Context, dir string, report progress.Reporter) (r Result, err error) {
	err = progress.Do(report, "Reading the "+s.Noun, 0, func(io.Writer) error {
		copies, err := s.copyWALs(ctx, dir, &r)
		if err != nil {
			return err
		}
		if s.Rescue && slices.ContainsFunc(r.Damaged, func(c Copy) bool { return c.Name == s.From }) {
			r.Usable = copies
			return s.rescue(ctx, &r)
		}
		r.Usable, r.Others = choose(copies, s.From, s.Check, &r.Findings)
		named := slices.IndexFunc(r.Usable, func(c Copy) bool { return s.Exactly && c.Name == s.From })
		if named > 0 {
			r.Ahead, r.Usable = r.Usable[:named], r.Usable[named:]
		}
		for len(r.Usable) > 0 && (named < 0 || r.Usable[0].Name == s.From) {
			c := r.Usable[0]
			if err := c.snap.download(ctx, filepath.Join(c.dir, "snap")); err != nil {
				return err
			}
			if err = r.replay(ctx, c); err == nil || isLocalOrNetworkFailure(ctx, err) {
				return err
			}
			r.Findings.Warn(s.Check, c.Name, "this master's %s is not used: %v", s.Noun, err)
			c.damage = err
			r.Damaged, r.Usable = append(r.Damaged, c), r.Usable[1:]
			_ = os.RemoveAll(c.dir)
		}
		if s.Rescue {
			return s.rescue(ctx, &r)
		}
		return nil
	})
	return r, err
}

func (r *Result) replay(ctx context.Context, c Copy) (err error) {
	if r.Uncommitted, err = memberdata.Replay(ctx, c.dir, c.replayed()); err != nil {
		return err
	}
	return r.open(ctx, c)
}

func (c Copy) replayed() string { return filepath.Join(c.dir, "replayed.db") }

func (r *Result) open(ctx context.Context, c Copy) error {
	file, err := snapshot.Open(ctx, c.replayed(), snapshot.Options{Disposable: true})
	if err != nil {
		return err
	}
	r.File = file
	return os.RemoveAll(filepath.Join(c.dir, "snap")) // The replayed database is a copy of it.
}

// Close closes File once the build is done. An open file takes disk space that staging may need.
func (r Result) Close() {
	if r.File != nil {
		_ = r.File.Close()
	}
}

// isLocalOrNetworkFailure tells a failure of this machine or the network from damaged data. Only damage is a reason to skip a member.
func isLocalOrNetworkFailure(ctx context.Context, err error) bool {
	isLocal := errors.As(err, new(*fs.PathError)) && !errors.Is(err, fs.ErrNotExist)
	return ctx.Err() != nil || errors.Is(err, nodes.ErrConnectionLost) || isLocal
}

// copyWALs returns the masters' data that can be read, and notes the rest in the result.
func (s Search) copyWALs(ctx context.Context, dir string, r *Result) ([]Copy, error) {
	copies, damage := make([]*Copy, len(s.Hosts)), make([]error, len(s.Hosts))
	err := wait.All(s.Hosts, func(i int, h runs.Host) error {
		c := &Copy{Name: h.Name, dir: filepath.Join(dir, strconv.Itoa(i))}
		var err error
		if c.wal, err = find(ctx, h, "wal", s.Runs); err != nil {
			return err
		}
		if c.snap, err = find(ctx, h, "snap", s.Runs); err != nil {
			return err
		}
		if len(c.wal.sizes)+len(c.snap.sizes) == 0 && !h.Spec.HadData {
			return nil
		}
		if err := c.wal.download(ctx, filepath.Join(c.dir, "wal")); err != nil {
			return err
		}
		copies[i], damage[i] = c, c.describe(ctx)
		if damage[i] != nil && isLocalOrNetworkFailure(ctx, damage[i]) {
			return damage[i]
		}
		return nil
	})
	var readable []Copy
	for i, c := range copies {
		if damage[i] != nil {
			r.Findings.Warn(s.Check, c.Name, "this master's %s cannot be read, so it is not used: %v", s.Noun, damage[i])
			c.damage = damage[i]
			r.Damaged = append(r.Damaged, *c)
		} else if c != nil {
			readable = append(readable, *c)
		}
	}
	return readable, err
}

func (c *Copy) describe(ctx context.Context) (err error) {
	if c.Position, err = memberdata.ReadPosition(c.dir); err != nil {
		return err
	}
	return c.describeDatabase(ctx)
}

func (c *Copy) describeDatabase(ctx context.Context) error {
	host := c.snap.host
	members, revision, err := c.snap.peek(ctx)
	c.Members = cluster.MemberIDs(members)
	c.Voters = len(cluster.Voters(members))
	c.Revision = revision
	c.Learner = slices.ContainsFunc(members, func(m snapshot.Member) bool { return m.Learner && host.Is(m) })
	return err
}

// EndOfWAL reads where the WAL that is in place on a master ends. It copies the WAL to dir, a private folder on this machine.
func EndOfWAL(ctx context.Context, h runs.Host, dir string, mayBeDamaged bool) (memberdata.Position, error) {
	wal, err := find(ctx, h, "wal", []string{InPlace})
	if err != nil {
		return memberdata.Position{}, err
	}
	if err := wal.download(ctx, filepath.Join(dir, "wal")); err != nil {
		return memberdata.Position{}, err
	}
	if mayBeDamaged {
		return memberdata.ReadDamagedPosition(dir)
	}
	return memberdata.ReadPosition(dir)
}
