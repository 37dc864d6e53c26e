package kubeadm

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/readdress"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// controlPlane picks the four manifests out of a master's files.
func controlPlane(files []nodes.File) map[staticpods.Component]staticpods.Manifest {
	pods := map[staticpods.Component]staticpods.Manifest{}
	for _, file := range files {
		pod, err := staticpods.Parse(path.Base(file.Path), file.Data)
		if _, known := pods[pod.Component]; err == nil && pod.Component != "" && !known && pod.File[0] != '.' {
			pods[pod.Component] = pod
		}
	}
	return pods
}

var (
	// ownFile matches what kubeadm makes separately for each master.
	ownFile = regexp.MustCompile(`/(apiserver|apiserver-kubelet-client|apiserver-etcd-client|front-proxy-client|etcd/(server|peer|healthcheck-client))\.(crt|key)$|^/etc/kubernetes/[^/]*\.conf$`)
	// ownSetting matches the kubelet's settings that belong to one machine.
	ownSetting = regexp.MustCompile(`--provider-id[= ][^\s"']+|(?m)^providerID:.*$`)
	nameFlag   = regexp.MustCompile(`--hostname-override[= ][^\s"']+`)
)

// sibling is a master whose files are not in the backup. It is made with another master's files as the template.
type sibling struct {
	// Files are the CAs, keys and settings that all masters share.
	Files []nodes.File
	// Config is for kubeadm, which makes the rest.
	Config []byte
}

// newSibling takes a covered master's files, and the ClusterConfiguration that the cluster kept.
func newSibling(model []nodes.File, clusterConfig, name, address string) (sibling, error) {
	pods := controlPlane(model)
	api, etcd := pods[staticpods.APIServer], pods[staticpods.Etcd]
	var header struct{ APIVersion string }
	switch {
	case len(pods) < len(staticpods.Components()):
		return sibling{}, errors.New("that master does not run all four control plane pods")
	case yaml.Unmarshal([]byte(clusterConfig), &header) != nil || !strings.HasPrefix(header.APIVersion, "kubeadm.k8s.io/"):
		return sibling{}, errors.New("the ConfigMap kubeadm-config cannot be read from the backup")
	}
	for _, ca := range []string{api.HostPath(api.Flags()["client-ca-file"]), etcd.HostPath(etcd.Flags()["peer-trusted-ca-file"])} {
		if key := strings.TrimSuffix(ca, ".crt") + ".key"; !slices.ContainsFunc(model, func(f nodes.File) bool { return f.Path == key }) {
			return sibling{}, fmt.Errorf("that master's files lack the CA key %s", key)
		}
	}
	var s sibling
	var mounts []string
	for _, pod := range pods {
		mounts = append(mounts, pod.HostPaths()...)
	}
	for _, file := range model {
		mounted := slices.ContainsFunc(mounts, func(dir string) bool { return strings.HasPrefix(file.Path+"/", dir+"/") })
		if path.Dir(file.Path) == path.Dir(cluster.KubeletConfig) {
			text := readdress.Move{From: api.Flags()["advertise-address"], To: address}.In(ownSetting.ReplaceAllString(string(file.Data), ""))
			file.Data = []byte(nameFlag.ReplaceAllLiteralString(text, "--hostname-override="+name))
		} else if !mounted || ownFile.MatchString(file.Path) || path.Dir(file.Path) == manifestDir {
			continue
		}
		s.Files = append(s.Files, file)
	}
	port, _ := strconv.Atoi(api.Flags()["secure-port"])
	init, err := yaml.Marshal(map[string]any{
		"apiVersion": header.APIVersion, "kind": "InitConfiguration",
		"localAPIEndpoint": map[string]any{"advertiseAddress": address, "bindPort": cmp.Or(port, 6443)},
		"nodeRegistration": map[string]any{"name": name},
	})
	s.Config = fmt.Appendf(init, "---\n%s\n", clusterConfig)
	return s, err
}
