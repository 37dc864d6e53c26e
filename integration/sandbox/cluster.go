package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"

	clientv3 "go.etcd.io/etcd/client/v3"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/etcd-restore/etcd-restore/integration/sandbox/internal/apiserver"
)

const dataPath = "/api/v1/namespaces/default/configmaps"

// Etcd returns a client for this node's member alone. It survives restarts and
// restores, and the sandbox closes it.
func (n *Node) Etcd() *clientv3.Client { return n.etcd }

// Redial makes Etcd use the certificates that the node has now. It must not run beside other uses of the node.
func (n *Node) Redial() (err error) {
	if n.etcd != nil {
		_ = n.etcd.Close() // reports only that it was cancelled
	}
	n.etcd, err = dialEtcd(n.ClientURL(), n.peerFiles())
	return err
}

func (n *Node) peerFiles() tlsFiles {
	dir := n.Path(pkiDir + "/etcd")
	return tlsFiles{dir + "/ca.crt", dir + "/peer.crt", dir + "/peer.key"}
}

// API makes one request as the administrator, at the address that keepalived
// holds. in and out are JSON bodies, or nil; a PATCH is a merge patch. A refusal
// wraps a StatusError of k8s.io/apimachinery/pkg/api/errors.
func (s *Sandbox) API(ctx context.Context, method, path string, in, out any) error {
	return s.admin.do(ctx, method, path, in, out)
}

// Put keeps a value in the ConfigMap default/name, retrying until the API takes it.
func (s *Sandbox) Put(ctx context.Context, name, value string) error {
	object := corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"value": value}}
	return Eventually(ctx, func(ctx context.Context) error {
		err := s.API(ctx, http.MethodPost, dataPath, object, nil)
		if apierrors.IsAlreadyExists(err) {
			return s.API(ctx, http.MethodPut, dataPath+"/"+name, object, nil)
		}
		return err
	})
}

// Data returns what Put has stored, by name, from this node's own member. It
// waits for the member to have a quorum.
func (n *Node) Data(ctx context.Context) (map[string]string, error) {
	var found *clientv3.GetResponse
	err := Eventually(ctx, func(ctx context.Context) (err error) {
		found, err = n.etcd.Get(ctx, cmp.Or(n.sandbox.options.EtcdPrefix, defaultPrefix)+"/configmaps/default/", clientv3.WithPrefix())
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read from %s: %w", n.Name, err)
	}
	data := map[string]string{}
	for _, kv := range found.Kvs {
		var object corev1.ConfigMap
		if err := apiserver.Decode(kv.Value, &object); err != nil {
			return nil, fmt.Errorf("%s: %w", kv.Key, err)
		}
		if value, ok := object.Data["value"]; ok {
			data[object.Name] = value
		}
	}
	return data, nil
}

// Cordon marks the node unschedulable.
func (n *Node) Cordon(ctx context.Context) error {
	patch := map[string]any{"spec": map[string]any{"unschedulable": true}}
	return Eventually(ctx, func(ctx context.Context) error {
		return n.sandbox.API(ctx, http.MethodPatch, "/api/v1/nodes/"+n.Name, patch, nil)
	})
}

// Cordoned reports whether the node is unschedulable.
func (n *Node) Cordoned(ctx context.Context) (bool, error) {
	var object corev1.Node
	err := Eventually(ctx, func(ctx context.Context) error {
		return n.sandbox.API(ctx, http.MethodGet, "/api/v1/nodes/"+n.Name, nil, &object)
	})
	return object.Spec.Unschedulable, err
}

// DestroyData kills the node's etcd and deletes its data. The kubelet restarts
// it, with a real master's results: master-0 founds an empty cluster of its
// own, and the others crash again and again. To keep it down, stop the kubelet first.
func (n *Node) DestroyData() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.destroyData()
}

func (n *Node) destroyData() error {
	n.kill(Etcd)
	return errors.Join(os.RemoveAll(n.MemberDir()), os.RemoveAll(n.Path(walDir)))
}

// DestroyData does so on every node, with all members dead before any restarts.
func (s *Sandbox) DestroyData() error {
	var err error
	for _, n := range s.Nodes {
		n.mu.Lock()
		defer n.mu.Unlock()
		err = errors.Join(err, n.destroyData())
	}
	return err
}

// MemberDir is the path on this machine of the member folder that the node's etcd uses.
func (n *Node) MemberDir() string { return n.Path(n.sandbox.options.DataDir + "/member") }

// ClusterID returns etcd's cluster ID, or an error unless every node's member
// has a quorum and they form one cluster with no other members.
func (s *Sandbox) ClusterID(ctx context.Context) (uint64, error) {
	var id uint64
	for i, n := range s.Nodes {
		list, err := n.etcd.MemberList(ctx)
		switch {
		case err != nil:
			return 0, fmt.Errorf("etcd on %s: %w", n.Name, err)
		case len(list.Members) != len(s.Nodes):
			return 0, fmt.Errorf("etcd on %s has %d members, not %d", n.Name, len(list.Members), len(s.Nodes))
		case i > 0 && list.Header.ClusterId != id:
			return 0, fmt.Errorf("etcd on %s is in cluster %x, not %x", n.Name, list.Header.ClusterId, id)
		}
		id = list.Header.ClusterId
	}
	return id, nil
}

// WaitReady waits until every node runs its five pods, etcd is one cluster, every
// API server is ready, and the kubelets' and leaders' Leases are held.
func (s *Sandbox) WaitReady(ctx context.Context) error {
	for _, n := range s.Nodes {
		if err := Eventually(ctx, n.checkReady); err != nil {
			return fmt.Errorf("%s: %w", n.Name, err)
		}
	}
	if err := Eventually(ctx, func(ctx context.Context) error { _, err := s.ClusterID(ctx); return err }); err != nil {
		return err
	}
	return Eventually(ctx, func(ctx context.Context) error {
		return errors.Join(s.checkHeld(ctx, "kube-system", ControllerManager), s.checkHeld(ctx, "kube-system", Scheduler))
	})
}

func (n *Node) checkReady(ctx context.Context) error {
	s, running := n.sandbox, n.Running()
	for _, name := range []string{Etcd, APIServer, ControllerManager, Scheduler, Keepalived} {
		if running[name] == "" {
			return fmt.Errorf("%s is not running", name)
		}
	}
	if err := s.admin.at(n.address(n.Ports.API)).do(ctx, http.MethodGet, "/readyz", nil, nil); err != nil {
		return err
	}
	return s.checkHeld(ctx, "kube-node-lease", n.Name)
}

func (s *Sandbox) checkHeld(ctx context.Context, namespace, name string) error {
	var lease coordinationv1.Lease
	if err := s.API(ctx, http.MethodGet, leasesPath(namespace)+"/"+name, nil, &lease); err != nil {
		return err
	}
	if !held(lease.Spec) {
		return fmt.Errorf("nobody holds the Lease %s/%s", namespace, name)
	}
	return nil
}
