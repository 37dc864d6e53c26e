package putback

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
)

var thingKind = schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Thing"}

func TestAnAPIThatIsDownIsNotTakenForMissing(t *testing.T) {
	// The second version is not served, so the lookup falls back on the one that is down.
	for _, version := range []string{"v1beta1", "v1alpha1"} {
		_, p := startFakeAPI(t, nil, map[string]int{"GET /apis/metrics.k8s.io/v1beta1": http.StatusServiceUnavailable})
		if _, err := p.api.find(t.Context(), thingKind); err != nil {
			t.Errorf("another group is affected: %v", err)
		}
		kind := schema.GroupVersionKind{Group: "metrics.k8s.io", Version: version, Kind: "PodMetrics"}
		if _, err := p.api.getIfServed(t.Context(), kind, objects.ID{Name: "a"}); !kube.HasStatus(err, http.StatusServiceUnavailable) {
			t.Errorf("%s: got %v", version, err)
		}
	}
}

func TestANewCRDIsDiscovered(t *testing.T) {
	f, p := startFakeAPI(t, map[string]string{"/apis/example.com/v1": "resources: []"}, nil)
	if _, err := p.api.find(t.Context(), thingKind); !errors.Is(err, errNotServed) {
		t.Fatalf("before: %v", err)
	}
	f.mu.Lock()
	f.objects["/apis/example.com/v1"] = parseObject(t, discoveryDocuments["/apis/example.com/v1"])
	f.mu.Unlock()
	if r, err := p.api.find(t.Context(), thingKind); err != nil || r.Resource != "things" || !r.namespaced {
		t.Errorf("after: %+v, %v", r, err)
	}
}

func TestAVersionThatIsGoneIsWrittenStrictlyAsAnother(t *testing.T) {
	f, p := startFakeAPI(t, nil, nil)
	putItems(t, p, parseItem(t, customType, "a", "{apiVersion: example.com/v1beta1, kind: Thing, spec: {size: 9007199254740993}}"))
	if got, want := f.written(), "POST /apis/example.com/v1/namespaces/shop/things?fieldValidation=Strict"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	live, err := p.api.get(t.Context(), thingKind, objects.ID{Namespace: "shop", Name: "a"})
	if err != nil || live.GetAPIVersion() != "example.com/v1" || number(live.Object, "spec", "size") != 9007199254740993 {
		t.Errorf("got %v, %v", live, err)
	}
}

func TestABadNameFailsOnlyItsObject(t *testing.T) {
	for _, it := range []*item{
		parseItem(t, customType, "..", thingText),
		parseItem(t, customType, "a/../b", thingText),
		parseItem(t, customType, "%2e%2e", thingText),
		parseItem(t, customType, "a", "{apiVersion: example.com/.., kind: Thing}"),
		parseItem(t, customType, "a", "kind: Thing"),
	} {
		f, p := startFakeAPI(t, nil, nil)
		if result := putItems(t, p, it); result.Status != Failed || f.written() != "" {
			t.Errorf("%s: got %+v after %q", it.Name, result, f.written())
		}
	}
}

func TestANameCannotAddAQuery(t *testing.T) {
	const name = "a?dryRun=All#"
	_, p := startFakeAPI(t, map[string]string{strings.TrimSuffix(thingPath, "a") + name: thingText}, nil)
	if live, err := p.api.get(t.Context(), thingKind, objects.ID{Namespace: "shop", Name: name}); live == nil {
		t.Errorf("the name did not stay in the path: %v", err)
	}
}

func TestRequestsAreNotRateLimited(t *testing.T) {
	_, p := startFakeAPI(t, nil, nil)
	began := time.Now()
	for range 100 {
		if _, err := p.api.get(t.Context(), thingKind, objects.ID{Namespace: "shop", Name: "a"}); err != nil {
			t.Fatal(err)
		}
	}
	// client-go's default limit would make this 18 s.
	if took := time.Since(began); took > 10*time.Second {
		t.Errorf("100 requests took %s", took)
	}
}

type failOnWarning struct{ *testing.T }

func (t failOnWarning) HandleWarningHeader(_ int, _, text string) {
	t.Errorf("client-go would print %q", text)
}

func TestTheServersWarningsAreNotPrinted(t *testing.T) {
	rest.SetDefaultWarningHandler(failOnWarning{t})
	defer rest.SetDefaultWarningHandler(rest.WarningLogger{})
	_, p := startFakeAPI(t, nil, nil)
	if _, err := p.api.get(t.Context(), thingKind, objects.ID{Namespace: "shop", Name: "a"}); err != nil {
		t.Fatal(err)
	}
}

func TestWhichAnswersMayHaveStoredAWrite(t *testing.T) {
	for status, want := range map[int]bool{http.StatusForbidden: false, http.StatusUnprocessableEntity: false, http.StatusGatewayTimeout: true} {
		_, p := startFakeAPI(t, nil, map[string]int{"POST /apis/example.com/v1/namespaces/shop/things": status})
		if result := putItems(t, p, parseItem(t, customType, "a", thingText)); result.Status != Failed || p.api.wrote.Load() != want {
			t.Errorf("HTTP %d: got %+v, and wrote is %t", status, result, p.api.wrote.Load())
		}
	}
}
