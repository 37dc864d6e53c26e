package objects

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Conflict is a field that has been changed again since the change that is taken back.
type Conflict struct {
	// Field has the live value, and the one from before the change.
	Field
	// Set is the value that the change gave the field.
	Set any `json:"set"`
}

// Reverted is an object with one change taken back.
type Reverted struct {
	Object map[string]any
	// Conflicts are left as they are, unless they are to be overwritten.
	Conflicts []Conflict
}

// Revert takes the change from before to after out of a later version, and leaves all else in that version.
// It changes none of its arguments, and its result shares parts with them. They must have no nulls.
func Revert(before, after, live map[string]any, overwrite bool) Reverted {
	r := reverter{overwrite: overwrite}
	r.Object, _ = r.revert("", "", before, after, live).(map[string]any)
	return r.Reverted
}

type reverter struct {
	Reverted
	overwrite bool
}

// openMaps hold independent entries, so a missing one is the same as an empty one. Any other map is added and removed whole.
var openMaps = []string{"labels", "annotations", "data", "binaryData", "nodeSelector", "limits", "requests"}

// revert returns the new value of the field that has the given name. nil stands for a missing field.
func (r *reverter) revert(path, name string, before, after, live any) any {
	if reflect.DeepEqual(before, after) || reflect.DeepEqual(before, live) {
		return live
	}
	if all, areMaps := asAll[map[string]any](slices.Contains(openMaps, name), before, after, live); areMaps {
		return r.revertMap(path, all[0], all[1], all[2])
	}
	if all, areLists := asAll[[]any](true, before, after, live); areLists {
		if step := stepsFor(name, all); step != nil {
			return r.revertList(path, step, all[0], all[1], all[2])
		}
	}
	if !reflect.DeepEqual(after, live) {
		field := Field{Path: strings.TrimPrefix(path, "."), From: live, To: before}
		if r.Conflicts = append(r.Conflicts, Conflict{field, after}); !r.overwrite {
			return live
		}
	}
	return before
}

func asAll[T any](mayBeMissing bool, values ...any) (typed []T, ok bool) {
	for _, value := range values {
		one, fits := value.(T)
		if !fits && (value != nil || !mayBeMissing) {
			return nil, false
		}
		typed = append(typed, one)
	}
	return typed, true
}

func (r *reverter) revertMap(path string, before, after, live map[string]any) any {
	result := map[string]any{}
	maps.Copy(result, live)
	names := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if result[name] = r.revert(path+fieldStep(name), name, before[name], after[name], live[name]); result[name] == nil {
			delete(result, name)
		}
	}
	if len(result) == 0 && (before == nil || live == nil && len(before) > 0) {
		return nil
	}
	return result
}

// itemKeys are the fields that can tell a list's items apart, the best first.
var itemKeys = [][]string{{"mountPath"}, {"name"}, {"containerPort", "protocol"}, {"port", "protocol"}, {"key", "effect"}, {"host"}, {"ip"}, {"topologyKey"}}

// stepsFor returns a function that gives each item of the lists a path step of its own, or nil if the lists can only be replaced whole.
func stepsFor(name string, lists [][]any) func(item any) string {
	isUnique := func(step func(any) string) bool {
		return !slices.ContainsFunc(lists, func(list []any) bool {
			items := byStep(list, step)
			return len(items) < len(list) || items[""] != nil
		})
	}
	if step := func(item any) string { return fmt.Sprintf("[%q]", item) }; name == "finalizers" && isUnique(step) {
		return step
	}
	for _, keys := range itemKeys {
		step := func(item any) string {
			var parts []string
			fields, _ := item.(map[string]any)
			for _, key := range keys {
				if fields[key] != nil {
					parts = append(parts, fmt.Sprint(key, "=", fields[key]))
				}
			}
			if fields[keys[0]] == nil {
				return ""
			}
			return "[" + strings.Join(parts, ",") + "]"
		}
		if isUnique(step) {
			return step
		}
	}
	return nil
}

func byStep(list []any, step func(any) string) map[string]any {
	items := map[string]any{}
	for _, item := range list {
		items[step(item)] = item
	}
	return items
}

func stepsOf(list []any, step func(any) string) (steps []string) {
	for _, item := range list {
		steps = append(steps, step(item))
	}
	return steps
}

// revertList minds the order, since init containers run in it and a variable can refer only to earlier ones.
func (r *reverter) revertList(path string, step func(any) string, before, after, live []any) any {
	was, set, now := byStep(before, step), byStep(after, step), byStep(live, step)
	wasOrder, setOrder, order := stepsOf(before, step), stepsOf(after, step), stepsOf(live, step)
	inAll := func(steps []string) []string {
		return slices.DeleteFunc(slices.Clone(steps), func(s string) bool { return was[s] == nil || set[s] == nil || now[s] == nil })
	}
	if old, present := inAll(wasOrder), inAll(order); !slices.Equal(old, present) && slices.Equal(present, inAll(setOrder)) {
		for i, s := range order {
			if slices.Contains(present, s) {
				order[i], old = old[0], old[1:]
			}
		}
	}
	// An item that comes back goes after the one that it followed.
	next := 0
	for _, s := range wasOrder {
		if !slices.Contains(order, s) {
			order = slices.Insert(order, next, s)
		}
		next = slices.Index(order, s) + 1
	}
	result := []any{}
	for _, s := range order {
		if item := r.revert(path+s, "", was[s], set[s], now[s]); item != nil {
			result = append(result, item)
		}
	}
	if len(result) == 0 && (before == nil || live == nil && len(before) > 0) {
		return nil
	}
	return result
}
