package restore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// recheck is the last look before the outage. The plan may have waited long for an answer, for staging or for a resume.
func (r *run) recheck(ctx context.Context) error {
	if back := r.stillAnswering(ctx, r.spec.Excluded); len(back) > 0 {
		return fmt.Errorf("%s: %s", back[0].Node, back[0].Message)
	}
	return wait.All(r.masters(), func(_ int, m master) error {
		err := r.lock.Persist(ctx, m.Name, func() error {
			return errors.Join(r.recheckNode(ctx, m), r.recheckMember(ctx, m))
		})
		if err != nil {
			return fmt.Errorf("%s: %w", m.Name, err)
		}
		return nil
	})
}

func (r *run) recheckNode(ctx context.Context, m master) error {
	if state, err := r.dataState(ctx, m); err != nil {
		return err
	} else if !state.staged {
		return errStagedGone
	}
	manifests, _, err := m.Kubelet.Find(ctx)
	for _, now := range manifests {
		if now.Component != "" && !bytes.Equal(now.Text(), m.OnDisk(now.Component)) {
			return fmt.Errorf("%s has changed since the plan was made", now.File)
		}
	}
	return err
}

func (r *run) recheckMember(ctx context.Context, m master) error {
	if !m.spec.hasEtcd() {
		return nil
	}
	status, err := m.Etcd.Status(ctx)
	if err != nil || status.ClusterID == r.spec.ClusterID {
		return nil // It serves no revisions, or this very run's.
	}
	if survivor := r.spec.Source.Survivor; survivor != nil && status.Quorum && slices.Contains(survivor.Compared, m.Name) {
		return fmt.Errorf("%w; an emptied member may have rejoined by itself", errQuorumIsBack)
	}
	// Half the margin is left for the writes that come before the stop.
	if status.Revision > r.spec.Revision-revisionMargin/2 {
		return fmt.Errorf("the cluster has reached revision %d, too near the %d that the data was staged with", status.Revision, r.spec.Revision)
	}
	known := slices.Concat(r.spec.members(), r.spec.Excluded)
	for _, member := range status.Members {
		isKnown := func(k snapshot.Member) bool { return cluster.SameMember(k, member) }
		if member.ID != status.ID && !slices.ContainsFunc(known, isKnown) {
			return fmt.Errorf("%s has become a member since the plan was made", cluster.Label(member))
		}
	}
	return nil
}

// stop restarts the kubelet only after the proof: one that starts without an API does not stop pods.
// Without the restart it would spend about 10 seconds trying to delete their mirror pods.
func (r *run) stop(ctx context.Context, m master) error {
	k := r.kubelet(m)
	if err := r.park(ctx, m); err != nil {
		return err
	}
	if err := k.Stop(ctx, r.stopPatience(), m.ControlPlane()...); err != nil || !m.spec.RestartKubelet || m.spec.OnlyIfStuck {
		return err
	}
	return k.Restart(ctx)
}

func (r *run) stopPatience() time.Duration { return min(r.options.Timeout, time.Minute) }

func (r *run) halt(ctx context.Context, m master) error {
	if err := r.park(ctx, m); err != nil {
		return err
	}
	return r.proveStopped(ctx, m)
}

// proveStopped wants three witnesses: no manifest, no container and no open port (invariant 4).
func (r *run) proveStopped(ctx context.Context, m master) error {
	k := r.kubelet(m)
	return wait.All([]func() error{
		func() error {
			manifests, _, err := k.Find(ctx)
			isBack := func(pod staticpods.Manifest) bool {
				_, stopped := m.Pods[pod.Component]
				return !pod.Parked && (stopped || pod.Component != "" && r.Kind != kindReplace)
			}
			if i := slices.IndexFunc(manifests, isBack); i >= 0 {
				return fmt.Errorf("%s is back in %s", manifests[i].File, k.ManifestDir)
			}
			return err
		},
		func() error {
			if err := k.Stop(ctx, r.stopPatience(), m.ControlPlane()...); err != nil {
				return err
			}
			return wait.Until(ctx, "the ports to close", r.stopPatience(), func(ctx context.Context) error {
				return expectPorts(ctx, m, m.Ports(), false)
			})
		},
	}, func(_ int, witness func() error) error { return witness() })
}

func expectPorts(ctx context.Context, m master, addresses []string, want bool) error {
	return wait.All(addresses, func(_ int, address string) error {
		open, err := cluster.Listens(ctx, m.Kubelet.Node, address)
		switch {
		case err != nil || open == want:
			return err
		case open:
			return fmt.Errorf("something still listens on %s", address)
		}
		return fmt.Errorf("nothing listens on %s", address)
	})
}

// unstop returns the manifests as they were. etcd stays parked over incomplete data, where it would found a
// cluster of its own (invariant 5), and once a new member has started, since revisions would go backwards.
func (r *run) unstop(ctx context.Context, m master) error {
	state, err := r.dataState(ctx, m)
	if err != nil {
		return err
	}
	if state.moved {
		return errors.New("the old data is not back in place")
	}
	k, withEtcd := r.kubelet(m), state.complete && !r.Began(phaseEtcd)
	pods := slices.DeleteFunc(m.ControlPlane(), func(pod staticpods.Manifest) bool {
		return slices.Contains(m.spec.Parked, pod.File) || pod.Component == staticpods.Etcd && !withEtcd
	})
	for _, pod := range pods {
		if err := k.Return(ctx, pod); err != nil {
			return err
		}
	}
	for _, pod := range pods {
		if err := r.awaitReturned(ctx, m, pod, withEtcd && m.spec.Served); err != nil {
			return err
		}
	}
	return nil
}

// awaitReturned waits for the ports that were open before. A kubelet whose restart was put off gets it here, if a pod stays away.
func (r *run) awaitReturned(ctx context.Context, m master, pod staticpods.Manifest, served bool) error {
	url, hasPort := map[staticpods.Component]string{staticpods.Etcd: m.ClientURL, staticpods.APIServer: m.APIURL}[pod.Component]
	switch address := cluster.HostPort(url); {
	case hasPort && served && slices.Contains(m.spec.Listening, address):
		return r.await(ctx, m, pod, func(ctx context.Context) error { return expectPorts(ctx, m, []string{address}, true) })
	case hasPort || !m.spec.OnlyIfStuck:
		return nil
	}
	err := r.await(ctx, m, pod, nil)
	if err == nil || interrupts(ctx, err) {
		return err
	}
	r.warn("%s: %v", m.Name, err) // It may have failed before the run too.
	return nil
}
