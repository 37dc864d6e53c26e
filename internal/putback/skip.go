package putback

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/etcd-restore/etcd-restore/internal/objects"
)

const (
	remade   = "a controller makes it again"
	finished = "it had finished, and is not run again"
	oneRun   = "its owner starts the next run; name it to have this one again"
)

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
func (c *chooser) whySkip(ctx context.Context, o *objects.Object) (string, error) {
	var maker string
	if owner := metav1.GetControllerOfNoCopy(o); owner != nil {
		maker = schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind().String()
	}
	switch typeName := o.ID.Type; {
	case slices.Contains(fleeting, typeName):
		return "it is a record of what was running", nil
	case hasFinished(o):
		return finished, nil
	case c.options.Query.Name == "" && (typeName == "jobs" && maker == "CronJob.batch" || typeName == "builds" && maker == "BuildConfig.build.openshift.io"):
		return oneRun, nil
	case maker != "" && (typeName == "pods" || slices.Contains(makers[typeName], maker)),
		typeName == "pods" && o.GetAnnotations()["kubernetes.io/config.mirror"] != "",
		typeName == "configmaps" && (o.ID.Name == "kube-root-ca.crt" || o.ID.Name == "openshift-service-ca.crt"),
		typeName == "secrets" && isRegistryLogin(o):
		return remade, nil
	case typeName == "endpoints":
		service, err := c.readRelated(ctx, objects.ID{Type: "services", Namespace: o.ID.Namespace, Name: o.ID.Name})
		if service != nil && len(objects.Map(service.Object, "spec", "selector")) > 0 || err != nil {
			return remade, err
		}
	}
	if o.GetDeletionTimestamp() == nil || c.options.Query.Name != "" || slices.Contains([]string{objects.Namespaces, objects.Volumes}, o.ID.Type) {
		return "", nil
	}
	// If its namespace was going too, that is the mistake to undo.
	namespace, err := c.readRelated(ctx, objects.ID{Type: objects.Namespaces, Name: o.ID.Namespace})
	if namespace != nil && namespace.GetDeletionTimestamp() != nil {
		return "", nil
	}
	return "it was being deleted; name it to have it back", err
}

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

// isRegistryLogin knows the Secret that OpenShift makes for each service account.
func isRegistryLogin(secret *objects.Object) bool {
	annotations := secret.GetAnnotations()
	return secret.Object["type"] == "kubernetes.io/dockercfg" &&
		annotations["kubernetes.io/service-account.name"]+annotations["openshift.io/internal-registry-auth-token.service-account"] != ""
}
