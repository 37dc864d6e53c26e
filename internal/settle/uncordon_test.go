package settle

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/runs"
)

const defaultKubeletTimeout = 45 * time.Second

// farAPI is an API server at the end of a slow link, in synctest's time. It is its own listener.
type farAPI struct {
	roundTrip time.Duration
	// reported are the nodes whose kubelets have renewed their leases. The patch of broken fails.
	reported []string
	broken   string
	conns    chan net.Conn

	mu                 sync.Mutex
	dials, busy, worst int
	// writes are "METHOD NAME".
	writes []string
}

func (f *farAPI) Accept() (net.Conn, error) {
	if conn, open := <-f.conns; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (f *farAPI) Close() error   { close(f.conns); return nil }
func (f *farAPI) Addr() net.Addr { return &net.UnixAddr{} }

func (f *farAPI) dial(context.Context, string) (net.Conn, error) {
	f.mu.Lock()
	f.dials++
	f.mu.Unlock()
	client, server := net.Pipe()
	f.conns <- server
	return client, nil
}

func (f *farAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	f.mu.Lock()
	f.busy++
	f.worst = max(f.worst, f.busy)
	f.mu.Unlock()
	select {
	case <-time.After(f.roundTrip):
	case <-r.Context().Done():
	}
	f.mu.Lock()
	f.busy--
	name := strings.TrimPrefix(r.URL.Path, "/api/v1/nodes/")
	if r.Method != http.MethodGet {
		f.writes = append(f.writes, r.Method+" "+name)
	}
	f.mu.Unlock()
	var items []string
	if strings.HasSuffix(r.URL.Path, "/leases") {
		for _, node := range f.reported {
			items = append(items, fmt.Sprintf(`{"metadata": {"name": %q, "resourceVersion": "1"}, "spec": {"holderIdentity": "kubelet"}}`, node))
		}
	}
	if name == f.broken && r.Method == http.MethodPatch {
		w.WriteHeader(http.StatusInternalServerError)
	}
	_, _ = fmt.Fprintf(w, `{"items": [%s]}`, strings.Join(items, ","))
}

// await runs the uncordon step.
func (f *farAPI) await(t *testing.T, spec runs.Spec) (*Nodes, error) {
	f.conns = make(chan net.Conn)
	server := &http.Server{Handler: f, ReadHeaderTimeout: time.Hour}
	go func() { _ = server.Serve(f) }()
	defer func() { _ = server.Close() }()
	api := &API{Servers: func() []runs.Host { return []runs.Host{{Master: &cluster.Master{Name: "master"}}} }}
	api.sessions.Store("master", session{client: kube.NewClient("http://api", "", nil, f.dial)})
	nodes := &Nodes{Journal: &runs.Journal{Spec: spec}, Outcome: &Outcome{}, Warn: t.Logf}
	nodes.KeepsCordon = func(context.Context, *kube.Client, corev1.Node) string { return "" }
	return nodes, nodes.Await(t.Context(), api, nil, defaultKubeletTimeout)
}

func numbered(prefix string, count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprintf("%s-%03d", prefix, i))
	}
	return names
}

func TestManyNodesAreUncordonedInOneRun(t *testing.T) {
	// At the longer delay the writes take longer than the timeout.
	for roundTrip, limit := range map[time.Duration]time.Duration{100 * time.Millisecond: 3 * time.Second, 2 * time.Second: 70 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			f, began := &farAPI{roundTrip: roundTrip, reported: numbered("node", 400)}, time.Now()
			nodes, err := f.await(t, runs.Spec{Uncordon: f.reported})
			t.Logf("400 nodes at %s: %s, %d connections", roundTrip, time.Since(began), f.dials)
			if err != nil || !slices.Equal(nodes.Outcome.Uncordoned, f.reported) || !slices.Equal(nodes.Journal.Spec.Settled, f.reported) {
				t.Errorf("got %v after %d nodes", err, len(nodes.Outcome.Uncordoned))
			}
			if time.Since(began) > limit || f.dials > 2*kube.RequestsAtOnce {
				t.Errorf("want at most %s, and connections that are used again", limit)
			}
		})
	}
}

func TestAFailedUncordonLosesNoRecordOfTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &farAPI{roundTrip: time.Second, reported: numbered("node", 10), broken: "node-003"}
		nodes, err := f.await(t, runs.Spec{Uncordon: f.reported})
		if err == nil || !strings.Contains(err.Error(), f.broken) || !slices.Equal(nodes.Journal.Spec.Settled, slices.Concat(f.reported[:3], f.reported[4:])) {
			t.Errorf("got %v, and %v are settled", err, nodes.Journal.Spec.Settled)
		}
	})
}

func TestManyLateAndGoneNodesKeepTheirOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, spec := &farAPI{roundTrip: 100 * time.Millisecond, reported: numbered("late", 200)}, runs.Spec{}
		for i, name := range f.reported {
			spec.LateNodes = append(spec.LateNodes, corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}})
			spec.GoneNodes = append(spec.GoneNodes, runs.GoneNode{Name: fmt.Sprint("old-", i), Superseded: true}, runs.GoneNode{Name: fmt.Sprint("silent-", i)})
		}
		began := time.Now()
		nodes, err := f.await(t, spec)
		var order []string
		for _, write := range f.writes {
			order = append(order, strings.TrimRight(write, "-0123456789"))
		}
		if got, want := strings.Join(slices.Compact(order), ", "), "PATCH silent, DELETE old, POST /api/v1/nodes, DELETE silent"; got != want {
			t.Errorf("got %s; want %s", got, want)
		}
		if err != nil || !slices.Equal(nodes.Outcome.RegisteredNodes, f.reported) || len(nodes.Outcome.DeletedNodes) != 400 || len(nodes.Journal.Spec.Settled) != 200 {
			t.Errorf("got %v and %+v", err, nodes.Outcome)
		}
		if took := time.Since(began); took > defaultKubeletTimeout+time.Second || f.worst != kube.RequestsAtOnce {
			t.Errorf("the step took %s, with up to %d requests at once", took, f.worst)
		}
	})
}
