package cluster

import (
	"cmp"
	"context"
	"path"
	"regexp"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/hostfiles"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

// The kubelet's configuration files. The kubelet does not run without the first.
const (
	KubeletConfig   = "/var/lib/kubelet/config.yaml"
	KubeletFlags    = "/var/lib/kubelet/kubeadm-flags.env"
	KubeletInstance = "/var/lib/kubelet/instance-config.yaml"
	// Kubespray points the kubelet at a configuration of its own.
	kubesprayConfig = "/etc/kubernetes/kubelet-config.yaml"
)

// KubeletFiles are the files that can set the kubelet's manifest folder and container runtime.
var KubeletFiles = []string{KubeletConfig, KubeletInstance, KubeletFlags, kubesprayConfig}

// ParkingDir holds the manifests that a run has taken away.
const ParkingDir = engine.StateDir + "/parked"

var endpointFlag = regexp.MustCompile(`--container-runtime-endpoint[= ]([^\s"']+)`)

// ManifestDirIn returns the folder of static pods that a master's files give its kubelet.
func ManifestDirIn(tree hostfiles.Tree) string {
	files := Files{}
	for _, name := range KubeletFiles {
		files[name] = tree.Data(name)
	}
	dir, _ := kubeletSettings(files)
	return dir
}

func kubeletSettings(files Files) (manifestDir, runtimeEndpoint string) {
	var config struct{ StaticPodPath, ContainerRuntimeEndpoint string }
	for _, file := range []string{KubeletConfig, kubesprayConfig, KubeletInstance} {
		later := config
		// If a file does not parse, the defaults stay. The checks report anything that is then not found.
		if yaml.Unmarshal(files[file], &later) == nil {
			config.StaticPodPath = cmp.Or(later.StaticPodPath, config.StaticPodPath)
			config.ContainerRuntimeEndpoint = cmp.Or(later.ContainerRuntimeEndpoint, config.ContainerRuntimeEndpoint)
		}
	}
	if match := endpointFlag.FindSubmatch(files[KubeletFlags]); match != nil {
		config.ContainerRuntimeEndpoint = string(match[1])
	}
	manifestDir = cmp.Or(config.StaticPodPath, "/etc/kubernetes/manifests")
	if !path.IsAbs(manifestDir) {
		manifestDir = path.Join(path.Dir(KubeletConfig), manifestDir)
	}
	return path.Clean(manifestDir), config.ContainerRuntimeEndpoint
}

// readRestartRisk leaves RestartRisk empty if it cannot tell. systemctl restart succeeds even if the kubelet then exits,
// and without a kubelet no pod can be started, for a rollback either.
func (m *Master) readRestartRisk(ctx context.Context) {
	node := m.Kubelet.Node
	out, _ := node.Run(ctx, nodes.Command{Script: scripts.Call("print_restart_risk"), Args: []string{node.Path("/")}, ReadOnly: true})
	m.RestartRisk = strings.TrimSpace(string(out))
}
