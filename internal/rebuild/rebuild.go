// Package rebuild plans restore --fresh-hosts: it makes masters of blank hosts, and then restores those and any that exist.
package rebuild

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/restore"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

// Options are those of the restore that follows.
type Options = restore.Options

const preparing = "Setting the fresh hosts up as masters"

// Rebuild plans the set-up and the restore together, with each blank host as the master that it will be.
func Rebuild(ctx context.Context, o Options, report progress.Reporter) (*job.Job, error) {
	return job.Plan(runs.KindRestore, o.Options, report, func(j *job.Job) error {
		b, err := restore.OpenBackup(ctx, j, o.Backup, slices.Contains(o.Waive, checks.NoChecksum))
		if b == nil {
			return err // Without the backup, nothing says which hosts to look for.
		}
		j.Preview.Backup = new(b.Brief())
		hosts, err := lookAtHosts(ctx, j, b)
		if err != nil || j.Refused() {
			return err
		}
		var fresh []*host
		for _, h := range hosts {
			if h.plan == nil {
				j.Access.Connected = append(j.Access.Connected, h.Node)
				continue
			}
			fresh = append(fresh, h)
			j.Access.Expected = append(j.Access.Expected, h.plan.Expect(ctx))
		}
		if err := restore.Plan(ctx, j, o, b); err != nil || len(fresh) == 0 {
			return err
		}
		checkExpected(j, hosts)
		preview(j, fresh)
		j.RunUnlocked(func(ctx context.Context) error { return prepareAndRestore(ctx, j, o, fresh, b) })
		return nil
	})
}

// lookAtHosts finds the backup's machines, and decides what each blank one gets. It leaves the job's access with the other machines that the operator named.
func lookAtHosts(ctx context.Context, j *job.Job, b *backup.Backup) (hosts []*host, err error) {
	maker, err := hostMaker(j.Access.Platforms, b)
	if unsupported, ok := errors.AsType[cluster.UnsupportedError](err); ok {
		j.Findings.Fault(checks.FreshHosts, "", outcome.Hint{Text: unsupported.Hint}, "%s", unsupported.Problem)
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	err = progress.Do(j.Report, "Examining the fresh hosts", 0, func(io.Writer) error {
		hosts = connect(ctx, j, machinesIn(b))
		findings := make([]checks.Findings, len(hosts))
		wait.Each(hosts, func(i int, h *host) error {
			h.plan, h.err = maker.Plan(ctx, h.BlankHost, &findings[i])
			return nil
		})
		for i, h := range hosts {
			j.Findings = append(j.Findings, findings[i]...)
			if h.err != nil {
				j.Findings.Fault(checks.FreshHosts, h.name(), leaveOutHint(j, h.name(), hosts), "%v", h.err)
			}
		}
		return context.Cause(ctx)
	})
	return hosts, err
}

func hostMaker(detectors []cluster.Detector, b *backup.Backup) (platform.HostMaker, error) {
	for _, detector := range detectors {
		if p, ok := detector.(platform.Platform); ok {
			if maker, err := p.HostMaker(b); !errors.Is(err, cluster.ErrNotMine) {
				return maker, err
			}
		}
	}
	return nil, cluster.ErrNotMine
}

// leaveOutHint is for a host that cannot be made a master. The command keeps --fresh-hosts, which is needed to find
// the other masters from a blank host.
func leaveOutHint(j *job.Job, name string, hosts []*host) outcome.Hint {
	otherBackup := outcome.Hintf("use a backup that was taken with --node")
	if !slices.ContainsFunc(hosts, func(h *host) bool { return h.name() != name && h.err == nil }) {
		return otherBackup
	}
	return outcome.Hintf("%s\nor restore without %s, and join it afterwards: %s", otherBackup, name, outcome.Command("%s --without %s", j.Typed.SameCommand, shell.Quote(name)))
}

func checkExpected(j *job.Job, hosts []*host) {
	for _, m := range j.Access.Expected {
		if err := cmp.Or(m.LayoutErr, m.DiskErr); err != nil {
			j.Findings.Fault(checks.FreshHosts, m.Name, leaveOutHint(j, m.Name, hosts), "%v", err)
		}
	}
	if groups := cluster.Groups(j.Facts.Masters); len(groups) > 0 && groups[0].HasQuorum() && !groups[0][0].Emptied {
		j.Findings.Advise(checks.Quorum, "", outcome.Hintf("to bring back only the fresh hosts, and lose nothing, see: %s", j.Command("doctor")),
			"the cluster still has a quorum on %s, and this restore replaces the data there too", strings.Join(groups[0].Names(), ", "))
	}
}

func preview(j *job.Job, fresh []*host) {
	prepare := job.Step{Name: "prepare-hosts", Title: preparing, Irreversible: "the files stay on the fresh hosts, even if the restore fails or is rolled back"}
	for _, h := range fresh {
		files, template := h.plan.Describe()
		j.Preview.FreshHosts = append(j.Preview.FreshHosts, job.FreshHost{Name: h.name(), Address: h.address(), Files: files, MadeAfter: template})
		prepare.Nodes = append(prepare.Nodes, h.name())
	}
	j.Preview.Steps = slices.Insert(j.Preview.Steps, 0, prepare)
}

// prepareAndRestore needs no journal while it prepares the hosts: that only adds files, and the same command can be run again.
func prepareAndRestore(ctx context.Context, agreed *job.Job, o Options, fresh []*host, b *backup.Backup) error {
	again := func(err error, state string) error {
		failure := &outcome.Error{Code: outcome.Failed, Err: err, State: []string{state}}
		return failure.Hint("fix what the error names, and run the same command again: %s", agreed.Typed.SameCommand)
	}
	if err := progress.Do(agreed.Report, preparing, 0, func(io.Writer) error { return prepare(ctx, fresh, o.KubeletTimeout) }); err != nil {
		return again(err, "the hosts may have some of their files, and none runs etcd")
	}
	options := agreed.Options
	options.Access.Expected = nil
	for _, h := range fresh {
		options.Access.Connected = append(options.Access.Connected, h.Node)
	}
	j, err := job.Plan(runs.KindRestore, options, agreed.Report, func(j *job.Job) error {
		j.Planned = agreed.Planned
		return restore.Plan(ctx, j, o, b)
	})
	if err == nil {
		defer j.Close()
		err = cmp.Or(j.FaultsAsError(), checkSameScope(agreed.Preview, j.Preview))
	}
	if err != nil {
		return again(err, "the hosts have their files, and the restore has not begun")
	}
	agreed.Result, err = j.Run(ctx)
	return err
}

func prepare(ctx context.Context, fresh []*host, kubeletTimeout time.Duration) error {
	on := map[string]*nodes.Node{}
	for _, h := range fresh {
		on[h.name()] = h.Node
	}
	lock := engine.NewLock(on)
	if err := lock.Acquire(ctx); err != nil {
		return err
	}
	defer lock.Release()
	return wait.All(fresh, func(_ int, h *host) error {
		if err := lock.Retry(ctx, h.name(), func() error { return h.plan.Apply(ctx, lock.Node(h.name()), kubeletTimeout) }); err != nil {
			return fmt.Errorf("%s: %w", h.name(), err)
		}
		return nil
	})
}

// checkSameScope makes sure that the restore touches no master and no folder that the operator has not agreed to.
func checkSameScope(agreed, now job.Preview) error {
	if now.Run != agreed.Run {
		return job.ErrOvertaken
	}
	for _, m := range now.Masters {
		if !slices.ContainsFunc(agreed.Masters, func(a job.MasterPlan) bool { return a.Name == m.Name && a.KeptIn == m.KeptIn }) {
			return fmt.Errorf("the restore would do more on %s than the plan showed", m.Name)
		}
	}
	return nil
}
