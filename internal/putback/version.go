package putback

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

// extraVersion is a version that a CRD serves while its objects come back. The server drops the status of a new object
// if its version has a status subresource, and this one has none. The CRD's own versions stay as they are, so its
// operator works on. Nothing is stored as this version, and no client prefers it, since such a name sorts last.
const extraVersion = "etcd-restore"

const servingTimeout = 30 * time.Second

// extension is what became of the attempt to add extraVersion to a CRD.
type extension struct {
	added bool
	// managers are the CRD's from before.
	managers []metav1.ManagedFieldsEntry
}

func isExtraVersion(version map[string]any) bool { return version["name"] == extraVersion }

func hasExtraVersion(definition *object) bool {
	return slices.ContainsFunc(objects.Maps(definition.Object, "spec", "versions"), isExtraVersion)
}

// ownVersions returns a CRD's versions without extraVersion.
func ownVersions(definition *object) (versions []any) {
	for _, version := range objects.Maps(definition.Object, "spec", "versions") {
		if !isExtraVersion(version) {
			versions = append(versions, version)
		}
	}
	return versions
}

// withExtraVersion returns a CRD's versions and a copy of one of them. It returns nil if a conversion webhook would have to know the copy.
func withExtraVersion(definition *object, like string) []any {
	if objects.Text(definition.Object, "spec", "conversion", "strategy") == "Webhook" {
		return nil
	}
	for _, version := range objects.Maps(definition.Object, "spec", "versions") {
		if version["name"] == like {
			extra := maps.Clone(version)
			extra["name"] = extraVersion
			extra["storage"] = false
			delete(extra, "subresources")
			return append(ownVersions(definition), extra)
		}
	}
	return nil
}

func (r resource) inExtraVersion() resource {
	r.version.Version = extraVersion
	return r
}

// addVersion reports false if the CRD cannot have extraVersion, or these credentials may not change it.
func (p *pass) addVersion(ctx context.Context, definition *item, r resource) (added bool, err error) {
	if known, tried := p.extended[definition]; tried || definition == nil || definition.stored == nil {
		return known.added, nil
	}
	live, err := p.api.get(ctx, definitionKind, definition.ID)
	if live == nil {
		return false, ignoreRefusal(err)
	}
	versions := withExtraVersion(live, r.version.Version)
	if versions == nil {
		p.extended[definition] = extension{}
		return false, nil
	}
	err = p.api.patch(ctx, live, map[string]any{}, map[string]any{"versions": versions})
	if refusedForGood(err) {
		p.extended[definition] = extension{}
		return false, nil
	} else if err != nil {
		return false, err
	}
	p.extended[definition] = extension{added: true, managers: live.GetManagedFields()}
	p.done[definition].note("it serves one more version during the run, so that its objects come back with their status in one write")
	if p.dryRun {
		return true, nil
	}
	return true, wait.Until(ctx, "its CRD to serve the version "+extraVersion, servingTimeout, func(ctx context.Context) error {
		return p.api.checkServed(ctx, r.inExtraVersion())
	})
}

func ignoreRefusal(err error) error {
	if refusedForGood(err) {
		return nil
	}
	return err
}

// createInExtraVersion returns the object in its real version.
func (p *pass) createInExtraVersion(ctx context.Context, r resource, o *object) (*object, error) {
	extra := o.DeepCopy()
	extra.SetAPIVersion(r.inExtraVersion().version.String())
	stored, err := p.api.writeTo(ctx, r.inExtraVersion(), extra)
	if kube.HasStatus(err, http.StatusNotFound) {
		return nil, fmt.Errorf("its CRD no longer serves the version %s, which this run added; run the same command again", extraVersion)
	} else if err != nil {
		return nil, err
	}
	stored.SetAPIVersion(r.version.String())
	return stored, nil
}

// removeVersions also runs after Ctrl-C. It reports a failure as the CRD's result, and the next run tries again.
func (p *pass) removeVersions(ctx context.Context, stopped bool) {
	if stopped {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
	}
	for definition, e := range p.extended {
		if !e.added || p.dryRun {
			continue
		}
		result := p.done[definition]
		if err := retry(ctx, func() error { return p.removeVersion(ctx, definition.ID, e.managers, result) }); err != nil {
			result.Status = Failed
			result.Reason = fmt.Sprintf("it still serves the version %s, which this run added: %v", extraVersion, err)
		}
	}
}

func (p *pass) removeVersion(ctx context.Context, id objects.ID, managers []metav1.ManagedFieldsEntry, result *Result) error {
	live, err := p.api.get(ctx, definitionKind, id)
	if live == nil {
		return err
	}
	if err := p.forgetVersion(ctx, live); err != nil {
		return err
	}
	if err := p.api.patch(ctx, live, map[string]any{}, map[string]any{"versions": ownVersions(live)}); err != nil {
		return err
	}
	p.returnFields(ctx, managers, live, result)
	return nil
}

// forgetVersion takes extraVersion out of the objects' managed fields. A server-side apply fails if they name a version that is gone.
func (p *pass) forgetVersion(ctx context.Context, definition *object) error {
	group := objects.Text(definition.Object, "spec", "group")
	versions := objects.Maps(definition.Object, "spec", "versions")
	served := slices.IndexFunc(versions, func(version map[string]any) bool { return version["served"] == true && !isExtraVersion(version) })
	if served < 0 {
		return errors.New("the CRD serves no other version")
	}
	own := schema.GroupVersion{Group: group, Version: objects.Text(versions[served], "name")}
	all, err := p.api.list(ctx, append(root(own), objects.Text(definition.Object, "spec", "names", "plural"))...)
	if err != nil {
		return err
	}
	for _, listed := range all {
		if _, changed := renameVersion(listed.GetManagedFields(), own); !changed {
			continue
		}
		if err := retry(ctx, func() error { return p.forgetVersionIn(ctx, &listed, own) }); err != nil {
			return err
		}
	}
	return nil
}

// forgetVersionIn reads the object again, since its operator is at work on it.
func (p *pass) forgetVersionIn(ctx context.Context, listed *object, own schema.GroupVersion) error {
	live, err := p.api.get(ctx, listed.GroupVersionKind(), objects.ID{Namespace: listed.GetNamespace(), Name: listed.GetName()})
	if live == nil {
		return err
	}
	managers, _ := renameVersion(live.GetManagedFields(), own)
	return p.api.patch(ctx, live, map[string]any{"managedFields": managers}, nil)
}

func renameVersion(managers []metav1.ManagedFieldsEntry, own schema.GroupVersion) (_ []metav1.ManagedFieldsEntry, changed bool) {
	for i := range managers {
		if managers[i].APIVersion == own.Group+"/"+extraVersion {
			managers[i].APIVersion = own.String()
			changed = true
		}
	}
	return managers, changed
}
