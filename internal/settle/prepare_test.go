package settle

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/runs"
)

// toPrepare has one node to cordon and one to register.
func toPrepare(warnings *[]string) *Nodes {
	spec := runs.Spec{Cordon: []string{"old"}, LateNodes: []corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "late"}}}}
	return &Nodes{Journal: &runs.Journal{Spec: spec}, Outcome: &Outcome{}, Warn: func(format string, args ...any) {
		*warnings = append(*warnings, fmt.Sprintf(format, args...))
	}}
}

func TestADeniedWriteHoldsUpNothing(t *testing.T) {
	api := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPatch {
			w.WriteHeader(http.StatusBadRequest)
			_, _ = io.WriteString(w, `{"message": "admission webhook \"policy\" denied the request"}`)
		}
	})
	var warnings []string
	nodes := toPrepare(&warnings)
	err := nodes.Prepare(t.Context(), api)
	if err != nil || len(warnings) != 1 || !strings.HasPrefix(warnings[0], "could not cordon old") || !slices.Equal(nodes.Outcome.RegisteredNodes, []string{"late"}) {
		t.Errorf("got %v, the warnings %q and %+v", err, warnings, nodes.Outcome)
	}
}

func TestALateNodeWaitsForTheOldOnesFinalizers(t *testing.T) {
	deleting, cordons := true, 0
	api := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodPatch:
			cordons++
		case r.Method == http.MethodGet:
			_, _ = io.WriteString(w, `{"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z", "finalizers": ["example.com/drain"]}}`)
		case deleting:
			w.WriteHeader(http.StatusConflict)
		}
	})
	nodes := toPrepare(new([]string))
	if err := nodes.Prepare(t.Context(), api); err == nil || !strings.Contains(err.Error(), "example.com/drain") || nodes.Outcome.RegisteredNodes != nil {
		t.Fatalf("got %v and %+v; want to hear of the finalizer", err, nodes.Outcome)
	}
	deleting = false
	if err := nodes.Prepare(t.Context(), api); err != nil || cordons != 1 || !slices.Equal(nodes.Outcome.RegisteredNodes, []string{"late"}) {
		t.Errorf("got %v, %d cordons and %+v; want only the registration repeated", err, cordons, nodes.Outcome)
	}
}

func TestALateResumeLeavesTheNodesAlone(t *testing.T) {
	api := serve(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("got %s %s", r.Method, r.URL) })
	nodes := toPrepare(new([]string))
	nodes.Journal.Steps = map[string]engine.Record{runs.Uncordon: {Ended: time.Now()}}
	if err := nodes.Prepare(t.Context(), api); err != nil {
		t.Error(err)
	}
}

func TestANewMachineIsRegisteredOnlyOnceTheOldNodeIsGone(t *testing.T) {
	var requests []string
	api := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if requests = append(requests, r.Method); len(requests) == 1 {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	nodes := toPrepare(new([]string))
	nodes.Journal.Spec.Cordon, nodes.Journal.Spec.GoneNodes = nil, []runs.GoneNode{{Name: "late", UID: "old", Superseded: true}}
	first, second := nodes.Prepare(t.Context(), api), nodes.Prepare(t.Context(), api)
	if first == nil || second != nil || strings.Join(requests, " ") != "DELETE DELETE POST" {
		t.Errorf("got %v, then %v, after %v", first, second, requests)
	}
}

func TestACordonThatWasHeldUpDoesNotFollowTheUncordon(t *testing.T) {
	patches := 0
	api := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		patches++
		w.WriteHeader(http.StatusInternalServerError)
	})
	nodes := Nodes{Journal: &runs.Journal{Spec: runs.Spec{GoneNodes: []runs.GoneNode{{Name: "back"}}}}}
	first := nodes.Prepare(t.Context(), api)
	nodes.Journal.Spec.Settled = []string{"back"}
	if second := nodes.Prepare(t.Context(), api); first == nil || second != nil || patches != 1 {
		t.Errorf("got %v, then %v, after %d patches", first, second, patches)
	}
}
