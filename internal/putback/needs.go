package putback

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

// errHeldBack marks an object that fails only because another one did.
var errHeldBack = errors.New("not put back")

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
		if result := p.done[needed]; result != nil && result.Status == Failed {
			return fmt.Errorf("%w, because the %s failed", errHeldBack, needed.noun())
		}
	}
	for _, owned := range it.after {
		if result := p.done[owned]; result != nil && result.Status == Failed {
			return fmt.Errorf("%w, because the %s failed and the operator would create a new one", errHeldBack, owned.noun())
		}
	}
	if err := p.checkPolicies(it); err != nil {
		return err
	}
	if it.Type != objects.Claims || p.copies() {
		return nil
	}
	if name, volume := volumeName(it.stored.Object), it.need(objects.Volumes); name != "" && (volume == nil || volume.claim != it) {
		return fmt.Errorf("the PV %s is not in the backup, or belongs to another PVC there", name)
	}
	return nil
}

// awaitDefinition gives the server a moment to serve a type that was only just defined.
func (p *pass) awaitDefinition(ctx context.Context, it *item) error {
	definition := it.need(objects.Definitions)
	if p.dryRun || definition == nil || p.done[definition].Status != Created {
		return nil
	}
	p.preparing.Lock()
	defer p.preparing.Unlock()
	if p.waitedFor[definition] {
		return nil
	}
	p.waitedFor[definition] = true
	return wait.Until(ctx, "the CRD to be served", servingTimeout, func(ctx context.Context) error {
		_, err := p.api.find(ctx, it.stored.GroupVersionKind())
		return err
	})
}

// missingDependency explains an error in a dry run: it returns the object that the server lacks and the real run creates first, or nil.
func (p *pass) missingDependency(it *item, err error) *item {
	if !p.dryRun || err == nil {
		return nil
	}
	if definition := it.need(objects.Definitions); errors.Is(err, errNotServed) && p.isCreated(definition) {
		return definition
	}
	return p.namedAsMissing(err)
}

// isCreated reports whether the pass has created an object so far, or would have if it is a dry run.
func (p *pass) isCreated(it *item) bool {
	return p.done[it] != nil && (p.done[it].Status == Created || p.done[it].Status == NotValidated)
}

// namedAsMissing returns the created object that a refusal says was not found, or nil.
func (p *pass) namedAsMissing(err error) *item {
	refusal, refused := errors.AsType[*kube.StatusError](err)
	if !refused || !strings.Contains(refusal.Message, " not found") {
		return nil
	}
	for _, other := range p.items {
		if !p.isCreated(other) {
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
