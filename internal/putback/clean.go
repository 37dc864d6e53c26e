package putback

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/etcd-restore/etcd-restore/internal/objects"
)

// assignedAnnotations are written by controllers, and describe the deleted object.
var assignedAnnotations = []string{
	"deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation",
	"kubernetes.io/service-account.uid", "openshift.io/internal-registry-pull-secret-ref",
	bindCompleted, boundByController, ownersPending, statusPending,
}

// toSend returns a stored object as a client would have sent it, in its target namespace.
func (j *Job) toSend(it *item) *object {
	o, id := it.stored.DeepCopy(), j.target(it.ID)
	o.SetNamespace(id.Namespace)
	o.SetName(id.Name)
	strip(it.Type, o)
	return o
}

// strip removes what the server and its controllers assign.
func strip(typeName string, o *object) {
	metadata := objects.Map(o.Object, "metadata")
	remove(metadata, "uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "selfLink", "managedFields", "ownerReferences")
	remove(objects.Map(metadata, "annotations"), assignedAnnotations...)
	if finalizers := o.GetFinalizers(); finalizers != nil {
		o.SetFinalizers(slices.DeleteFunc(finalizers, func(name string) bool { return name == "orphan" || name == "foregroundDeletion" }))
	}
	delete(o.Object, "status")
	spec := objects.Map(o.Object, "spec")
	switch typeName {
	case "pods":
		remove(spec, "nodeName", "priority", "preemptionPolicy", "overhead", "ephemeralContainers")
	case "jobs":
		stripJob(o)
	case "serviceaccounts":
		stripAccount(o)
	case objects.Definitions:
		if hasTemporaryVersion(o) {
			spec["versions"] = ownVersions(o)
		}
	}
	if isToken(o) {
		delete(o.Object, "data")
	}
}

func isToken(o *object) bool {
	return o.GetKind() == "Secret" && o.Object["type"] == "kubernetes.io/service-account-token"
}

func remove(fields map[string]any, names ...string) {
	for _, name := range names {
		delete(fields, name)
	}
}

func stripJob(job *object) {
	if objects.Map(job.Object, "spec")["manualSelector"] == true {
		return
	}
	unstructured.RemoveNestedField(job.Object, "spec", "selector")
	for _, labels := range []map[string]any{objects.Map(job.Object, "metadata", "labels"), objects.Map(job.Object, "spec", "template", "metadata", "labels")} {
		remove(labels, "controller-uid", "batch.kubernetes.io/controller-uid")
	}
}

// stripAccount drops the references to the pull secrets that OpenShift re-creates under new names.
func stripAccount(account *object) {
	for _, field := range []string{"secrets", "imagePullSecrets"} {
		var kept []any
		for _, reference := range objects.Maps(account.Object, field) {
			if !strings.HasPrefix(objects.Text(reference, "name"), account.GetName()+"-dockercfg-") {
				kept = append(kept, reference)
			}
		}
		delete(account.Object, field)
		if kept != nil {
			account.Object[field] = kept
		}
	}
}

// isAutomaticAccount recognises the empty service accounts that controllers create in every new namespace.
func isAutomaticAccount(live *object) bool {
	account := live.DeepCopy()
	stripAccount(account)
	remove(objects.Map(account.Object, "metadata", "annotations"), assignedAnnotations...)
	bare := len(account.GetLabels())+len(account.GetAnnotations()) == 0
	remove(account.Object, "apiVersion", "kind", "metadata")
	return bare && len(account.Object) == 0 && slices.Contains([]string{"default", "builder", "deployer"}, live.GetName())
}

func annotate(o *object, name, value string) {
	_ = unstructured.SetNestedField(o.Object, value, "metadata", "annotations", name) // It fails only on annotations that the server would refuse.
}

// releaseAddresses lets the server choose a Service's cluster IPs. It reports whether there were any.
func releaseAddresses(service *object) bool {
	spec := objects.Map(service.Object, "spec")
	if address := objects.Text(spec, "clusterIP"); address == "" || address == "None" {
		return false
	}
	remove(spec, "clusterIP", "clusterIPs")
	return true
}

// releasePorts lets the server choose a Service's node ports. It reports whether there were any.
func releasePorts(service *object) (had bool) {
	spec := objects.Map(service.Object, "spec")
	for _, fields := range append(objects.Maps(spec, "ports"), spec) {
		had = had || fields["nodePort"] != nil || fields["healthCheckNodePort"] != nil
		remove(fields, "nodePort", "healthCheckNodePort")
	}
	return had
}
