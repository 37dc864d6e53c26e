package putback

import (
	"context"
	"errors"
	"fmt"

	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/shell"
)

const (
	bindCompleted     = "pv.kubernetes.io/bind-completed"
	boundByController = "pv.kubernetes.io/bound-by-controller"
	policyField       = "persistentVolumeReclaimPolicy"
	retain            = "Retain"
)

func volumeName(claim map[string]any) string { return objects.Text(claim, "spec", "volumeName") }
func policyOf(volume map[string]any) string  { return objects.Text(volume, "spec", policyField) }

func claimOf(volume map[string]any) objects.ID {
	reference := objects.Map(volume, "spec", "claimRef")
	return objects.ID{Type: objects.Claims, Namespace: objects.Text(reference, "namespace"), Name: objects.Text(reference, "name")}
}

// pastVolume is a volume as the backup has it.
type pastVolume struct {
	disk  string
	claim objects.ID
}

func (v pastVolume) wasFor(claim objects.ID) bool { return v.claim == claim || v.claim.Name == "" }

func retainCommand(volume string) string {
	return fmt.Sprintf(`kubectl patch pv %s -p '{"spec":{"%s":"%s"}}'`, shell.Quote(volume), policyField, retain)
}

// reservation holds a volume for a claim by name alone. With the old claim's UID it would count as released, and a
// policy of Delete would then destroy the disk. Only a live claim that was bound before insists on its UID there.
func reservation(claim objects.ID, live *object) map[string]any {
	reference := map[string]any{"apiVersion": "v1", "kind": claimKind.Kind, "namespace": claim.Namespace, "name": claim.Name, "uid": nil, "resourceVersion": nil}
	if live != nil && live.GetAnnotations()[bindCompleted] != "" {
		reference["uid"] = string(live.GetUID())
	}
	return reference
}

// putVolume makes a volume ready for its claim. live is nil if the cluster does not have it.
func (p *pass) putVolume(ctx context.Context, it *item, live *object, result *Result) (err error) {
	if live != nil && live.GetDeletionTimestamp() != nil {
		if policyOf(live.Object) != retain {
			return fmt.Errorf("%w; its disk goes with it, unless you first run: %s", errGoing, retainCommand(it.Name))
		}
		return errGoing
	}
	var liveClaim *object
	if it.claim != nil {
		if liveClaim, err = p.api.get(ctx, claimKind, it.claim.ID); err != nil {
			return err
		}
	}
	bound := live != nil && liveClaim != nil && objects.Text(live.Object, "spec", "claimRef", "uid") == string(liveClaim.GetUID())
	switch {
	case liveClaim != nil && volumeName(liveClaim.Object) != it.Name:
		result.Status, result.Reason = Skipped, fmt.Sprintf("a claim %s exists, and is not for this volume", it.claim.Path())
		return nil
	case live == nil:
		return p.createVolume(ctx, it, liveClaim, result)
	case bound && liveClaim.GetDeletionTimestamp() != nil && policyOf(live.Object) != retain:
		result.Status = Reserved
		result.note("its claim is being deleted, so its policy is now Retain, which keeps the disk")
		return p.api.patch(ctx, live, map[string]any{}, map[string]any{policyField: retain})
	case bound || it.claim == nil:
		result.Status = Exists
		return nil
	}
	return p.reserve(ctx, it, live, reservation(it.claim.ID, liveClaim), result)
}

func (p *pass) createVolume(ctx context.Context, it *item, liveClaim *object, result *Result) error {
	volume := p.fresh(it)
	spec := objects.Map(volume.Object, "spec")
	if spec == nil {
		return errors.New("it has no spec")
	}
	if err := p.refuseSecondName(ctx, volume); err != nil {
		return err
	}
	if policy := policyOf(volume.Object); policy != retain {
		result.note("its policy was %s, so the disk may be gone; it is now Retain", policy)
	}
	volume.SetFinalizers(nil)
	if spec[policyField] = retain; it.claim != nil {
		spec["claimRef"] = reservation(it.claim.ID, liveClaim)
	} else if spec["claimRef"] != nil {
		spec["claimRef"] = reservation(claimOf(volume.Object), nil)
	}
	result.Status = Created
	_, err := p.api.write(ctx, volume)
	return err
}

// reserve changes the policy and the claim in one write, so that no controller sees one without the other.
func (p *pass) reserve(ctx context.Context, it *item, live *object, reference map[string]any, result *Result) error {
	holder, policy := claimOf(live.Object), policyOf(live.Object)
	switch {
	case holder.Name != "" && holder != it.claim.ID:
		return fmt.Errorf("it belongs to the claim %s now, and is not taken from it", holder.Path())
	case holder.Name == "" && disk(live.Object) != disk(it.stored.Object):
		return errors.New("the volume of that name is another disk now")
	}
	if err := p.refuseSecondName(ctx, live); err != nil {
		return err
	}
	if policy != retain {
		result.note("its policy was %s, and is now Retain", policy)
	} else if holder.Name != "" && objects.Text(live.Object, "spec", "claimRef", "uid") == objects.Text(reference, "uid") {
		result.Status = Exists
		return nil
	}
	result.Status = Reserved
	return p.api.patch(ctx, live, map[string]any{"annotations": map[string]any{boundByController: nil}}, map[string]any{policyField: retain, "claimRef": reference})
}

func (p *pass) liveVolumes(ctx context.Context) (_ []object, err error) {
	if p.volumes == nil {
		p.volumes, err = p.api.list(ctx, "api", "v1", objects.Volumes)
	}
	return p.volumes, err
}

// refuseSecondName keeps two volumes from leading to one disk, unless they did when the backup was taken.
func (p *pass) refuseSecondName(ctx context.Context, volume *object) error {
	others, err := p.liveVolumes(ctx)
	for _, other := range others {
		if own := disk(volume.Object); own != "" && own == disk(other.Object) && other.GetName() != volume.GetName() && p.backedUp[other.GetName()].disk != own {
			return fmt.Errorf("its disk is in the cluster as the volume %s, and is not shared with it", other.GetName())
		}
	}
	return err
}
