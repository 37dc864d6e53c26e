package job

import (
	"context"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Survey reads the masters and their journals, and reports those that cannot be reached or written to.
// A second survey replaces the first.
func (j *Job) Survey(ctx context.Context, purpose cluster.Purpose, past cluster.Past) error {
	title := "Surveying the masters"
	if len(j.Access.Connected) > 0 {
		title = "Surveying the masters as they will be"
	} else if len(j.Facts.Masters) > 0 {
		title = "Looking for more masters"
	}
	return progress.Do(j.Report, title, 0, func(io.Writer) (err error) {
		j.Facts = cluster.Survey(ctx, j.Access, purpose, past)
		j.OnClose(j.Facts.Close)
		j.surveyed = append(j.surveyed, j.Facts.Masters...)
		j.Findings.Reach(j.Facts)
		if j.Journals, err = runs.Read(j.Facts.Runs); err != nil {
			j.Findings.Fault(checks.Journal, "", outcome.Hint{}, "%v", err)
		}
		on := map[string]*nodes.Node{}
		for _, m := range j.Facts.Masters {
			on[m.Name] = m.Connection()
			if len(m.ReadOnly) > 0 {
				j.Findings.Fault(checks.DataDir, m.Name, j.withoutHint(j.UnusableMasters()), "%s", checks.ReadOnlyMessage(m))
			}
		}
		j.Lock = engine.NewLock(on)
		j.awaitRestartedKubelets(ctx)
		return context.Cause(ctx)
	})
}

// SurveyRun surveys the masters that resume and rollback may have to act on.
func (j *Job) SurveyRun(ctx context.Context) error {
	return j.Survey(ctx, cluster.ForRun, cluster.Past{Wanted: runs.MembersInPlay})
}

// awaitRestartedKubelets waits for a kubelet restart that a killed run began. The service manager finishes that restart.
func (j *Job) awaitRestartedKubelets(ctx context.Context) {
	const timeout = 20 * time.Second // The kubelet's unit waits 10 s between two attempts.
	if open := j.Journals.Open(); open == nil || !open.Began(runs.Stop) || j.Preview.Action == "status" {
		return
	}
	wait.Each(j.Facts.Masters, func(_ int, m *cluster.Master) error {
		if m.KubeletErr != nil && len(m.ReadOnly) == 0 && wait.Until(ctx, "the kubelet", timeout, m.Kubelet.Active) == nil {
			m.KubeletErr = nil
		}
		return nil
	})
}

// CheckNoOpenRun refuses a new run while another is unfinished. It returns that one's ID, since a waiver supersedes it.
func (j *Job) CheckNoOpenRun() (superseded string) {
	open := j.Journals.Open()
	if open == nil {
		return ""
	}
	hint := outcome.Join(j.NextSteps(open, j.UnusableMasters())...)
	j.Findings.Fault(checks.UnfinishedRun, "", hint, "the %s %s, by %s, is unfinished", runs.Noun(open.Kind), open.ID, open.Operator)
	return open.ID
}

// OpenRunFindings is for doctor. A run that is in progress or unfinished explains much of what else is wrong.
func OpenRunFindings(facts *cluster.Facts, access cluster.Access) checks.Findings {
	j := &Job{Options: Options{Access: access, Typed: Typed{AccessFlags: access.Flags}}, Facts: facts}
	var err error
	if j.Journals, err = runs.Read(facts.Runs); err != nil {
		j.Findings.Advise(checks.Journal, "", outcome.Hintf("see: %s", j.Command("status")), "%v", err)
	}
	if i := slices.IndexFunc(facts.Masters, func(m *cluster.Master) bool { return m.LockHolder != "" }); i >= 0 {
		j.Findings.Fault(checks.UnfinishedRun, "", outcome.Hintf("wait for that command to end, or for 5 seconds if it was killed, and then run: %s", j.Command("status")), "%s is running a command on the masters", facts.Masters[i].LockHolder)
	} else {
		j.CheckNoOpenRun()
	}
	return j.Findings
}

// CheckMastersOf makes sure that each of a run's masters is found or given up, and laid out as it was.
func (j *Job) CheckMastersOf(run *runs.Journal) {
	if user := run.Spec.EtcdUser; user != "" && j.Access.EtcdUser == "" {
		j.Findings.Fault(checks.DataLogin, "", outcome.Hintf("add --user %s, with the password in ETCDCTL_PASSWORD", shell.Quote(user)), "run %s needs a login to etcd", run.ID)
	}
	for _, was := range run.Spec.Masters {
		m := j.Facts.Master(was.Name)
		if m == nil {
			if !j.Facts.Excludes(was.Name) && len(j.Facts.Missing) == 0 {
				j.Findings.Fault(checks.AllMasters, was.Name, outcome.Hintf("name this master with --node"), "this master is part of run %s, but was not found", run.ID)
			}
			continue
		}
		peerURLs := m.PeerURLs
		if replace := run.Spec.Replace; replace != nil && m.Name == replace.Name {
			peerURLs = replace.Moved(peerURLs...)
		}
		if m.DataDir != was.DataDir || m.WALDir != was.WALDir || !slices.Equal(peerURLs, was.PeerURLs) {
			hint := outcome.Hintf("edit this master's etcd manifest so that both are as they were; leave the manifest in the folder where it is now")
			if was.Units[staticpods.Etcd] != "" {
				hint = outcome.Hintf("change the settings of %s so that both are as they were, and do not start it", was.Units[staticpods.Etcd])
			}
			j.Findings.Fault(checks.Manifests, m.Name, hint, "this master's data directory or peer URL has changed since run %s began", run.ID)
		} else if !maps.Equal(runs.UnitsOf(m), was.Units) {
			j.Findings.Fault(checks.Units, m.Name, outcome.Hintf("put the units and manifests back as they were"), "this master no longer has the units that it had when run %s began", run.ID)
		}
	}
}

// CheckWithout checks --without against a run's journal. It is valid to name a member that the run itself left out.
func (j *Job) CheckWithout(run *runs.Journal) {
	j.Findings.Exclusions(j.Facts, slices.DeleteFunc(slices.Clone(j.Access.Without), func(name string) bool {
		return slices.ContainsFunc(run.Spec.Excluded, func(member snapshot.Member) bool { return cluster.Names(name, member) })
	}))
}
