package putback

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/etcd-restore/etcd-restore/internal/objects"
)

// deletion is the last part of an undo's pass.
type deletion struct {
	*pass
	// going has the objects that the pass deletes. The garbage collector deletes what they own. mu guards it within a wave.
	going map[types.UID]bool
}

// newObject is a created object, and what is to become of it. live is nil if it is gone.
type newObject struct {
	change objects.NetChange
	live   *object
	result Result
	// tried is true once the pass has read the object again in order to delete it.
	tried bool
}

func (o *newObject) rank() rank {
	r := rank{class: class{typeName: o.change.Type}}
	if o.live != nil {
		r.uid, r.owners = o.live.GetUID(), o.live.GetOwnerReferences()
	}
	return r
}

// deleteAllCreated first decides on every object, since a namespace looks fuller while its objects are being collected.
func (u *Undo) deleteAllCreated(ctx context.Context, p *pass, results *Results) error {
	d := deletion{p, map[types.UID]bool{}}
	var all []*newObject
	for _, change := range u.created {
		all = append(all, &newObject{change: change})
	}
	for _, wave := range inWaves(all, (*newObject).rank) {
		if err := d.decideOnWave(ctx, wave); err != nil {
			return err
		}
	}
	for _, o := range all {
		if user := u.stillUses(*results, o.change.ID); user != "" && o.result.Status == Deleted {
			o.result.leaveOut("a field with a conflict in %s still names it", user)
		}
	}
	for _, o := range all {
		keepHolders(o, all)
	}
	for _, wave := range inWaves(all, (*newObject).rank) {
		if err := u.deleteWave(ctx, d, wave, results); err != nil {
			return err
		}
		for _, o := range wave {
			if o.tried {
				keepHolders(o, all)
			}
		}
	}
	return nil
}

func (d deletion) decideOnWave(ctx context.Context, wave []*newObject) error {
	decide := func(ctx context.Context, _ int, o *newObject) (err error) {
		o.result, err = attemptOn(ctx, o.change, func(result *Result) (err error) {
			o.live, err = d.decide(ctx, o.change, result, true)
			return err
		})
		return err
	}
	if typeName := wave[0].change.Type; typeName != objects.Namespaces && typeName != objects.Definitions {
		return together(ctx, wave, decide)
	}
	// Whether one of these is empty depends on the decisions before it.
	for i, o := range wave {
		if err := decide(ctx, i, o); err != nil {
			return err
		}
	}
	return nil
}

// deleteWave adds a result for each object that it has reached.
func (u *Undo) deleteWave(ctx context.Context, d deletion, wave []*newObject, results *Results) error {
	var failed atomic.Bool
	failed.Store(results.UndoErr() != nil)
	undecided := slices.IndexFunc(wave, func(o *newObject) bool { return o.result.Status == Failed })
	reached := make([]bool, len(wave))
	err := together(ctx, wave, func(ctx context.Context, i int, o *newObject) (err error) {
		reached[i] = true
		switch {
		case o.result.Status != Deleted:
		case !u.undo.DeleteCreated:
			o.result.leaveOut("it was created then, and is deleted only with --delete-created")
		case failed.Load() || 0 <= undecided && undecided < i:
			o.result.leaveOut("nothing more is deleted after a failure, since the object that failed may need it")
		default:
			o.result, err = attemptOn(ctx, o.change, func(result *Result) error { return d.remove(ctx, o.change, result) })
			o.tried = true
			failed.CompareAndSwap(false, o.result.Status == Failed)
		}
		return err
	})
	for i, o := range wave {
		if reached[i] {
			*results = append(*results, o.result)
		}
	}
	return err
}

// stillUses names an object that keeps a reference to a new one, since that field has a conflict. It returns "" if there is none.
func (u *Undo) stillUses(results Results, id objects.ID) string {
	for _, r := range results {
		for _, conflict := range r.Conflicts {
			value, _ := json.Marshal(conflict.From) // It came from JSON.
			if !u.undo.Overwrite && (id.Namespace == "" || r.Namespace == "" || id.Namespace == r.Namespace) && strings.Contains(string(value), strconv.Quote(id.Name)) {
				return r.String()
			}
		}
	}
	return ""
}

// keepHolders spares the namespace, the CRD and the owners of an object that stays, and theirs in turn.
func keepHolders(o *newObject, all []*newObject) {
	if o.live == nil || o.result.Status == Deleted || o.result.Status == Unchanged {
		return
	}
	for _, holder := range all {
		if holder.result.Status != Deleted {
			continue
		}
		owns := slices.ContainsFunc(o.live.GetOwnerReferences(), func(r metav1.OwnerReference) bool { return r.UID == holder.live.GetUID() })
		if id := holder.change.ID; owns || id == (objects.ID{Type: objects.Namespaces, Name: o.change.Namespace}) || id == (objects.ID{Type: objects.Definitions, Name: o.change.Type}) {
			holder.result.leaveOut("%s would be deleted with it", o.change.ID)
			keepHolders(holder, all)
		}
	}
}

func (d deletion) remove(ctx context.Context, change objects.NetChange, result *Result) error {
	live, err := d.decide(ctx, change, result, false)
	if err != nil || result.Status != Deleted {
		return err
	}
	return d.api.delete(ctx, live)
}

// decide sets the result to Deleted if that is safe. It looks at what the object holds only if asked to.
func (d deletion) decide(ctx context.Context, change objects.NetChange, result *Result, withContents bool) (*object, error) {
	live, err := d.api.getIfServed(ctx, change.After.GroupVersionKind(), change.ID)
	if err != nil || live == nil || live.GetDeletionTimestamp() != nil {
		result.Status = Unchanged
		return nil, err
	}
	var holds string
	switch edited := editedFields(change, live); {
	case live.GetUID() != change.After.GetUID():
		result.leaveOut("another object has this name now")
	case change.Type == objects.Claims || change.Type == objects.Volumes || change.Type == objects.Nodes:
		result.leaveOut("%s are never deleted, since they may hold data", change.Type)
	case len(edited) > 0:
		result.leaveOut("it was created then, but %s has been changed since", edited[0].Path)
	case change.Edited:
		result.leaveOut("it was created then, but someone else has changed it too")
	case withContents:
		if holds, err = d.holds(ctx, change.Type, live); holds != "" {
			result.leaveOut("%s would be deleted with it", holds)
			break
		}
		fallthrough
	default:
		result.Status = Deleted
		d.mu.Lock()
		d.going[live.GetUID()] = err == nil
		d.mu.Unlock()
	}
	return live, err
}

// editedFields are those that someone other than a controller has changed since the creation.
func editedFields(change objects.NetChange, live *object) []objects.Field {
	now := objects.WithoutControllersFields(&objects.Object{Unstructured: *live}, change.After)
	return slices.DeleteFunc(objects.Differences(normalized(change.Type, &change.After.Unstructured), normalized(change.Type, &now.Unstructured)), func(f objects.Field) bool {
		return f.IsChurn() || f.IsFinalizer()
	})
}

// holds names something that would go together with an object and must not, or returns "".
func (d deletion) holds(ctx context.Context, typeName string, live *object) (string, error) {
	switch typeName {
	case objects.Namespaces:
		return d.inNamespace(ctx, live.GetName())
	case objects.Definitions:
		kind := schema.GroupVersionKind{Group: objects.Text(live.Object, "spec", "group"), Kind: objects.Text(live.Object, "spec", "names", "kind")}
		r, err := d.api.find(ctx, kind)
		if err != nil {
			return "", err
		}
		all, err := d.api.list(ctx, r.GroupVersionResource, "")
		return d.firstThatStays(all), err
	}
	if typeName != statefulSets && typeName != "pods" && !isCustom(typeName) {
		return "", nil
	}
	claims, err := d.api.list(ctx, coreResource(objects.Claims), live.GetNamespace())
	for _, claim := range claims {
		if owned, err := d.isOwnedBy(ctx, &claim, live.GetUID(), maxOwnerDepth); owned || err != nil {
			return "the PVC " + claim.GetName(), err
		}
	}
	return "", err
}

// maxOwnerDepth ends a loop of owners.
const maxOwnerDepth = 8

func (d deletion) isOwnedBy(ctx context.Context, o *object, uid types.UID, depth int) (bool, error) {
	for _, reference := range o.GetOwnerReferences() {
		if reference.UID == uid || depth == 0 {
			return true, nil
		}
		owner, err := d.api.getIfServed(ctx, schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind), objects.ID{Namespace: o.GetNamespace(), Name: reference.Name})
		owned := false
		if owner != nil {
			owned, err = d.isOwnedBy(ctx, owner, uid, depth-1)
		}
		if owned || err != nil {
			return owned, err
		}
	}
	return false, nil
}

// inNamespace fails if any type cannot be listed, since "could not tell" must not pass for "empty".
func (d deletion) inNamespace(ctx context.Context, name string) (string, error) {
	resources, err := d.api.namespacedResources(ctx)
	if err != nil {
		return "", fmt.Errorf("it cannot be told whether the namespace is empty: %w", err)
	}
	found := make([][]object, len(resources))
	err = together(ctx, resources, func(ctx context.Context, i int, r schema.GroupVersionResource) (err error) {
		if slices.Contains(objects.RuntimeTypes, r.Resource) || r.Resource == "endpoints" {
			return nil
		}
		if found[i], err = d.api.list(ctx, r, name); err != nil {
			return fmt.Errorf("it cannot be told whether the namespace has %s: %w", r.Resource, err)
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	return d.firstThatStays(slices.DeleteFunc(slices.Concat(found...), func(o object) bool {
		return o.GetKind() == "ServiceAccount" && isAutomaticAccount(&o) || o.GetKind() == "ConfigMap" && objects.IsPublishedCA(o.GetName())
	})), nil
}

// firstThatStays names an object that neither this pass nor the garbage collector deletes. A PVC always counts.
func (d deletion) firstThatStays(all []object) string {
	for left := -1; left != len(all); {
		left = len(all)
		all = slices.DeleteFunc(all, func(o object) bool {
			owners := o.GetOwnerReferences()
			isCollected := len(owners) > 0 && !slices.ContainsFunc(owners, func(r metav1.OwnerReference) bool { return !d.going[r.UID] })
			d.going[o.GetUID()] = o.GroupVersionKind() != claimKind && (d.going[o.GetUID()] || isCollected || o.GetDeletionTimestamp() != nil)
			return d.going[o.GetUID()]
		})
	}
	if len(all) == 0 {
		return ""
	}
	first := slices.MinFunc(all, func(a, b object) int { return cmp.Compare(len(a.GetOwnerReferences()), len(b.GetOwnerReferences())) })
	return fmt.Sprintf("the %s %s", first.GetKind(), first.GetName())
}
