package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/service"
	"github.com/etcd-restore/etcd-restore/internal/settle"
	"github.com/etcd-restore/etcd-restore/internal/setup"
	"github.com/etcd-restore/etcd-restore/internal/steps"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Replacement lists the steps of replace-member, in order. They change one master, and use the other members for membership changes.
func Replacement(j *job.Job, run *runs.Journal, timeout time.Duration, extension platform.Extension) job.Execution {
	plan, others := run.Spec.Replace, othersOf(j.Facts, run, timeout)
	e := job.Execution{Journal: run, Platform: extension}
	remove := engine.Phase{Name: runs.Remove, Title: "Removing the old member", Before: others.recheckQuorum,
		Steps: engine.Once(func(ctx context.Context) error { return others.removeMember(ctx, j.Lock) })}
	host, spared, found := targetOf(j.Facts, run)
	if !found {
		e.Plan = engine.Plan{remove}
		return e
	}
	n := &newcomer{others: others, lock: j.Lock, timeout: steps.StartTimeout(run, timeout), api: &settle.API{Admin: j.Facts.Admin()}}
	n.master = steps.NewMaster(run, host, j.Lock.Node(host.Name), extension, timeout, service.Options{Spared: spared, Manifest: n.manifest, Warn: j.Warn})
	n.start = steps.Starter{API: n.api, Dropouts: &steps.Dropouts{}, Report: j.Report}
	e.Masters = []steps.Master{n.master}
	move := mover{move: plan.Move, masters: j.Facts.Masters, warn: j.Warn}

	add := func(phases ...engine.Phase) { e.Plan = append(e.Plan, phases...) }
	blank := newJoining(j.Facts, run, timeout)
	add(slices.Concat(setup.Phases(j, run, timeout), blank.before())...)
	add(engine.Phase{Name: runs.Stop, Title: "Stopping " + plan.Name, UndoTitle: "Starting " + plan.Name + " again", Uninterruptible: true,
		Before: others.recheckQuorum, Steps: steps.On(e.Masters, n.stepDown, steps.Unstop)})
	if len(plan.Remove) > 0 {
		add(remove)
	}
	add(engine.Phase{Name: runs.SetAside, Title: "Setting the old data aside", Uninterruptible: true, Steps: steps.On(e.Masters, n.setAside, nil)})
	if plan.Move != nil {
		add(engine.Phase{Name: runs.Readdress, Title: "Changing the master's address", Steps: steps.On(e.Masters, move.readdress, nil)})
	}
	add(engine.Phase{Name: runs.AddLearner, Title: "Adding the new member as a learner", Steps: engine.Once(n.addLearner)},
		engine.Phase{Name: runs.StartEtcd, Title: "Starting etcd", Steps: steps.On(e.Masters, n.join, nil)},
		engine.Phase{Name: runs.Promote, Title: "Waiting for the learner to catch up, and promoting it", Steps: engine.Once(n.promote)},
		engine.Phase{Name: runs.Agree, Title: "Checking that the members agree", Steps: engine.Once(n.agree)})
	if host.APIURL != "" {
		add(engine.Phase{Name: runs.StartAPI, Title: "Starting the API server", Steps: steps.On(e.Masters, n.start.APIServer, nil)},
			engine.Phase{Name: runs.StartControllers, Title: "Starting the controller manager and scheduler", Steps: steps.On(e.Masters, n.start.Controllers, nil)})
	}
	add(blank.after(n.master)...)
	add(engine.Phase{Name: runs.Verify, Title: "Verifying the member", Steps: engine.Once(func(ctx context.Context) error {
		if err := n.verify(ctx); err != nil {
			return err
		}
		return blank.verify(ctx, n.master, j.Warn)
	})})
	return e
}

// targetOf returns the master that is rebuilt, at its new address and with only the pods that the run stops.
// An API server that uses only its own master's etcd is stopped with it, or it would serve what the old data left in its cache.
func targetOf(facts *cluster.Facts, run *runs.Journal) (host runs.Host, spared []staticpods.Component, found bool) {
	plan := run.Spec.Replace
	surveyed := facts.Master(plan.Name)
	if surveyed == nil || plan.RemoveOnly {
		return host, nil, false
	}
	m := *surveyed
	if m.Has(staticpods.Etcd) && m.UsesEveryMember {
		m.Pods, m.Units = onlyEtcd(m.Pods), onlyEtcd(m.Units)
		m.APIURL, m.OnlyEtcd = "", true
	}
	if plan.Move != nil {
		m.PeerURLs, m.PortsErr = plan.Moved(m.PeerURLs...), nil
		for _, url := range []*string{&m.ClientURL, &m.APIURL, &m.Etcd.URL, &m.Peer.URL} {
			*url = plan.Move.In(*url)
		}
	}
	spared = slices.DeleteFunc(staticpods.Components(), m.Has)
	return runs.Host{Spec: run.Spec.Master(m.Name), Master: &m}, spared, true
}

func onlyEtcd[Program any](all map[staticpods.Component]Program) map[staticpods.Component]Program {
	all = maps.Clone(all)
	maps.DeleteFunc(all, func(component staticpods.Component, _ Program) bool { return component != staticpods.Etcd })
	return all
}

// newcomer is the steps that make an emptied master a voting member.
type newcomer struct {
	master  steps.Master
	others  others
	start   steps.Starter
	api     *settle.API
	lock    *engine.Lock
	timeout time.Duration
	// members is the list that it joins.
	members []snapshot.Member
}

func (n *newcomer) stepDown(ctx context.Context, m steps.Master) error {
	if err := m.Service.Protect(ctx); err != nil {
		return err
	}
	if m.Status != nil && m.Status.Leader && len(m.Status.Members) > 1 {
		if view, err := n.others.ask(ctx); err == nil {
			_ = m.Etcd.HandOver(ctx, view.healthy[0]) // If this fails, an election chooses a leader a second or two later.
		}
	}
	return steps.Stop(ctx, m)
}

// entry finds the master's new member in a list. The platform's operator may be the one that adds and promotes it.
func (n *newcomer) entry(members []snapshot.Member) (snapshot.Member, bool) {
	for _, member := range members {
		if cluster.SharePeerURL(member, n.master.Spec.Member()) && !slices.Contains(cluster.MemberIDs(n.others.plan.Remove), member.ID) {
			return member, true
		}
	}
	return snapshot.Member{}, false
}

func (n *newcomer) addLearner(ctx context.Context) error {
	return n.others.retry(ctx, "etcd to add the learner", func(ctx context.Context, view view) error {
		if _, added := n.entry(view.members); added {
			return nil
		}
		return view.through.AddLearner(ctx, n.master.Spec.PeerURLs)
	})
}

func (n *newcomer) settings() joinSettings {
	return joinSettings{Host: n.master.Host, plan: *n.others.plan, members: n.members}
}

func (n *newcomer) manifest(_ context.Context, component staticpods.Component) (staticpods.Manifest, error) {
	return n.settings().manifest(component)
}

var errNotListed = errors.New("the new member is not in the member list; if it was removed, run replace-member again with --waive unfinished-run")

func (n *newcomer) join(ctx context.Context, m steps.Master) error {
	hasFounded, err := n.settings().mayHaveFounded(ctx)
	if hasFounded && err == nil {
		err = steps.SetAside(ctx, m)
	}
	if err != nil {
		return err
	}
	err = n.others.retry(ctx, "the member list", func(_ context.Context, view view) error {
		if _, added := n.entry(view.members); !added {
			return errNotListed
		}
		n.members = view.members
		return nil
	})
	if err == nil {
		err = n.settings().write(ctx, m)
	}
	if err != nil {
		return err
	}
	return n.startOverIfDamaged(ctx, n.start.EmptyEtcd(ctx, m))
}

func (n *newcomer) promote(ctx context.Context) error {
	err := n.lock.Retry(ctx, n.master.Name, func() error { return n.master.Service.Await(ctx, staticpods.Etcd, n.tryPromoting) })
	return n.startOverIfDamaged(ctx, err)
}

// tryPromoting returns nil once the member votes.
func (n *newcomer) tryPromoting(ctx context.Context) error {
	view, err := n.others.ask(ctx)
	member, added := n.entry(view.members)
	if err != nil || !added {
		return cmp.Or(err, errNotListed)
	}
	// A new member answers clients only after it has applied its own start-up entry, which comes after all the data.
	status, err := n.master.Etcd.Status(ctx)
	refusesLogin := member.Learner && etcd.IsLearner(err)
	if refusesLogin {
		// A learner accepts no login. One that has lost its database has lost its users too, and answers anyone.
		anonymous := n.master.Etcd
		anonymous.User, anonymous.Password = "", ""
		status, err = anonymous.Status(ctx)
	}
	switch {
	case refusesLogin && (etcd.NeedsLogin(err) || etcd.Denied(err) || etcd.IsLearner(err)): // etcd promotes no learner that is not in step with the leader.
	case err != nil:
		return err
	case status.ID != member.ID || status.ClusterID != n.others.clusterID:
		return wait.GiveUp(fmt.Errorf("%s is member %s of cluster %s, not %s of %s", n.master.Name, status.ID, status.ClusterID, member.ID, n.others.clusterID))
	case status.Revision < n.master.Journal.Spec.Source.Revision:
		return wait.GiveUp(fmt.Errorf("%w: it is at revision %d, and the cluster was at %d before it joined", errLacksData, status.Revision, n.master.Journal.Spec.Source.Revision))
	case !member.Learner && !status.Quorum:
		return errors.New("the member has no quorum")
	}
	if err := n.master.Data.SyncReceived(ctx); err != nil || !member.Learner {
		return err
	}
	return cmp.Or(view.through.Promote(ctx, member.ID), errors.New("the member has only just been promoted"))
}

// agree clears a CORRUPT alarm that named no member, once the members' hashes match. No API server starts while that
// alarm is raised.
func (n *newcomer) agree(ctx context.Context) error {
	return wait.Until(ctx, "the members' hashes", n.timeout, func(ctx context.Context) error {
		if err := steps.SameHashes(ctx, append(slices.Clone(n.others.masters), n.master.Master)); err != nil {
			return err
		}
		return disarm(ctx, n.master.Etcd, func(alarm etcd.Alarm) bool { return alarm.Kind == etcd.Corrupt })
	})
}

// verify writes through the master's own API server, and checks that its other pods are unchanged.
func (n *newcomer) verify(ctx context.Context) error {
	m := n.master
	err := n.lock.Retry(ctx, m.Name, func() error {
		if err := m.Data.ReturnKeptWALs(ctx); err != nil {
			return err
		}
		if err := n.settings().tidy(ctx, m); err != nil {
			return err
		}
		_, err := m.Platform.Tidy(ctx, m.Data) // A new member always gets its data from the leader, so the note is not needed.
		return err
	})
	if err != nil {
		return err
	}
	if err := n.api.TryServer(ctx, m.Master, m.Journal, 0, n.timeout); err != nil {
		return err
	}
	return m.Service.CheckRunning(ctx)
}
