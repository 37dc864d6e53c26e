package repair

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/internal/steps"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// findTarget returns the named master, if it was reached, and the cluster that the others form. If that cluster has no
// quorum, rest is nil and there is a finding.
func findTarget(j *job.Job, name string) (target *cluster.Master, rest cluster.Group) {
	named := slices.DeleteFunc(j.Facts.EtcdHosts(), func(m *cluster.Master) bool {
		listed := func(other *cluster.Master) bool {
			return slices.ContainsFunc(other.Members(), func(entry snapshot.Member) bool { return entry.ID == name && m.Is(entry) })
		}
		return !cluster.Names(name, m.Member()) && name != m.Address && !slices.ContainsFunc(j.Facts.Masters, listed)
	})
	if len(named) > 1 {
		j.Findings.Fault(checks.Member, "", outcome.Hintf("use the member's name or ID, which doctor lists"), "%s could be any of %s", name, strings.Join(cluster.Group(named).Names(), ", "))
		return nil, nil
	}
	if len(named) == 1 {
		target = named[0]
	}
	// With two clusters, the target joins the one that it is not in. checkLostWrites reports what that would lose.
	all := runs.Groups(j.Facts.EtcdHosts(), j.Facts.Runs)
	serving := slices.DeleteFunc(slices.Clone(all), func(h cluster.Group) bool { return h[0].Emptied || !h.HasQuorum() || slices.Contains(h, target) })
	if len(serving) == 1 && slices.ContainsFunc(all, func(h cluster.Group) bool { return !h[0].Emptied && slices.Contains(h, target) }) {
		return target, serving[0]
	}
	groups := runs.Groups(slices.DeleteFunc(j.Facts.EtcdHosts(), func(m *cluster.Master) bool { return m == target }), j.Facts.Runs)
	groups = slices.DeleteFunc(groups, func(h cluster.Group) bool { return h[0].Emptied })
	switch {
	case cluster.Contested(groups):
		j.Findings.Fault(checks.SplitBrain, "", outcome.Hintf("see: %s", j.Command("doctor")), "the other masters hold different clusters' data, and it is not clear which is right")
	case len(groups) == 0 && target != nil && target.HasQuorum() && !target.Emptied:
		j.Findings.Fault(checks.Quorum, target.Name, outcome.Hintf("name the other masters with --node; if the cluster has only this member, use restore instead"), "no other member was found, so the quorum would be lost")
	case len(j.Facts.Masters) == 1 && len(j.Facts.Missing) == 0 && len(groups) == 0:
		j.Findings.Fault(checks.Quorum, "", outcome.Hintf("name another master with --node; if the cluster has only this member, use restore instead"), "no other member was found, so none can be removed or added")
	case len(groups) == 0 || !groups[0].HasQuorum():
		j.Findings.Fault(checks.Quorum, "", outcome.Hintf("see: %s", j.Command("doctor")), "the other masters have no quorum, so no member can be removed or added")
	default:
		return target, groups[0]
	}
	return nil, nil
}

// checkTarget reports whether the named member can be replaced or removed.
func checkTarget(ctx context.Context, j *job.Job, name string, target *cluster.Master, rest cluster.Group, plan *runs.Replacement) bool {
	isOwn := func(member snapshot.Member) bool {
		return target != nil && target.HasQuorum() && target.Status.DataID() == rest[0].Status.DataID() && target.Status.ID == member.ID
	}
	unreached := slices.Concat(j.Facts.Missing, j.Facts.Former)
	absent := slices.IndexFunc(unreached, func(a cluster.Absent) bool {
		return a.Name == name || cluster.Names(name, a.Member) || len(plan.Remove) > 0 && cluster.SameMember(a.Member, plan.Remove[0])
	})
	switch {
	case len(plan.Remove) > 1 && (plan.RemoveOnly || target == nil):
		j.Findings.Fault(checks.Member, "", outcome.Hintf("use the member's ID"), "%s could be any of the members %s", name, strings.Join(cluster.MemberIDs(plan.Remove), ", "))
	case plan.RemoveOnly && len(plan.Remove) == 0:
		j.Findings.Fault(checks.Member, "", outcome.Hintf("the doctor command lists the members"), "%s is not a member", name)
	case plan.RemoveOnly && isOwn(plan.Remove[0]):
		j.Findings.Fault(checks.Member, target.Name, outcome.Hintf("to retire the master, shut it down first"), "this is a working member, not a stale one")
	case plan.RemoveOnly && target == nil && plan.Name != rest[0].BootstrapMember && len(plan.Remove[0].PeerURLs) > 0 &&
		slices.Contains(j.Facts.Answers(ctx, plan.Remove[0]), cluster.HostPort(plan.Remove[0].PeerURLs[0])):
		j.Findings.Fault(checks.Fenced, plan.Name, outcome.Hintf("power this master off and keep it off, since its API server would keep serving old data"), "SSH to this master failed, but its etcd answers, so it may be a working member")
		return true
	case plan.RemoveOnly || target != nil:
		return true
	case absent >= 0 && errors.Is(unreached[absent].Err, cluster.ErrBlank):
		// Another finding has kept the host from being made a master, or its platform does that.
		if !j.Refused() {
			j.Findings.Fault(checks.AllMasters, name, checks.JoinSteps(j.Facts, unreached[absent]), "%v", unreached[absent].Err)
		}
	case absent >= 0:
		j.Findings.Fault(checks.AllMasters, name, outcome.Hintf("start this master, or give its SSH address with another --node; %sif it is gone for good: %s", checks.OrAnotherMachine(j.Facts, name), outcome.Command("%s --remove-only", j.Command("replace-member "+shell.Quote(name)))),
			"%v", unreached[absent].Err)
	default:
		j.Findings.Fault(checks.Member, "", outcome.Hintf("the doctor command lists the members; if the master is not in the member list, give its address with another --node"), "%s is neither a member nor a master that was found", name)
	}
	return false
}

// checkRest judges the members that stay, whose data the new one will copy.
func checkRest(ctx context.Context, j *job.Job, timeout time.Duration, target *cluster.Master, rest cluster.Group, plan *runs.Replacement) {
	var healthy []string
	var stay []*cluster.Master
	for _, m := range rest {
		if m.HasQuorum() && !slices.Contains(cluster.MemberIDs(plan.Remove), m.Status.ID) {
			healthy = append(healthy, m.Status.ID)
			plan.Through = append(plan.Through, m.Name)
			stay = append(stay, m)
		}
	}
	if err := keepsQuorum(*plan, rest.Members(), healthy); err != nil {
		j.Findings.Fault(checks.Quorum, "", outcome.Hintf("fix the other members first; see: %s", j.Command("doctor")), "%v", err)
		return
	}
	if plan.RemoveOnly {
		return
	}
	for _, member := range rest.Members() {
		if label := cmp.Or(member.Name, member.ID); !slices.Contains(healthy, member.ID) && !slices.Contains(cluster.MemberIDs(plan.Remove), member.ID) {
			j.Findings.Fault(checks.Quorum, cluster.Label(member), outcome.Hintf("fix this member, or remove it for now with: %s", j.Command("replace-member "+shell.Quote(label)+" --remove-only")),
				"this member is down, unreachable or still a learner, and etcd adds no member until that changes")
		}
	}
	for _, alarm := range rest[0].Status.Alarms {
		if i := slices.IndexFunc(stay, func(m *cluster.Master) bool { return m.Status.ID == alarm.Member }); i >= 0 {
			j.Findings.Fault(checks.Alarm, stay[i].Name, outcome.Hintf("see: %s", j.Command("doctor")), "this member has a %s alarm, and the new member might copy its data", alarm.Kind)
		}
	}
	hashing, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := steps.SameHashes(hashing, stay); errors.Is(err, steps.ErrDiverged) {
		j.Findings.Fault(checks.SplitBrain, "", outcome.Hintf("see which member differs with: %s", j.Command("doctor")), "%v", err)
	} else if etcd.Denied(err) {
		j.Findings.NeedsRoot(stay[0])
	} else if err != nil {
		j.Findings.Warn(checks.SplitBrain, "", "the other members' hashes could not be compared: %v", err)
	}
	checkLostWrites(ctx, j, target, rest)
}

// checkLostWrites refuses to set aside data that may hold writes which the members that stay lack.
func checkLostWrites(ctx context.Context, j *job.Job, target *cluster.Master, rest cluster.Group) {
	hint := outcome.Hintf("to keep this master's data instead, see: %s", j.Facts.Command("doctor"))
	switch why := runs.OwnWrites(target, rest, j.Facts.Runs); {
	case target.Emptied:
		j.Findings.Advise(checks.LostWrites, target.Name, outcome.Hintf("repeat any change that was made through this master's API server since it lost its data"),
			"this master has started an empty cluster of its own; what was written to that cluster is set aside with its data")
	case why != "":
		j.Findings.Fault(checks.LostWrites, target.Name, hint, "%s; this master's data would be replaced with that of %s", why, strings.Join(rest.Names(), ", "))
	case !runs.HoldsOtherCluster(target, rest):
		// Ask the others again, since they were not surveyed at the same moment as the target.
		if now, err := rest[0].Etcd.Status(ctx); err == nil && target.Revision() > now.Revision {
			j.Findings.Fault(checks.LostWrites, target.Name, hint,
				"this master's data is at revision %d and the others' only at %d, so it may hold writes that they lack", target.Revision(), now.Revision)
		}
	}
}

// checkReplaceable judges the one master that is changed.
func checkReplaceable(ctx context.Context, j *job.Job, run *runs.Journal, m steps.Master, members []snapshot.Member) {
	move := mover{move: run.Spec.Replace.Move, masters: j.Facts.Masters}
	judged := *m.Master
	judged.Certificates = slices.DeleteFunc(slices.Clone(m.Certificates), move.needsReissue)
	only := j.Facts.Only(&judged)
	j.Findings.Rebuildable(only, j.Facts.Admin(), run.Spec.Source.Size, time.Now())
	if m.LayoutErr != nil {
		return
	}
	if pod, isPod := m.Pods[staticpods.Etcd]; isPod && m.WALDir != "" && pod.HostPath(path.Dir(path.Clean(pod.Flags()["wal-dir"]))) != path.Dir(m.WALDir) {
		j.Findings.Fault(checks.DataDir, m.Name, outcome.Hintf("point --wal-dir at a folder inside the mount"), "%s is a mount point, but an etcd with no data must delete and re-create its WAL directory", m.WALDir)
	}
	if _, err := (joinSettings{Host: m.Host, plan: *run.Spec.Replace, members: members}).text(ctx); err != nil {
		j.Findings.Fault(checks.Manifests, m.Name, outcome.Hint{}, "%v", err)
	}
	if _, err := move.changedFiles(ctx, m.Master); err != nil {
		j.Findings.Fault(checks.Certificates, m.Name, outcome.Hintf("copy the CA's key to a master, or make the certificates for the new address yourself"), "%v", err)
	}
	if m.APIURL != "" && !slices.ContainsFunc(j.Facts.Masters, func(o *cluster.Master) bool {
		return o.Name != m.Name && slices.Contains(o.Listening, cluster.HostPort(o.APIURL))
	}) {
		j.Findings.Warn(checks.Member, m.Name, "no other API server answers, so the API is down until this one is back")
	}
}
