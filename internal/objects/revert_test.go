package objects

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"

	"sigs.k8s.io/yaml"
)

func tree(text string) (content map[string]any) {
	must(0, yaml.Unmarshal([]byte(text), &content))
	return content
}

func TestRevert(t *testing.T) {
	for name, c := range map[string]struct{ before, after, live, want, conflicts string }{
		"another field stays":       {"{a: 1, b: 1}", "{a: 2, b: 1}", "{a: 2, b: 3}", "{a: 1, b: 3}", "[]"},
		"the same field":            {"{a: 1, b: 1}", "{a: 2, b: 2}", "{a: 3, b: 2}", "{a: 3, b: 1}", "[a]"},
		"already taken back":        {"{a: 1}", "{a: 2}", "{a: 1, b: 1}", "{a: 1, b: 1}", "[]"},
		"removed since":             {"{a: 1}", "{a: 2}", "{}", "{}", "[a]"},
		"a first label":             {"{}", "{labels: {a: x}}", "{labels: {a: x, b: x}}", "{labels: {b: x}}", "[]"},
		"the last label":            {"{labels: {a: x}}", "{}", "{labels: {b: x}}", "{labels: {a: x, b: x}}", "[]"},
		"an added part goes whole":  {"{}", "{probe: {port: 1, path: a}}", "{probe: {port: 2, path: a}}", "{probe: {port: 2, path: a}}", "[probe]"},
		"an item comes back":        {"{l: [{name: a}, {name: b}, {name: c}]}", "{l: [{name: a}, {name: c}]}", "{l: [{name: z}, {name: a}, {name: c}]}", "{l: [{name: z}, {name: a}, {name: b}, {name: c}]}", "[]"},
		"an item has moved":         {"{l: [{name: a, v: 1}]}", "{l: [{name: a, v: 2}]}", "{l: [{name: z, v: 2}, {name: a, v: 2}]}", "{l: [{name: z, v: 2}, {name: a, v: 1}]}", "[]"},
		"an item is gone":           {"{l: [{name: a, v: 1}]}", "{l: [{name: a, v: 2}]}", "{l: [{name: z}]}", "{l: [{name: z}]}", "[l[name=a]]"},
		"the order":                 {"{l: [{name: a}, {name: b}]}", "{l: [{name: b}, {name: a}]}", "{l: [{name: b}, {name: a}, {name: c}]}", "{l: [{name: a}, {name: b}, {name: c}]}", "[]"},
		"ports have no names":       {"{l: [{port: 1, to: 1}]}", "{l: [{port: 1, to: 2}]}", "{l: [{port: 2}, {port: 1, to: 2}]}", "{l: [{port: 2}, {port: 1, to: 1}]}", "[]"},
		"arguments are one field":   {"{args: [-a, x]}", "{args: [-a, z]}", "{args: [-a, z, -b]}", "{args: [-a, z, -b]}", "[args]"},
		"finalizers are each a one": {"{finalizers: [a]}", "{finalizers: [b]}", "{finalizers: [b, c]}", "{finalizers: [a, c]}", "[]"},
	} {
		got := Revert(tree(c.before), tree(c.after), tree(c.live), false)
		var paths []string
		for _, conflict := range got.Conflicts {
			paths = append(paths, conflict.Path)
		}
		if !reflect.DeepEqual(got.Object, tree(c.want)) || fmt.Sprint(paths) != c.conflicts {
			t.Errorf("%s: got %v with the conflicts %v", name, got.Object, paths)
		}
	}
}

func randomTree(random *rand.Rand, depth int) any {
	list, fields := []any{}, map[string]any{}
	kind := random.IntN(1 + 3*min(depth, 1))
	for _, i := range random.Perm(4)[:random.IntN(4)*min(kind, 1)] {
		name := []string{"a", "b", "labels", "finalizers"}[i]
		fields[name] = randomTree(random, depth-1)
		list = append(list, map[string]any{"name": name, "value": fields[name]})
	}
	return []any{int64(random.IntN(2)), list, fields, fields}[kind]
}

func TestRevertOnRandomTrees(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		var before, after, live map[string]any
		for _, version := range []*map[string]any{&before, &after, &live} {
			*version = map[string]any{"spec": randomTree(random, 3)}
		}
		text := func() string { return string(must(json.Marshal([]any{before, after, live}))) }
		given := text()
		if got := Revert(before, after, after, false); !reflect.DeepEqual(got.Object, before) || len(got.Conflicts) > 0 {
			t.Fatalf("with no later write, %s gives %+v", given, got)
		}
		once := Revert(before, after, live, false).Object
		if twice := Revert(before, after, once, false).Object; !reflect.DeepEqual(once, twice) {
			t.Fatalf("%s gives %v, and then %v", given, once, twice)
		}
		if left := Revert(before, after, Revert(before, after, live, true).Object, false).Conflicts; len(left) > 0 {
			t.Fatalf("after overwriting, %s still has the conflicts %v", given, left)
		}
		if text() != given {
			t.Fatalf("%s was changed to %s", given, text())
		}
	}
}

func TestNullsOutliveAnEdit(t *testing.T) {
	o := &Object{}
	o.Object = tree("{apiVersion: v1, metadata: {}, spec: {a: null, b: x, l: [{name: one, c: null}]}}")
	edited := o.Editable()
	Map(edited, "spec")["b"] = "z"
	if got := o.WithEditable(edited).Object; !reflect.DeepEqual(got, tree("{apiVersion: v1, metadata: {}, spec: {a: null, b: z, l: [{name: one, c: null}]}}")) {
		t.Errorf("got %v", got)
	}
}

func TestNullsComeBackWhereAChangeIsTakenBack(t *testing.T) {
	object := func(spec string) *Object {
		o := &Object{}
		o.Object = tree("{apiVersion: v1, metadata: {}, spec: " + spec + "}")
		return o
	}
	for name, c := range map[string]struct{ before, after, live, want string }{
		"a field":           {"{a: null}", "{a: x}", "{a: x, b: x}", "{a: null, b: x}"},
		"a conflict":        {"{a: null}", "{a: x}", "{a: z}", "{a: z}"},
		"removed since":     {"{a: null, b: x}", "{a: null, b: z}", "{b: z}", "{b: x}"},
		"a whole map":       {"{m: {a: null, b: x}}", "{}", "{}", "{m: {a: null, b: x}}"},
		"another's map":     {"{m: {a: null, b: x}}", "{}", "{m: {b: z}}", "{m: {b: z}}"},
		"an item has moved": {"{l: [{name: a, v: null}]}", "{l: [{name: a, v: x}]}", "{l: [{name: z}, {name: a, v: x}]}", "{l: [{name: z}, {name: a, v: null}]}"},
		"a whole list":      {"{l: [{v: null}]}", "{l: [{v: x}]}", "{l: [{v: x}]}", "{l: [{v: null}]}"},
	} {
		before, live := object(c.before), object(c.live)
		reverted := Revert(before.Editable(), object(c.after).Editable(), live.Editable(), false)
		if got := live.WithReverted(reverted.Object, before).Object; !reflect.DeepEqual(got, object(c.want).Object) {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
