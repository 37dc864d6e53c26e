package putback

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/shell"
)

const retentionField = "persistentVolumeClaimRetentionPolicy"

// statelessKinds delete no PVCs when they are scaled down.
var statelessKinds = []string{"Deployment", "ReplicaSet", "ReplicationController", "DeploymentConfig"}

func number(o map[string]any, path ...string) int64 {
	n, _, _ := unstructured.NestedInt64(o, path...)
	return n
}

// scaleTarget returns what an autoscaler scales, or an empty name for any other object.
// Other projects' autoscalers use the HorizontalPodAutoscaler's field, and KEDA adds these defaults.
func scaleTarget(o map[string]any) (kind schema.GroupVersionKind, name string) {
	reference := objects.Map(o, "spec", "scaleTargetRef")
	apiVersion := cmp.Or(objects.Text(reference, "apiVersion"), "apps/v1")
	return schema.FromAPIVersionAndKind(apiVersion, cmp.Or(objects.Text(reference, "kind"), "Deployment")), objects.Text(reference, "name")
}

// fewestReplicas is how far an autoscaler could scale down. Other projects' have several ways to go below their minimum.
func fewestReplicas(scaler *object) int64 {
	if scaler.GetKind() != "HorizontalPodAutoscaler" {
		return 0
	}
	if fewest, set, _ := unstructured.NestedInt64(scaler.Object, "spec", "minReplicas"); set {
		return fewest
	}
	return 1
}

func deletesClaims(set *object) bool {
	return objects.Text(set.Object, "spec", retentionField, "whenScaled") == "Delete"
}

func keepClaimsCommand(set *object) outcome.Hint {
	return outcome.Command(`kubectl patch statefulsets.%s %s -n %s --type=merge -p '{"spec":{"%s":{"whenScaled":"%s"}}}'`,
		shell.Quote(set.GroupVersionKind().Group), shell.Quote(set.GetName()), shell.Quote(set.GetNamespace()), retentionField, retain)
}

// isScaledAway reports whether a name is the prefix and an ordinal that the StatefulSet would not have with that many replicas.
func isScaledAway(name, prefix string, set *object, replicas int64) bool {
	suffix, fits := strings.CutPrefix(name, prefix)
	ordinal, err := strconv.ParseUint(suffix, 10, 31)
	first := number(set.Object, "spec", "ordinals", "start")
	return fits && err == nil && (int64(ordinal) < first || int64(ordinal) >= first+replicas)
}

// liveClaims leaves out the PVCs that this run created, since it has set their PVs to Retain.
func (p *pass) liveClaims(ctx context.Context, namespace string) (names []string, err error) {
	claims, err := p.api.list(ctx, coreResource(objects.Claims), namespace)
	for _, claim := range claims {
		if !p.created[objects.ID{Type: objects.Claims, Namespace: namespace, Name: claim.GetName()}] {
			names = append(names, claim.GetName())
		}
	}
	return names, err
}

// claimsScaledAway returns the live PVCs that a StatefulSet would not use with that many replicas.
func (p *pass) claimsScaledAway(ctx context.Context, set *object, replicas int64) (names []string, err error) {
	claims, err := p.liveClaims(ctx, set.GetNamespace())
	for _, template := range objects.Maps(set.Object, "spec", "volumeClaimTemplates") {
		for _, claim := range claims {
			if isScaledAway(claim, objects.Text(template, "metadata", "name")+"-"+set.GetName()+"-", set, replicas) {
				names = append(names, claim)
			}
		}
	}
	return names, err
}

// scaled returns an autoscaler's target, or nil. A dry run has stored nothing, so there it returns the object that would have been written.
func (p *pass) scaled(ctx context.Context, kind schema.GroupVersionKind, id objects.ID) (target *object, replicas int64, err error) {
	p.mu.Lock()
	planned := p.planned
	p.mu.Unlock()
	for _, o := range planned {
		if o.GroupVersionKind().GroupKind() == kind.GroupKind() && o.GetNamespace() == id.Namespace && o.GetName() == id.Name {
			return o, number(o.Object, "spec", "replicas"), nil
		}
	}
	target, err = p.api.getIfServed(ctx, kind, id)
	if target == nil {
		return nil, 0, err
	}
	replicas, err = p.api.replicas(ctx, target)
	return target, replicas, err
}

// whySkipScaler keeps an old autoscaler from scaling down what has live data. It returns nil for any other object.
func (p *pass) whySkipScaler(ctx context.Context, it *item, scaler *object) (*skip, error) {
	kind, name := scaleTarget(scaler.Object)
	if name == "" || slices.Contains(statelessKinds, kind.Kind) {
		return nil, nil
	}
	target, replicas, err := p.scaled(ctx, kind, objects.ID{Namespace: scaler.GetNamespace(), Name: name})
	if target == nil || err != nil {
		return nil, err
	}
	fewest := fewestReplicas(scaler)
	var claims []string
	if kind.Kind == "StatefulSet" {
		claims, err = p.claimsScaledAway(ctx, target, fewest)
	} else {
		claims, err = p.liveClaims(ctx, scaler.GetNamespace()) // Only its operator knows which are its own.
	}
	if err != nil || len(claims) == 0 {
		return nil, err
	}
	danger := fmt.Sprintf("the autoscaler could scale the %s %s down to %d", kind.Kind, name, fewest)
	if deletesClaims(target) {
		danger += ", which would delete the PVCs " + strings.Join(claims, ", ")
		if it.named {
			return nil, fmt.Errorf("%w: %s; to keep them, first run: %w", errDataLoss, danger, keepClaimsCommand(target))
		}
		return unlessNamed("%s; to keep them, first run: %s", danger, keepClaimsCommand(target)), nil
	}
	if it.named || replicas <= fewest {
		return nil, nil
	}
	return unlessNamed("%s, which may delete data", danger), nil
}

// keepClaims keeps a StatefulSet that is written from deleting live PVCs. live is nil if it is created.
func (p *pass) keepClaims(ctx context.Context, set, live *object, result *Result) error {
	if !deletesClaims(set) {
		return nil
	}
	replicas := number(set.Object, "spec", "replicas")
	if live != nil {
		// The PVCs tell more than the pods, which may be missing for a moment.
		claims, err := p.claimsScaledAway(ctx, set, replicas)
		shrinks := replicas < number(live.Object, "spec", "replicas") || number(set.Object, "spec", "ordinals", "start") != number(live.Object, "spec", "ordinals", "start")
		if err != nil || len(claims) == 0 || !shrinks {
			return err
		}
		return fmt.Errorf("%w: the earlier version scales the StatefulSet down, which deletes the PVCs %s; to keep them, first run: %w", errDataLoss, strings.Join(claims, ", "), keepClaimsCommand(live))
	}
	// A new StatefulSet adopts the pods of an old one, and an autoscaler may be waiting for it.
	scalers, err := p.api.list(ctx, autoscalerResource, set.GetNamespace())
	if err != nil {
		return err
	}
	for _, scaler := range scalers {
		if kind, name := scaleTarget(scaler.Object); kind.Kind == set.GetKind() && name == set.GetName() {
			replicas = min(replicas, fewestReplicas(&scaler))
		}
	}
	claims, err := p.claimsScaledAway(ctx, set, replicas)
	if len(claims) > 0 {
		objects.Map(set.Object, "spec", retentionField)["whenScaled"] = retain
		result.note("the PVC retention policy whenScaled is set to Retain, because Delete could delete the PVCs %s", strings.Join(claims, ", "))
	}
	return err
}

// keepRetention never turns a live StatefulSet's Retain into Delete.
func keepRetention(set, live *object, result *Result) {
	policy := objects.Map(set.Object, "spec", retentionField)
	for _, when := range []string{"whenDeleted", "whenScaled"} {
		if policy[when] == "Delete" && objects.Text(live.Object, "spec", retentionField, when) != "Delete" {
			policy[when] = retain
			result.note("the PVC retention policy %s stays Retain, although the earlier version has Delete", when)
		}
	}
}
