package putback

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/shell"
)

// skip is why an object is not put back.
type skip struct {
	reason outcome.Hint
	// leftOut is true if the user may miss the object.
	leftOut bool
	// byName is true if a command that names the object puts it back.
	byName bool
}

func unlessNamed(format string, args ...any) *skip {
	return &skip{reason: outcome.Hintf(format, args...), leftOut: true, byName: true}
}

var (
	skipRecreated   = &skip{reason: outcome.Hintf("re-created automatically by a controller")}
	skipRuntime     = &skip{reason: outcome.Hintf("only a record of what was running")}
	skipFinished    = &skip{reason: outcome.Hintf("already finished, and not run again")}
	skipStillExists = &skip{reason: outcome.Hintf("still in the cluster")}
	skipForbidden   = &skip{reason: outcome.Hintf("these credentials may not check whether the object exists")}

	skipScheduledRun      = unlessNamed("this is one run of a CronJob or BuildConfig, which starts the next run itself")
	skipFinishedTask      = unlessNamed("this task had finished, and its operator could run it again")
	skipUnfinishedRestore = unlessNamed("this Restore may have finished after the backup, and would overwrite data again")
	skipCannotSuspend     = unlessNamed("this task may have finished after the backup, and would start again immediately")
	skipTerminating       = unlessNamed("the object was being deleted at the time of the backup")
	skipBlocksPods        = unlessNamed("this policy could block pods that are now running without it")
	skipForbiddenPolicy   = &skip{reason: outcome.Hintf("these credentials may not read this policy, so workloads may run without it"), leftOut: true}
)

// queueLabel hands a Job to Kueue, which resumes it.
const queueLabel = "kueue.x-k8s.io/queue-name"

// recreatedBy lists, by type, the kinds whose controllers re-create it. What an operator created is put back,
// since the operator would not create the same password or data twice.
var recreatedBy = map[string][]string{
	"replicasets":            {"Deployment.apps"},
	"controllerrevisions":    {"StatefulSet.apps", "DaemonSet.apps"},
	"replicationcontrollers": {"DeploymentConfig.apps.openshift.io"},
	"endpointslices":         {"Service", "Endpoints"},
	"resourceclaims":         {"Pod"},
	objects.Claims:           {"Pod"},
}

// whySkip returns nil for an object that is to be put back.
func (c *chooser) whySkip(ctx context.Context, o *objects.Object, named bool) (*skip, error) {
	var controller string
	if owner := metav1.GetControllerOfNoCopy(o); owner != nil {
		controller = schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind().String()
	}
	switch typeName := o.ID.Type; {
	case slices.Contains(objects.RuntimeTypes, typeName):
		return skipRuntime, nil
	case hasFinished(o):
		return skipFinished, nil
	case !named && (typeName == "jobs" && controller == "CronJob.batch" || typeName == "builds" && controller == "BuildConfig.build.openshift.io"):
		return skipScheduledRun, nil
	case controller != "" && (typeName == "pods" || slices.Contains(recreatedBy[typeName], controller)),
		typeName == "pods" && o.GetAnnotations()["kubernetes.io/config.mirror"] != "",
		typeName == "configmaps" && objects.IsPublishedCA(o.ID.Name),
		typeName == "secrets" && isGeneratedPullSecret(o):
		return skipRecreated, nil
	case !named && runsOnce(o):
		return skipCannotSuspend, nil
	case !named && isCustom(typeName):
		if reason, err := c.whySkipCustom(ctx, o); reason != nil || err != nil {
			return reason, err
		}
	case typeName == "endpoints":
		service, err := c.readRelated(ctx, objects.ID{Type: "services", Namespace: o.ID.Namespace, Name: o.ID.Name})
		if service != nil && len(objects.Map(service.Object, "spec", "selector")) > 0 || err != nil {
			return skipRecreated, err
		}
	}
	if o.GetDeletionTimestamp() == nil || named || slices.Contains([]string{objects.Namespaces, objects.Volumes}, o.ID.Type) {
		return nil, nil
	}
	// If its namespace or its CRD was being deleted too, that is the mistake to undo.
	for _, id := range []objects.ID{{Type: objects.Namespaces, Name: o.ID.Namespace}, {Type: objects.Definitions, Name: o.ID.Type}} {
		holder, err := c.readRelated(ctx, id)
		if err != nil || holder != nil && holder.GetDeletionTimestamp() != nil {
			return nil, err
		}
	}
	return skipTerminating, nil
}

// whySkipForbidden is for credentials that are limited to one namespace. It returns nil for an object that must be readable.
func whySkipForbidden(it *item) *skip {
	switch {
	case it.forWorkload:
		return skipForbiddenPolicy
	case it.Type == objects.Namespaces, it.implied && it.Type == objects.Definitions:
		return skipForbidden // If it is missing, the objects that need it fail.
	}
	return nil
}

// reportSkipped is for an object that Choose skipped. One that is still in the cluster is not left out.
func (p *pass) reportSkipped(ctx context.Context, it *item) (Result, error) {
	if !it.skip.leftOut || p.options.Overwrite {
		return p.skipped(it, it.skip), nil
	}
	live, err := p.api.get(ctx, it.kind, p.target(it.ID))
	if live != nil && live.GetDeletionTimestamp() == nil {
		return p.skipped(it, skipStillExists), nil
	}
	return p.skipped(it, it.skip), fatal(ctx, err)
}

func (j *Job) skipped(it *item, why *skip) Result {
	result := Result{ID: j.target(it.ID), Status: Skipped, Reason: why.reason, LeftOut: why.leftOut}
	if !why.byName || j.options.Command == "" {
		return result
	}
	command := j.options.Command + " " + shell.Quote(it.Type+"/"+it.Name)
	if it.Namespace != "" {
		result.Command = command + " -n " + shell.Quote(it.Namespace)
	} else if !j.copies() { // A cluster-scoped object cannot be copied.
		result.Command = command
	}
	return result
}

// runsOnce recognises the tasks that would start as soon as they are created.
func runsOnce(o *objects.Object) bool {
	switch o.ID.Type {
	case "pods":
		policy := objects.Text(o.Object, "spec", "restartPolicy")
		return policy == "Never" || policy == "OnFailure"
	case "jobs":
		return o.GetLabels()[queueLabel] != ""
	}
	return o.ID.Type == "builds"
}

// isGeneratedPullSecret recognises the Secret that OpenShift creates for each service account.
func isGeneratedPullSecret(secret *objects.Object) bool {
	annotations := secret.GetAnnotations()
	return secret.Object["type"] == "kubernetes.io/dockercfg" &&
		annotations["kubernetes.io/service-account.name"]+annotations["openshift.io/internal-registry-auth-token.service-account"] != ""
}
