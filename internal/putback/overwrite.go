package putback

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/etcd-restore/etcd-restore/internal/objects"
)

// errDataLoss marks a write that is refused because a controller or the server would then delete data.
var errDataLoss = errors.New("this could delete data")

// neverOverwritten types are almost immutable, and replacing one would lose its disk or run it again.
var neverOverwritten = []string{objects.Claims, "pods", "jobs", "builds"}

// memberCount matches the fields in which operators take the size of a database or a group of machines.
var memberCount = regexp.MustCompile(`(?i)(replicas|instances|members|shards|nodes|count|\.size|clustersize)$`)

func (p *pass) overwrites(it *item, live *object) bool {
	if it.Type == "serviceaccounts" && live.GetUID() != it.stored.GetUID() && isAutomaticAccount(live) {
		return true
	}
	return p.options.Overwrite && !it.implied && !slices.Contains(neverOverwritten, it.Type)
}

func (p *pass) overwrite(ctx context.Context, it *item, o, live *object, result *Result) error {
	inherit(o, live)
	o.SetOwnerReferences(withOwners(o.GetOwnerReferences(), live.GetOwnerReferences()))
	switch it.Type {
	case statefulSets:
		keepRetention(o, live, result)
	case "cronjobs":
		suspendCronJob(it, o, live, result)
	}
	// Even a write that changes nothing has to pass the webhooks, and may be refused.
	changed := changes(it.Type, live, o)
	if len(changed) == 0 {
		result.Status = Exists
		return nil
	}
	if err := cmp.Or(p.checkNeeds(it), refuseLoss(it.Type, changed, "the backup", "run without --overwrite")); err != nil {
		return err
	}
	if proceed, err := p.checkScaling(ctx, it, o, live, result); !proceed {
		return err
	}
	stored, err := p.write(ctx, o, result)
	if err != nil {
		return err
	}
	result.Status = Overwritten
	if len(changes(it.Type, live, stored)) == 0 {
		result.Status = Exists // The server's defaults were the only difference.
	}
	return nil
}

// changes lists what a user would call different between a live object and its replacement.
func changes(typeName string, live, replacement *object) []objects.Field {
	all := objects.Differences(normalized(typeName, live), normalized(typeName, replacement))
	return slices.DeleteFunc(all, objects.Field.IsChurn)
}

// normalized returns a copy without what the server assigns, and without the several ways to write nothing.
func normalized(typeName string, original *object) map[string]any {
	o := original.DeepCopy()
	strip(typeName, o)
	if typeName == "services" {
		releaseAddresses(o)
		delete(objects.Map(o.Object, "spec"), "healthCheckNodePort")
	}
	if pending := original.GetAnnotations()[ownersPending]; pending != "" {
		annotate(o, ownersPending, pending)
	}
	owners := original.GetOwnerReferences()
	slices.SortFunc(owners, func(a, b metav1.OwnerReference) int { return cmp.Compare(a.UID, b.UID) })
	if len(owners) > 0 {
		o.SetOwnerReferences(owners)
	}
	if len(o.GetAnnotations()) == 0 {
		o.SetAnnotations(nil)
	}
	delete(o.Object, "apiVersion")
	objects.RemoveNulls(o.Object)
	return o.Object
}

// refuseLoss refuses the changes to a CRD or a custom resource after which the server or an operator deletes data.
// source is where the changes come from, and instead is what the operator can do.
func refuseLoss(typeName string, changed []objects.Field, source, instead string) error {
	for _, f := range changed {
		if typeName == objects.Definitions && f.To == nil && strings.Contains(f.Path, ".properties") && strings.HasSuffix(f.Path, ".type") {
			return fmt.Errorf("%w: the CRD in %s lacks %s, so the server would remove that field from every custom resource; %s", errDataLoss, source, strings.TrimSuffix(f.Path, ".type"), instead)
		}
		if typeName == objects.Definitions && f.From == true && strings.HasSuffix(f.Path, ".x-kubernetes-preserve-unknown-fields") {
			return fmt.Errorf("%w: the CRD in %s lacks %s, so the server would remove unknown fields from every custom resource; %s", errDataLoss, source, f.Path, instead)
		}
		if !isCustom(typeName) || !strings.HasPrefix(f.Path, "spec.") {
			continue
		}
		now, isNumber := f.From.(int64)
		then, _ := f.To.(int64)
		if isNumber && then < now && memberCount.MatchString(f.Path) {
			return fmt.Errorf("%w: %s lowers %s from %d, and the operator may then delete volumes; %s, or first scale down as the operator's manual says", errDataLoss, source, f.Path, now, instead)
		}
		if (f.From == retain || f.From == "Orphan") && f.To == "Delete" {
			return fmt.Errorf("%w: %s changes %s from %s to Delete; %s, or first make that change yourself", errDataLoss, source, f.Path, f.From, instead)
		}
	}
	return nil
}

// inherit prepares an object to replace the live one, whose server-assigned parts cannot change.
func inherit(o, live *object) {
	o.SetUID(live.GetUID())
	o.SetResourceVersion(live.GetResourceVersion())
	o.SetFinalizers(live.GetFinalizers())
	for _, name := range assignedAnnotations {
		if value, has := live.GetAnnotations()[name]; has && name != ownersPending {
			annotate(o, name, value)
		}
	}
	// If the type has no status subresource, the write would otherwise remove what the operator knows now.
	if status, has := live.Object["status"]; has {
		o.Object["status"] = status
	}
	if o.GetKind() == "Service" && o.GetAPIVersion() == "v1" {
		// The server fills in the live ones.
		releaseAddresses(o)
		delete(objects.Map(o.Object, "spec"), "healthCheckNodePort")
	}
	if isToken(o) {
		o.Object["data"] = live.Object["data"]
	}
}
