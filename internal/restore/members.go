package restore

import (
	"context"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// surveyRun surveys the masters that resume and rollback may have to act on.
func (j *Job) surveyRun(ctx context.Context) error {
	return j.survey(ctx, cluster.ForRun, cluster.Past{Wanted: j.membersInPlay})
}

// membersInPlay are those of the standing run, of the run that undoing it would return to, and those that joined its cluster later.
func (j *Job) membersInPlay(facts *cluster.Facts) []snapshot.Member {
	journals, _ := readJournals(facts.Runs) // The survey's caller reports a failure.
	current := standing(journals)
	if current == nil {
		return nil
	}
	members := current.spec.members()
	if earlier := turnedBackFrom(journals, current); earlier != nil && earlier.Open() && !current.Began(phaseEtcd) {
		members = append(members, earlier.spec.members()...)
	}
	for _, m := range facts.Masters {
		if id := current.spec.master(m.Name).ID; id != "" && slices.Contains(memberIDs(m.Members()), id) {
			members = append(members, m.Members()...)
		}
	}
	return members
}

// checkMastersOf makes sure that each of a run's masters is found or given up, and laid out as it was.
func (j *Job) checkMastersOf(run *journal) {
	for _, was := range run.spec.Masters {
		m := j.facts.Master(was.Name)
		var peerURLs []string
		if m != nil {
			if peerURLs = m.PeerURLs; run.spec.Replace != nil && m.Name == run.spec.Replace.Name {
				peerURLs = run.spec.Replace.moved(peerURLs...)
			}
		}
		excluded := slices.ContainsFunc(j.facts.Excluded, func(e cluster.Excluded) bool { return e.Member.Name == was.Name })
		switch {
		case m == nil && !excluded && len(j.facts.Missing) == 0:
			j.findings.Fault(checks.AllMasters, was.Name, "name it with --node", "it is part of run %s, and was not found", run.ID)
		case m != nil && (m.DataDir != was.DataDir || m.WALDir != was.WALDir || !slices.Equal(peerURLs, was.PeerURLs)):
			j.findings.Fault(checks.Manifests, m.Name, "edit its etcd manifest, in the folder where it is now, so that both are as they were; do not move it", "its data directory or peer URL has changed since run %s began", run.ID)
		}
	}
}

// checkWithout judges --without. Naming a member that the run itself left out is no mistake.
func (j *Job) checkWithout(run *journal) {
	j.findings.Exclusions(j.facts, slices.DeleteFunc(slices.Clone(j.options.Access.Without), func(name string) bool {
		return slices.ContainsFunc(run.spec.Excluded, func(member snapshot.Member) bool { return cluster.Names(name, member) })
	}))
}

// stillAnswering probes members that were left out earlier. One that has come back would serve another cluster beside ours (invariant 4).
func (j *Job) stillAnswering(ctx context.Context, excluded []snapshot.Member) checks.Findings {
	answers := make([][]string, len(excluded))
	wait.Each(excluded, func(i int, member snapshot.Member) error {
		answers[i] = j.facts.Answers(ctx, member)
		return nil
	})
	var findings checks.Findings
	for i, member := range excluded {
		if len(answers[i]) > 0 {
			findings.Fault(checks.ExcludedStopped, cluster.Label(member), "power it off", "it was left out, and now answers on %s", strings.Join(answers[i], ", "))
		}
	}
	return findings
}
