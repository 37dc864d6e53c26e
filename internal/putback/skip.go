package putback

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/etcd-restore/etcd-restore/internal/objects"
)

const (
	remade   = "a controller makes it again"
	finished = "it had finished, and is not run again"
	oneRun   = "its owner starts the next run; name it to have this one again"

	finishedTask      = "it had finished, and its operator could run it again; it comes back only if you name it"
	unfinishedRestore = "it may have finished after the backup, and would overwrite data again; it comes back only if you name it"
	cannotSuspend     = "it may have finished after the backup, and cannot be kept suspended; it comes back only if you name it"
)

// AsksForName reports whether the reason for a skip offers to put the object back if it is named.
func AsksForName(reason string) bool { return strings.Contains(reason, "name it") }

// queueLabel hands a Job to Kueue, which resumes it.
const queueLabel = "kueue.x-k8s.io/queue-name"

// fleeting types describe what was running, and are wrong by now.
var fleeting = []string{"events", "leases", "volumeattachments", "ipaddresses", "csistoragecapacities", "resourceslices", "podcertificaterequests"}

// makers lists, by type, the controllers' kinds that make it again. Whatever an operator made comes back,
// since it would not make the same password or data twice.
var makers = map[string][]string{
	"replicasets":            {"Deployment.apps"},
	"controllerrevisions":    {"StatefulSet.apps", "DaemonSet.apps"},
	"replicationcontrollers": {"DeploymentConfig.apps.openshift.io"},
	"endpointslices":         {"Service", "Endpoints"},
	"resourceclaims":         {"Pod"},
	objects.Claims:           {"Pod"},
}

// whySkip returns "" for an object that is to come back.
func (c *chooser) whySkip(ctx context.Context, o *objects.Object, named bool) (string, error) {
	var maker string
	if owner := metav1.GetControllerOfNoCopy(o); owner != nil {
		maker = schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind().String()
	}
	switch typeName := o.ID.Type; {
	case slices.Contains(fleeting, typeName):
		return "it is a record of what was running", nil
	case hasFinished(o):
		return finished, nil
	case !named && (typeName == "jobs" && maker == "CronJob.batch" || typeName == "builds" && maker == "BuildConfig.build.openshift.io"):
		return oneRun, nil
	case maker != "" && (typeName == "pods" || slices.Contains(makers[typeName], maker)),
		typeName == "pods" && o.GetAnnotations()["kubernetes.io/config.mirror"] != "",
		typeName == "configmaps" && (o.ID.Name == "kube-root-ca.crt" || o.ID.Name == "openshift-service-ca.crt"),
		typeName == "secrets" && isRegistryLogin(o):
		return remade, nil
	case !named && runsOnce(o):
		return cannotSuspend, nil
	case !named && isCustom(typeName):
		if reason, err := c.whySkipCustom(ctx, o); reason != "" || err != nil {
			return reason, err
		}
	case typeName == "endpoints":
		service, err := c.readRelated(ctx, objects.ID{Type: "services", Namespace: o.ID.Namespace, Name: o.ID.Name})
		if service != nil && len(objects.Map(service.Object, "spec", "selector")) > 0 || err != nil {
			return remade, err
		}
	}
	if o.GetDeletionTimestamp() == nil || named || slices.Contains([]string{objects.Namespaces, objects.Volumes}, o.ID.Type) {
		return "", nil
	}
	// If its namespace or its CRD was going too, that is the mistake to undo.
	for _, id := range []objects.ID{{Type: objects.Namespaces, Name: o.ID.Namespace}, {Type: objects.Definitions, Name: o.ID.Type}} {
		holder, err := c.readRelated(ctx, id)
		if err != nil || holder != nil && holder.GetDeletionTimestamp() != nil {
			return "", err
		}
	}
	return "it was being deleted; name it to have it back", nil
}

// runsOnce knows the tasks that would start as soon as they are back.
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

// isRegistryLogin knows the Secret that OpenShift makes for each service account.
func isRegistryLogin(secret *objects.Object) bool {
	annotations := secret.GetAnnotations()
	return secret.Object["type"] == "kubernetes.io/dockercfg" &&
		annotations["kubernetes.io/service-account.name"]+annotations["openshift.io/internal-registry-auth-token.service-account"] != ""
}
