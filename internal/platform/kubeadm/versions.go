package kubeadm

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/script"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

//go:embed kubeadm.sh
var scripts script.File

// kubeletSkew is how many minor versions a kubelet may be behind its API server. It may never be ahead.
const kubeletSkew = 3

// kubeletFits is true if either version is unknown.
func kubeletFits(kubelet, api string) bool {
	ours, err := version.ParseGeneric(kubelet)
	theirs, otherErr := version.ParseGeneric(api)
	return err != nil || otherErr != nil || ours.Minor() <= theirs.Minor() && ours.Minor()+kubeletSkew >= theirs.Minor()
}

func installHint(api string) outcome.Hint {
	return outcome.Hintf("first install the package kubelet in version %s there, and restart the kubelet; install kubeadm in that version too, for the next upgrade", api)
}

// checkKubelet checks that a host's kubelet is installed, and can work with an API server of the given version.
func checkKubelet(ctx context.Context, node *nodes.Node, name, api string, findings *checks.Findings) error {
	out, err := node.Run(ctx, nodes.Command{Script: scripts.Call("print_kubelet_version"), ReadOnly: true})
	if err != nil {
		return fmt.Errorf("%s: kubelet --version: %w", name, err)
	}
	switch installed := strings.TrimPrefix(strings.TrimSpace(string(out)), "Kubernetes "); {
	case installed == "":
		findings.Fault(checks.KubeletVersion, name, outcome.Hintf("install the container runtime, crictl, and the packages kubelet and kubeadm %s", api), "the kubelet is not installed, or is not on root's PATH")
	case !kubeletFits(installed, api):
		findings.Fault(checks.KubeletVersion, name, installHint(api), "the kubelet has version %.40s, which does not work with the API server's %s", installed, api)
	}
	return nil
}

// checkWorkers goes by what their Nodes say, since no run logs in to a worker.
func checkWorkers(live []objects.Node, facts *cluster.Facts, api string, findings *checks.Findings) {
	var names []string
	for _, node := range live {
		isMaster := slices.ContainsFunc(facts.Masters, func(m *cluster.Master) bool { return m.Kubelet.NodeName == node.Name })
		if !isMaster && !node.Silent && !kubeletFits(kube.ImageVersion(":"+node.KubeletVersion), api) {
			names = append(names, node.Name)
		}
	}
	if len(names) > 0 {
		findings.Fault(checks.KubeletVersion, "", installHint(api), "the kubelets on %.300s do not work with the API server's version %s", strings.Join(names, ", "), api)
	}
}

// checkImages reports whether a master has all of the images. A pull in the middle of the outage may take long, or fail.
func checkImages(ctx context.Context, m *cluster.Master, images []string, findings *checks.Findings) error {
	args := append([]string{m.Kubelet.RuntimeEndpoint}, images...)
	out, err := m.Kubelet.Node.Run(ctx, nodes.Command{Script: scripts.Call("print_missing_images"), Args: args, ReadOnly: true})
	if err != nil {
		return fmt.Errorf("%s: look for images: %w", m.Name, err)
	}
	missing := slices.DeleteFunc(slices.Clone(images), func(image string) bool { return !slices.Contains(strings.Fields(string(out)), image) })
	if len(missing) == 0 {
		return nil
	}
	var pulls []string
	for _, image := range missing {
		pulls = append(pulls, "sudo crictl pull "+shell.Quote(image))
	}
	findings.Fault(checks.Images, m.Name, outcome.Hintf("first pull them, on each of those masters: %s", outcome.Command("%s", strings.Join(pulls, " && "))),
		"the manifests that are to be put back need images that the master lacks: %s", strings.Join(missing, ", "))
	return nil
}
