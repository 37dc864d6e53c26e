//go:build lab

package lab

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

type fields = map[string]any

// maker makes up valid objects. Two of one name differ in any number of fields.
type maker struct{ *rand.Rand }

func (m maker) word() string { return []string{"red", "green", "blue"}[m.IntN(3)] }

// some returns a few of four names, in any order.
func (m maker) some(item func(name string) any) (items []any) {
	for _, i := range m.Perm(4)[:m.IntN(5)] {
		items = append(items, item(string(rune('a'+i))))
	}
	return items
}

func (m maker) texts() fields {
	texts := fields{}
	m.some(func(name string) any { texts[name] = m.word(); return nil })
	return texts
}

func (m maker) tree(depth int) any {
	switch kind := m.IntN(2 + 3*min(depth, 1)); kind {
	case 0:
		return m.word()
	case 1:
		return m.IntN(3)
	case 2:
		return append([]any{}, m.some(func(name string) any { return fields{"name": name, "value": m.tree(depth - 1)} })...)
	case 3:
		return append([]any{}, m.some(func(string) any { return m.word() })...)
	}
	tree := fields{}
	m.some(func(name string) any { tree[name] = m.tree(depth - 1); return nil })
	return tree
}

func (m maker) deployment() fields {
	container := func(name string) any {
		c := fields{"name": name, "image": "lab.invalid/" + m.word() + ":1", "args": m.some(func(string) any { return m.word() }),
			"env": m.some(func(name string) any { return fields{"name": name, "value": m.word()} })}
		if m.IntN(2) == 0 {
			c["resources"] = fields{"limits": fields{"memory": fmt.Sprint(1+m.IntN(3), "Mi")}}
			c["readinessProbe"] = fields{[]string{"httpGet", "tcpSocket"}[m.IntN(2)]: fields{"port": 80}}
		}
		return c
	}
	pod := fields{"containers": append(m.some(container), container("main")), "nodeSelector": m.texts(),
		"tolerations": m.some(func(name string) any { return fields{"key": name, "value": m.word()} })}
	return fields{"replicas": 0, "strategy": fields{"type": []string{"Recreate", "RollingUpdate"}[m.IntN(2)]},
		"selector": fields{"matchLabels": fields{"app": "a"}}, "template": fields{"metadata": fields{"labels": fields{"app": "a"}}, "spec": pod}}
}

var randomKinds = []string{"ConfigMap", "Secret", "Deployment", "Service", "Shape"}

func (m maker) object(kind, name string) string {
	o := fields{"apiVersion": "v1", "kind": kind, "metadata": fields{"name": name, "namespace": "random", "labels": m.texts(), "annotations": m.texts()}}
	switch kind {
	case "ConfigMap":
		o["data"] = m.texts()
	case "Secret":
		o["stringData"] = m.texts()
	case "Deployment":
		o["apiVersion"], o["spec"] = "apps/v1", m.deployment()
	case "Service":
		port := func(name string) any { return fields{"name": name, "port": int(name[0]), "targetPort": 1 + m.IntN(3)} }
		o["spec"] = fields{"clusterIP": "None", "ipFamilyPolicy": "SingleStack", "selector": m.texts(), "ports": m.some(port)}
	case "Shape":
		o["apiVersion"], o["spec"] = "safety.example.com/v1", fields{"tree": m.tree(3)}
	}
	text, _ := json.Marshal(o)
	return string(text)
}

// write creates, replaces or deletes about half of fifteen objects. exists has those that are in the cluster.
func (m maker) write(t *testing.T, l *lab, exists map[string]bool) {
	byVerb := map[string][]string{}
	for _, kind := range randomKinds {
		for _, name := range []string{"x", "y", "z"} {
			if m.IntN(2) == 0 {
				continue
			}
			verb := "create"
			if exists[kind+name] {
				verb = []string{"replace", "replace", "delete"}[m.IntN(3)]
			}
			byVerb[verb], exists[kind+name] = append(byVerb[verb], m.object(kind, name)), verb != "delete"
		}
	}
	for _, verb := range []string{"create", "replace", "delete"} {
		args := []string{verb, "-f", writeTemp(t, strings.Join(byVerb[verb], "\n"))}
		if verb != "delete" {
			args = append(args, "--validate=false", "--field-manager="+[]string{"kubectl", "pipeline"}[m.IntN(2)])
		}
		if len(byVerb[verb]) > 0 {
			l.kubectl(t, args...)
		}
	}
}

// undoRandomChanges requires that undoing a range with no later writes gives the objects as they were before it.
func undoRandomChanges(t *testing.T, l *lab) {
	const rounds = 12
	l.define(t, "Shape")
	l.kubectl(t, "create", "namespace", "random")
	l.insist(t, "get", "shapes")
	m, exists, r := maker{rand.New(rand.NewPCG(*faultSeed, 22))}, map[string]bool{}, l.record(t)
	contents := func() map[string]string { return l.contents(t, "cm,secret,deploy,svc,shapes", "-n", "random") }
	for round := range rounds {
		m.write(t, l, exists)
		want, first, changed := contents(), l.revision(t)+1, map[string]bool{}
		for name, does := range exists {
			changed[name] = does
		}
		for range 1 + m.IntN(3) {
			m.write(t, l, changed)
		}
		revisions := fmt.Sprintf("%d..%d", first, l.revision(t))
		r.await(t)
		out := l.must(t, "run", l.product, "undo", r.store, "--revisions", revisions, "--delete-created", "--yes", "--kubeconfig", l.path("master-0", "etc/kubernetes/admin.conf"))
		if wantContents(t, contents(), want); t.Failed() || strings.Contains(out, "CONFLICT") {
			t.Fatalf("in round %d with -seed %d:\n%s", round, *faultSeed, out)
		}
	}
}
