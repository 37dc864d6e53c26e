// Package repair plans the two repairs that need no backup: recovering a lost quorum, and replacing one member.
package repair

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/restore"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/salvage"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// RecoverOptions are the operator's choices for a recovery.
type RecoverOptions struct {
	job.Options
	restore.RunOptions
	// DataFrom names the master whose data to take.
	DataFrom string
}

// RecoverQuorum plans a restore from the data of the member that is furthest ahead, in place of a backup.
func RecoverQuorum(ctx context.Context, o RecoverOptions, report progress.Reporter) (*job.Job, error) {
	return job.Plan(runs.KindRecover, o.Options, report, func(j *job.Job) error { return planRecovery(ctx, j, o, cluster.Past{Wanted: runs.LeftOut}) })
}

func planRecovery(ctx context.Context, j *job.Job, o RecoverOptions, past cluster.Past) error {
	spec, err := restore.SurveyMasters(ctx, j, o.Files, cluster.ForRepair, past)
	if err != nil {
		return err
	}
	from := o.DataFrom
	if groups := runs.Groups(j.Facts.Masters, j.Facts.Runs); from == "" && len(groups) > 0 && !groups[0][0].Emptied && !cluster.Contested(groups) && groups[0].HasQuorum() {
		j.Findings = nil // The other faults' advice would lead towards a recovery that is not needed.
		refuseWithQuorum(j, groups[0][0].Name)
		return nil
	}
	spec.Supersedes = restore.CheckMasters(j, o.Files, 0)
	if len(j.Facts.Masters) == 0 {
		return nil
	}
	search, skipped := salvage.Live(j.Facts, from)
	j.Findings = append(j.Findings, skipped...)
	found, err := restore.Salvage(ctx, j, search)
	if err != nil {
		return err
	}
	if found.File == nil {
		j.Findings.Fault(checks.Survivor, "", outcome.Hintf("name a master that has data with another --node, or: %s", j.Command("restore BACKUP")), "no master has usable etcd data")
		return nil
	}
	defer found.Close()
	best, info := found.Usable[0], found.File.Info()
	if from != "" && best.Name != from && j.Refused() {
		return nil // A plan from another master's data could be mistaken for the requested one.
	}
	summary, err := objects.Summarize(ctx, found.File, j.Facts.Keyring(), j.Facts.Prefix())
	if err != nil {
		return fmt.Errorf("read the data of %s: %w", best.Name, err)
	}
	// With external etcd down, only this data lists the API servers.
	servers := summary.APIServers.List()
	if past.Members == nil && j.Facts.External() && slices.ContainsFunc(cluster.APIHosts(servers), func(host snapshot.Member) bool { return !j.Facts.AccountsFor(host) }) {
		j.Findings = nil
		return planRecovery(ctx, j, o, cluster.Past{Members: info.Members, APIServers: servers, Wanted: runs.LeftOut})
	}
	survivor := runs.Survivor{ClusterID: best.ClusterID, Term: best.Term, Index: best.Index, Uncommitted: found.Uncommitted}
	if found.Rescued != nil {
		survivor.Damage = found.Rescued.Damage.Error()
	}
	for _, c := range found.Usable {
		survivor.Compared = append(survivor.Compared, c.Name)
		if j.Facts.Master(c.Name).HasQuorum() {
			refuseWithQuorum(j, c.Name)
		}
	}
	j.Preview.Survivor = &job.SurvivorPlan{Survivor: survivor, Master: best.Name, Revision: info.Revision, Keys: info.Keys, LastSeen: summary.LastSeen}
	checkSurvivor(j, found, summary)
	checkSideOf(j, best.Name, from)
	spec.Source = runs.Source{Master: best.Name, Survivor: &survivor}
	spec.Secrets = summary.Secrets
	return restore.Queue(ctx, j, o.RunOptions, restore.NewRun{Kind: runs.KindRecover, Spec: spec, File: found.File, Input: platform.Input{Summary: summary}})
}

func refuseWithQuorum(j *job.Job, node string) {
	j.Findings.Fault(checks.Quorum, node, outcome.Hintf("if a single member is broken, find out which: %s", j.Facts.Command("doctor")), "the cluster has a quorum, so there is nothing to recover")
}

// checkSurvivor says what the survivor may have missed, and refuses if it is known to have missed something.
func checkSurvivor(j *job.Job, found salvage.Result, summary objects.Summary) {
	best, info := found.Usable[0], found.File.Info()
	orRestore := outcome.Hintf("if you have a newer backup, restore that instead")
	reached := best.Index
	if found.Rescued != nil {
		reached = found.Rescued.Reached
		j.Findings.Advise(checks.LostWrites, best.Name, orRestore, "%s", describeRescue(*found.Rescued, info.Revision, summary.LastSeen))
	}
	for _, c := range found.Damaged {
		if c.ClusterID == best.ClusterID && c.After(best.Position) {
			j.Findings.Fault(checks.LostWrites, c.Name, orRestore, "this member's data is damaged, and its WAL reaches entry %d; the WAL of %s ends at %d", c.Index, best.Name, best.Index)
		} else if had := j.Facts.Master(c.Name).Revision(); had > info.Revision {
			j.Findings.Fault(checks.LostWrites, c.Name, outcome.Hintf("to save what this member still has, add --data-from %s", shell.Quote(c.Name)),
				"this member's data is damaged, and had reached revision %d; the data of %s ends at %d", had, best.Name, info.Revision)
		}
	}
	for _, c := range found.Ahead {
		if c.After(best.Position) || found.Rescued != nil {
			j.Findings.Fault(checks.LostWrites, c.Name, outcome.Hintf("remove --data-from, unless this member's data is wrong"), "this member's WAL reaches entry %d; the WAL of %s ends at %d", c.Index, best.Name, reached)
		}
	}
	// A write is acknowledged once a majority has it.
	if unread := best.Voters - len(slices.DeleteFunc(slices.Concat(found.Usable, found.Ahead), func(c salvage.Copy) bool { return c.Learner })); 2*unread > best.Voters {
		j.Findings.Advise(checks.LostWrites, best.Name, orRestore,
			"the WALs of %d of %d members cannot be read; if this member was behind them, it lacks the writes that they acknowledged after revision %d%s", unread, best.Voters, info.Revision, fromAbout(summary.LastSeen))
	}
	if slices.Contains(info.Alarms, etcd.Corrupt) && !alarmBlamesAnother(j, j.Facts.Master(best.Name)) {
		j.Findings.Fault(checks.Alarm, best.Name, outcome.Hintf("choose another master's data with --data-from, or restore a backup"), "this member's data has a CORRUPT alarm, so it may be wrong")
	}
	if summary.Counts["namespaces"] == 0 && !j.Facts.OnlyEtcd() {
		j.Findings.Fault(checks.KubernetesData, best.Name, outcome.Hintf("restore a backup instead"), "this member's data holds no Kubernetes objects")
	}
}

func fromAbout(lastSeen time.Time) string {
	if lastSeen.IsZero() {
		return ""
	}
	return ", from about " + lastSeen.Format(time.DateTime) + " UTC"
}

func describeRescue(r salvage.Rescued, revision int64, lastSeen time.Time) string {
	missing := "no entry that can be read is lost, but any that the damage hides at the WAL's end would be"
	if r.Index > r.Reached {
		missing = fmt.Sprintf("the later writes are missing, which are at least %d of the WAL's entries", r.Index-r.Reached)
	}
	return fmt.Sprintf("this member's WAL is damaged, and its data is saved up to revision %d%s; %s. The damage: %v", revision, fromAbout(lastSeen), missing, r.Damage)
}

// alarmBlamesAnother asks the running members whether the alarm is about another member. Every member's data holds all alarms.
func alarmBlamesAnother(j *job.Job, survivor *cluster.Master) bool {
	return slices.ContainsFunc(j.Facts.Masters, func(m *cluster.Master) bool {
		return m.Status != nil && m.Status.Corrupt && !slices.ContainsFunc(m.Status.Alarms, func(a etcd.Alarm) bool {
			return a.Kind == etcd.Corrupt && (a.Member == survivor.MemberID() || a.Member == "0")
		})
	})
}

// checkSideOf keeps a recovery from going back to a left-out master's data only because that has more copies or a higher revision.
func checkSideOf(j *job.Job, survivor, chosen string) {
	groups := runs.Groups(j.Facts.Masters, j.Facts.Runs)
	if chosen != "" || len(groups) == 0 || !j.Journals.MadeLast(groups[0].Members()) {
		return
	}
	m := j.Facts.Master(survivor)
	if restored := groups[0]; !slices.Contains(restored, m) && runs.HoldsOtherCluster(m, restored) {
		j.Findings.Fault(checks.Survivor, survivor, outcome.Hintf("choose whose data to use: add --data-from %s, or --data-from %s", restored[0].Name, survivor),
			"this master's data is not from the cluster that the latest run made, which is on %s", strings.Join(restored.Names(), ", "))
	}
}
