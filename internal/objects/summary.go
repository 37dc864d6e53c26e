// Package objects finds, decodes and compares the Kubernetes objects in a snapshot.
package objects

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/etcd-restore/etcd-restore/internal/distros"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/ocp"
	"github.com/etcd-restore/etcd-restore/internal/plainkeys"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// Summary is what a snapshot holds, in Kubernetes' terms.
type Summary struct {
	Keyspace Keyspace
	Identity kube.Identity
	// ClusterName is what the installer was told, or its default.
	ClusterName       string
	KubernetesVersion string
	// APIServerImages are those of the API servers' mirror pods.
	APIServerImages []string
	APIServers      kube.APIServers
	OpenShift       ocp.State
	Needs           Needs
	// KubeletConfig is the KubeletConfiguration that kubeadm keeps in the cluster.
	KubeletConfig string
	// LastSeen is the newest renewal of any lease, which dates a snapshot to within seconds.
	LastSeen time.Time
	Nodes    []Node
	// UnreadNodes counts the Node objects that could not be decoded, as when they are encrypted through KMS.
	UnreadNodes int
	// Counts is the number of objects of each type.
	Counts map[string]int
	// PlainKeys counts the keys that are no Kubernetes cluster's.
	PlainKeys plainkeys.Census
	// Lasting counts the keys that stay until someone deletes them, unlike Events and leases.
	Lasting int64
	// Samples has one value for each type and encryption key, and one for each type with values that are not encrypted.
	Samples []kube.Sample
	// Secrets names, as NAMESPACE/NAME, one Secret for each encryption key, and one that is not encrypted.
	Secrets []string
	// sealedByOpenShift is true if OpenShift's own API servers have encrypted something.
	sealedByOpenShift bool
	// locked has the samples that could not be decrypted.
	locked []kube.Sealed
}

// Summarize reads every live key, and decrypts what it has the encryption keys for. It finds the prefix from the data.
// wanted, which may be empty, only chooses among several clusters.
func Summarize(ctx context.Context, file *snapshot.File, keys kube.Keyring, wanted kube.Prefix) (Summary, error) {
	// The keys are in no order, so the prefix is known only at the end. Guessing it saves most data a second pass.
	var finder keyspaceFinder
	s := newSummarizer(Keyspace{Prefix: cmp.Or(wanted, kube.DefaultPrefix)}, keys)
	err := file.EachPair(ctx, func(pair snapshot.Pair) error {
		key := string(pair.Key)
		finder.add(key, pair.Value)
		s.addAny(key, pair)
		return nil
	})
	if space := finder.keyspace(wanted); err == nil && !slices.Equal(space.All(), s.Keyspace.All()) {
		s = newSummarizer(space, keys)
		err = file.EachPair(ctx, func(pair snapshot.Pair) error {
			s.addAny(string(pair.Key), pair)
			return nil
		})
	}
	s.KubernetesVersion = cmp.Or(s.KubernetesVersion, s.kubeletVersion)
	s.ClusterName = cmp.Or(s.OpenShift.ClusterName, s.ClusterName)
	slices.SortFunc(s.Nodes, func(a, b Node) int { return strings.Compare(a.Name, b.Name) })
	s.Samples, s.locked = s.sampler.list()
	s.Secrets = slices.Sorted(maps.Values(s.secrets))
	return s.Summary, err
}

type summarizer struct {
	Summary
	kubeletVersion string
	sampler        sampler
	secrets        map[string]string
}

func newSummarizer(space Keyspace, keys kube.Keyring) *summarizer {
	needs := Needs{Tokens: map[string]int{}, APIAddresses: map[string]string{}}
	return &summarizer{Summary: Summary{Keyspace: space, Counts: map[string]int{}, PlainKeys: plainkeys.Census{}, Needs: needs}, sampler: newSampler(space, keys), secrets: map[string]string{}}
}

// addAny takes Kubernetes' keys and others. A plain key with a lease comes and goes with its client, so it does not last.
func (s *summarizer) addAny(key string, pair snapshot.Pair) {
	if cluster, _ := s.Keyspace.locate(key); cluster != "" {
		s.add(key, pair.Value)
		return
	}
	if key != kube.CompactionKey {
		s.PlainKeys.Add(key)
	}
	if pair.Lease == 0 {
		s.Lasting++
	}
}

func (s *summarizer) add(key string, value []byte) {
	sealed, isSealed := kube.ParseSealed(key, value)
	value = s.sampler.open(key, value)
	s.APIServers.Add(s.Keyspace.Prefix, key, value)
	s.Needs.add(s.Keyspace, key, value)
	if s.Keyspace.isLasting(key, value) {
		s.Lasting++
	}
	kind, name := s.Keyspace.split(key)
	if kind == "" {
		return
	}
	s.Counts[kind]++
	s.OpenShift.Add(key, value)
	if s.Keyspace.isOpenShiftOwn(key) {
		s.sealedByOpenShift = s.sealedByOpenShift || isSealed
		return
	}
	switch {
	case kind == "secrets":
		if known := s.secrets[sealed.KeyName()]; known == "" || name < known {
			s.secrets[sealed.KeyName()] = name
		}
	case kind == "nodes":
		s.addNode(value)
	case kind == "namespaces" && name == "kube-system":
		s.Identity.UID = kube.NamespaceUID(value)
	case kind == "configmaps" && name == "kube-system/kube-root-ca.crt":
		var bundle corev1.ConfigMap
		if kube.Decode(value, &bundle) == nil {
			s.Identity.CAFingerprint = kube.Fingerprint([]byte(bundle.Data["ca.crt"]))
		}
	case kind == "configmaps" && name == "kube-system/kubelet-config":
		var config corev1.ConfigMap
		if kube.Decode(value, &config) == nil {
			s.KubeletConfig = config.Data["kubelet"]
		}
	case kind == "configmaps" && name == "kube-system/kubeadm-config":
		var config corev1.ConfigMap
		var cluster struct{ ClusterName string }
		if kube.Decode(value, &config) == nil && yaml.Unmarshal([]byte(config.Data["ClusterConfiguration"]), &cluster) == nil {
			s.ClusterName = cluster.ClusterName
		}
	case kind == "pods" && (strings.HasPrefix(name, "kube-system/kube-apiserver-") || strings.HasPrefix(name, "openshift-kube-apiserver/kube-apiserver-")):
		var pod corev1.Pod
		if kube.Decode(value, &pod) == nil && len(pod.Spec.Containers) > 0 && pod.Spec.Containers[0].Name == "kube-apiserver" {
			s.APIServerImages = append(s.APIServerImages, pod.Spec.Containers[0].Image)
			s.KubernetesVersion = kube.LaterVersion(s.KubernetesVersion, kube.ImageVersion(pod.Spec.Containers[0].Image))
		}
	case kind == "leases" && strings.HasPrefix(name, "kube-"):
		var lease coordinationv1.Lease
		if kube.Decode(value, &lease) == nil && lease.Spec.RenewTime != nil && lease.Spec.RenewTime.After(s.LastSeen) {
			s.LastSeen = lease.Spec.RenewTime.UTC()
		}
	}
}

func (s *summarizer) addNode(value []byte) {
	var node corev1.Node
	if kube.Decode(value, &node) != nil {
		s.UnreadNodes++
		return
	}
	described := NodeOf(node)
	s.Nodes = append(s.Nodes, described)
	if described.Master {
		s.kubeletVersion = kube.LaterVersion(s.kubeletVersion, kube.ImageVersion(":"+node.Status.NodeInfo.KubeletVersion))
	}
}

// Unsupported says why the data's cluster cannot be restored through its masters, and what to do instead. problem is "" if it can.
func (s Summary) Unsupported() (problem, hint string) {
	if problem, hint = s.Distro().Unsupported(); problem != "" {
		return problem, hint
	}
	return ocp.Unsupported(s.OpenShift.Topology)
}

// Distro is zero unless the data's Nodes show a distribution that manages etcd itself.
func (s Summary) Distro() distros.Distro {
	var reports []string
	for _, node := range s.Nodes {
		reports = append(reports, node.KubeletVersion+" "+node.System)
	}
	return distros.OfNodes(reports)
}
