package putback

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/progress"
)

const (
	definitionPath = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/" + customType
	thingPath      = "/apis/example.com/v1/namespaces/shop/things/a"
	thingText      = "{apiVersion: example.com/v1, kind: Thing, metadata: {name: a, namespace: shop}}"
	definitionText = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: " + customType +
		"}, spec: {group: example.com, names: {plural: things}, versions: [{name: v1, served: true}]}}"
	emptyList = "{apiVersion: v1, kind: List, items: []}"
)

// discoveryDocuments are what every fakeAPI serves, by path.
var discoveryDocuments = map[string]string{
	"/apis": "groups: [{name: example.com, versions: [{version: v1}]}, {name: metrics.k8s.io, versions: [{version: v1beta1}]}]",
	"/api/v1": `resources: [{name: persistentvolumes, kind: PersistentVolume}, {name: namespaces, kind: Namespace},
  {name: persistentvolumeclaims, kind: PersistentVolumeClaim, namespaced: true}, {name: secrets, kind: Secret, namespaced: true}]`,
	"/apis/apps/v1":                 "resources: [{name: statefulsets, kind: StatefulSet, namespaced: true}]",
	"/apis/batch/v1":                "resources: [{name: jobs, kind: Job, namespaced: true}]",
	"/apis/apiextensions.k8s.io/v1": "resources: [{name: customresourcedefinitions, kind: CustomResourceDefinition}]",
	"/apis/example.com/v1":          "resources: [{name: things, kind: Thing, namespaced: true}]",
}

// fakeAPI serves objects by path. It stores every write that is not a dry run, whatever it answers.
type fakeAPI struct {
	mu      sync.Mutex
	objects map[string]*object
	// answerOnce has HTTP statuses by "METHOD PATH".
	answerOnce map[string]int
	// writes are "METHOD PATH?QUERY", without the timeout.
	writes []string
}

// startFakeAPI takes the cluster's objects as YAML, by path.
func startFakeAPI(t *testing.T, live map[string]string, answerOnce map[string]int) (*fakeAPI, *pass) {
	t.Helper()
	f := &fakeAPI{objects: map[string]*object{}, answerOnce: answerOnce}
	for _, texts := range []map[string]string{discoveryDocuments, live} {
		for at, text := range texts {
			if text != "" {
				f.objects[at] = parseObject(t, text)
			}
		}
	}
	server := httptest.NewServer(f)
	t.Cleanup(server.Close)
	a, err := newAPI(kube.NewClient(server.URL, "", nil, func(ctx context.Context, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}))
	if err != nil {
		t.Fatal(err)
	}
	return f, (&Job{report: progress.Silent{}}).newPass(a)
}

func (f *fakeAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	o := f.objects[r.URL.Path]
	if r.Method != http.MethodGet {
		o = f.write(r)
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Warning", `299 - "this version is deprecated"`)
	if status := f.answerOnce[r.Method+" "+r.URL.Path]; status != 0 {
		delete(f.answerOnce, r.Method+" "+r.URL.Path)
		w.WriteHeader(status)
	} else if o == nil {
		http.NotFound(w, r)
	} else {
		_ = json.NewEncoder(w).Encode(o.Object)
	}
}

func (f *fakeAPI) write(r *http.Request) *object {
	query := r.URL.Query()
	query.Del("timeout")
	f.writes = append(f.writes, strings.TrimSuffix(r.Method+" "+r.URL.Path+"?"+query.Encode(), "?"))
	body, _ := io.ReadAll(r.Body)
	at, o := r.URL.Path, &object{}
	if r.Method == http.MethodPatch {
		o = f.objects[at].DeepCopy()
		var patch map[string]map[string]any
		_ = json.Unmarshal(body, &patch)
		for part, fields := range patch {
			maps.Copy(objects.Map(o.Object, part), fields)
		}
	} else {
		_ = o.UnmarshalJSON(body)
	}
	if r.Method == http.MethodPost {
		at = path.Join(at, o.GetName())
	}
	if !query.Has("dryRun") {
		f.objects[at] = o
	}
	return o
}

// get returns an empty object for a path that has none.
func (f *fakeAPI) get(at string) *object {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.objects[at] == nil {
		return &object{}
	}
	return f.objects[at].DeepCopy()
}

func (f *fakeAPI) written() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return strings.Join(f.writes, ", ")
}

// putItems runs a pass, and returns the result of the last item.
func putItems(t *testing.T, p *pass, items ...*item) Result {
	t.Helper()
	p.items = items
	if err := p.run(t.Context(), ""); err != nil {
		t.Fatal(err)
	}
	return *p.done[items[len(items)-1]]
}
