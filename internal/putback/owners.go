package putback

import (
	"context"
	"errors"
	"net/http"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
)

// ownersPending marks an object that was created before its owner, so that a second run can add the reference.
const ownersPending = "etcd-restore/owners-pending"

// owners returns references to those of an object's owners that exist. The garbage collector deletes an
// object whose owners' UIDs are all unknown. It also reports whether an owner is still to come.
func (p *pass) owners(ctx context.Context, it *item, result *Result) (found []metav1.OwnerReference, pending bool, err error) {
	for _, reference := range it.stored.GetOwnerReferences() {
		kind := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind)
		live, err := p.api.get(ctx, kind, objects.ID{Namespace: p.target(it.ID).Namespace, Name: reference.Name})
		if err != nil && !errors.Is(err, errNotServed) && !kube.HasStatus(err, http.StatusForbidden) {
			return nil, false, err
		}
		switch owner := p.byUID[reference.UID]; {
		case live != nil && live.GetDeletionTimestamp() == nil && (live.GetNamespace() != "" || !p.copies()):
			reference.APIVersion, reference.UID = live.GetAPIVersion(), live.GetUID()
			found = append(found, reference)
		case owner != nil && (owner.Namespace != "" || !p.copies()):
			pending = true
		default:
			result.note("the reference to the owner, %s %s, is dropped, because that object is missing", reference.Kind, reference.Name)
		}
	}
	return found, pending, nil
}

// attachLateOwners returns an error only if the server does not answer.
func (p *pass) attachLateOwners(ctx context.Context, it *item) error {
	result := p.done[it]
	err := retry(ctx, func() error {
		live, err := p.api.get(ctx, it.stored.GroupVersionKind(), p.target(it.ID))
		if live == nil {
			return err
		}
		found, pending, err := p.owners(ctx, it, result)
		if err != nil {
			return err
		}
		metadata := map[string]any{"ownerReferences": withOwners(live.GetOwnerReferences(), found)}
		if pending {
			result.note("an owner of this object is still missing")
		} else {
			metadata["annotations"] = map[string]any{ownersPending: nil}
		}
		return p.api.patch(ctx, live, metadata, nil)
	})
	if err != nil {
		result.Status = Failed
		result.Reason = outcome.Hintf("the object exists, but its owner references could not be set: %v", err)
	}
	return fatal(ctx, err)
}

// withOwners adds references. A controller may have adopted the object meanwhile, and there can be only one.
func withOwners(present, more []metav1.OwnerReference) []metav1.OwnerReference {
	controls := func(r metav1.OwnerReference) bool { return r.Controller != nil && *r.Controller }
	for _, reference := range more {
		if !slices.ContainsFunc(present, func(r metav1.OwnerReference) bool {
			return r.UID == reference.UID || controls(r) && controls(reference)
		}) {
			present = append(present, reference)
		}
	}
	return present
}
