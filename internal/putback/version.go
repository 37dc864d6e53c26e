package putback

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

// extraVersion is a version that a CRD serves while its objects come back. The server drops the status of a new object
// if its version has a status subresource, and this one has none. The CRD's own versions stay as they are, so its
// operator works on. Nothing is stored as this version, and no client prefers it: discovery puts names like v1 and
// v1beta1 first, and all others, such as v1beta, in the order of the alphabet.
const extraVersion = "zz-etcd-restore"

const servingTimeout = 30 * time.Second

// extension is what became of the attempt to add extraVersion to a CRD.
type extension struct {
	added, refused bool
	// mayBeStored is also true after a timeout or an internal error, which do not tell.
	mayBeStored bool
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
	known := p.extended[definition]
	if known.added || known.refused || definition == nil || definition.stored == nil {
		return known.added, nil
	}
	live, err := p.api.get(ctx, definitionKind, definition.ID)
	if live == nil {
		return false, ignoreRefusal(err)
	}
	versions := withExtraVersion(live, r.version.Version)
	if versions == nil {
		known.refused = true
		p.extended[definition] = known
		return false, nil
	}
	if !hasExtraVersion(live) {
		known.managers = live.GetManagedFields()
	}
	err = p.api.patch(ctx, live, map[string]any{}, map[string]any{"versions": versions})
	refusal, turnedDown := errors.AsType[*kube.StatusError](err)
	known.added, known.refused = err == nil, refusedForGood(err)
	known.mayBeStored = known.mayBeStored || !turnedDown || refusal.Code >= http.StatusInternalServerError
	if p.extended[definition] = known; err != nil {
		return false, ignoreRefusal(err)
	}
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
		if !e.mayBeStored || p.dryRun {
			continue
		}
		result := p.done[definition]
		if err := retry(ctx, func() error { return p.removeVersion(ctx, definition.ID, e.managers, result) }); err != nil {
			result.Status = Failed
			result.Reason = fmt.Sprintf("it may still serve the version %s, which this run added: %v", extraVersion, err)
		}
	}
}

func (p *pass) removeVersion(ctx context.Context, id objects.ID, managers []metav1.ManagedFieldsEntry, result *Result) error {
	live, err := p.api.get(ctx, definitionKind, id)
	if live == nil {
		return err
	}
	// If somebody has applied the CRD meanwhile, the version is gone and the fields are theirs.
	if err := p.forgetVersion(ctx, live); err != nil || !hasExtraVersion(live) {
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
		if !namesExtraVersion(&listed) {
			continue
		}
		if err := retry(ctx, func() error { return p.forgetVersionIn(ctx, &listed) }); err != nil {
			return err
		}
	}
	return nil
}

func namesExtraVersion(o *object) bool {
	return slices.ContainsFunc(o.GetManagedFields(), func(m metav1.ManagedFieldsEntry) bool { return strings.HasSuffix(m.APIVersion, "/"+extraVersion) })
}

// forgetVersionIn reads the object again, since its operator is at work on it.
func (p *pass) forgetVersionIn(ctx context.Context, listed *object) error {
	live, err := p.api.get(ctx, listed.GroupVersionKind(), objects.ID{Namespace: listed.GetNamespace(), Name: listed.GetName()})
	if live == nil {
		return err
	}
	managers, err := p.inLastingVersions(ctx, live.GetManagedFields(), live)
	if err != nil {
		return err
	}
	return p.api.patch(ctx, live, map[string]any{"managedFields": managers}, nil)
}

// inLastingVersions gives the live object's version to each manager that names extraVersion, or one that is no longer served.
func (p *pass) inLastingVersions(ctx context.Context, managers []metav1.ManagedFieldsEntry, live *object) ([]metav1.ManagedFieldsEntry, error) {
	managers = slices.Clone(managers)
	for i, manager := range managers {
		kind := schema.FromAPIVersionAndKind(manager.APIVersion, live.GetKind())
		if kind.Group != live.GroupVersionKind().Group {
			continue
		}
		r, err := p.api.find(ctx, kind)
		if err != nil {
			return nil, err
		}
		if kind.Version == extraVersion || r.version != kind.GroupVersion() {
			managers[i].APIVersion = live.GetAPIVersion()
		}
	}
	return managers, nil
}
