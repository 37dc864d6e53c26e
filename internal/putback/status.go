package putback

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
)

// statusPending marks a custom resource that was created without its status, so that a second run can write the status.
const statusPending = "etcd-restore/status-pending"

// statusToRestore is nil unless the object is a custom resource with a status, which may be the only record of an external resource.
// A copy gets none, or deleting the copy would delete the original's external resource.
func (j *Job) statusToRestore(it *item) map[string]any {
	if !isCustom(it.Type) || j.copies() {
		return nil
	}
	status := objects.Map(it.stored.DeepCopy().Object, "status")
	if len(status) == 0 {
		return nil
	}
	// The new object starts at generation 1. An operator that has seen a higher one might ignore every change up to it.
	for _, fields := range append(objects.Maps(status, "conditions"), status) {
		observed, has := fields["observedGeneration"].(int64)
		if has && observed == it.stored.GetGeneration() {
			fields["observedGeneration"] = int64(1)
		} else if has && observed > 0 {
			fields["observedGeneration"] = int64(0)
		}
	}
	return status
}

// createWithStatus stores the object and its status in one write wherever it can. An operator acts within
// milliseconds, and treats an object without a status as new.
func (p *pass) createWithStatus(ctx context.Context, it *item, o *object, status map[string]any, result *Result) (*object, error) {
	o.Object["status"] = status
	r, err := p.api.find(ctx, o.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	if !r.statusSubresource {
		return p.api.write(ctx, o)
	}
	added, err := p.addVersion(ctx, it.need(objects.Definitions), r)
	if err != nil {
		return nil, err
	}
	if added {
		// A webhook that matches only the real version must still be able to refuse the object.
		if stored, err := p.api.withDryRun().write(ctx, o); err != nil || p.dryRun {
			return stored, err
		}
		stored, err := p.createInTemporaryVersion(ctx, r, o)
		if !isFinalRefusal(err) {
			return stored, err
		}
	}
	if restoreKind.MatchString(o.GetKind()) && saysFinished(status) {
		return nil, fmt.Errorf("the status can only be set in a second write, and before that %w", errRestoreWouldRun)
	}
	result.note("the status is set in a second write, so a running operator may treat the object as new")
	annotate(o, statusPending, "true")
	stored, err := p.api.write(ctx, o)
	if err != nil || p.dryRun {
		return stored, err
	}
	return stored, p.writeStatus(ctx, stored, status)
}

// isFinalRefusal reports whether to give up on a request. A webhook that cannot read one gives an internal error.
// So does an etcd that is slow, and then the write may have been stored.
func isFinalRefusal(err error) bool {
	refusal, refused := errors.AsType[*kube.StatusError](err)
	return refused && slices.Contains([]int{
		http.StatusBadRequest, http.StatusForbidden, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity, http.StatusInternalServerError,
	}, refusal.Code)
}

func (p *pass) writeStatus(ctx context.Context, live *object, status map[string]any) error {
	if err := p.api.patchStatus(ctx, live, status); err != nil {
		return fmt.Errorf("the object exists, but its status could not be written: %w", err)
	}
	return p.clearStatusPending(ctx, live)
}

func (p *pass) clearStatusPending(ctx context.Context, live *object) error {
	live = live.DeepCopy()
	live.SetResourceVersion("")
	return p.api.patch(ctx, live, map[string]any{"annotations": map[string]any{statusPending: nil}}, nil)
}

// completeStatus is for a run after one that stopped between an object and its status.
func (p *pass) completeStatus(ctx context.Context, it *item, live *object, result *Result) error {
	status := p.statusToRestore(it)
	if status == nil {
		return p.clearStatusPending(ctx, live)
	}
	// The status alone does not tell, since a CRD may give it a default.
	if !slices.ContainsFunc(live.GetManagedFields(), func(m metav1.ManagedFieldsEntry) bool { return m.Subresource == "status" }) {
		return p.writeStatus(ctx, live, status)
	}
	// What the operator has written since may be the only record of another external resource.
	if len(objects.Differences(objects.Map(live.Object, "status"), status)) > 0 {
		result.note("the object already has a newer status, which is kept; etcd-restore get shows the status in the backup")
	}
	return p.clearStatusPending(ctx, live)
}
