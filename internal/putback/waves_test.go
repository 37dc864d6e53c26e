package putback

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
)

func TestWhatMayShareAWave(t *testing.T) {
	// A letter is an object, a digit its class, and what follows are its owners.
	for given, want := range map[string]string{
		"a1 b1 c2 d2":    "ab cd",
		"a1 b1a c1":      "a bc",
		"a1b b1 c1":      "a bc",
		"a1x b1x x2":     "ab x",
		"a1x b1 x2b":     "a b x",
		"a1b b1a c1 d1d": "a bcd",
	} {
		var got []string
		for _, wave := range inWaves(strings.Fields(given), func(o string) rank {
			r := rank{class: class{typeName: o[1:2]}, uid: types.UID(o[:1])}
			for _, owner := range o[2:] {
				r.owners = append(r.owners, metav1.OwnerReference{UID: types.UID(owner)})
			}
			return r
		}) {
			var names strings.Builder
			for _, o := range wave {
				names.WriteString(o[:1])
			}
			got = append(got, names.String())
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %v, want %s", given, got, want)
		}
	}
}

// startBehind puts a handler in front of a fakeAPI. The handler reports whether it has answered.
func startBehind(t *testing.T, live map[string]string, front func(http.ResponseWriter, *http.Request) bool) (*fakeAPI, *pass) {
	f, p := startFakeAPI(t, live, nil)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !front(w, r) {
			f.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	a, err := newAPI(kube.NewClient(server.URL, "", nil, func(ctx context.Context, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}))
	if err != nil {
		t.Fatal(err)
	}
	return f, p.newPass(a)
}

func manyItems(t *testing.T, typeName, text string, count int) (items []*item) {
	for i := range count {
		items = append(items, parseItem(t, typeName, fmt.Sprintf("n%03d", i), text))
	}
	return items
}

const secretText = "{apiVersion: v1, kind: Secret}"

func TestABusyServerGetsEveryObjectInOrder(t *testing.T) {
	var mu sync.Mutex
	var busy, worst int
	asked := map[string]int{}
	f, p := startBehind(t, nil, func(w http.ResponseWriter, r *http.Request) bool {
		mu.Lock()
		busy++
		worst = max(worst, busy)
		asked[r.URL.Path]++
		refuse := strings.HasSuffix(r.URL.Path, "7") && asked[r.URL.Path] == 1
		mu.Unlock()
		time.Sleep(5 * time.Millisecond)
		mu.Lock()
		busy--
		mu.Unlock()
		if refuse {
			w.WriteHeader(http.StatusTooManyRequests)
		}
		return refuse
	})
	putItems(t, p, slices.Concat(manyItems(t, "secrets", secretText, 100), manyItems(t, customType, thingText, 100))...)
	for i, result := range p.results() {
		if result.ID != p.items[i].ID || result.Status != Created {
			t.Errorf("result %d is %+v", i, result)
		}
	}
	if got := slices.Compact(f.writes); len(got) != 2 || path.Base(got[0]) != "secrets" {
		t.Errorf("want every Secret before the first custom resource; got %v", got)
	}
	if worst < 2 || worst > kube.RequestsAtOnce {
		t.Errorf("up to %d requests ran at once", worst)
	}
}

func TestAnObjectThatNeedsAnEarlierOneOfItsWaveIsTriedAgain(t *testing.T) {
	var once sync.Once
	_, p := startBehind(t, nil, func(w http.ResponseWriter, r *http.Request) (refused bool) {
		if path.Base(r.URL.Path) == "n001" {
			once.Do(func() { refused = true })
		}
		if refused {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusBadRequest)
			_, _ = io.WriteString(w, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 400, "message": "thing \"n000\" not found"}`)
		}
		return refused
	})
	if result := putItems(t, p, manyItems(t, customType, thingText, 2)...); result.Status != Created {
		t.Errorf("got %+v", result)
	}
}

func TestAServerThatGoesAwayEndsEveryRequestOfTheWave(t *testing.T) {
	f, p := startBehind(t, nil, func(w http.ResponseWriter, r *http.Request) bool {
		if path.Base(r.URL.Path) == "n003" {
			_, _ = io.WriteString(w, "this is no API server")
		} else if strings.Contains(r.URL.Path, "/secrets/") {
			<-r.Context().Done()
		}
		return strings.Contains(r.URL.Path, "/secrets/")
	})
	p.items = manyItems(t, "secrets", secretText, 100)
	err := p.run(t.Context(), "")
	if failed := p.results().Count(func(s Status) bool { return s == Failed }); err == nil || failed != 100 || len(p.done) > kube.RequestsAtOnce || f.written() != "" {
		t.Errorf("got %v, with %d failed and %d reached", err, failed, len(p.done))
	}
}

func TestNoLaterWaveIsDeletedAfterAFailure(t *testing.T) {
	u, live := &Undo{undo: UndoOptions{DeleteCreated: true}}, map[string]string{}
	for _, it := range slices.Concat(manyItems(t, customType, thingText, 3), manyItems(t, "secrets", secretText, 3)) {
		it.stored.SetName(it.Name)
		it.stored.SetNamespace(it.Namespace)
		it.stored.SetUID(types.UID(it.String()))
		u.created = append(u.created, objects.NetChange{ID: it.ID, After: it.stored})
		folder := path.Dir(thingPath)
		if it.Type == "secrets" {
			folder = "/api/v1/namespaces/shop/secrets"
		}
		live[folder+"/"+it.Name] = asJSON(t, &it.stored.Unstructured)
	}
	live["/api/v1/namespaces/shop/persistentvolumeclaims"] = emptyList
	_, p := startBehind(t, live, func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodDelete && !strings.HasSuffix(r.URL.Path, "/things/n002") {
			w.WriteHeader(http.StatusOK)
		} else if r.Method == http.MethodDelete {
			w.WriteHeader(http.StatusForbidden)
		}
		return r.Method == http.MethodDelete
	})
	var results Results
	if err := u.deleteAllCreated(t.Context(), p, &results); err != nil || len(results) != 6 || results[2].Status != Failed {
		t.Fatalf("got %v and %+v", err, results)
	}
	for _, result := range results[3:] {
		if !strings.Contains(fmt.Sprint(result.Reason), "after a failure") {
			t.Errorf("got %+v", result)
		}
	}
}
