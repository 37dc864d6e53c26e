package putback

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/etcd-restore/etcd-restore/internal/objects"
)

func (u *Undo) changeAllBack(ctx context.Context, p *pass, results *Results) error {
	for _, wave := range inWaves(u.changed, func(change objects.NetChange) rank { return rank{class: class{typeName: change.Type}} }) {
		done := make(Results, len(wave))
		err := together(ctx, wave, func(ctx context.Context, i int, change objects.NetChange) (err error) {
			done[i], err = attemptOn(ctx, change, func(result *Result) error { return u.changeBack(ctx, p, change, result) })
			return err
		})
		*results = append(*results, slices.DeleteFunc(done, func(r Result) bool { return r.Status == "" })...)
		if err != nil {
			return err
		}
	}
	return nil
}

// changeBack replaces the live object only if it is still the version that was read, so no later write is lost.
func (u *Undo) changeBack(ctx context.Context, p *pass, change objects.NetChange, result *Result) error {
	found, err := p.api.getIfServed(ctx, change.After.GroupVersionKind(), change.ID)
	switch {
	case err != nil:
		return err
	case found == nil || found.GetDeletionTimestamp() != nil:
		result.leaveOut("the object has been deleted since; undo that deletion first")
		return nil
	}
	live := &objects.Object{ID: change.ID, Unstructured: *found}
	reverted := objects.Revert(change.Before.Editable(), change.After.Editable(), live.Editable(), u.undo.Overwrite)
	o := &live.WithReverted(reverted.Object, change.Before).Unstructured
	o.SetAPIVersion(change.After.GetAPIVersion())
	it := &item{ID: change.ID, stored: change.Before}
	if err := p.keepSafe(ctx, it, o, found, result); err != nil {
		return err
	}
	wanted := (&objects.Object{Unstructured: *o}).Editable()
	changed := objects.Differences(live.Editable(), wanted)
	result.Fields = objects.ForShow(change.Type, changed, u.undo.ShowSecrets)
	result.Conflicts = objects.ConflictsForShow(change.Type, slices.Concat(change.Conflicts, reverted.Conflicts), u.undo.ShowSecrets)
	if result.Status = Unchanged; len(result.Conflicts) > 0 {
		result.Status = InConflict
	}
	// The record of the last apply is not worth a write of its own while the fields stay as they are.
	if len(changed) == 0 || len(result.Fields) == 0 && len(result.Conflicts) > 0 {
		return nil
	}
	if err := refuseLoss(change.Type, changed, "the earlier version", "leave this object out"); err != nil {
		return err
	}
	if proceed, err := p.checkScaling(ctx, it, o, found, result); !proceed {
		result.Command = ""
		return err
	}
	stored, err := p.write(ctx, o, result)
	if err != nil {
		return err
	}
	if len(objects.Differences(live.Editable(), (&objects.Object{Unstructured: *stored}).Editable())) == 0 {
		result.Fields = nil // The server fills those in again.
		return nil
	}
	if result.Status = ChangedBack; !p.dryRun {
		p.returnFields(ctx, change, stored, result)
	}
	return nil
}

// keepSafe leaves those fields as they are whose earlier values would now delete something, or start something.
func (p *pass) keepSafe(ctx context.Context, it *item, o, live *object, result *Result) error {
	switch spec := objects.Map(o.Object, "spec"); it.Type {
	case statefulSets:
		keepRetention(o, live, result)
	case "cronjobs":
		suspendCronJob(it, o, live, result)
	case objects.Nodes:
		dropConditionTaints(o, live)
	case objects.Volumes:
		if reclaimPolicy(live.Object) == retain && reclaimPolicy(o.Object) != retain {
			spec["persistentVolumeReclaimPolicy"] = retain
			result.note("the reclaim policy stays Retain, since another could delete the disk")
		}
		if delete(spec, "claimRef"); objects.Map(live.Object, "spec", "claimRef") != nil {
			spec["claimRef"] = objects.Map(live.Object, "spec", "claimRef")
		}
	}
	// The garbage collector would delete an object whose only owner is gone.
	references := o.GetOwnerReferences()
	isPresent := func(r metav1.OwnerReference) bool {
		return slices.ContainsFunc(live.GetOwnerReferences(), func(present metav1.OwnerReference) bool { return present.UID == r.UID })
	}
	returning := &objects.Object{}
	if returning.SetOwnerReferences(slices.DeleteFunc(slices.Clone(references), isPresent)); len(returning.GetOwnerReferences()) == 0 {
		return nil
	}
	found, _, err := p.owners(ctx, &item{ID: it.ID, stored: returning}, result)
	if references = withOwners(slices.DeleteFunc(references, func(r metav1.OwnerReference) bool { return !isPresent(r) }), found); len(references) == 0 {
		references = nil
	}
	o.SetOwnerReferences(references)
	return err
}

// dropConditionTaints keeps a Node from getting back a taint that described its state then, and that would evict its pods now.
func dropConditionTaints(node, live *object) {
	spec := objects.Map(node.Object, "spec")
	taints, _ := spec["taints"].([]any)
	taints = slices.DeleteFunc(taints, func(taint any) bool {
		fields, _ := taint.(map[string]any)
		key := objects.Text(fields, "key")
		isLive := slices.ContainsFunc(objects.Maps(live.Object, "spec", "taints"), func(t map[string]any) bool { return t["key"] == key })
		return !isLive && (strings.HasPrefix(key, "node.kubernetes.io/") || strings.HasPrefix(key, "node.cloudprovider.kubernetes.io/"))
	})
	if delete(spec, "taints"); len(taints) > 0 {
		spec["taints"] = taints
	}
}
