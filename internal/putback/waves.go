package putback

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

// rank is what decides whether two objects may be written at the same time.
type rank struct {
	class  class
	uid    types.UID
	owners []metav1.OwnerReference
}

// class is the same for objects that only their names put in order.
type class struct {
	typeName     string
	place, depth int
}

// inWaves cuts objects that are in order into waves. The objects of a wave are written at the same time, and a wave starts
// when the one before has ended. They have one class, and none of them owns another, even through objects outside the wave.
func inWaves[T any](all []T, rankOf func(T) rank) (waves [][]T) {
	ranks := make([]rank, len(all))
	ownersOf := map[types.UID][]metav1.OwnerReference{}
	for i, o := range all {
		ranks[i] = rankOf(o)
		ownersOf[ranks[i].uid] = ranks[i].owners
	}
	var members, owners map[types.UID]bool
	for i, r := range ranks {
		above := allOwners(r, ownersOf)
		isRelated := owners[r.uid] || slices.ContainsFunc(above, func(uid types.UID) bool { return members[uid] })
		if i == 0 || r.class != ranks[i-1].class || isRelated {
			waves = append(waves, nil)
			members, owners = map[types.UID]bool{}, map[types.UID]bool{}
		}
		waves[len(waves)-1] = append(waves[len(waves)-1], all[i])
		members[r.uid] = true
		for _, uid := range above {
			owners[uid] = true
		}
	}
	return waves
}

// allOwners returns an object's owners, and theirs in turn.
func allOwners(r rank, ownersOf map[types.UID][]metav1.OwnerReference) (found []types.UID) {
	for queue := slices.Clone(r.owners); len(queue) > 0; queue = queue[1:] {
		if uid := queue[0].UID; !slices.Contains(found, uid) {
			found = append(found, uid)
			queue = append(queue, ownersOf[uid]...)
		}
	}
	return found
}

func (it *item) rank() rank {
	r := rank{class: class{it.Type, place(it), it.depth}}
	if it.stored != nil {
		r.uid, r.owners = it.stored.GetUID(), it.stored.GetOwnerReferences()
	}
	return r
}

// together works on several objects at once. An error ends the run, so it also cancels the requests that would wait as long.
func together[T any](ctx context.Context, all []T, work func(ctx context.Context, i int, o T) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	return wait.Bounded(kube.RequestsAtOnce, all, func(i int, o T) error {
		if err := work(ctx, i, o); err != nil {
			cancel(err)
			return context.Cause(ctx)
		}
		return nil
	})
}
