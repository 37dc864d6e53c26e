package objects

import "strings"

// WithoutControllersFields returns a copy of an object in which the fields that controllers manage are as in another version.
// It does not look into lists.
func WithoutControllersFields(o, other *Object) *Object {
	return withControllersFields(o, other, func(fields map[string]any, name string, others any) {
		if fields[name] = others; others == nil {
			delete(fields, name)
		}
	})
}

// WithoutRemovedControllersFields returns a copy of an object without the fields that controllers manage, and that a later version lacks.
func WithoutRemovedControllersFields(o, later *Object) *Object {
	return withControllersFields(o, later, func(fields map[string]any, name string, others any) {
		if others == nil {
			delete(fields, name)
		}
	})
}

// fieldEditor gets a field by its map and its name, with the value that another version has for it.
type fieldEditor func(fields map[string]any, name string, others any)

func withControllersFields(o, other *Object, edit fieldEditor) *Object {
	copied := &Object{ID: o.ID, Unstructured: *o.DeepCopy()}
	for _, entry := range Maps(o.Object, "metadata", "managedFields") {
		if (Manager{Name: Text(entry, "manager"), Subresource: Text(entry, "subresource")}).IsController() {
			editFields(copied.Object, other.Object, Map(entry, "fieldsV1"), edit)
		}
	}
	return copied
}

func editFields(own, other, set map[string]any, edit fieldEditor) {
	for step := range set {
		name, isField := strings.CutPrefix(step, "f:")
		switch inner, below := Map(own, name), Map(set, step); {
		case !isField:
		case inner != nil && len(below) > 0:
			if editFields(inner, Map(other, name), below, edit); len(inner) == 0 && other[name] == nil {
				delete(own, name)
			}
		// An entry may have a map or a set without any of its members.
		case len(below) == 0 && inner == nil && name != "finalizers" && name != "ownerReferences":
			edit(own, name, other[name])
		}
	}
}
