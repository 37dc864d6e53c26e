package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/kubeadm"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// replacementPlan is replace-member, from top to bottom.
func (r *run) replacementPlan() engine.Plan {
	plan, target := r.spec.Replace, r.target()
	when := func(needed bool, phases ...engine.Phase) []engine.Phase {
		return map[bool][]engine.Phase{true: phases}[needed]
	}
	remove := engine.Phase{Name: phaseRemove, Title: "Removing the old member", Before: r.recheckQuorum, Steps: onCluster(r.removeMember)}
	if plan.RemoveOnly {
		return engine.Plan{remove}
	}
	return slices.Concat(
		engine.Plan{{Name: phaseStop, Title: "Stopping " + plan.Name, UndoTitle: "Starting " + plan.Name + " again", Whole: true,
			Before: r.recheckQuorum, Steps: onMasters(target, r.stepDown, r.unstop)}},
		when(len(plan.Remove) > 0, remove),
		engine.Plan{{Name: phaseSetAside, Title: "Setting its data aside", Whole: true, Steps: onMasters(target, r.setAside, nil)}},
		when(plan.Move != nil, engine.Phase{Name: phaseReaddress, Title: "Giving it its new address", Steps: onMasters(target, r.readdress, nil)}),
		engine.Plan{
			{Name: phaseAdd, Title: "Adding it as a learner", Steps: onCluster(r.addLearner)},
			{Name: phaseEtcd, Title: "Starting its etcd", Steps: onMasters(target, r.join, nil)},
			{Name: phasePromote, Title: "Waiting for it to catch up, and promoting it", Steps: onCluster(r.promote)},
			{Name: phaseAgree, Title: "Checking that the members agree", Steps: onCluster(r.agreeAgain)},
		},
		when(slices.ContainsFunc(target, func(m master) bool { return m.APIURL != "" }),
			engine.Phase{Name: phaseAPI, Title: "Starting its API server", Steps: onMasters(target, r.startAPI, nil)},
			engine.Phase{Name: phaseControllers, Title: "Starting its controller manager and scheduler", Steps: onMasters(target, r.startControllers, nil)}),
		engine.Plan{{Name: phaseVerify, Title: "Verifying the member", Steps: onCluster(r.verifyMember)}},
	)
}

// target is the master that is rebuilt, at its new address and with only the pods that the run stops. It is empty if there is none.
//
// kubeadm's API server uses only its own master's etcd, and its controllers only that API server, so they
// would serve what the old data left in their caches. OpenShift's use every member, and keep running.
func (r *run) target() []master {
	plan, found := r.spec.Replace, r.facts.Master(r.spec.Replace.Name)
	if found == nil || plan.RemoveOnly {
		return nil
	}
	m := *found
	if pod, ok := m.Pods[staticpods.Etcd]; ok && m.OpenShift != nil {
		m.Pods, m.APIURL = map[staticpods.Component]staticpods.Manifest{staticpods.Etcd: pod}, ""
	}
	if plan.Move != nil {
		m.PeerURLs, m.PortsErr = plan.moved(m.PeerURLs...), nil
		for _, url := range []*string{&m.ClientURL, &m.APIURL, &m.Etcd.URL, &m.Peer.URL} {
			*url = plan.Move.In(*url)
		}
	}
	return []master{{r.spec.master(m.Name), &m}}
}

// askRest returns a member that stays and has a quorum, the list that it has, and the IDs of all such members.
func (r *run) askRest(ctx context.Context) (through master, members []snapshot.Member, healthy []string, err error) {
	rest := r.rest()
	statuses := make([]etcd.Status, len(rest))
	errs := wait.Each(rest, func(i int, m master) (err error) {
		if statuses[i], err = m.Etcd.Status(ctx); err == nil && (!statuses[i].Quorum || statuses[i].ClusterID != r.spec.ClusterID) {
			return fmt.Errorf("%s has no quorum in the cluster %s", m.Name, r.spec.ClusterID)
		}
		return err
	})
	for i, status := range statuses {
		if errs[i] != nil {
			continue
		}
		// The leader is the first to know of a change.
		if healthy = append(healthy, status.ID); members == nil || status.Leader {
			through, members = rest[i], status.Members
		}
	}
	if members == nil {
		return through, nil, nil, cmp.Or(errors.Join(errs...), errors.New("none of the other masters is left"))
	}
	return through, members, healthy, nil
}

func (r *run) rest() []master {
	return slices.DeleteFunc(r.masters(), func(m master) bool { return !slices.Contains(r.spec.Replace.Through, m.Name) })
}

// withRest repeats work until it succeeds. etcd refuses a change until its members have been in touch for five seconds.
func (r *run) withRest(ctx context.Context, what string, limit time.Duration, work func(context.Context, etcd.Endpoint, []snapshot.Member) error) error {
	return wait.Until(ctx, what, limit, func(ctx context.Context) error {
		through, members, _, err := r.askRest(ctx)
		if err != nil {
			return err
		}
		return work(ctx, through.Etcd, members)
	})
}

// recheckQuorum allows for an election, since the plan may have waited long for an answer or for a resume.
func (r *run) recheckQuorum(ctx context.Context) error {
	return wait.Until(ctx, "enough healthy members", min(r.options.Timeout, 15*time.Second), func(ctx context.Context) error {
		_, members, healthy, err := r.askRest(ctx)
		return cmp.Or(err, r.spec.Replace.keepsQuorum(members, healthy))
	})
}

func (r *run) stepDown(ctx context.Context, m master) error {
	if m.Status != nil && m.Status.Leader && len(m.Status.Members) > 1 {
		if _, _, healthy, err := r.askRest(ctx); err == nil {
			_ = m.Etcd.HandOver(ctx, healthy[0]) // An election does the same, a second or two later.
		}
	}
	return r.stop(ctx, m)
}

// removeMember also clears the member's alarms, which would outlive it and go on refusing every write.
func (r *run) removeMember(ctx context.Context) error {
	return r.withRest(ctx, "etcd to remove the member", r.options.Timeout, func(ctx context.Context, through etcd.Endpoint, _ []snapshot.Member) error {
		removed := memberIDs(r.spec.Replace.Remove)
		for _, id := range removed {
			if err := through.Remove(ctx, id); err != nil {
				return err
			}
		}
		return disarm(ctx, through, func(alarm etcd.Alarm) bool { return slices.Contains(removed, alarm.Member) })
	})
}

func disarm(ctx context.Context, through etcd.Endpoint, settled func(etcd.Alarm) bool) error {
	status, err := through.Status(ctx)
	for _, alarm := range status.Alarms {
		if err == nil && settled(alarm) {
			err = through.Disarm(ctx, alarm)
		}
	}
	return err
}

// An etcd with no data deletes its log's directory and makes it anew. So what any run keeps in there waits beside it meanwhile.
const bringLogsBack = `
logs=$wal/` + workFolder + ` waiting=$wal.` + workFolder + `
if [ -n "$wal" ] && [ -d "$waiting" ]; then
  [ ! -e "$logs" ] || fail "both $logs and $waiting exist"
  mkdir -p "$wal"; mv "$waiting" "$logs"; sync "$wal" "$wal/.."
fi`

// A log that is there after the first was moved belongs to an etcd that someone started in between.
const setAsideScript = moves + renameProbe + bringLogsBack + `
[ -d "$data" ] || { (umask 022; mkdir -p "$(dirname "$data")"); mkdir "$data"; chown "$1" "$data"; }
mkdir -p "$work/old"
expect_rename "$work/old" "$data"
if [ -n "$wal" ] && [ -d "$wal" ]; then
  kept=$walwork/old; [ ! -e "$walwork/cleared" ] || kept=$walwork/stray-$$
  mkdir -p "$kept"
  move_log "$wal" "$kept"
  held; : >"$walwork/cleared"; sync "$walwork" "$logs"
  expect_rename "$wal" "$wal/.."
  mv "$logs" "$waiting"; sync "$wal" "$wal/.."
fi
set_aside
sync "$data" "$work/old" "$work" "$work/.."`

// setAside parks etcd once more: on OpenShift, the removal may have had a new manifest installed.
func (r *run) setAside(ctx context.Context, m master) error {
	if err := r.halt(ctx, m); err != nil {
		return err
	}
	_, err := r.onData(ctx, m, setAsideScript, m.Disk.Owner)
	return err
}

// newcomer finds the target's new entry. OpenShift's operator may be the one that adds and promotes it.
func (r *run) newcomer(members []snapshot.Member) (snapshot.Member, bool) {
	ours := r.spec.master(r.spec.Replace.Name).member()
	for _, member := range members {
		if cluster.SharePeerURL(member, ours) && !slices.Contains(memberIDs(r.spec.Replace.Remove), member.ID) {
			return member, true
		}
	}
	return snapshot.Member{}, false
}

func (r *run) addLearner(ctx context.Context) error {
	return r.withRest(ctx, "etcd to add the learner", r.options.Timeout, func(ctx context.Context, through etcd.Endpoint, members []snapshot.Member) error {
		if _, added := r.newcomer(members); added {
			return nil
		}
		return through.AddLearner(ctx, r.spec.master(r.spec.Replace.Name).PeerURLs)
	})
}

// joiningManifest is a pod of the target as it is to run. OpenShift's etcd works the member list out for itself.
func (r *run) joiningManifest(m master, component staticpods.Component, members []snapshot.Member) (pod staticpods.Manifest, err error) {
	if pod = m.Pods[component]; m.OpenShift != nil {
		return pod, nil
	}
	if pod, err = staticpods.Parse(pod.File, []byte(r.spec.Replace.moved(string(pod.Text()))[0])); err != nil || component != staticpods.Etcd {
		return pod, err
	}
	others := slices.DeleteFunc(slices.Clone(members), func(member snapshot.Member) bool { return cluster.SameMember(member, m.spec.member()) })
	return kubeadm.Joining(pod, append(others, m.spec.member()))
}

func (r *run) join(ctx context.Context, m master) error {
	manifests, _, err := m.Kubelet.Find(ctx)
	// Someone has put the old manifest back over no data, and it has founded a cluster of its own.
	if m.OpenShift == nil && slices.ContainsFunc(manifests, func(p staticpods.Manifest) bool {
		return p.Component == staticpods.Etcd && !p.Parked && !kubeadm.Joins(p)
	}) {
		err = r.setAside(ctx, m)
	}
	if err != nil {
		return err
	}
	err = r.withRest(ctx, "the member list", r.options.Timeout, func(_ context.Context, _ etcd.Endpoint, members []snapshot.Member) error {
		if _, added := r.newcomer(members); !added {
			return errNotListed
		}
		r.memberList = members
		return nil
	})
	if err != nil {
		return err
	}
	return r.start(ctx, m, r.kubelet(m), m.Peer.ServesPeers, staticpods.Etcd)
}

var errNotListed = errors.New("the new member is not in the list; if it was removed, run replace-member again with --waive unfinished-run")

func (r *run) promote(ctx context.Context) error {
	m := r.target()[0]
	return r.lock.Persist(ctx, m.Name, func() error {
		return r.await(ctx, m, m.Pods[staticpods.Etcd], func(ctx context.Context) error {
			through, members, _, err := r.askRest(ctx)
			member, added := r.newcomer(members)
			if err != nil || !added {
				return cmp.Or(err, errNotListed)
			}
			// It answers clients only once it has applied its own start, which comes after all the data.
			status, err := m.Etcd.Status(ctx)
			switch {
			case err != nil:
				return err
			case status.ID != member.ID || status.ClusterID != r.spec.ClusterID:
				return wait.GiveUp(fmt.Errorf("%s is member %s of cluster %s, not %s of %s", m.Name, status.ID, status.ClusterID, member.ID, r.spec.ClusterID))
			case member.Learner:
				return cmp.Or(through.Etcd.Promote(ctx, member.ID), errors.New("it has only just been promoted"))
			case !status.Quorum:
				return errors.New("it has no quorum")
			}
			return nil
		})
	})
}

// agreeAgain ends a CORRUPT alarm that named no member, once the hashes show that it is over. No API server starts under one.
func (r *run) agreeAgain(ctx context.Context) error {
	m := r.target()[0]
	return wait.Until(ctx, "the members' hashes", r.patience(), func(ctx context.Context) error {
		if err := sameHashes(ctx, append(r.rest(), m)); err != nil {
			return err
		}
		return disarm(ctx, m.Etcd, func(alarm etcd.Alarm) bool { return alarm.Kind == etcd.Corrupt })
	})
}

// verifyMember wants a write through the master's own API server, and its other pods as they were.
func (r *run) verifyMember(ctx context.Context) error {
	m := r.target()[0]
	err := r.lock.Persist(ctx, m.Name, func() error {
		_, err := r.onData(ctx, m, bringLogsBack)
		return cmp.Or(err, r.moveArchives(ctx, m))
	})
	if err == nil {
		err = r.verifyAPI(ctx, m, r.scratchName(0))
	}
	if err == nil {
		err = r.verifyPods(ctx, m)
	}
	return err
}
