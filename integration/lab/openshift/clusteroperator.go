package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	operatorv1 "github.com/openshift/api/operator/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// A fault must last this long to count, so that the restarts of a rollout do not. OpenShift waits minutes.
const degradedAfter = 15 * time.Second

// syncClusterOperator sums up the operator's conditions in its ClusterOperator.
func (op operator) syncClusterOperator(ctx context.Context, state operatorState) error {
	cached, err := op.configInformers.ForResource(clusterOperators).Lister().Get(op.Name)
	if err != nil {
		return err
	}
	var current configv1.ClusterOperator
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(cached.(*unstructured.Unstructured).Object, &current); err != nil {
		return err
	}
	release, err := op.installedRelease(ctx, state.status)
	if err != nil {
		return err
	}
	wanted := current.DeepCopy()
	wanted.Status.Versions = []configv1.OperandVersion{{Name: "operator", Version: release}}
	wanted.Status.Conditions = nil
	for _, kind := range []configv1.ClusterStatusConditionType{configv1.OperatorAvailable, configv1.OperatorProgressing, configv1.OperatorDegraded} {
		condition := sumUp(kind, state.status.Conditions, time.Now())
		for _, old := range current.Status.Conditions {
			if old.Type == kind && old.Status == condition.Status {
				condition.LastTransitionTime = old.LastTransitionTime
			}
		}
		wanted.Status.Conditions = append(wanted.Status.Conditions, condition)
	}
	if equality.Semantic.DeepEqual(wanted.Status, current.Status) {
		return nil
	}
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(wanted)
	if err != nil {
		return err
	}
	_, err = op.dynamic.Resource(clusterOperators).UpdateStatus(ctx, &unstructured.Unstructured{Object: object}, metav1.UpdateOptions{})
	return err
}

// installedRelease is that of the oldest revision on any node.
func (op operator) installedRelease(ctx context.Context, status *operatorv1.StaticPodOperatorStatus) (string, error) {
	oldest := status.LatestAvailableRevision
	for _, node := range status.NodeStatuses {
		if node.CurrentRevision > 0 {
			oldest = min(oldest, node.CurrentRevision)
		}
	}
	pod, err := op.configMaps.ConfigMaps(op.namespace()).Get(ctx, fmt.Sprintf("%s-%d", op.podConfigMap(), oldest), metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	return pod.Data["version"], nil
}

// sumUp is true if any condition whose type ends in kind is.
func sumUp(kind configv1.ClusterStatusConditionType, conditions []operatorv1.OperatorCondition, now time.Time) configv1.ClusterOperatorStatusCondition {
	sum := configv1.ClusterOperatorStatusCondition{Type: kind, Status: configv1.ConditionFalse, Reason: "AsExpected", LastTransitionTime: metav1.NewTime(now)}
	var messages []string
	for _, c := range conditions {
		source, matches := strings.CutSuffix(c.Type, string(kind))
		tooNew := kind == configv1.OperatorDegraded && now.Sub(c.LastTransitionTime.Time) < degradedAfter
		if matches && c.Status == operatorv1.ConditionTrue && !tooNew {
			sum.Status, sum.Reason = configv1.ConditionTrue, source
			messages = append(messages, c.Type+": "+c.Message)
		}
	}
	slices.Sort(messages)
	sum.Message = strings.Join(messages, "\n")
	return sum
}
