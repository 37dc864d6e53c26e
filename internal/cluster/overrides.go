package cluster

import (
	"strings"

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
		types = types.With(kube.OtherEtcdOf(pod))
		if m.OpenShift != nil {
			types = types.With(m.otherEtcdOnOpenShift())
		}
	}
	return types, known
}

// OpenShift's API server takes its flags from a file of its revision.
func (m *Master) otherEtcdOnOpenShift() kube.OtherEtcd {
	revision := m.OpenShift.Resources[staticpods.APIServer]
	var config struct{ APIServerArguments map[string][]string }
	_ = yaml.Unmarshal(revision.Files["configmaps/config/config.yaml"].Data, &config) // The checks report a revision that lacks its files.
	overrides := strings.Join(config.APIServerArguments["etcd-servers-overrides"], ",")
	return kube.ParseOverrides(revision.EtcdServers(), splitList(overrides))
}
