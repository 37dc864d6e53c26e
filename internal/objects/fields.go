package objects

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// Field is one difference. A side that lacks the field has nil.
type Field struct {
	Path string `json:"path"`
	// From is the present value, and To the backup's.
	From any `json:"from"`
	To   any `json:"to"`
}

// churn is what controllers and the API server write without anyone having changed the object.
var churn = []string{
	"status", "metadata.managedFields", "metadata.resourceVersion", "metadata.generation",
	`metadata.annotations["control-plane.alpha.kubernetes.io/leader"]`,
	`metadata.annotations["endpoints.kubernetes.io/last-change-trigger-time"]`,
}

// IsChurn reports whether the field changes without anyone editing the object.
func (f Field) IsChurn() bool { return slices.ContainsFunc(churn, f.isUnder) }

func (f Field) isUnder(path string) bool {
	rest, under := strings.CutPrefix(f.Path, path)
	return under && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

func (f *Field) hide() {
	for _, value := range []*any{&f.From, &f.To} {
		if *value != nil {
			*value = Hidden
		}
	}
}

// Differences lists the fields in which two objects differ.
func Differences(from, to map[string]any) []Field { return differences(nil, "", from, to) }

var plainName = regexp.MustCompile(`^[A-Za-z_][\w-]*$`)

func fieldStep(name string) string {
	if plainName.MatchString(name) {
		return "." + name
	}
	return fmt.Sprintf("[%q]", name)
}

func differences(found []Field, path string, from, to any) []Field {
	if reflect.DeepEqual(from, to) {
		return found
	}
	before, beforeDivides := parts(from)
	after, afterDivides := parts(to)
	_, isList := from.([]any)
	// Show an added or removed list as one field. Split a map into its keys, since some of them may be churn.
	if _, alsoList := to.([]any); !beforeDivides || !afterDivides || isList != alsoList {
		return append(found, Field{strings.TrimPrefix(path, "."), from, to})
	}
	steps := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(steps)
	known := len(found)
	for _, step := range slices.Compact(steps) {
		found = differences(found, path+step, before[step], after[step])
	}
	// Only the order differs, or one side is empty and the other absent.
	if len(found) == known {
		return append(found, Field{strings.TrimPrefix(path, "."), from, to})
	}
	return found
}

// parts splits a value into its children, by path step. List items are keyed by name if each has a unique one, as containers do.
func parts(value any) (byStep map[string]any, divides bool) {
	byStep = map[string]any{}
	switch value := value.(type) {
	case nil:
	case map[string]any:
		for name, field := range value {
			byStep[fieldStep(name)] = field
		}
	case []any:
		for _, item := range value {
			if fields, _ := item.(map[string]any); Text(fields, "name") != "" {
				byStep["[name="+Text(fields, "name")+"]"] = item
			}
		}
		if len(byStep) < len(value) {
			clear(byStep)
			for i, item := range value {
				byStep[fmt.Sprintf("[%d]", i)] = item
			}
		}
	default:
		return nil, false
	}
	return byStep, true
}
