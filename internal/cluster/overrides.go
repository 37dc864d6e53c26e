package cluster

import (
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// OtherEtcd lists the types that any master's API server keeps in another etcd. known is false if no API server's manifest was read.
func (f *Facts) OtherEtcd() (types kube.OtherEtcd, known bool) {
	for _, m := range f.Masters {
		manifest, found := m.Pods[staticpods.APIServer]
		var pod corev1.Pod
		if !found || yaml.Unmarshal(manifest.Text(), &pod) != nil {
			continue
		}
		known = true
		types = types.With(kube.OtherEtcdOf(pod)).With(m.OtherEtcd)
	}
	return types, known
}
