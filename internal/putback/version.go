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
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

// temporaryVersion is a version that a CRD serves while its objects are put back. The server drops the status of a new object
// if its version has a status subresource, and this one has none. The CRD's own versions stay as they are, so its
// operator keeps working. Nothing is stored as this version, and no client prefers it: discovery puts names like v1 and
// v1beta1 first, and all others, such as v1beta, in the order of the alphabet.
const temporaryVersion = "zz-etcd-restore"

const temporaryVersionNote = "during the run the CRD also serves the temporary version " + temporaryVersion +
	", so that each object is created together with its status"

const servingTimeout = 30 * time.Second

// extension is what became of the attempt to add temporaryVersion to a CRD.
type extension struct {
	added, refused bool
	// mayBeStored is also true after a timeout or an internal error, which do not tell.
	mayBeStored bool
	// managers are the CRD's managed fields from before the attempt.
	managers []metav1.ManagedFieldsEntry
}

func isTemporaryVersion(version map[string]any) bool { return version["name"] == temporaryVersion }

func hasTemporaryVersion(definition *object) bool {
	return slices.ContainsFunc(objects.Maps(definition.Object, "spec", "versions"), isTemporaryVersion)
}

// ownVersions returns a CRD's versions without temporaryVersion.
func ownVersions(definition *object) (versions []any) {
	for _, version := range objects.Maps(definition.Object, "spec", "versions") {
		if !isTemporaryVersion(version) {
			versions = append(versions, version)
		}
	}
	return versions
}

// withTemporaryVersion returns a CRD's versions and a copy of one of them. It returns nil if a conversion webhook would have to know the copy.
func withTemporaryVersion(definition *object, like string) []any {
	if objects.Text(definition.Object, "spec", "conversion", "strategy") == "Webhook" {
		return nil
	}
	for _, version := range objects.Maps(definition.Object, "spec", "versions") {
		if version["name"] == like {
			extra := maps.Clone(version)
			extra["name"] = temporaryVersion
			extra["storage"] = false
			delete(extra, "subresources")
			return append(ownVersions(definition), extra)
		}
	}
	return nil
}

func (r resource) inTemporaryVersion() resource {
	r.Version = temporaryVersion
	return r
}

// addVersion reports false if the CRD cannot have temporaryVersion, or these credentials may not change it.
func (p *pass) addVersion(ctx context.Context, definition *item, r resource) (added bool, err error) {
	p.preparing.Lock()
	defer p.preparing.Unlock()
	known := p.extended[definition]
	if known.added || known.refused || definition == nil || definition.stored == nil {
		return known.added, nil
	}
	live, err := p.api.get(ctx, definitionKind, definition.ID)
	if live == nil {
		known.refused = kube.HasStatus(err, http.StatusForbidden)
		p.extended[definition] = known
		return false, ignoreRefusal(err)
	}
	versions := withTemporaryVersion(live, r.Version)
	if versions == nil {
		known.refused = true
		p.extended[definition] = known
		return false, nil
	}
	if !hasTemporaryVersion(live) {
		known.managers = live.GetManagedFields()
	}
	err = p.api.patch(ctx, live, map[string]any{}, map[string]any{"versions": versions})
	refusal, refused := errors.AsType[*kube.StatusError](err)
	known.added = err == nil
	known.refused = isFinalRefusal(err)
	known.mayBeStored = known.mayBeStored || !refused || refusal.Code >= http.StatusInternalServerError
	p.extended[definition] = known
	if err != nil {
		return false, ignoreRefusal(err)
	}
	p.done[definition].note(temporaryVersionNote)
	if p.dryRun {
		return true, nil
	}
	return true, wait.Until(ctx, "the CRD to serve the version "+temporaryVersion, servingTimeout, func(ctx context.Context) error {
		return p.api.checkServed(ctx, r.inTemporaryVersion())
	})
}

// predictTemporaryVersion is addVersion for a dry run in which the object's CRD does not exist yet.
func (p *pass) predictTemporaryVersion(it, missing *item) {
	if missing.Type != objects.Definitions || p.statusToRestore(it) == nil {
		return
	}
	definition, own := &missing.stored.Unstructured, it.stored.GroupVersionKind().Version
	hasStatusSubresource := slices.ContainsFunc(objects.Maps(definition.Object, "spec", "versions"), func(version map[string]any) bool {
		return version["name"] == own && objects.Map(version, "subresources", "status") != nil
	})
	if hasStatusSubresource && withTemporaryVersion(definition, own) != nil {
		p.done[missing].note(temporaryVersionNote)
	}
}

func ignoreRefusal(err error) error {
	if isFinalRefusal(err) {
		return nil
	}
	return err
}

// createInTemporaryVersion returns the object in its real version.
func (p *pass) createInTemporaryVersion(ctx context.Context, r resource, o *object) (*object, error) {
	extra := o.DeepCopy()
	extra.SetAPIVersion(r.inTemporaryVersion().GroupVersion().String())
	stored, err := p.api.writeTo(ctx, r.inTemporaryVersion(), extra)
	if kube.HasStatus(err, http.StatusNotFound) {
		return nil, fmt.Errorf("the CRD no longer serves the version %s, which this run added; run the same command again", temporaryVersion)
	} else if err != nil {
		return nil, err
	}
	stored.SetAPIVersion(r.GroupVersion().String())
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
			result.Reason = outcome.Hintf("the CRD may still serve the version %s, which this run added: %v", temporaryVersion, err)
		}
	}
}

func (p *pass) removeVersion(ctx context.Context, id objects.ID, managers []metav1.ManagedFieldsEntry, result *Result) error {
	live, err := p.api.get(ctx, definitionKind, id)
	if live == nil {
		return err
	}
	// If somebody has applied the CRD meanwhile, the version is gone and the fields are theirs.
	if err := p.forgetVersion(ctx, live); err != nil || !hasTemporaryVersion(live) {
		return err
	}
	if err := p.api.patch(ctx, live, map[string]any{}, map[string]any{"versions": ownVersions(live)}); err != nil {
		return err
	}
	p.restoreManagers(ctx, managers, live, result)
	return nil
}

// forgetVersion takes temporaryVersion out of the objects' managed fields. A server-side apply fails if they name a version that is gone.
func (p *pass) forgetVersion(ctx context.Context, definition *object) error {
	group := objects.Text(definition.Object, "spec", "group")
	versions := objects.Maps(definition.Object, "spec", "versions")
	served := slices.IndexFunc(versions, func(version map[string]any) bool { return version["served"] == true && !isTemporaryVersion(version) })
	if served < 0 {
		return errors.New("the CRD serves no other version")
	}
	own := schema.GroupVersion{Group: group, Version: objects.Text(versions[served], "name")}
	all, err := p.api.list(ctx, own.WithResource(objects.Text(definition.Object, "spec", "names", "plural")), "")
	if err != nil {
		return err
	}
	all = slices.DeleteFunc(all, func(listed object) bool { return !namesTemporaryVersion(&listed) })
	return together(ctx, all, func(ctx context.Context, _ int, listed object) error {
		return retry(ctx, func() error { return p.forgetVersionIn(ctx, &listed) })
	})
}

func namesTemporaryVersion(o *object) bool {
	return slices.ContainsFunc(o.GetManagedFields(), func(m metav1.ManagedFieldsEntry) bool { return strings.HasSuffix(m.APIVersion, "/"+temporaryVersion) })
}

// forgetVersionIn reads the object again, since its operator may be changing it.
func (p *pass) forgetVersionIn(ctx context.Context, listed *object) error {
	live, err := p.api.get(ctx, listed.GroupVersionKind(), objects.ID{Namespace: listed.GetNamespace(), Name: listed.GetName()})
	if live == nil {
		return err
	}
	managers, err := p.inServedVersions(ctx, live.GetManagedFields(), live)
	if err != nil {
		return err
	}
	return p.api.patch(ctx, live, map[string]any{"managedFields": managers}, nil)
}

// inServedVersions gives the live object's version to each manager that names temporaryVersion, or one that is no longer served.
func (p *pass) inServedVersions(ctx context.Context, managers []metav1.ManagedFieldsEntry, live *object) ([]metav1.ManagedFieldsEntry, error) {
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
		if kind.Version == temporaryVersion || r.GroupVersion() != kind.GroupVersion() {
			managers[i].APIVersion = live.GetAPIVersion()
		}
	}
	return managers, nil
}
