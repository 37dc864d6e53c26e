package putback

import (
	"context"
	"encoding/json"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
)

const (
	definitionPath = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/" + customType
	thingPath      = "/apis/example.com/v1/namespaces/shop/things/a"
	thingText      = "{apiVersion: example.com/v1, kind: Thing, metadata: {name: a, namespace: shop}}"
	definitionText = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: " + customType +
		"}, spec: {group: example.com, names: {plural: things}, versions: [{name: v1, served: true}]}}"
)

// fakeAPI has one CRD and one of its objects. It stores every patch, whatever it answers.
type fakeAPI struct {
	mu      sync.Mutex
	objects map[string]*object
	// firstAnswer is the HTTP status of the first patch.
	firstAnswer int
	patches     int
}

func startFakeAPI(t *testing.T, firstAnswer int, thing *object) (*fakeAPI, *pass) {
	t.Helper()
	f := &fakeAPI{firstAnswer: firstAnswer, objects: map[string]*object{
		"/apis/apiextensions.k8s.io/v1": parseObject(t, "resources: [{name: customresourcedefinitions, kind: CustomResourceDefinition}]"),
		"/apis/example.com":             parseObject(t, "versions: [{version: v1}]"),
		"/apis/example.com/v1":          parseObject(t, "resources: [{name: things, kind: Thing, namespaced: true}]"),
		"/apis/example.com/v1/things":   parseObject(t, "{apiVersion: example.com/v1, kind: ThingList, items: []}"),
		definitionPath:                  parseObject(t, definitionText),
		thingPath:                       thing,
	}}
	server := httptest.NewServer(f)
	t.Cleanup(server.Close)
	client := kube.NewClient(server.URL, nil, func(ctx context.Context, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	})
	return f, new(Job).newPass(client, false)
}

func (f *fakeAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	o := f.objects[r.URL.Path]
	if o == nil {
		http.NotFound(w, r)
		return
	}
	if r.Method == http.MethodPatch {
		var patch map[string]map[string]any
		_ = json.NewDecoder(r.Body).Decode(&patch)
		for part, fields := range patch {
			maps.Copy(objects.Map(o.Object, part), fields)
		}
		if f.patches++; f.patches == 1 {
			w.WriteHeader(f.firstAnswer)
		}
	}
	_ = json.NewEncoder(w).Encode(o.Object)
}

func (f *fakeAPI) get(path string) *object {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.objects[path].DeepCopy()
}

func TestDiscoveryNeverPrefersTheExtraVersion(t *testing.T) {
	for _, own := range []string{"v1", "v1alpha1", "v1alpha", "v1beta", "v1p1beta1", "stable"} {
		if version.CompareKubeAwareVersionStrings(own, extraVersion) <= 0 {
			t.Errorf("%s is preferred to %s", extraVersion, own)
		}
	}
}

func TestAVersionThatWasStoredInSpiteOfAnErrorIsRemoved(t *testing.T) {
	for _, answer := range []int{http.StatusInternalServerError, http.StatusGatewayTimeout} {
		f, p := startFakeAPI(t, answer, nil)
		definition := parseItem(t, objects.Definitions, customType, definitionText)
		p.done[definition] = &Result{}
		r, err := p.api.find(t.Context(), parseObject(t, thingText).GroupVersionKind())
		if err != nil {
			t.Fatal(err)
		}
		if added, _ := p.addVersion(t.Context(), definition, r); added || !hasExtraVersion(f.get(definitionPath)) {
			t.Fatalf("HTTP %d: the version must be stored, and not count as added", answer)
		}
		p.removeVersions(t.Context(), false)
		if hasExtraVersion(f.get(definitionPath)) {
			t.Errorf("HTTP %d: the version stays: %+v", answer, p.done[definition])
		}
	}
}

func appliedAs(versionName string) []metav1.ManagedFieldsEntry {
	return []metav1.ManagedFieldsEntry{{Manager: "helm", Operation: metav1.ManagedFieldsOperationApply, APIVersion: "example.com/" + versionName}}
}

func (f *fakeAPI) wantManagerInV1(t *testing.T) {
	t.Helper()
	if got, want := asJSON(t, f.get(thingPath).GetManagedFields()), asJSON(t, appliedAs("v1")); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTheBackupsManagersNameNoVersionThatIsGone(t *testing.T) {
	for _, versionName := range []string{"v1", "v1beta1", extraVersion} {
		f, p := startFakeAPI(t, http.StatusOK, parseObject(t, thingText))
		p.returnFields(t.Context(), appliedAs(versionName), f.get(thingPath), &Result{})
		f.wantManagerInV1(t)
	}
}

func TestASecondRunMendsObjectsWhoseCRDHasLostTheVersion(t *testing.T) {
	thing := parseObject(t, thingText)
	thing.SetManagedFields(appliedAs(extraVersion))
	f, p := startFakeAPI(t, http.StatusOK, thing)
	if result, err := p.put(t.Context(), parseItem(t, customType, "a", thingText)); err != nil || result.Status != Completed {
		t.Errorf("got %+v, %v", result, err)
	}
	f.wantManagerInV1(t)
}
