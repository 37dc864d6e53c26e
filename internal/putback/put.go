package putback

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

// neverOverwritten types have next to nothing that can change, and replacing one would cost its disk or run it again.
var neverOverwritten = []string{objects.Claims, "pods", "jobs", "builds"}

var errGoing = errors.New("the one in the cluster is being deleted; run this again once it is gone")

// put returns an error only if the run cannot go on.
func (p *pass) put(ctx context.Context, it *item) (result Result, err error) {
	if it.skip != "" {
		return Result{ID: p.target(it.ID), Status: Skipped, Reason: it.skip}, nil
	}
	err = retry(ctx, func() error {
		result = Result{ID: p.target(it.ID)}
		return p.attempt(ctx, it, &result)
	})
	if missing := p.awaited(it, err); missing != nil {
		result.Status, result.Reason = Unchecked, fmt.Sprintf("its %s is not there yet", missing.noun())
	} else if err != nil {
		result = Result{ID: result.ID, Status: Failed, Reason: err.Error()}
	}
	return result, fatal(ctx, err)
}

func fatal(ctx context.Context, err error) error {
	if errors.Is(err, errNoAnswer) {
		return err
	}
	return context.Cause(ctx)
}

// retry starts over if a controller got in between a look and a write, or the server is busy.
func retry(ctx context.Context, attempt func() error) error {
	for pause := 50 * time.Millisecond; ; pause *= 2 {
		err := attempt()
		if pause > 2*time.Second || !kube.HasStatus(err, http.StatusConflict) && !kube.HasStatus(err, http.StatusTooManyRequests) {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (p *pass) attempt(ctx context.Context, it *item, result *Result) error {
	if errors.Is(it.stored.Unread, kube.ErrNoKey) {
		return fmt.Errorf("%w; %s", it.stored.Unread, objects.KeyHint)
	} else if it.stored.Unread != nil {
		return it.stored.Unread
	}
	if err := p.awaitDefinition(ctx, it); err != nil {
		return err
	}
	live, err := p.api.get(ctx, it.stored.GroupVersionKind(), result.ID)
	switch {
	// A login for one namespace may not look outside it. If these are missing, what needs them will say so.
	case kube.HasStatus(err, http.StatusForbidden) && (it.Type == objects.Namespaces || it.implied && it.Type == objects.Definitions):
		result.Status, result.Reason = Skipped, "this login may not read it"
		return nil
	case err != nil:
		return err
	case it.Type == objects.Volumes:
		return p.putVolume(ctx, it, live, result)
	case live != nil && live.GetDeletionTimestamp() != nil:
		return errGoing
	case live != nil && !p.overwrites(it, live):
		p.leave(it, live, result)
		return nil
	}
	if err := p.checkNeeds(it); err != nil {
		return err
	}
	o := p.fresh(it, result)
	if p.copies() {
		if err := p.makeCopy(ctx, it, o, result); err != nil {
			return err
		}
	}
	if it.Type == "statefulsets" {
		if err := p.refuseScaleDown(ctx, o); err != nil {
			return err
		}
	}
	owners, pending, err := p.owners(ctx, it, result)
	if err != nil {
		return err
	}
	if pending {
		annotate(o, ownersPending, "true")
	}
	if live == nil {
		o.SetOwnerReferences(owners)
		err = p.create(ctx, it, o, result)
	} else {
		o.SetOwnerReferences(withOwners(owners, live.GetOwnerReferences()))
		err = p.overwrite(ctx, o, live, result)
	}
	if err == nil && pending && !p.dryRun {
		p.unowned = append(p.unowned, it)
	}
	return err
}

func (p *pass) overwrites(it *item, live *object) bool {
	if it.Type == "serviceaccounts" && live.GetUID() != it.stored.GetUID() && isAutomaticAccount(live) {
		return true
	}
	return p.options.Overwrite && !it.implied && !slices.Contains(neverOverwritten, it.Type)
}

func (p *pass) leave(it *item, live *object, result *Result) {
	result.Status = Exists
	if it.Type == objects.Claims && !p.copies() && volumeName(it.stored.Object) != "" && volumeName(live.Object) != volumeName(it.stored.Object) {
		result.note("it is not bound to %s, as it was; to have that volume back, remove this claim first", volumeName(it.stored.Object))
	} else if p.options.Overwrite && !it.implied {
		result.note("%s are never overwritten", it.Type)
	}
	if live.GetAnnotations()[ownersPending] == "" {
		return
	}
	if result.Status = Adopted; !p.dryRun {
		p.unowned = append(p.unowned, it)
	}
}

func (it *item) need(typeName string) *item {
	if at := slices.IndexFunc(it.needs, func(needed *item) bool { return needed.Type == typeName }); at >= 0 {
		return it.needs[at]
	}
	return nil
}

func (it *item) noun() string {
	if it.Type == objects.Definitions {
		return "CRD " + it.Name
	}
	if it.stored.GetKind() == "" {
		return it.String()
	}
	return it.stored.GetKind() + " " + it.Name
}

func (p *pass) checkNeeds(it *item) error {
	for _, needed := range it.needs {
		if p.done[needed].Status == Failed {
			return fmt.Errorf("it is held back, since its %s failed", needed.noun())
		}
	}
	if it.Type != objects.Claims || p.copies() {
		return nil
	}
	if name, volume := volumeName(it.stored.Object), it.need(objects.Volumes); name != "" && (volume == nil || volume.claim != it) {
		return fmt.Errorf("in the backup, its volume %s is missing or is another claim's", name)
	}
	return nil
}

// awaitDefinition gives the server a moment to serve a type that was only just defined.
func (p *pass) awaitDefinition(ctx context.Context, it *item) error {
	definition := it.need(objects.Definitions)
	if p.dryRun || definition == nil || p.done[definition].Status != Created || p.waitedFor[definition] {
		return nil
	}
	p.waitedFor[definition] = true
	return wait.Until(ctx, "its CRD to be served", 30*time.Second, func(ctx context.Context) error {
		_, err := p.api.find(ctx, it.stored.GroupVersionKind())
		return err
	})
}

// awaited returns the object for want of which a dry run could not check another, or nil.
func (p *pass) awaited(it *item, err error) *item {
	if !p.dryRun || err == nil {
		return nil
	}
	coming := func(other *item) bool {
		return other != nil && p.done[other] != nil && (p.done[other].Status == Created || p.done[other].Status == Unchecked)
	}
	if definition := it.need(objects.Definitions); errors.Is(err, errNotServed) && coming(definition) {
		return definition
	}
	refusal, refused := errors.AsType[*kube.StatusError](err)
	if !refused {
		return nil
	}
	for _, other := range p.items {
		if !coming(other) {
			continue
		}
		// The server writes `namespaces "shop" not found`, and `serviceaccount "web" not found`.
		for _, noun := range []string{objects.Plural(other.Type), strings.ToLower(other.stored.GetKind()), other.Type + "." + other.stored.GroupVersionKind().Group} {
			if strings.Contains(refusal.Message, noun+" "+strconv.Quote(p.target(other.ID).Name)+" not found") {
				return other
			}
		}
	}
	return nil
}

func (p *pass) create(ctx context.Context, it *item, o *object, result *Result) error {
	result.Status = Created
	if isToken(o) {
		result.note("it gets a new token, since the old one named the old service account")
	}
	stored, err := p.write(ctx, o, result)
	if err == nil && !p.dryRun && !p.copies() {
		p.returnFields(ctx, it, stored, result)
	}
	return err
}

// write gives up a Service's old address and ports only if it must, since clients may know them.
func (p *pass) write(ctx context.Context, o *object, result *Result) (*object, error) {
	stored, err := p.api.write(ctx, o)
	for result.Type == "services" && kube.HasStatus(err, http.StatusUnprocessableEntity) {
		if message := strings.ToLower(err.Error()); strings.Contains(message, "clusterip") && releaseAddresses(o) {
			result.note("its old cluster IP could not be had")
		} else if strings.Contains(message, "nodeport") && releasePorts(o) {
			result.note("its old node ports could not be had")
		} else {
			break
		}
		stored, err = p.api.write(ctx, o)
	}
	return stored, err
}

// returnFields gives the fields back to their managers, or the next server-side apply would be in conflict with us.
func (p *pass) returnFields(ctx context.Context, it *item, live *object, result *Result) {
	managers := it.stored.GetManagedFields()
	if !slices.ContainsFunc(managers, func(m metav1.ManagedFieldsEntry) bool { return m.Operation == metav1.ManagedFieldsOperationApply }) {
		return
	}
	live.SetResourceVersion("")
	if err := p.api.patch(ctx, live, map[string]any{"managedFields": managers}, nil); err != nil {
		result.note("a server-side apply may need --force-conflicts once: %v", err)
	}
}

func (p *pass) overwrite(ctx context.Context, o, live *object, result *Result) error {
	inherit(o, live)
	stored, err := p.write(ctx, o, result)
	if err != nil {
		return err
	}
	if result.Status = Overwritten; !slices.ContainsFunc(objects.Differences(live.Object, stored.Object), func(f objects.Field) bool { return !f.IsChurn() }) {
		result.Status = Exists
	}
	return nil
}
