package putback

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/objects"
)

// Operators share no convention for the end of a task. These are the usual ways to say it, in lower case.
var (
	phaseFields = []string{"phase", "state", "status"}
	lastPhases  = []string{
		"succeeded", "succeed", "successful", "success", "complete", "completed", "finished", "done",
		"failed", "partiallyfailed", "failedvalidation", "cancelled", "canceled", "aborted",
	}
	lastConditions = []string{"complete", "completed", "finished", "succeeded", "failed"}
	endFields      = []string{"completionTime", "completionTimestamp", "completedAt", "completed", "complete", "finishedAt", "finishTime", "finished"}
)

// restoreKind matches the custom resources that ask an operator to overwrite data.
var restoreKind = regexp.MustCompile(`Restore(Job|Session|Request|Run|Action|Task)?$`)

// errRestoreWouldRun refuses a finished Restore that its operator would see without its status.
var errRestoreWouldRun = errors.New("the operator could run this finished Restore again and overwrite data; do not put it back, and read it with etcd-restore get")

func hasFinished(o *objects.Object) bool {
	switch o.ID.Type {
	case "pods", "builds":
		return slices.Contains([]string{"Succeeded", "Complete", "Failed", "Error", "Cancelled"}, objects.Text(o.Object, "status", "phase"))
	case "jobs":
		return slices.ContainsFunc(objects.Maps(o.Object, "status", "conditions"), func(condition map[string]any) bool {
			return condition["status"] == "True" && slices.Contains([]string{"Complete", "Failed", "SuccessCriteriaMet", "FailureTarget"}, objects.Text(condition, "type"))
		})
	}
	return false
}

// saysFinished reads a custom resource's status.
func saysFinished(status map[string]any) bool {
	for _, field := range phaseFields {
		if slices.Contains(lastPhases, strings.ToLower(objects.Text(status, field))) {
			return true
		}
	}
	for _, field := range endFields {
		if status[field] == true || objects.Text(status, field) != "" {
			return true
		}
	}
	return slices.ContainsFunc(objects.Maps(status, "conditions"), func(condition map[string]any) bool {
		name := strings.ToLower(objects.Text(condition, "type"))
		if name == "succeeded" && condition["status"] == "False" {
			return true // Tekton and Knative report a failed task this way. A running one has Unknown.
		}
		return condition["status"] == "True" && slices.Contains(lastConditions, name)
	})
}

// whySkipCustom keeps an operator from doing a task a second time.
func (c *chooser) whySkipCustom(ctx context.Context, o *objects.Object) (*skip, error) {
	done := saysFinished(objects.Map(o.Object, "status"))
	switch isRestore := restoreKind.MatchString(o.GetKind()); {
	case isRestore && done:
		return skipFinishedTask, nil
	case isRestore:
		return skipUnfinishedRestore, nil
	case !done || isPolicy(o.ID.Type):
		return nil, nil
	}
	// A database, an installed operator or an Argo Rollout may also say Failed, Succeeded or Completed. Unlike a task, it keeps pods running.
	owned, err := c.ownedBy(ctx, o)
	for _, entry := range owned {
		if slices.Contains([]string{"deployments", statefulSets, "daemonsets", "replicasets"}, entry.Type) {
			return nil, err
		}
	}
	return skipFinishedTask, err
}
