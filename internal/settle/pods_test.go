package settle

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/kube"
)

func TestPodLists(t *testing.T) {
	const (
		static  = `{"metadata": {"uid": "static", "annotations": {"kubernetes.io/config.source": "file"}}}`
		mirror  = `{"metadata": {"uid": "mirror", "annotations": {"kubernetes.io/config.mirror": "static"}}}`
		current = `{"metadata": {"uid": "restored", "annotations": {"kubernetes.io/config.source": "api"}}}`
		stale   = `{"metadata": {"uid": "later", "annotations": {"kubernetes.io/config.source": "api"}}}`
		silent  = ""
	)
	// What each kubelet answers, look after look. The last answer is repeated.
	answers := map[string][]string{
		"master-current":  {current},
		"master-churning": {stale, current},
		"master-behind":   {stale, stale, silent, current},
		"worker-slow":     {stale, stale, stale, current},
		"worker-stuck":    {stale},
		"worker-lost":     {stale, silent},
		"worker-off":      {silent},
	}
	var mutex sync.Mutex
	var hurried []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mutex.Lock()
		defer mutex.Unlock()
		switch node := strings.TrimSuffix(strings.TrimPrefix(r.URL.Path, "/api/v1/nodes/"), "/proxy/pods"); node {
		case "/api/v1/nodes":
			fmt.Fprint(w, `{"items": [{"metadata": {"name": "master-behind"}}, {"metadata": {"name": "worker-slow"}},
				{"metadata": {"name": "worker-stuck"}}, {"metadata": {"name": "worker-lost"}}, {"metadata": {"name": "worker-off"}}]}`)
		case "/api/v1/pods":
			fmt.Fprintf(w, `{"items": [%s, {"metadata": {"uid": "restored"}}]}`, mirror)
		default:
			if answers[node][0] == silent {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
			fmt.Fprintf(w, `{"items": [%s, %s]}`, static, answers[node][0])
			if len(answers[node]) > 1 {
				answers[node] = answers[node][1:]
			}
		}
	}))
	defer server.Close()
	api := kube.NewClient(server.URL, "", nil, func(ctx context.Context, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	})

	lists := PodLists{Masters: []string{"master-current", "master-churning", "master-behind"}, Interval: 20 * time.Millisecond, Limit: 2 * time.Second}
	lists.Hurry = func(_ context.Context, node string) error {
		mutex.Lock()
		defer mutex.Unlock()
		hurried = append(hurried, node)
		return nil
	}
	behind, err := lists.Await(t.Context(), api)
	if want := []string{"worker-stuck", "worker-lost"}; err != nil || !slices.Equal(behind, want) {
		t.Errorf("behind are %v (%v), want %v", behind, err, want)
	}
	if want := []string{"master-behind"}; !slices.Equal(hurried, want) {
		t.Errorf("hurried were %v, want %v", hurried, want)
	}
}
