package sandbox

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"time"

	"go.etcd.io/etcd/api/v3/version"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/etcd-restore/etcd-restore/integration/sandbox/internal/apiserver"
)

// found boots the nodes for the first time and fills the cluster.
func (s *Sandbox) found(ctx context.Context) (err error) {
	if s.admin, err = s.Nodes[0].loadKubeconfig(s.Nodes[0].Path("/etc/kubernetes/admin.conf")); err != nil {
		return err
	}
	// Joining one by one, as kubeadm does, takes etcd five seconds a member. So
	// the first start overrides the manifests with the whole list.
	args := []string{"--initial-cluster=" + initialCluster(s.Nodes), "--initial-cluster-state=new"}
	for _, n := range s.Nodes {
		n.setFoundingArgs(args)
		defer n.setFoundingArgs(nil)
		if err := n.firstBoot(ctx); err != nil {
			return fmt.Errorf("%s: %w", n.Name, err)
		}
	}
	for _, n := range s.Spares {
		if n.etcd, err = dialEtcd(n.ClientURL(), s.Nodes[0].peerFiles()); err != nil {
			return err
		}
		if err := n.Boot(); err != nil {
			return err
		}
	}
	if err := Eventually(ctx, s.checkVersionAgreed); err != nil {
		return err
	}
	if err := s.seed(ctx); err != nil {
		return err
	}
	return s.WaitReady(ctx)
}

func (n *Node) setFoundingArgs(args []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.foundingArgs = args
}

// firstBoot returns once the node's member answers its peers. The next member
// would lose a second on one that listens but does not yet answer.
func (n *Node) firstBoot(ctx context.Context) error {
	secure, err := n.peerFiles().load()
	if err != nil {
		return err
	}
	n.peer = newAPIClient(n.PeerURL(), secure)
	if err := n.Redial(); err != nil {
		return err
	}
	if err := n.Boot(); err != nil {
		return err
	}
	return Eventually(ctx, func(ctx context.Context) error {
		return n.peer.do(ctx, http.MethodGet, "/version", nil, nil)
	})
}

// checkVersionAgreed makes sure that a snapshot taken at once has a version, like
// any from a real cluster. A leader elected before the last member was up would
// ask again only in four seconds; a new leader asks at once.
func (s *Sandbox) checkVersionAgreed(ctx context.Context) error {
	var leader *Node
	var follower uint64
	var disagreement error
	for _, n := range s.Nodes {
		status, err := n.etcd.Status(ctx, n.ClientURL())
		if err != nil {
			return err
		}
		if status.Leader == status.Header.MemberId {
			leader = n
		} else {
			follower = status.Header.MemberId
		}
		var v version.Versions
		switch err := n.peer.do(ctx, http.MethodGet, "/version", nil, &v); {
		case err != nil:
			return err
		case v.Cluster == "not_decided":
			return fmt.Errorf("%s has no cluster version yet", n.Name)
		case version.Cluster(v.Cluster) != version.Cluster(v.Server):
			disagreement = fmt.Errorf("%s has the cluster version %s", n.Name, v.Cluster)
		}
	}
	if disagreement != nil && leader != nil && follower != 0 {
		if _, err := leader.etcd.MoveLeader(ctx, follower); err != nil {
			return err
		}
		sleep(ctx, 100*time.Millisecond)
	}
	return disagreement
}

// seed adds what kubeadm and the controllers leave in a new cluster.
func (s *Sandbox) seed(ctx context.Context) error {
	ca, err := os.ReadFile(s.Nodes[0].Path(pkiDir + "/ca.crt"))
	if err != nil {
		return err
	}
	type seed struct {
		path   string
		object any
	}
	var seeds []seed
	for _, name := range []string{"kube-system", "kube-node-lease", "default"} {
		seeds = append(seeds,
			seed{"/api/v1/namespaces", corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}},
			seed{"/api/v1/namespaces/" + name + "/configmaps", corev1.ConfigMap{
				ObjectMeta: metav1.ObjectMeta{Name: "kube-root-ca.crt"},
				Data:       map[string]string{"ca.crt": string(ca)},
			}})
	}
	seeds = append(seeds, seed{"/api/v1/namespaces/kube-system/secrets", corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "sandbox"},
		Type:       corev1.SecretTypeOpaque,
		Data:       map[string][]byte{"password": []byte(SecretValue)},
	}})
	seeds = append(seeds, seed{"/api/v1/namespaces/kube-system/configmaps", corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "kubeadm-config"},
		Data:       map[string]string{"ClusterConfiguration": "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n"},
	}})
	for _, n := range s.Nodes {
		seeds = append(seeds, seed{"/api/v1/nodes", n.object()})
	}
	for _, seed := range seeds {
		err := Eventually(ctx, func(ctx context.Context) error {
			if err := s.API(ctx, http.MethodPost, seed.path, seed.object, nil); !apierrors.IsAlreadyExists(err) {
				return err
			}
			return nil // an earlier attempt lost its reply
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// SecretValue is the password in the Secret kube-system/sandbox. It should never
// appear in the product's output.
const SecretValue = "correct-horse-battery-staple"

func (n *Node) object() corev1.Node {
	const role = "node-role.kubernetes.io/control-plane"
	return corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: map[string]string{role: "", corev1.LabelHostname: n.Name}},
		Spec:       corev1.NodeSpec{Taints: []corev1.Taint{{Key: role, Effect: corev1.TaintEffectNoSchedule}}},
		Status: corev1.NodeStatus{
			Addresses: []corev1.NodeAddress{
				{Type: corev1.NodeInternalIP, Address: n.IP},
				{Type: corev1.NodeHostName, Address: n.Name},
			},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			NodeInfo:   corev1.NodeSystemInfo{KubeletVersion: apiserver.Version},
		},
	}
}
