package restore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/memberdata"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// Survivor is where the log of the member that a recovery starts from ended.
type Survivor struct {
	ClusterID string `json:"clusterID"`
	Term      uint64 `json:"term"`
	Index     uint64 `json:"index"`
	// Uncommitted counts its entries that were not known to be committed. They are applied like the rest.
	Uncommitted uint64 `json:"uncommitted"`
	// Compared names the masters whose logs were read, its own first.
	Compared []string `json:"compared"`
}

func (s Survivor) position() memberdata.Position {
	return memberdata.Position{ClusterID: s.ClusterID, Term: s.Term, Index: s.Index}
}

// RecoverQuorum plans a restore whose backup is made on the spot, from the most advanced member's data.
func RecoverQuorum(ctx context.Context, o Options, report progress.Reporter) (*Job, error) {
	j := newJob(kindRecover, o, report)
	return j.ready(j.planRecovery(ctx, cluster.Past{Wanted: LeftOut}))
}

func (j *Job) planRecovery(ctx context.Context, past cluster.Past) error {
	if err := j.survey(ctx, cluster.ForRepair, past); err != nil {
		return err
	}
	from := j.options.DataFrom
	if groups := Groups(j.facts.Masters, j.facts.Runs); from == "" && len(groups) > 0 && !groups[0][0].Emptied && !cluster.Contested(groups) && groups[0].HasQuorum() {
		j.findings = nil // The other faults' advice would lead towards a recovery that is not needed.
		j.refuseWithQuorum(groups[0][0].Name)
		return nil
	}
	s := spec{Supersedes: j.checkMasters(0)}
	if len(j.facts.Masters) == 0 {
		return nil
	}
	found := j.liveData([]string{""})
	if err := found.run(ctx, from); err != nil {
		return err
	}
	if found.file == nil {
		j.findings.Fault(checks.Survivor, "", "name a master that has data with another --node, or: "+j.options.command("restore BACKUP"), "no master has a member's data that can be used")
		return nil
	}
	defer release(found.file)
	best, info := found.usable[0], found.file.Info()
	if from != "" && best.name != from && j.refused() {
		return nil // A plan from another master's data would read as the one that was asked for.
	}
	summary, err := objects.Summarize(ctx, found.file)
	if err != nil {
		return fmt.Errorf("read the data of %s: %w", best.name, err)
	}
	// With external etcd down, nothing but this data leads to the API servers.
	servers := summary.APIServers.List()
	if past.Members == nil && j.facts.External() && slices.ContainsFunc(cluster.APIHosts(servers), func(host snapshot.Member) bool { return !j.facts.AccountsFor(host) }) {
		j.findings = nil
		return j.planRecovery(ctx, cluster.Past{Members: info.Members, APIServers: servers, Wanted: LeftOut})
	}
	survivor := Survivor{ClusterID: best.ClusterID, Term: best.Term, Index: best.Index, Uncommitted: found.uncommitted}
	for _, c := range found.usable {
		survivor.Compared = append(survivor.Compared, c.name)
		if j.facts.Master(c.name).HasQuorum() {
			j.refuseWithQuorum(c.name)
		}
	}
	j.Preview.Survivor = &SurvivorPlan{Survivor: survivor, Master: best.name, Revision: info.Revision, Keys: info.Keys, LastSeen: summary.LastSeen}
	j.checkSurvivor(found, summary)
	j.checkSideOf(best.name)
	s.Source, s.Secrets = Source{Master: best.name, Survivor: &survivor}, summary.Secrets
	if s.OpenShift, err = j.planOpenShift(ctx, summary.OpenShift, nil, nil, nil); err != nil {
		return err
	}
	return j.planRun(ctx, kindRecover, s, found.file)
}

var errQuorumIsBack = errors.New("the cluster has a quorum again")

func (j *Job) refuseWithQuorum(node string) {
	j.findings.Fault(checks.Quorum, node, "if a single member is broken, this names it: "+j.facts.Command("doctor"), "the cluster has a quorum, so there is nothing to recover")
}

// liveData leaves out a master that has founded an empty cluster, unless the operator asks for it.
func (j *Job) liveData(runs []string) *salvage {
	s := &salvage{Job: j, check: checks.Survivor, noun: "data", runs: runs, exactly: true}
	for _, m := range j.facts.EtcdHosts() {
		if m.Emptied && m.Name != j.options.DataFrom {
			j.findings.Warn(checks.Survivor, m.Name, "it has founded an empty cluster of its own, so its data is passed over")
		} else if m.LayoutErr == nil {
			s.masters = append(s.masters, master{newMasterSpec(m, false), m})
		}
	}
	return s
}

// checkSurvivor says what the survivor may have missed, and refuses if it is known to have missed something.
func (j *Job) checkSurvivor(found *salvage, summary objects.Summary) {
	best, info := found.usable[0], found.file.Info()
	const orRestore = "if a backup is newer than that, restore it instead"
	for _, c := range found.damaged {
		if c.ClusterID == best.ClusterID && c.After(best.Position) {
			j.findings.Fault(checks.LostWrites, c.name, orRestore, "its data is damaged, and its log went on to entry %d; that of %s ends at %d", c.Index, best.name, best.Index)
		} else if reached := j.facts.Master(c.name).Revision(); reached > info.Revision {
			j.findings.Fault(checks.LostWrites, c.name, "a copy of its member/snap/db can be restored with --waive no-checksum",
				"its data is damaged, and had reached revision %d; that of %s ends at %d", reached, best.name, info.Revision)
		}
	}
	for _, c := range found.ahead {
		if c.After(best.Position) {
			j.findings.Fault(checks.LostWrites, c.name, "leave --data-from off, unless its data is wrong", "its log goes on to entry %d; that of %s ends at %d", c.Index, best.name, best.Index)
		}
	}
	// A write is acknowledged once a majority has it.
	if unread := best.voters - len(slices.DeleteFunc(slices.Concat(found.usable, found.ahead), func(c dataCopy) bool { return c.learner })); 2*unread > best.voters {
		when := ""
		if !summary.LastSeen.IsZero() {
			when = ", from about " + summary.LastSeen.Format(time.DateTime) + " UTC"
		}
		j.findings.Advise(checks.LostWrites, best.name, orRestore,
			"%d of %d members' logs cannot be read; if it lagged behind those, it lacks the writes that they acknowledged after revision %d%s", unread, best.voters, info.Revision, when)
	}
	if slices.Contains(info.Alarms, etcd.Corrupt) && !j.alarmBlamesAnother(j.facts.Master(best.name)) {
		j.findings.Fault(checks.Alarm, best.name, "take another master's with --data-from, or restore a backup", "its data carries a CORRUPT alarm, so it may be wrong")
	}
	if summary.Counts["namespaces"] == 0 {
		j.findings.Fault(checks.KubernetesData, best.name, "restore a backup instead", "its data holds no Kubernetes objects")
	}
}

// alarmBlamesAnother asks the members that run. Every member's data carries the alarm, whichever it is about.
func (j *Job) alarmBlamesAnother(survivor *cluster.Master) bool {
	return slices.ContainsFunc(j.facts.Masters, func(m *cluster.Master) bool {
		return m.Status != nil && m.Status.Corrupt && !slices.ContainsFunc(m.Status.Alarms, func(a etcd.Alarm) bool {
			return a.Kind == etcd.Corrupt && (a.Member == survivor.MemberID() || a.Member == "0")
		})
	})
}

// confirmation is for a run whose data was copied from members that were running.
func (r *run) confirmation() engine.Plan {
	if r.spec.Source.Survivor == nil {
		return nil
	}
	return engine.Plan{{Name: phaseConfirm, Title: "Checking that no write came since the copy", Steps: onCluster(r.confirm)}}
}

// confirm reads the stopped members' logs again. A quorum that came back for a moment would have taken writes.
func (r *run) confirm(ctx context.Context) error {
	survivor := r.spec.Source.Survivor
	dir, err := r.scratch()
	if err != nil {
		return err
	}
	compared := slices.DeleteFunc(r.masters(), func(m master) bool { return !slices.Contains(survivor.Compared, m.Name) })
	return wait.All(compared, func(i int, m master) error {
		if state, err := r.dataState(ctx, m); err != nil || state.moved {
			return err // A swap began only after this had passed.
		}
		to := dir.Join(fmt.Sprint(i))
		log, err := findData(ctx, m, "wal", []string{""})
		if err == nil {
			err = log.download(ctx, to+"/wal")
		}
		if err != nil {
			return err
		}
		now, err := memberdata.ReadPosition(to)
		if err != nil {
			return fmt.Errorf("%s: %w", m.Name, err)
		}
		if now.After(survivor.position()) {
			return fmt.Errorf("the log of %s has gone on to entry %d since it was copied at %d, so the cluster has had a leader again", m.Name, now.Index, survivor.Index)
		}
		return nil
	})
}

// salvageAgain is for a recovery whose staging did not finish. It returns nil, with a finding, if the data is no longer the same.
func (r *run) salvageAgain(ctx context.Context) (*snapshot.File, error) {
	source := r.spec.Source
	found := r.liveData([]string{r.ID, ""})
	if err := found.run(ctx, source.Master); err != nil {
		return nil, err
	}
	if found.file == nil || found.usable[0].Index != source.Survivor.Index || found.usable[0].Term != source.Survivor.Term {
		r.findings.Fault(checks.Survivor, strings.Join(source.Survivor.Compared, ", "), "give the run up with: "+r.options.command("rollback"),
			"staging did not finish, and the data no longer ends at entry %d", source.Survivor.Index)
		return nil, nil
	}
	return found.file, nil
}
