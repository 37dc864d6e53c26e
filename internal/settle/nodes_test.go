package settle

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

func serve(t *testing.T, handler http.HandlerFunc) *kube.Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return kube.NewClient(server.URL, "", nil, func(ctx context.Context, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	})
}

func TestUnreportedHasLateNodesAndNoMasterThatIsLeftOut(t *testing.T) {
	api := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"items": [{"metadata": {"name": "master-2"}}, {"metadata": {"name": "worker"}}]}`)
	})
	nodes := Nodes{Journal: &runs.Journal{}, LeftOut: []snapshot.Member{{Name: "master-2"}}, Outcome: &Outcome{}}
	nodes.Journal.Spec.LateNodes = []corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "late"}}}
	if err := nodes.readHeartbeats(t.Context(), api); err != nil || !slices.Equal(nodes.Outcome.Unreported, []string{"worker", "late"}) {
		t.Errorf("got %v, %v; want the two workers", nodes.Outcome.Unreported, err)
	}
}
