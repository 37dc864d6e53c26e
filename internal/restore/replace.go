package restore

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/kubeadm"
	"github.com/etcd-restore/etcd-restore/internal/ocp"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Replacement is what replace-member does.
type Replacement struct {
	// Name is the master's, or with RemoveOnly the member's.
	Name       string `json:"name"`
	RemoveOnly bool   `json:"removeOnly"`
	// Remove is empty for a master that is no member. It has two if one was added by hand beside the old one.
	Remove []snapshot.Member `json:"remove"`
	// Through names the masters that keep the quorum.
	Through []string      `json:"through"`
	Move    *kubeadm.Move `json:"move,omitempty"`
}

// ReplaceMember plans the rebuilding of one member, or its removal, while the others serve.
func ReplaceMember(ctx context.Context, o Options, report progress.Reporter) (*Job, error) {
	j := newJob(kindReplace, o, report)
	return j.ready(j.planReplacement(ctx))
}

func (j *Job) planReplacement(ctx context.Context) error {
	name := j.options.Member
	if err := j.survey(ctx, cluster.ForRepair, cluster.Past{Wanted: LeftOut}); err != nil || len(j.facts.Masters) == 0 {
		return err
	}
	// A master that cannot be reached matters only if the quorum needs it.
	j.findings = slices.DeleteFunc(j.findings, func(f checks.Finding) bool { return f.Check != checks.Journal && f.Check != checks.DataDir })
	j.findings.Idle(j.facts)
	s := spec{Supersedes: j.checkNoOpenRun()}
	target, rest := j.findTarget()
	if rest == nil {
		return nil
	}
	s.Replace = &Replacement{RemoveOnly: j.options.RemoveOnly, Remove: []snapshot.Member{}}
	for _, member := range rest.Members() {
		if cluster.Names(name, member) || target != nil && !j.options.RemoveOnly && target.Is(member) {
			s.Replace.Remove, s.Replace.Name = append(s.Replace.Remove, member), cluster.Label(member)
		}
	}
	if !j.checkTarget(ctx, target, rest, s.Replace) {
		return nil
	}
	j.checkRest(ctx, target, rest, s.Replace)
	s.ClusterID = rest[0].Status.ClusterID
	s.Source = Source{Revision: rest[0].Status.Revision, Size: rest[0].Status.Size}
	if !s.Replace.RemoveOnly {
		s.Replace.Name = target.Name
		s.Replace.Move = j.planMove(ctx, target, rest, s.Replace.Remove)
	}
	var on []engine.Node
	for _, m := range j.facts.Masters {
		planned := newMasterSpec(m, !j.options.NoKubeletRestart && m.OpenShift == nil)
		if m != target || s.Replace.RemoveOnly {
			planned = masterSpec{Name: m.Name, PeerURLs: m.PeerURLs, APIURL: planned.APIURL, DataDir: m.DataDir, WALDir: m.WALDir, WorkDir: planned.WorkDir}
		} else {
			planned.PeerURLs = s.Replace.moved(m.PeerURLs...)
		}
		if m.LayoutErr == nil || m == target && !s.Replace.RemoveOnly {
			s.Masters, on = append(s.Masters, planned), append(on, engine.Node{Name: m.Name, URLs: planned.member().PeerURLs})
		}
	}
	r := j.newRun(journal{Run: engine.NewRun(kindReplace, j.facts.Runs, time.Now(), on), spec: s})
	r.checkReplaceable(ctx, rest.Members())
	r.previewForward()
	j.work = append(j.work, r.forward)
	var err error
	r.Spec, err = json.Marshal(r.spec)
	return err
}

// findTarget returns the named master, if it was reached, and the cluster that the others form. That is nil, with a finding, unless it has a quorum.
func (j *Job) findTarget() (target *cluster.Master, rest cluster.Group) {
	name := j.options.Member
	named := slices.DeleteFunc(j.facts.EtcdHosts(), func(m *cluster.Master) bool {
		listed := func(other *cluster.Master) bool {
			return slices.ContainsFunc(other.Members(), func(entry snapshot.Member) bool { return entry.ID == name && m.Is(entry) })
		}
		return !cluster.Names(name, m.Member()) && name != m.Address && !slices.ContainsFunc(j.facts.Masters, listed)
	})
	if len(named) > 1 {
		j.findings.Fault(checks.Member, "", "use the member's name or ID, which doctor lists", "%s could be any of %s", name, strings.Join(cluster.Group(named).Names(), ", "))
		return nil, nil
	}
	if len(named) == 1 {
		target = named[0]
	}
	// With two clusters, the target joins the one that it is not in. What that costs is for checkLostWrites to say.
	all := Groups(j.facts.EtcdHosts(), j.facts.Runs)
	serving := slices.DeleteFunc(slices.Clone(all), func(h cluster.Group) bool { return h[0].Emptied || !h.HasQuorum() || slices.Contains(h, target) })
	if len(serving) == 1 && slices.ContainsFunc(all, func(h cluster.Group) bool { return !h[0].Emptied && slices.Contains(h, target) }) {
		return target, serving[0]
	}
	groups := Groups(slices.DeleteFunc(j.facts.EtcdHosts(), func(m *cluster.Master) bool { return m == target }), j.facts.Runs)
	groups = slices.DeleteFunc(groups, func(h cluster.Group) bool { return h[0].Emptied })
	switch {
	case cluster.Contested(groups):
		j.findings.Fault(checks.SplitBrain, "", "see: "+j.options.command("doctor"), "the other masters hold different clusters' data, and it is not plain which is right")
	case len(groups) == 0 && target != nil && target.HasQuorum() && !target.Emptied:
		j.findings.Fault(checks.Quorum, target.Name, "name the other masters with --node; the only member of a cluster is mended with restore", "no other member was found, so the quorum would be lost")
	case len(groups) == 0 || !groups[0].HasQuorum():
		j.findings.Fault(checks.Quorum, "", "see: "+j.options.command("doctor"), "the other masters have no quorum, so no member can be removed or added")
	default:
		return target, groups[0]
	}
	return nil, nil
}

// checkTarget reports whether the operator's name leads to something that can be done.
func (j *Job) checkTarget(ctx context.Context, target *cluster.Master, rest cluster.Group, plan *Replacement) bool {
	name, again := j.options.Member, j.options.command("replace-member "+shell.Quote(j.options.Member))
	isOwn := func(member snapshot.Member) bool {
		return target != nil && target.HasQuorum() && target.Status.DataID() == rest[0].Status.DataID() && target.Status.ID == member.ID
	}
	unreached := slices.Concat(j.facts.Missing, j.facts.Former)
	absent := slices.IndexFunc(unreached, func(a cluster.Absent) bool {
		return a.Name == name || cluster.Names(name, a.Member) || len(plan.Remove) > 0 && cluster.SameMember(a.Member, plan.Remove[0])
	})
	switch {
	case len(plan.Remove) > 1 && (plan.RemoveOnly || target == nil):
		j.findings.Fault(checks.Member, "", "use one's ID", "%s could be any of the members %s", name, strings.Join(memberIDs(plan.Remove), ", "))
	case plan.RemoveOnly && len(plan.Remove) == 0:
		j.findings.Fault(checks.Member, "", "doctor lists the members", "%s is no member", name)
	case plan.RemoveOnly && isOwn(plan.Remove[0]):
		j.findings.Fault(checks.Member, target.Name, "to retire the master, shut it down first", "it is a working member, not a stale one")
	case plan.RemoveOnly && target == nil && plan.Name != ocp.BootstrapMember && len(plan.Remove[0].PeerURLs) > 0 &&
		slices.Contains(j.facts.Answers(ctx, plan.Remove[0]), cluster.HostPort(plan.Remove[0].PeerURLs[0])):
		j.findings.Fault(checks.Fenced, plan.Name, "power it off and keep it off, since its API server would go on serving old data", "it could not be logged in to, but its etcd answers, so it may be a working member")
		return true
	case plan.RemoveOnly || target != nil:
		return true
	case absent >= 0 && errors.Is(unreached[absent].Err, cluster.ErrBlank):
		j.findings.Fault(checks.AllMasters, name, checks.JoinSteps(j.facts, unreached[absent]), "%v", unreached[absent].Err)
	case absent >= 0:
		j.findings.Fault(checks.AllMasters, name, "start it, or give its SSH address with another --node; if it is gone for good: "+again+" --remove-only",
			"%v", unreached[absent].Err)
	default:
		j.findings.Fault(checks.Member, "", "doctor lists the members; name a master that is in no list with another --node", "%s is neither a member nor a master that was found", name)
	}
	return false
}

// checkRest judges the members that stay, whose data the new one will copy.
func (j *Job) checkRest(ctx context.Context, target *cluster.Master, rest cluster.Group, plan *Replacement) {
	var healthy []string
	var stay []master
	for _, m := range rest {
		if m.HasQuorum() && !slices.Contains(memberIDs(plan.Remove), m.Status.ID) {
			healthy, plan.Through, stay = append(healthy, m.Status.ID), append(plan.Through, m.Name), append(stay, master{Master: m})
		}
	}
	if err := plan.keepsQuorum(rest.Members(), healthy); err != nil {
		j.findings.Fault(checks.Quorum, "", "mend the other members first; see: "+j.options.command("doctor"), "%v", err)
		return
	}
	if plan.RemoveOnly {
		return
	}
	for _, member := range rest.Members() {
		if label := cmp.Or(member.Name, member.ID); !slices.Contains(healthy, member.ID) && !slices.Contains(memberIDs(plan.Remove), member.ID) {
			j.findings.Fault(checks.Quorum, cluster.Label(member), "mend it, or take it out for now with: "+j.options.command("replace-member "+shell.Quote(label)+" --remove-only"),
				"it is down, out of reach or still a learner, and etcd adds no member meanwhile")
		}
	}
	for _, alarm := range rest[0].Status.Alarms {
		if i := slices.IndexFunc(stay, func(m master) bool { return m.Status.ID == alarm.Member }); i >= 0 {
			j.findings.Fault(checks.Alarm, stay[i].Name, "see: "+j.options.command("doctor"), "it has a %s alarm, and the new member might copy its data", alarm.Kind)
		}
	}
	hashing, cancel := context.WithTimeout(ctx, j.options.Timeout)
	defer cancel()
	if err := sameHashes(hashing, stay); errors.Is(err, errDiverged) {
		j.findings.Fault(checks.SplitBrain, "", "see which member differs with: "+j.options.command("doctor"), "%v", err)
	} else if err != nil {
		j.findings.Warn(checks.SplitBrain, "", "the other members' hashes could not be compared: %v", err)
	}
	j.checkLostWrites(ctx, target, rest)
}

// checkLostWrites refuses to set aside data that may hold writes which the members that stay lack.
func (j *Job) checkLostWrites(ctx context.Context, target *cluster.Master, rest cluster.Group) {
	hint := "to keep its data instead, see: " + j.facts.Command("doctor")
	switch why := OwnWrites(target, rest, j.facts.Runs); {
	case target.Emptied:
		j.findings.Advise(checks.LostWrites, target.Name, "write again whatever went through its API server meanwhile",
			"it has founded an empty cluster of its own, and what was written to that is set aside with its data")
	case why != "":
		j.findings.Fault(checks.LostWrites, target.Name, hint, "%s; it would get the data of %s in place of its own", why, strings.Join(rest.Names(), ", "))
	case !holdsOtherCluster(target, rest):
		// The others are asked again, since they were surveyed at another moment than it was.
		if now, err := rest[0].Etcd.Status(ctx); err == nil && target.Revision() > now.Revision {
			j.findings.Fault(checks.LostWrites, target.Name, hint,
				"its data is at revision %d, and the others' only at %d, so it may hold writes that they lack", target.Revision(), now.Revision)
		}
	}
}

func voters(members []snapshot.Member) []snapshot.Member {
	return slices.DeleteFunc(slices.Clone(members), func(m snapshot.Member) bool { return m.Learner })
}

// keepsQuorum returns nil if the healthy members are a majority throughout. A master is stopped while it still has its vote.
func (p Replacement) keepsQuorum(members []snapshot.Member, healthy []string) error {
	all, up := 0, 0
	for _, member := range voters(members) {
		leaves := slices.Contains(memberIDs(p.Remove), member.ID)
		if !leaves || !p.RemoveOnly {
			all++
		}
		if !leaves && slices.Contains(healthy, member.ID) {
			up++
		}
	}
	if 2*up <= all {
		return fmt.Errorf("that would cost the quorum: it takes %d of %d members, and %d would be working", all/2+1, all, up)
	}
	return nil
}

// checkReplaceable judges the one master that is changed.
func (r *run) checkReplaceable(ctx context.Context, members []snapshot.Member) {
	for _, m := range r.target() {
		judged := *m.Master
		judged.Certificates = slices.DeleteFunc(slices.Clone(m.Certificates), r.needsReissue)
		only := &cluster.Facts{Masters: []*cluster.Master{&judged}}
		r.findings.Rebuildable(only, r.facts.Admin(), r.spec.Source.Size, time.Now())
		if m.LayoutErr != nil {
			return
		}
		if pod := m.Pods[staticpods.Etcd]; m.WALDir != "" && pod.HostPath(path.Dir(path.Clean(pod.Flags()["wal-dir"]))) != path.Dir(m.WALDir) {
			r.findings.Fault(checks.DataDir, m.Name, "point --wal-dir at a folder inside the mount", "%s is a mount of its own, and an etcd with no data must make its log's directory anew", m.WALDir)
		}
		if _, err := r.joiningManifest(m, staticpods.Etcd, members); err != nil {
			r.findings.Fault(checks.Manifests, m.Name, "", "%v", err)
		}
		if _, err := r.movedFiles(ctx, m); err != nil {
			r.findings.Fault(checks.Certificates, m.Name, "copy the authority's key to a master, or make the certificates for the new address yourself", "%v", err)
		}
		if m.APIURL != "" && !slices.ContainsFunc(r.facts.Masters, func(o *cluster.Master) bool {
			return o.Name != m.Name && slices.Contains(o.Listening, cluster.HostPort(o.APIURL))
		}) {
			r.findings.Warn(checks.Member, m.Name, "no other API server answers, so the API is down until this one is back")
		}
	}
}
