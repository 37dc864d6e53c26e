package scenarios

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
	"github.com/etcd-restore/etcd-restore/internal/checks"
)

func (s *scene) call(method, path string, in any) {
	s.t.Helper()
	s.eventually(func(ctx context.Context) error { return s.API(ctx, method, path, in, nil) })
}

// node returns nil if there is none of that name.
func (s *scene) node(name string) (node *corev1.Node) {
	s.eventually(func(ctx context.Context) error {
		if err := s.API(ctx, http.MethodGet, "/api/v1/nodes/"+name, nil, &node); !apierrors.IsNotFound(err) {
			return err
		}
		return nil
	})
	return node
}

func worker(name, podNetwork string) corev1.Node {
	return corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"pool": "gpu"}},
		Spec:       corev1.NodeSpec{PodCIDR: podNetwork, Taints: []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}},
	}
}

func TestNodesFollowTheMachines(t *testing.T) {
	const formerServer = "/registry/masterleases/192.0.2.9"
	for _, source := range []string{"API", "disk"} {
		t.Run("from the "+source, func(t *testing.T) {
			s := newScene(t, sandbox.Options{Masters: 1})
			master := s.Nodes[0]
			s.call(http.MethodPost, "/api/v1/nodes", worker("old", "10.244.1.0/24"))
			_, err := master.Etcd().Put(t.Context(), formerServer, "a key that has lost its lease")
			s.check(err)
			s.backedUp = s.original
			s.takeBackup()
			s.call(http.MethodDelete, "/api/v1/nodes/old", nil)
			s.call(http.MethodPost, "/api/v1/nodes", worker("late", "10.244.1.0/24"))
			if source == "disk" {
				s.stopEveryMember()
				s.fixWhenParked(nil)
			}
			s.restore(0)
			s.wantData(s.backedUp)
			if late := s.node("late"); late == nil || late.Labels["pool"] != "gpu" || late.Spec.PodCIDR != "10.244.1.0/24" || len(late.Spec.Taints) != 1 || s.node("old") != nil {
				t.Errorf("the late Node is %+v, and the old one %+v", late, s.node("old"))
			}
			if found, err := master.Etcd().Get(t.Context(), formerServer); err != nil || found.Count > 0 {
				t.Errorf("the former API server is still listed: %v", err)
			}
		})
	}
}

func TestClusterAPIMustBePaused(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	node := worker("late", "")
	node.Annotations = map[string]string{"cluster.x-k8s.io/cluster-name": "shop", "cluster.x-k8s.io/cluster-namespace": "fleet"}
	s.call(http.MethodPost, "/api/v1/nodes", node)
	s.wantText(s.wantFinding(s.wantFault(checks.ClusterAPI, ""), "fault cluster-api"), "kubectl -n fleet patch clusters.cluster.x-k8s.io shop")
	if late := s.json(0, s.restoreArgs("--waive", checks.ClusterAPI)...).LateNodes; !slices.Equal(late, []string{"late"}) || s.node("late") == nil {
		t.Errorf("the plan has the late Nodes %v", late)
	}
}

func TestDoneNeedsTheSharedAddressAndTheKubelets(t *testing.T) {
	for check, file := range map[string]string{checks.SharedAddress: "/etc/kubernetes/admin.conf", checks.Kubelet: "/etc/kubernetes/kubelet.conf"} {
		t.Run(check, func(t *testing.T) {
			s := newScene(t, sandbox.Options{Masters: 1})
			s.edit(s.Nodes[0], file, `(server: https://.*:)\d+`, "${1}1")
			d := s.json(5, s.restoreArgs("--kubelet-timeout", "2s")...)
			s.wantFailedAt(d, "verify", "--waive "+check)
			if check == checks.SharedAddress {
				s.wantWarning(d, check, "")
			}
			s.runVerb(5, "resume", "--kubelet-timeout", "1s")
			s.runVerb(0, "resume", "--kubelet-timeout", "1s", "--waive", check)
			if data, err := s.Nodes[0].Data(t.Context()); err != nil || !maps.Equal(data, s.backedUp) {
				t.Errorf("the data is %v: %v", data, err)
			}
		})
	}
}

// The data of a restore that has not got to the Nodes shows the machines of the backup's time, and not those of today.
func TestNodesAfterAnUnfinishedRestore(t *testing.T) {
	for _, next := range []string{"rollback", "restore"} {
		t.Run(next, func(t *testing.T) {
			s := newScene(t, sandbox.Options{Masters: 1})
			s.call(http.MethodPost, "/api/v1/nodes", worker("old", "10.244.1.0/24"))
			s.takeBackup()
			s.call(http.MethodDelete, "/api/v1/nodes/old", nil)
			s.call(http.MethodPost, "/api/v1/nodes", worker("late", "10.244.1.0/24"))
			s.crashRestore(after, "start-api")
			if next == "rollback" {
				s.runVerb(0, "rollback")
			} else {
				s.restore(0, "--waive", checks.UnfinishedRun)
			}
			if s.node("late") == nil || s.node("old") != nil {
				t.Errorf("the late Node is %+v, and the old one %+v", s.node("late"), s.node("old"))
			}
		})
	}
}
