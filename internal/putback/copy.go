package putback

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/objects"
)

// makeCopy changes an object so that it shares no disks, addresses or RBAC subjects with the original.
func (p *pass) makeCopy(ctx context.Context, it *item, o *object, result *Result) error {
	if isCustom(it.Type) && restoreKind.MatchString(o.GetKind()) && saysFinished(objects.Map(it.stored.Object, "status")) {
		return fmt.Errorf("a copy gets no status, so %w", errRestoreWouldRun)
	}
	spec, annotations := objects.Map(o.Object, "spec"), objects.Map(o.Object, "metadata", "annotations")
	switch it.Type {
	case objects.Namespaces:
		delete(objects.Map(o.Object, "metadata", "labels"), "kubernetes.io/metadata.name")
		maps.DeleteFunc(annotations, func(name string, _ any) bool { return strings.HasPrefix(name, "openshift.io/sa.scc.") })
	case objects.Claims:
		return p.unbindCopy(ctx, it, o, result)
	case "services":
		releaseAddresses(o)
		releasePorts(o)
		remove(spec, "externalIPs", "loadBalancerIP")
	case "rolebindings":
		for _, subject := range objects.Maps(o.Object, "subjects") {
			name, to := objects.Text(subject, "name"), o.GetNamespace()
			if account, isOwn := strings.CutPrefix(name, "system:serviceaccount:"+it.Namespace+":"); isOwn {
				subject["name"] = "system:serviceaccount:" + to + ":" + account
			} else if name == "system:serviceaccounts:"+it.Namespace {
				subject["name"] = "system:serviceaccounts:" + to
			} else if subject["namespace"] == it.Namespace {
				subject["namespace"] = to
			}
		}
	case "ingresses", "routes":
		if annotations["openshift.io/host.generated"] == "true" {
			delete(spec, "host")
		} else {
			result.note("the copy has the same host names as the original, and may take its traffic")
		}
	}
	for _, pod := range []map[string]any{spec, objects.Map(spec, "template", "spec"), objects.Map(spec, "jobTemplate", "spec", "template", "spec")} {
		if volume := sharedDisk(pod); volume != "" {
			return fmt.Errorf("the volume %s refers directly to a disk or a host path, so the copy would write to the original's data", volume)
		}
	}
	return nil
}

// ownSources are the kinds of volume that a pod in another namespace does not share.
var ownSources = []string{"name", "emptyDir", "configMap", "secret", "projected", "downwardAPI", "persistentVolumeClaim", "ephemeral", "image", "gitRepo"}

// sharedDisk names a volume that a pod would write to wherever it runs, or returns "".
func sharedDisk(pod map[string]any) string {
	written := map[string]bool{}
	for _, container := range append(objects.Maps(pod, "containers"), objects.Maps(pod, "initContainers")...) {
		for _, mount := range append(objects.Maps(container, "volumeMounts"), objects.Maps(container, "volumeDevices")...) {
			if mount["readOnly"] != true {
				written[objects.Text(mount, "name")] = true
			}
		}
	}
	for _, volume := range objects.Maps(pod, "volumes") {
		for source := range volume {
			if name := objects.Text(volume, "name"); written[name] && !slices.Contains(ownSources, source) && objects.Map(volume, source)["readOnly"] != true {
				return name
			}
		}
	}
	return ""
}

// unbindCopy makes a copied PVC ask for a PV of its own.
func (p *pass) unbindCopy(ctx context.Context, it *item, claim *object, result *Result) error {
	remove(objects.Map(claim.Object, "spec"), "volumeName", "dataSource", "dataSourceRef")
	remove(objects.Map(claim.Object, "metadata", "annotations"),
		"volume.kubernetes.io/selected-node", "volume.kubernetes.io/storage-provisioner", "volume.beta.kubernetes.io/storage-provisioner")
	result.note("the copy asks for a PV of its own; the data is not copied")
	volumes, err := p.liveVolumes(ctx)
	for _, volume := range volumes {
		if was := p.backedUp[volume.GetName()].claim; was.Namespace == it.Namespace && claimOf(volume.Object).Name == "" {
			return fmt.Errorf("the PV %s is unbound, so the copy could bind to it; first put back its own PVC, %s", volume.GetName(), was.Path())
		}
	}
	return err
}
