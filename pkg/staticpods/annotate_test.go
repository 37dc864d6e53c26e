package staticpods

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

const (
	bom          = "\ufeff"
	jsonManifest = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "etcd"}, "spec": {"containers": [{"name": "etcd"}], "new": 9007199254740993}}`
)

func withMetadata(lines string) string {
	return strings.Replace(pod("kube-system", "etcd"), "metadata:\n", "metadata:\n"+lines+"\n", 1)
}

var savedForms = map[string]string{
	"kubeadm":           etcdManifest,
	"CRLF and BOM":      bom + strings.ReplaceAll(etcdManifest, "\n", "\r\n"),
	"document markers":  "---\n" + etcdManifest + "---\n",
	"no annotations":    pod("kube-system", "etcd"),
	"null annotations":  withMetadata("  annotations:"),
	"empty annotations": withMetadata("  annotations: {}"),
	"anchors":           withMetadata("  labels: &labels {tier: &tier control-plane, again: *tier}") + "  nodeSelector: {<<: *labels}\n",
	"JSON":              jsonManifest,
	"JSON with tabs":    strings.ReplaceAll(jsonManifest, ", ", ",\r\n\t"),
	"JSON with escapes": strings.Replace(jsonManifest, `"new"`, `"a\/b"`, 1),
	"JSON with BOM":     bom + jsonManifest,
}

// checkAnnotated checks that the annotation is the only difference.
func checkAnnotated(t *testing.T, before, after Manifest, key, value string) {
	t.Helper()
	equal(t, after.Annotation(key), value)
	var rest [2]map[string]any
	for i, m := range []Manifest{before, after} {
		object, err := parseObject(m.Text())
		must(t, err)
		delete(child(child(object, "metadata"), "annotations"), key)
		rest[i] = object
	}
	if !reflect.DeepEqual(rest[0], rest[1]) {
		t.Fatalf("the meaning changed from\n%s\nto\n%s", before.Text(), after.Text())
	}
	// The kubelet takes whatever starts with a brace for JSON.
	if bytes.HasPrefix(bytes.TrimSpace(after.Text()), []byte("{")) && !json.Valid(after.Text()) {
		t.Fatalf("this is not JSON:\n%s", after.Text())
	}
}

func TestWithAnnotationChangesNothingElse(t *testing.T) {
	for name, text := range savedForms {
		t.Run(name, func(t *testing.T) {
			before := parse(t, "etcd.yaml", text)
			before.Parked = true
			for _, c := range [][2]string{{"revision", "2"}, {"example.com/new", "a: b\n# c"}, {"on", "true"}} {
				after, err := before.WithAnnotation(c[0], c[1])
				must(t, err)
				checkAnnotated(t, before, after, c[0], c[1])
				equal(t, after.File == before.File && after.Parked, true)
				equal(t, strings.Contains(string(after.Text()), "9007199254740993"), strings.Contains(text, "9007199254740993"))
				equal(t, string(before.Text()), text)
			}
		})
	}
}

func TestWithAnnotationKeepsComments(t *testing.T) {
	after, err := parse(t, "etcd.yaml", etcdManifest).WithAnnotation("revision", "2")
	must(t, err)
	equal(t, string(after.Text()), strings.Replace(etcdManifest, `revision: "1"`, `revision: "2"`, 1))

	for _, text := range []string{savedForms["CRLF and BOM"], withMetadata("  annotations: null # raised by each restore")} {
		after, err = parse(t, "etcd.yaml", text).WithAnnotation("revision", "2")
		must(t, err)
		equal(t, strings.Count(string(after.Text()), "# "), strings.Count(text, "# "))
	}
}

func TestWithAnnotationRefusesSharedAnnotations(t *testing.T) {
	for _, lines := range []string{
		"  annotations: &shared {a: b}\n  labels: *shared",
		"  labels: &shared {a: b}\n  annotations: *shared",
		"  annotations: {revision: &shared one}\n  labels: {a: *shared}",
	} {
		_, err := parse(t, "etcd.yaml", withMetadata(lines)).WithAnnotation("revision", "2")
		wantError(t, err, "remove the YAML anchors")
	}
}

func FuzzParseAndAnnotate(f *testing.F) {
	for _, text := range savedForms {
		f.Add([]byte(text), "2")
	}
	f.Fuzz(func(t *testing.T, text []byte, value string) {
		before, err := Parse("etcd.yaml", text)
		if err != nil {
			return
		}
		after, err := before.WithAnnotation("revision", value)
		if err != nil {
			return
		}
		checkAnnotated(t, before, after, "revision", value)
		if !before.SamePod(after) || !reflect.DeepEqual(before.Flags(), after.Flags()) || before.HostPath(value) != after.HostPath(value) {
			t.Fatalf("the pod changed to\n%s", after.Text())
		}
	})
}
