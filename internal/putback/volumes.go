package putback

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/etcd-restore/etcd-restore/internal/objects"
)

const (
	boundByController = "pv.kubernetes.io/bound-by-controller"
	policyField       = "persistentVolumeReclaimPolicy"
)

func volumeName(claim map[string]any) string { return objects.Text(claim, "spec", "volumeName") }

func claimOf(volume map[string]any) objects.ID {
	reference := objects.Map(volume, "spec", "claimRef")
	return objects.ID{Type: objects.Claims, Namespace: objects.Text(reference, "namespace"), Name: objects.Text(reference, "name")}
}

func namesClaim(volume map[string]any, claim objects.ID) bool { return claimOf(volume) == claim }

// reservation holds a volume for a claim by name alone. With the old claim's UID it would count as
// released, and a policy of Delete would then destroy the disk.
func reservation(claim objects.ID) map[string]any {
	return map[string]any{"apiVersion": "v1", "kind": claimKind.Kind, "namespace": claim.Namespace, "name": claim.Name}
}

// putVolume makes a volume ready for its claim. live is nil if the cluster does not have it.
func (p *pass) putVolume(ctx context.Context, it *item, live *object, result *Result) error {
	var liveClaim *object
	if it.claim != nil {
		var err error
		if liveClaim, err = p.api.get(ctx, claimKind, it.claim.ID); err != nil {
			return err
		}
	}
	switch {
	case liveClaim != nil && volumeName(liveClaim.Object) != it.Name:
		result.Status, result.Reason = Skipped, fmt.Sprintf("a claim %s exists, and is not for this volume", it.claim.Path())
		return nil
	case live == nil:
		return p.createVolume(ctx, it, result)
	case it.claim == nil, liveClaim != nil && objects.Text(live.Object, "spec", "claimRef", "uid") == string(liveClaim.GetUID()):
		result.Status = Exists
		return nil
	}
	return p.reserve(ctx, it, live, result)
}

func (p *pass) createVolume(ctx context.Context, it *item, result *Result) error {
	volume := p.fresh(it, result)
	spec := objects.Map(volume.Object, "spec")
	if spec == nil {
		return errors.New("it has no spec")
	}
	if err := p.refuseSecondName(ctx, volume); err != nil {
		return err
	}
	if policy := objects.Text(spec, policyField); policy != "Retain" {
		result.note("its policy was %s, so the disk may be gone; it is now Retain", policy)
	}
	volume.SetFinalizers(nil)
	if spec[policyField] = "Retain"; it.claim != nil {
		spec["claimRef"] = reservation(it.claim.ID)
	} else if spec["claimRef"] != nil {
		spec["claimRef"] = reservation(claimOf(volume.Object))
	}
	result.Status = Created
	_, err := p.api.write(ctx, volume)
	return err
}

// reserve changes the policy and the claim in one write, so that no controller sees one without the other.
func (p *pass) reserve(ctx context.Context, it *item, live *object, result *Result) error {
	holder, policy := claimOf(live.Object), objects.Text(live.Object, "spec", policyField)
	switch {
	case holder.Name != "" && holder != it.claim.ID:
		return fmt.Errorf("it belongs to the claim %s now, and is not taken from it", holder.Path())
	case holder.Name == "" && disk(live.Object) != disk(it.stored.Object):
		return errors.New("the volume of that name is another disk now")
	case holder.Name != "" && policy == "Retain" && objects.Text(live.Object, "spec", "claimRef", "uid") == "":
		result.Status = Exists
		return nil
	case policy != "Retain":
		result.note("its policy was %s, and is now Retain", policy)
	}
	reference := reservation(it.claim.ID)
	reference["uid"], reference["resourceVersion"] = nil, nil
	result.Status = Reserved
	return p.api.patch(ctx, live, map[string]any{"annotations": map[string]any{boundByController: nil}}, map[string]any{policyField: "Retain", "claimRef": reference})
}

// refuseSecondName keeps two volumes from leading to one disk, unless they did when the backup was taken.
func (p *pass) refuseSecondName(ctx context.Context, volume *object) error {
	if p.volumes == nil {
		p.volumes = []object{}
		for next, more := "", true; more; more = next != "" {
			var page unstructured.UnstructuredList
			if err := p.api.client.Get(ctx, "/api/v1/persistentvolumes?limit=500&continue="+url.QueryEscape(next), &page); err != nil {
				p.volumes = nil
				return answered(err)
			}
			p.volumes, next = append(p.volumes, page.Items...), page.GetContinue()
		}
	}
	for _, other := range p.volumes {
		if own := disk(volume.Object); own != "" && own == disk(other.Object) && other.GetName() != volume.GetName() && p.disks[other.GetName()] != own {
			return fmt.Errorf("its disk is in the cluster as the volume %s, and is not shared with it", other.GetName())
		}
	}
	return nil
}

// diskFields identify a disk, by the kind of volume.
var diskFields = map[string][]string{
	"csi": {"driver", "volumeHandle"}, "hostPath": {"path"}, "local": {"path"}, "nfs": {"server", "path"},
	"awsElasticBlockStore": {"volumeID"}, "gcePersistentDisk": {"pdName"}, "azureDisk": {"diskURI"}, "azureFile": {"secretName", "shareName"},
	"cinder": {"volumeID"}, "vsphereVolume": {"volumePath"}, "portworxVolume": {"volumeID"},
	"iscsi": {"iqn", "lun"}, "fc": {"targetWWNs", "lun", "wwids"}, "rbd": {"pool", "image"}, "cephfs": {"monitors", "path"}, "glusterfs": {"endpoints", "path"},
}

// disk is the same for two volumes of one disk. It is "" for a kind of volume that does not say.
func disk(volume map[string]any) string {
	spec := objects.Map(volume, "spec")
	for _, kind := range slices.Sorted(maps.Keys(diskFields)) {
		source := objects.Map(spec, kind)
		if source == nil {
			continue
		}
		parts := []any{kind}
		for _, field := range diskFields[kind] {
			if parts = append(parts, source[field]); field == "path" {
				parts[len(parts)-1] = path.Clean(objects.Text(source, field))
			}
		}
		// Each node has a folder of its own under one path.
		if kind == "local" || kind == "hostPath" {
			parts = append(parts, spec["nodeAffinity"])
		}
		return fmt.Sprintln(parts...)
	}
	return ""
}

// refuseScaleDown keeps an overwrite from having a StatefulSet delete claims.
func refuseScaleDown(set, live *object) error {
	span := func(o *object) (first, end int64) {
		first, _, _ = unstructured.NestedInt64(o.Object, "spec", "ordinals", "start")
		replicas, _, _ := unstructured.NestedInt64(o.Object, "spec", "replicas")
		return first, first + replicas
	}
	first, end := span(set)
	liveFirst, liveEnd := span(live)
	if objects.Text(set.Object, "spec", "persistentVolumeClaimRetentionPolicy", "whenScaled") == "Delete" && (end < liveEnd || first > liveFirst) {
		return errors.New("that would scale it down, and its policy then deletes claims; scale it down yourself first")
	}
	return nil
}
