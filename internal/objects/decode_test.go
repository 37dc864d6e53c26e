package objects

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	routev1 "github.com/openshift/api/route/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cbor "k8s.io/apimachinery/pkg/runtime/serializer/cbor/direct"

	"github.com/etcd-restore/etcd-restore/internal/kube"
)

var (
	named  = metav1.ObjectMeta{Namespace: "shop", Name: "a", Labels: map[string]string{"app": "web"}}
	widget = map[string]any{"apiVersion": "example.com/v1", "kind": "Widget", "metadata": map[string]any{"name": "a", "namespace": "shop"}, "size": int64(1<<53 + 1)}
)

const storedDefinition = `{"apiVersion": "apiextensions.k8s.io/v1beta1", "kind": "CustomResourceDefinition", "metadata": {"name": "widgets.example.com"},
	"spec": {"version": "v1", "names": {"kind": "Widget", "singular": "widget", "shortNames": ["wd"], "categories": ["all"]},
	"additionalPrinterColumns": [{"name": "Size", "JSONPath": ".size"}]}}`

var storedValues = []struct{ key, value, holds, unread string }{
	{"/registry/configmaps/shop/a", protobuf("v1", "ConfigMap", &corev1.ConfigMap{ObjectMeta: named, Data: map[string]string{"k": "v"}}), `"data":{"k":"v"}`, ""},
	{"/openshift.io/routes/shop/a", protobuf("route.openshift.io/v1", "Route", &routev1.Route{ObjectMeta: named, Spec: routev1.RouteSpec{Host: "a.example.com"}}), `"host":"a.example.com"`, ""},
	{"/registry/example.com/widgets/shop/a", string(must(json.Marshal(widget))), `"size":9007199254740993`, ""},
	{"/kubernetes.io/example.com/widgets/shop/a", "\xd9\xd9\xf7" + string(must(cbor.Marshal(widget))), `"size":9007199254740993`, ""},
	{"/registry/apiextensions.k8s.io/customresourcedefinitions/widgets.example.com", storedDefinition, `"jsonPath":".size"`, ""},
	{"/registry/novelties/shop/a", protobuf("new.k8s.io/v1", "Novelty", &corev1.ConfigMap{ObjectMeta: named}), `"app":"web"`, "no definition"},
	{"/registry/secrets/shop/a", "k8s:enc:kms:v2:vault:opaque", `"name":"a"`, `KMS plugin "vault"`},
	{"/registry/secrets/shop/a", "k8s:enc:aescbc:v1:key1:opaque", `"namespace":"shop"`, "aescbc/key1, and none of the available"},
	{"/registry/secrets/shop/a", `{"data": swordfish`, `"name":"a"`, "damaged"},
	{"/registry/pods/shop/a", "k8s\x00\xff", `"name":"a"`, "damaged"},
	{"/registry/pods/shop/a", `{"metadata": 1}`, `"name":"a"`, "not a Kubernetes object"},
	{"/registry/pods/shop/a", "", `"name":"a"`, "not a Kubernetes object"},
}

func TestDecode(t *testing.T) {
	for _, c := range storedValues {
		o := usual.decode(c.key, []byte(c.value), kube.Keyring{})
		if text := string(must(json.Marshal(o.Object))); !strings.Contains(text, c.holds) {
			t.Errorf("%s: %s lacks %s", c.key, text, c.holds)
		}
		if (o.Unread == nil) != (c.unread == "") || o.Unread != nil && (!strings.Contains(o.Unread.Error(), c.unread) || strings.Contains(o.Unread.Error(), "swordfish")) {
			t.Errorf("%s: got %v; want %q", c.key, o.Unread, c.unread)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, c := range storedValues {
		f.Add(c.key, []byte(c.value))
	}
	f.Fuzz(func(t *testing.T, key string, value []byte) {
		o, types := usual.decode(key, value, kube.Keyring{}), Types{}
		types.Define(o)
		for _, column := range append(types[o.ID.Name].Columns, builtInColumns[o.ID.Type]...) {
			column.Value(o.Object)
		}
		if fields := Differences(o.Object, o.DeepCopy().Object); len(fields) > 0 {
			t.Errorf("it differs from itself in %v", fields)
		}
		if o.hideSecrets(); o.Unread != nil {
			o.markUnread(Type{})
		}
		if _, err := json.Marshal(o.Object); err != nil {
			t.Error(err)
		}
	})
}

func TestTheKnownReleaseIsThatOfTheModule(t *testing.T) {
	if want := "k8s.io/api v0." + strings.TrimPrefix(knownRelease, "1.") + "."; !strings.Contains(string(must(os.ReadFile("../../go.mod"))), want) {
		t.Errorf("go.mod does not have %s", want)
	}
}

func TestHiddenSecretsLeaveNoCopy(t *testing.T) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "a", Annotations: map[string]string{"last-applied": "c3dvcmRmaXNo"}}, Data: map[string][]byte{"password": []byte("swordfish")}}
	o := usual.decode("/registry/secrets/shop/a", []byte(protobuf("v1", "Secret", secret)), kube.Keyring{})
	hid := o.hideSecrets()
	if text := string(must(json.Marshal(o.Object))); !hid || strings.Contains(text, "c3dvcmRmaXNo") || !strings.Contains(text, `"password":"(hidden)"`) {
		t.Errorf("got %s", text)
	}
}

func TestTypeNames(t *testing.T) {
	types := builtInTypes()
	types.Define(usual.decode("/registry/apiextensions.k8s.io/customresourcedefinitions/widgets.example.com", []byte(storedDefinition), kube.Keyring{}))
	types.Define(usual.decode("/registry/apiextensions.k8s.io/customresourcedefinitions/widgets.example.org", []byte(strings.ReplaceAll(storedDefinition, "wd", "po")), kube.Keyring{}))
	for word, want := range map[string]string{
		"po": "pods", "Deployment": "deployments", "deployments.v1.apps": "deployments", "deploy.apps": "deployments", "ep": "endpoints",
		"cm,svc,cm": "configmaps services", "ing": "ingresses", "crd": Definitions, "netpol": "networkpolicies", "dc": "deploymentconfigs",
		"wd": "widgets.example.com", "widget.example.org": "widgets.example.org",
		"widgets": "more than one type", "deployments.batch": "no type", "": "no type", "pods,": "no type",
	} {
		found, err := types.Resolve(word)
		if got := strings.Join(Names(found), " "); got != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%q: got %q, %v; want %q", word, got, err, want)
		}
	}
}
