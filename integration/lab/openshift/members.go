package main

import (
	"context"
	"fmt"
	"log"
	"slices"

	operatorv1 "github.com/openshift/api/operator/v1"
	applyoperatorv1 "github.com/openshift/client-go/operator/applyconfigurations/operator/v1"
	corev1 "k8s.io/api/core/v1"
)

// syncMembers takes one step towards a voting member on every master.
func (op operator) syncMembers(ctx context.Context, _ operatorState) error {
	list, err := op.etcd.members(ctx, true)
	if err != nil {
		return err
	}
	_, unhealthy := op.votersByHealth(ctx, list)
	if err := op.reportUnhealthy(ctx, unhealthy); err != nil || len(unhealthy) > 0 {
		return err
	}
	for _, m := range list.Members {
		if m.IsLearner {
			log.Printf("promoting %v", m.PeerURLs)
			return op.etcd.promote(ctx, list.endpoint, m)
		}
	}
	masters, err := op.masterNodes()
	if err != nil {
		return err
	}
	for _, m := range masters {
		if _, isMember := list.find(m.peerURL()); !isMember && op.waitsToJoin(m) {
			log.Printf("adding %s as a learner", m.Name)
			return op.etcd.addLearner(ctx, list.endpoint, m.peerURL())
		}
	}
	return nil
}

func (op operator) waitsToJoin(m master) bool {
	pod, err := op.pods().Get(op.mirrorPod(m.Name))
	return err == nil && slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
		return c.Name == "etcd" && c.State.Running != nil && !c.Ready
	})
}

// votersByHealth names members by peer URL, since one that never started has no name.
func (c cluster) votersByHealth(ctx context.Context, list memberList) (healthy, unhealthy []string) {
	for _, m := range list.Members {
		switch {
		case m.IsLearner:
		case c.etcd.healthy(ctx, m):
			healthy = append(healthy, m.PeerURLs[0])
		default:
			unhealthy = append(unhealthy, m.PeerURLs[0])
		}
	}
	return healthy, unhealthy
}

func (op operator) reportUnhealthy(ctx context.Context, unhealthy []string) error {
	condition := applyoperatorv1.OperatorCondition().WithType("EtcdMembersDegraded").
		WithStatus(operatorv1.ConditionFalse).WithReason("AsExpected")
	if len(unhealthy) > 0 {
		condition.WithStatus(operatorv1.ConditionTrue).WithReason("UnhealthyMembers").
			WithMessage(fmt.Sprintf("unhealthy members: %v", unhealthy))
	}
	return op.client.ApplyOperatorStatus(ctx, "etcd-Members", applyoperatorv1.OperatorStatus().WithConditions(condition))
}
