package objects

import (
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// churnAnnotations are written by controllers, also to objects that are not theirs.
var churnAnnotations = []string{
	"control-plane.alpha.kubernetes.io/leader", "endpoints.kubernetes.io/last-change-trigger-time",
	"deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation",
}

// NetChange is what some writes did to one object in all.
type NetChange struct {
	ID
	// What is Created, Changed or Deleted. Before is nil for a creation, and After for a deletion.
	What          string
	Before, After *Object
	// Edited is true of a new object that someone else has changed between those writes.
	Edited bool
	// Conflicts are the fields that someone else has changed again between those writes. Before and After have that later value.
	Conflicts []Conflict
}

var editableMetadata = []string{"labels", "annotations", "ownerReferences", "finalizers"}

// WithEditable returns a copy of the object with other editable fields.
func (o *Object) WithEditable(content map[string]any) *Object {
	copied := &Object{ID: o.ID}
	copied.Object = runtime.DeepCopyJSON(content)
	own := o.DeepCopy().Object
	keepNulls(copied.Object, own)
	metadata := Map(own, "metadata")
	annotations := Map(metadata, "annotations")
	maps.DeleteFunc(metadata, func(name string, _ any) bool { return slices.Contains(editableMetadata, name) })
	maps.Copy(metadata, Map(copied.Object, "metadata"))
	copied.Object["metadata"], copied.Object["apiVersion"] = metadata, own["apiVersion"]
	if status, has := own["status"]; has {
		copied.Object["status"] = status
	}
	for _, name := range churnAnnotations {
		if value, has := annotations[name]; has {
			_ = unstructured.SetNestedField(metadata, value, "annotations", name) // It fails only on annotations that the server would refuse.
		}
	}
	return copied
}

// WithReverted is WithEditable for the result of Revert. A field that was taken back is null again if it was null in before.
func (o *Object) WithReverted(content map[string]any, before *Object) *Object {
	content, was := runtime.DeepCopyJSON(content), maps.Clone(before.Object)
	delete(was, "metadata") // There, a null is the same as a missing field.
	returnNulls(content, was, o.Editable())
	return o.WithEditable(content)
}

// returnNulls adds the nulls of before to those parts of reverted that differ from live.
func returnNulls(reverted, before, live any) {
	if reflect.DeepEqual(reverted, live) {
		return
	}
	switch reverted := reverted.(type) {
	case map[string]any:
		was, _ := before.(map[string]any)
		now, isLive := live.(map[string]any)
		for name, value := range was {
			if _, has := reverted[name]; !has && value == nil && (!isLive || now[name] != nil) {
				reverted[name] = nil
			}
			returnNulls(reverted[name], value, now[name])
		}
	case []any:
		was, _ := before.([]any)
		now, _ := live.([]any)
		if step := stepsFor("", [][]any{reverted, was, now}); step != nil {
			wasByStep, nowByStep := byStep(was, step), byStep(now, step)
			for _, item := range reverted {
				returnNulls(item, wasByStep[step(item)], nowByStep[step(item)])
			}
		} else if len(was) == len(reverted) {
			// Such a list has come back whole.
			for i := range reverted {
				returnNulls(reverted[i], was[i], nil)
			}
		}
	}
}

// keepNulls undoes RemoveNulls wherever the maps are still there. In a custom resource, a null can differ from a missing field.
func keepNulls(edited, original any) {
	switch edited := edited.(type) {
	case map[string]any:
		fields, _ := original.(map[string]any)
		for name, value := range fields {
			if _, has := edited[name]; !has && value == nil {
				edited[name] = nil
			}
			keepNulls(edited[name], value)
		}
	case []any:
		items, _ := original.([]any)
		if step := stepsFor("", [][]any{edited, items}); step != nil {
			originals := byStep(items, step)
			for _, item := range edited {
				keepNulls(item, originals[step(item)])
			}
		} else if len(items) == len(edited) {
			for i := range edited {
				keepNulls(edited[i], items[i])
			}
		}
	}
}

// Editable returns a copy of the fields that a person can set on an object that exists.
func (o *Object) Editable() map[string]any {
	content := o.DeepCopy().Object
	delete(content, "status")
	delete(content, "apiVersion")
	metadata := Map(content, "metadata")
	maps.DeleteFunc(metadata, func(name string, _ any) bool {
		return !slices.Contains(editableMetadata, name)
	})
	annotations := Map(metadata, "annotations")
	if maps.DeleteFunc(annotations, func(name string, _ any) bool { return slices.Contains(churnAnnotations, name) }); len(annotations) == 0 {
		delete(metadata, "annotations")
	}
	RemoveNulls(content)
	return content
}

// RemoveNulls deletes the fields that are null, at any depth.
func RemoveNulls(value any) {
	switch value := value.(type) {
	case map[string]any:
		maps.DeleteFunc(value, func(_ string, field any) bool { return field == nil })
		for _, field := range value {
			RemoveNulls(field)
		}
	case []any:
		for _, element := range value {
			RemoveNulls(element)
		}
	}
}

// IsFinalizer reports whether the field is among the finalizers, which controllers add to new objects.
func (f Field) IsFinalizer() bool { return f.isUnder("metadata.finalizers") }

// IsBookkeeping reports whether a field only repeats the others. kubectl apply keeps a copy of the object there.
func (f Field) IsBookkeeping() bool {
	return f.Path == `metadata.annotations["kubectl.kubernetes.io/last-applied-configuration"]`
}

// ForShow leaves out bookkeeping, and hides secret values unless they are asked for.
func ForShow(typeName string, fields []Field, showSecrets bool) (shown []Field) {
	for _, field := range fields {
		if !showSecrets && isSecret(typeName, field.Path) {
			field.hide()
		}
		if !field.IsBookkeeping() {
			shown = append(shown, field)
		}
	}
	return shown
}

// ConflictsForShow is ForShow for conflicts.
func ConflictsForShow(typeName string, conflicts []Conflict, showSecrets bool) (shown []Conflict) {
	for _, c := range conflicts {
		if !showSecrets && isSecret(typeName, c.Path) {
			if c.hide(); c.Set != nil {
				c.Set = Hidden
			}
		}
		if !c.IsBookkeeping() {
			shown = append(shown, c)
		}
	}
	return shown
}
