package putback

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
)

func usesApply(managers []metav1.ManagedFieldsEntry) bool {
	return slices.ContainsFunc(managers, func(m metav1.ManagedFieldsEntry) bool { return m.Operation == metav1.ManagedFieldsOperationApply })
}

// restoreManagers gives the fields back to their managers, or the next server-side apply would conflict with etcd-restore.
func (p *pass) restoreManagers(ctx context.Context, managers []metav1.ManagedFieldsEntry, live *object, result *Result) {
	if !usesApply(managers) {
		return
	}
	live.SetResourceVersion("")
	managers, err := p.inServedVersions(ctx, managers, live)
	if err == nil {
		err = p.api.patch(ctx, live, map[string]any{"managedFields": managers}, nil)
	}
	if err != nil {
		result.note("a server-side apply may need --force-conflicts once: %v", err)
	}
}

// returnFields is restoreManagers for an object of which only some fields were written. Each goes to whoever had it before the change.
func (p *pass) returnFields(ctx context.Context, change objects.NetChange, live *object, result *Result) {
	managers := live.GetManagedFields()
	ours := slices.IndexFunc(managers, func(m metav1.ManagedFieldsEntry) bool { return m.Manager == kube.FieldManager && m.Subresource == "" })
	if ours < 0 || !usesApply(slices.Concat(change.Before.GetManagedFields(), change.After.GetManagedFields())) {
		return
	}
	written, version := fieldsOf(managers[ours]), managers[ours].APIVersion
	managers = slices.Delete(managers, ours, ours+1)
	for _, earlier := range change.Before.GetManagedFields() {
		fields := fieldsOf(earlier).Intersection(written)
		if fields.Empty() || earlier.APIVersion != version {
			continue
		}
		i := slices.IndexFunc(managers, func(m metav1.ManagedFieldsEntry) bool {
			return m.Manager == earlier.Manager && m.Operation == earlier.Operation && m.Subresource == earlier.Subresource
		})
		if i < 0 {
			i, managers = len(managers), append(managers, earlier)
		} else {
			fields = fields.Union(fieldsOf(managers[i]))
		}
		encoded, _ := fields.ToJSON() // Any set encodes.
		managers[i].FieldsV1 = metav1.NewFieldsV1(string(encoded))
	}
	p.restoreManagers(ctx, managers, live, result)
}

// fieldsOf is empty for an entry that does not parse, which the server would not have stored.
func fieldsOf(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	set := &fieldpath.Set{}
	if entry.FieldsV1 != nil {
		_ = set.FromJSON(entry.FieldsV1.GetRawReader())
	}
	return set
}
