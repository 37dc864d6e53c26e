package putback

import (
	"context"
	"errors"
	"fmt"

	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/shell"
)

const (
	bindCompleted      = "pv.kubernetes.io/bind-completed"
	boundByController  = "pv.kubernetes.io/bound-by-controller"
	reclaimPolicyField = "persistentVolumeReclaimPolicy"
	retain             = "Retain"
)

func volumeName(claim map[string]any) string { return objects.Text(claim, "spec", "volumeName") }
func reclaimPolicy(volume map[string]any) string {
	return objects.Text(volume, "spec", reclaimPolicyField)
}

func claimOf(volume map[string]any) objects.ID {
	reference := objects.Map(volume, "spec", "claimRef")
	return objects.ID{Type: objects.Claims, Namespace: objects.Text(reference, "namespace"), Name: objects.Text(reference, "name")}
}

// backedUpVolume is a PV as the backup has it.
type backedUpVolume struct {
	disk  string
	claim objects.ID
}

func (v backedUpVolume) wasFor(claim objects.ID) bool { return v.claim == claim || v.claim.Name == "" }

func retainCommand(volume string) outcome.Hint {
	return outcome.Command(`kubectl patch pv %s -p '{"spec":{"%s":"%s"}}'`, shell.Quote(volume), reclaimPolicyField, retain)
}

// reservation is a claimRef that holds a PV for a PVC by name alone. With the old PVC's UID the PV would count as Released, and
// the reclaim policy Delete would then destroy the disk. Only a live PVC that was bound before needs its UID there.
func reservation(claim objects.ID, live *object) map[string]any {
	reference := map[string]any{"apiVersion": "v1", "kind": claimKind.Kind, "namespace": claim.Namespace, "name": claim.Name, "uid": nil, "resourceVersion": nil}
	if live != nil && live.GetAnnotations()[bindCompleted] != "" {
		reference["uid"] = string(live.GetUID())
	}
	return reference
}

// putVolume makes a PV ready for its PVC. live is nil if the cluster does not have it.
func (p *pass) putVolume(ctx context.Context, it *item, live *object, result *Result) (err error) {
	if live != nil && live.GetDeletionTimestamp() != nil {
		if reclaimPolicy(live.Object) != retain {
			return fmt.Errorf("%w; to keep the disk from being deleted too, first run: %w", errTerminating, retainCommand(it.Name))
		}
		return errTerminating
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
		*result = p.skipped(it, &skip{reason: outcome.Hintf("the PVC %s exists, and does not use this PV", it.claim.Path()), leftOut: true})
		return nil
	case live == nil:
		return p.createVolume(ctx, it, liveClaim, result)
	case bound && liveClaim.GetDeletionTimestamp() != nil && reclaimPolicy(live.Object) != retain:
		result.Status = Reserved
		result.note("the PVC is being deleted, so the reclaim policy is set to Retain to keep the disk")
		return p.api.patch(ctx, live, map[string]any{}, map[string]any{reclaimPolicyField: retain})
	case bound || it.claim == nil:
		result.Status = Exists
		return nil
	}
	return p.reserve(ctx, it, live, reservation(it.claim.ID, liveClaim), result)
}

func (p *pass) createVolume(ctx context.Context, it *item, liveClaim *object, result *Result) error {
	volume := p.toSend(it)
	spec := objects.Map(volume.Object, "spec")
	if spec == nil {
		return errors.New("the PV in the backup has no spec")
	}
	if err := p.refuseSharedDisk(ctx, volume); err != nil {
		return err
	}
	if policy := reclaimPolicy(volume.Object); policy != retain {
		result.note("the reclaim policy was %s, so the disk may be gone; the policy is set to Retain", policy)
	}
	volume.SetFinalizers(nil)
	spec[reclaimPolicyField] = retain
	if it.claim != nil {
		spec["claimRef"] = reservation(it.claim.ID, liveClaim)
	} else if spec["claimRef"] != nil {
		spec["claimRef"] = reservation(claimOf(volume.Object), nil)
	}
	result.Status = Created
	_, err := p.api.write(ctx, volume)
	return err
}

// reserve changes the reclaim policy and the claimRef in one write, so that no controller sees one without the other.
func (p *pass) reserve(ctx context.Context, it *item, live *object, reference map[string]any, result *Result) error {
	holder, policy := claimOf(live.Object), reclaimPolicy(live.Object)
	switch {
	case holder.Name != "" && holder != it.claim.ID:
		return fmt.Errorf("the PV now belongs to the PVC %s, and put-back does not take it away", holder.Path())
	case holder.Name == "" && disk(live.Object) != disk(it.stored.Object):
		return errors.New("the PV with this name now refers to another disk")
	}
	if err := p.refuseSharedDisk(ctx, live); err != nil {
		return err
	}
	if policy != retain {
		result.note("the reclaim policy is changed from %s to Retain", policy)
	} else if holder.Name != "" && objects.Text(live.Object, "spec", "claimRef", "uid") == objects.Text(reference, "uid") {
		result.Status = Exists
		return nil
	}
	result.Status = Reserved
	return p.api.patch(ctx, live, map[string]any{"annotations": map[string]any{boundByController: nil}}, map[string]any{reclaimPolicyField: retain, "claimRef": reference})
}

func (p *pass) liveVolumes(ctx context.Context) (_ []object, err error) {
	p.preparing.Lock()
	defer p.preparing.Unlock()
	if p.volumes == nil {
		p.volumes, err = p.api.list(ctx, coreResource(objects.Volumes), "")
	}
	return p.volumes, err
}

// refuseSharedDisk keeps two PVs from referring to one disk, unless they did when the backup was taken.
func (p *pass) refuseSharedDisk(ctx context.Context, volume *object) error {
	others, err := p.liveVolumes(ctx)
	for _, other := range others {
		if own := disk(volume.Object); own != "" && own == disk(other.Object) && other.GetName() != volume.GetName() && p.backedUp[other.GetName()].disk != own {
			return fmt.Errorf("the PV %s already uses the same disk, and two PVs must not share one", other.GetName())
		}
	}
	return err
}
