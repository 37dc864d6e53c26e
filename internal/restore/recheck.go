package restore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/datadir"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/salvage"
	"github.com/etcd-restore/etcd-restore/internal/scratch"
	"github.com/etcd-restore/etcd-restore/internal/setup"
	"github.com/etcd-restore/etcd-restore/internal/steps"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// recheck checks again just before the outage. Much time may have passed in confirmation, in staging or before a resume.
func recheck(ctx context.Context, facts *cluster.Facts, spec runs.Spec, masters []steps.Master, lock *engine.Lock) error {
	if back := append(stillAnswering(ctx, facts, spec.Excluded), setup.CheckReplacedAreOff(ctx, facts, spec)...); len(back) > 0 {
		return fmt.Errorf("%s: %w", back[0].Node, back[0].Message)
	}
	return wait.All(masters, func(_ int, m steps.Master) error {
		err := lock.Retry(ctx, m.Name, func() error { return errors.Join(recheckNode(ctx, m), recheckMember(ctx, spec, m.Host)) })
		if err != nil {
			return fmt.Errorf("%s: %w", m.Name, err)
		}
		return nil
	})
}

func recheckNode(ctx context.Context, m steps.Master) error {
	state, err := m.Data.State(ctx)
	if err != nil {
		return err
	}
	if !state.Staged {
		return datadir.ErrStagedGone
	}
	return m.Service.CheckUnchanged(ctx)
}

func recheckMember(ctx context.Context, spec runs.Spec, h runs.Host) error {
	if !h.Spec.HasEtcd() {
		return nil
	}
	status, err := h.Etcd.Status(ctx)
	if err != nil || status.ClusterID == spec.ClusterID {
		return nil // It serves no revisions, or this very run's.
	}
	if survivor := spec.Source.Survivor; survivor != nil && status.Quorum && slices.Contains(survivor.Compared, h.Name) {
		return fmt.Errorf("%w; an emptied member may have rejoined by itself", job.ErrQuorumIsBack)
	}
	// Half the margin is left for the writes that come before the stop.
	if status.Revision > spec.Revision-runs.RevisionMargin/2 {
		return fmt.Errorf("the cluster has reached revision %d, too close to the revision %d that the data was staged with", status.Revision, spec.Revision)
	}
	known := slices.Concat(spec.Members(), spec.Excluded, spec.Setup.Replaced())
	for _, member := range status.Members {
		isKnown := func(k snapshot.Member) bool { return cluster.SameMember(k, member) }
		if member.ID != status.ID && !slices.ContainsFunc(known, isKnown) {
			return fmt.Errorf("%s has become a member since the plan was made", cluster.Label(member))
		}
	}
	return nil
}

// stillAnswering probes members that were left out earlier. One that has come back would serve another cluster beside ours (invariant 4).
func stillAnswering(ctx context.Context, facts *cluster.Facts, excluded []snapshot.Member) (findings checks.Findings) {
	answers := make([][]string, len(excluded))
	wait.Each(excluded, func(i int, member snapshot.Member) error {
		answers[i] = facts.Answers(ctx, member)
		return nil
	})
	for i, member := range excluded {
		if len(answers[i]) > 0 {
			findings.Fault(checks.ExcludedStopped, cluster.Label(member), outcome.Hintf("power this master off"), "this master was left out, but now answers on %s", strings.Join(answers[i], ", "))
		}
	}
	return findings
}

// confirmation is for a run whose data was copied from members that were running.
func confirmation(survivor *runs.Survivor, masters []steps.Master) engine.Plan {
	if survivor == nil {
		return nil
	}
	compared := slices.DeleteFunc(slices.Clone(masters), func(m steps.Master) bool { return !slices.Contains(survivor.Compared, m.Name) })
	return engine.Plan{{Name: runs.Confirm, Title: "Checking that nothing was written since the copy", Urgent: true,
		Steps: engine.Once(func(ctx context.Context) error { return confirm(ctx, *survivor, compared) })}}
}

// confirm reads the stopped members' WALs again. A quorum that came back for a moment would have taken writes.
func confirm(ctx context.Context, survivor runs.Survivor, compared []steps.Master) error {
	dir, err := scratch.New()
	if err != nil {
		return err
	}
	defer dir.Remove()
	return wait.All(compared, func(i int, m steps.Master) error {
		if state, err := m.Data.State(ctx); err != nil || state.Moved {
			return err // A swap begins only after this check has passed.
		}
		now, err := salvage.EndOfWAL(ctx, m.Host, dir.Join(strconv.Itoa(i)), survivor.Damage != "")
		if err != nil {
			return fmt.Errorf("%s: %w", m.Name, err)
		}
		if now.After(survivor.Position()) {
			return fmt.Errorf("the WAL of %s has grown to entry %d since it was copied at entry %d, so the cluster has had a leader again", m.Name, now.Index, survivor.Index)
		}
		return nil
	})
}
