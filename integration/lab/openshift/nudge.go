package main

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// nudgeKubelet exists only for speed. A kubelet that finds a static pod's predecessor still stopping
// looks again after 10 to 15 s, or when the mirror pod changes. The change also calls this again.
func (op operator) nudgeKubelet(ctx context.Context, state operatorState) error {
	for _, node := range state.status.NodeStatuses {
		installer, err := op.pods().Get(fmt.Sprintf("installer-%d-%s", node.TargetRevision, node.NodeName))
		if err != nil || installer.Status.Phase == corev1.PodPending {
			continue
		}
		mirror, err := op.pods().Get(op.mirrorPod(node.NodeName))
		if err != nil || mirror.Labels["revision"] == fmt.Sprint(node.TargetRevision) {
			continue
		}
		if err := op.touch(ctx, mirror.Name); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		pause(ctx, 200*time.Millisecond)
	}
	return nil
}

func (op operator) touch(ctx context.Context, pod string) error {
	// A write that meets a change of etcd's leader would hang for 7 s.
	ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
	defer cancel()
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"lab.invalid/nudged":%q}}}`, time.Now().Format(time.RFC3339Nano))
	_, err := op.kube.CoreV1().Pods(op.namespace()).Patch(ctx, pod, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}
