// Package masterfiles knows the files of a kubeadm master: which ones it needs, and how to make another master's from them.
// It does no I/O.
package masterfiles

import (
	"path"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/hostfiles"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Where kubeadm keeps things that no manifest names.
const (
	KubeletKubeconfig    = "/etc/kubernetes/kubelet.conf"
	AdminKubeconfig      = "/etc/kubernetes/admin.conf"
	SuperAdminKubeconfig = "/etc/kubernetes/super-admin.conf"
	kubeletPKI           = "/var/lib/kubelet/pki"
	KubeletCertificate   = kubeletPKI + "/kubelet-client-current.pem"
	defaultCA            = "/etc/kubernetes/pki/ca.crt"
)

// Master is one master's files.
type Master struct {
	hostfiles.Tree
	ManifestDir string
	// Pods are the four control plane pods, and Others the other static pods.
	Pods   map[staticpods.Component]staticpods.Manifest
	Others []staticpods.Manifest
}

// Parse finds the static pods among a master's files. Of two that define one pod it takes the first, as a survey does.
func Parse(tree hostfiles.Tree) Master {
	m := Master{Tree: tree, ManifestDir: cluster.ManifestDirIn(tree), Pods: map[staticpods.Component]staticpods.Manifest{}}
	manifests, _ := staticpods.Kubelet{ParkingDir: cluster.ParkingDir}.Among(tree.Read(1, m.ManifestDir, cluster.ParkingDir))
	for i, pod := range manifests {
		switch {
		case slices.IndexFunc(manifests, pod.SamePod) < i:
		case pod.Component == "":
			m.Others = append(m.Others, pod)
		default:
			m.Pods[pod.Component] = pod.WithConfig(tree.Data(pod.ConfigFile()))
		}
	}
	return m
}

// ControlPlane returns the control plane's pods, in the order in which they start.
func (m Master) ControlPlane() []staticpods.Manifest {
	return (&cluster.Master{Pods: m.Pods}).ControlPlane()
}

// PathOf says where a manifest is.
func (m Master) PathOf(pod staticpods.Manifest) string {
	if pod.Parked {
		return path.Join(cluster.ParkingDir, pod.File)
	}
	return path.Join(m.ManifestDir, pod.File)
}

// file returns the path on the host that a flag of a control plane pod names, or "".
func (m Master) file(component staticpods.Component, flag string) string {
	return m.Pods[component].HostPath(m.Pods[component].Flags()[flag])
}

func (m Master) runs(component staticpods.Component) bool {
	_, found := m.Pods[component]
	return found
}

// SharedAddress is the HOST:PORT at which the master's administrator finds the API, or "".
func (m Master) SharedAddress() string {
	server, _ := cluster.Files{AdminKubeconfig: m.Data(AdminKubeconfig)}.Kubeconfig(AdminKubeconfig)
	return cluster.HostPort(server)
}

// Uses reports whether a pod's manifest or one of its mounts is, or holds, a file.
func (m Master) Uses(pod staticpods.Manifest, file string) bool {
	return slices.ContainsFunc(append(configMounts(pod), m.PathOf(pod)), func(mount string) bool { return hostfiles.Within(file, m.Resolve(mount)) })
}
