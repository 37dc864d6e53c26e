package repair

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
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// others are the masters that keep the quorum during a replacement.
type others struct {
	masters   []*cluster.Master
	clusterID string
	plan      *runs.Replacement
	timeout   time.Duration
}

func othersOf(facts *cluster.Facts, run *runs.Journal, timeout time.Duration) others {
	o := others{clusterID: run.Spec.ClusterID, plan: run.Spec.Replace, timeout: timeout}
	for _, h := range run.Spec.Hosts(facts) {
		if slices.Contains(o.plan.Through, h.Name) {
			o.masters = append(o.masters, h.Master)
		}
	}
	return o
}

// view is a member that has a quorum, the list that it has, and the IDs of all such members.
type view struct {
	through etcd.Endpoint
	members []snapshot.Member
	healthy []string
}

func (o others) ask(ctx context.Context) (v view, err error) {
	statuses := make([]etcd.Status, len(o.masters))
	errs := wait.Each(o.masters, func(i int, m *cluster.Master) (err error) {
		if statuses[i], err = m.Etcd.Status(ctx); err == nil && (!statuses[i].Quorum || statuses[i].ClusterID != o.clusterID) {
			return fmt.Errorf("%s has no quorum in the cluster %s", m.Name, o.clusterID)
		}
		return err
	})
	for i, status := range statuses {
		if errs[i] != nil {
			continue
		}
		v.healthy = append(v.healthy, status.ID)
		// The leader is the first to know of a change.
		if v.members == nil || status.Leader {
			v.through, v.members = o.masters[i].Etcd, status.Members
		}
	}
	if v.members == nil {
		return v, cmp.Or(errors.Join(errs...), errors.New("none of the other masters is left"))
	}
	return v, nil
}

// retry repeats work until it succeeds. etcd refuses a membership change until its members have been connected for five seconds.
func (o others) retry(ctx context.Context, what string, work func(context.Context, view) error) error {
	return wait.Until(ctx, what, o.timeout, func(ctx context.Context) error {
		view, err := o.ask(ctx)
		if err != nil {
			return err
		}
		return work(ctx, view)
	})
}

// recheckQuorum checks again, since much time may have passed before a confirmation or a resume. It allows time for a
// leader election.
func (o others) recheckQuorum(ctx context.Context) error {
	o.timeout = min(o.timeout, 15*time.Second)
	return o.retry(ctx, "enough healthy members", func(_ context.Context, view view) error { return keepsQuorum(*o.plan, view.members, view.healthy) })
}

// keepsQuorum returns nil if the healthy members are a majority at every step. The target is stopped while it is still
// a voting member.
func keepsQuorum(plan runs.Replacement, members []snapshot.Member, healthy []string) error {
	all, up := 0, 0
	for _, member := range cluster.Voters(members) {
		leaves := slices.Contains(cluster.MemberIDs(plan.Remove), member.ID)
		if !leaves || !plan.RemoveOnly {
			all++
		}
		if !leaves && slices.Contains(healthy, member.ID) {
			up++
		}
	}
	if 2*up <= all {
		return fmt.Errorf("the cluster would lose its quorum: a quorum needs %d of %d members, and %d would be working", all/2+1, all, up)
	}
	return nil
}

// removeMember also clears the member's alarms, which would otherwise remain and block every write.
func (o others) removeMember(ctx context.Context, lock *engine.Lock) error {
	removed := cluster.MemberIDs(o.plan.Remove)
	return o.retry(ctx, "etcd to remove the member", func(ctx context.Context, view view) error {
		for _, id := range removed {
			if err := view.remove(ctx, lock, id); err != nil {
				return err
			}
		}
		return disarm(ctx, view.through, func(alarm etcd.Alarm) bool { return slices.Contains(removed, alarm.Member) })
	})
}

// remove needs the lease. While this command was cut off, another may have rolled the run back, and the member may serve again.
func (v view) remove(ctx context.Context, lock *engine.Lock, id string) error {
	err := lock.WhileLeased(ctx, func(ctx context.Context) error { return v.through.Remove(ctx, id) })
	if engine.LostLock(err) {
		return wait.GiveUp(err)
	}
	return err
}

func disarm(ctx context.Context, through etcd.Endpoint, isOver func(etcd.Alarm) bool) error {
	status, err := through.Status(ctx)
	for _, alarm := range status.Alarms {
		if err == nil && isOver(alarm) {
			err = through.Disarm(ctx, alarm)
		}
	}
	return err
}

// IsStillMember asks the cluster whether a replacement's old member is still listed, since a removal that began may have been refused.
func IsStillMember(ctx context.Context, facts *cluster.Facts, run *runs.Journal) bool {
	view, err := othersOf(facts, run, 0).ask(ctx)
	listed := cluster.MemberIDs(view.members)
	return err == nil && !slices.ContainsFunc(run.Spec.Replace.Remove, func(old snapshot.Member) bool { return !slices.Contains(listed, old.ID) })
}
