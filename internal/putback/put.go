package putback

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

var errTerminating = errors.New("the object in the cluster is being deleted; run the command again when it is gone")

// put may run beside the others of its wave.
func (p *pass) put(ctx context.Context, it *item, result *Result) (err error) {
	if it.skip != nil {
		*result, err = p.reportSkipped(ctx, it)
		return err
	}
	return retry(ctx, func() error {
		*result = Result{ID: p.target(it.ID)}
		return p.attempt(ctx, it, result)
	})
}

// fatal returns an error only if the run cannot go on.
func fatal(ctx context.Context, err error) error {
	if errors.Is(err, errNoAnswer) {
		return err
	}
	return context.Cause(ctx)
}

// retry starts over if a controller changed the object between a read and a write, or if the server is busy.
func retry(ctx context.Context, attempt func() error) error {
	for pause := 50 * time.Millisecond; ; pause *= 2 {
		err := attempt()
		if pause > 2*time.Second || !kube.HasStatus(err, http.StatusConflict) && !kube.HasStatus(err, http.StatusTooManyRequests) {
			return err
		}
		// The objects of a wave must not all try again at the same moment.
		if err := wait.Sleep(ctx, pause+rand.N(pause/2)); err != nil {
			return err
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
	if reason := whySkipForbidden(it); reason != nil && kube.HasStatus(err, http.StatusForbidden) {
		*result = p.skipped(it, reason)
		return nil
	} else if err != nil {
		return err
	}
	if live == nil || !isHalfDone(live) {
		return p.converge(ctx, it, live, result)
	}
	if live, err = p.complete(ctx, it, live, result); err != nil {
		return err
	}
	err = p.converge(ctx, it, live, result)
	if result.Status == Exists {
		result.Status = Completed
	}
	return err
}

// isHalfDone recognises what a run leaves behind if it is killed.
func isHalfDone(live *object) bool {
	return live.GetAnnotations()[statusPending] != "" || namesTemporaryVersion(live) || live.GroupVersionKind() == definitionKind && hasTemporaryVersion(live)
}

// complete does what a killed run had left to do, and returns the object as it is then.
func (p *pass) complete(ctx context.Context, it *item, live *object, result *Result) (_ *object, err error) {
	switch {
	case it.Type == objects.Definitions:
		// One CRD at a time, since each works on many objects at once.
		p.preparing.Lock()
		defer p.preparing.Unlock()
		err = p.removeVersion(ctx, it.ID, it.stored.GetManagedFields(), result)
	case namesTemporaryVersion(live): // Somebody else has taken the version out of the CRD.
		err = p.forgetVersionIn(ctx, live)
	default:
		err = p.completeStatus(ctx, it, live, result)
	}
	if err != nil {
		return nil, err
	}
	return p.api.get(ctx, it.stored.GroupVersionKind(), result.ID)
}

// converge does what the object needs. live is nil if the cluster does not have it.
func (p *pass) converge(ctx context.Context, it *item, live *object, result *Result) error {
	if live == nil || it.Type == objects.Volumes {
		reason, err := p.whySkipImplied(ctx, it)
		if err != nil {
			return err
		}
		if reason != nil {
			*result = p.skipped(it, reason)
			return nil
		}
	}
	switch {
	case it.Type == objects.Volumes:
		return p.putVolume(ctx, it, live, result)
	case live == nil:
		if err := p.checkNeeds(it); err != nil {
			return err
		}
	case live.GetDeletionTimestamp() != nil:
		return errTerminating
	case !p.overwrites(it, live):
		p.leave(it, live, result)
		return nil
	}
	o, ownersToCome, err := p.prepare(ctx, it, result)
	if err != nil {
		return err
	}
	if live == nil {
		err = p.create(ctx, it, o, result)
	} else {
		err = p.overwrite(ctx, it, o, live, result)
	}
	if err != nil || result.Status == Skipped {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.dryRun && (it.Type == statefulSets || isCustom(it.Type)) {
		p.planned = append(p.planned, o)
	}
	if !p.dryRun && ownersToCome {
		p.unowned = append(p.unowned, it)
	}
	return nil
}

func (p *pass) whySkipImplied(ctx context.Context, it *item) (*skip, error) {
	if it.forWorkload {
		return p.whySkipPolicy(ctx, it)
	}
	return p.whySkipOwned(ctx, it)
}

// prepare returns the object to send, and whether an owner of it is still to come.
func (p *pass) prepare(ctx context.Context, it *item, result *Result) (o *object, ownersToCome bool, err error) {
	o = p.toSend(it)
	if p.copies() {
		if err := p.makeCopy(ctx, it, o, result); err != nil {
			return nil, false, err
		}
	}
	owners, ownersToCome, err := p.owners(ctx, it, result)
	o.SetOwnerReferences(owners)
	if ownersToCome {
		annotate(o, ownersPending, "true")
	}
	return o, ownersToCome, err
}

// checkScaling reports whether an object can be written without a scale-down that deletes live PVCs.
func (p *pass) checkScaling(ctx context.Context, it *item, o, live *object, result *Result) (proceed bool, err error) {
	if it.Type == statefulSets {
		err := p.keepClaims(ctx, o, live, result)
		return err == nil, err
	}
	reason, err := p.whySkipScaler(ctx, it, o)
	if reason != nil {
		*result = p.skipped(it, reason)
	}
	return reason == nil && err == nil, err
}

func (p *pass) leave(it *item, live *object, result *Result) {
	result.Status = Exists
	if it.Type == objects.Claims && !p.copies() && volumeName(it.stored.Object) != "" && volumeName(live.Object) != volumeName(it.stored.Object) {
		result.note("in the backup this PVC is bound to the PV %s, and now it is not; to use that PV again, delete this PVC first", volumeName(it.stored.Object))
	} else if p.options.Overwrite && !it.implied {
		result.note("%s are never overwritten", it.Type)
	}
	if it.Type == "jobs" && live.GetUID() != it.stored.GetUID() && isSuspended(live.Object) && !isSuspended(it.stored.Object) {
		noteSuspendedJob(result)
	}
	if live.GetAnnotations()[ownersPending] == "" {
		return
	}
	result.Status = Adopted
	if !p.dryRun {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.unowned = append(p.unowned, it)
	}
}

func (p *pass) create(ctx context.Context, it *item, o *object, result *Result) error {
	if proceed, err := p.checkScaling(ctx, it, o, nil, result); !proceed {
		return err
	}
	result.Status = Created
	if it.Type == "jobs" {
		suspendJob(it, o, result)
	}
	if isToken(o) {
		result.note("the Secret gets a new token, because the old token belonged to the deleted service account")
	}
	var stored *object
	var err error
	if status := p.statusToRestore(it); status != nil {
		stored, err = p.createWithStatus(ctx, it, o, status, result)
	} else {
		stored, err = p.write(ctx, o, result)
	}
	if err == nil && !p.dryRun && !p.copies() {
		p.restoreManagers(ctx, it.stored.GetManagedFields(), stored, result)
	}
	return err
}

// write gives up a Service's old address and ports only if it must, since clients may know them.
func (p *pass) write(ctx context.Context, o *object, result *Result) (*object, error) {
	stored, err := p.api.write(ctx, o)
	for result.Type == "services" && kube.HasStatus(err, http.StatusUnprocessableEntity) {
		if message := strings.ToLower(err.Error()); strings.Contains(message, "clusterip") && releaseAddresses(o) {
			result.note("the old cluster IP is not available, so the Service gets a new one")
		} else if strings.Contains(message, "nodeport") && releasePorts(o) {
			result.note("the old node ports are not available, so the Service gets new ones")
		} else {
			break
		}
		stored, err = p.api.write(ctx, o)
	}
	return stored, err
}
