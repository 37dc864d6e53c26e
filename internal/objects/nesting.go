package objects

import "fmt"

// Printing an object indents each value by its depth, and comparing it spells out each value's path. Either can
// take a thousand times the object's size. Large CustomResourceDefinitions stay far below both limits.
const (
	maxDepth     = 1000
	maxPathBytes = 64 << 20
	// stepBytes is one level's indentation.
	stepBytes = 4
)

var (
	errTooDeep   = fmt.Errorf("the object's fields are nested more than %d levels deep", maxDepth)
	errLongPaths = fmt.Errorf("the object's fields are nested so that their paths add up to more than %d MiB", maxPathBytes>>20)
)

// limitNesting leaves only the type and the plain metadata of an object that is past a limit.
func (o *Object) limitNesting() error {
	err := new(nesting).add(o.Object, 0, 0)
	if err == nil {
		return nil
	}
	stored := *o
	o.Object = map[string]any{}
	o.SetGroupVersionKind(stored.GroupVersionKind())
	o.SetUID(stored.GetUID())
	o.SetLabels(stored.GetLabels())
	o.SetOwnerReferences(stored.GetOwnerReferences())
	o.SetCreationTimestamp(stored.GetCreationTimestamp())
	o.SetDeletionTimestamp(stored.GetDeletionTimestamp())
	return err
}

// nesting adds up the lengths of an object's paths.
type nesting struct{ pathBytes int }

func (n *nesting) add(value any, depth, pathLength int) error {
	if depth > maxDepth {
		return errTooDeep
	}
	if n.pathBytes += pathLength; n.pathBytes > maxPathBytes {
		return errLongPaths
	}
	switch value := value.(type) {
	case map[string]any:
		for name, field := range value {
			if err := n.add(field, depth+1, pathLength+stepBytes+len(name)); err != nil {
				return err
			}
		}
	case []any:
		for _, item := range value {
			// A path names a list's item by its name, if it has one.
			fields, _ := item.(map[string]any)
			name, _ := fields["name"].(string)
			if err := n.add(item, depth+1, pathLength+stepBytes+len(name)); err != nil {
				return err
			}
		}
	}
	return nil
}
