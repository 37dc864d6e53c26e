package kubeadm

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// systemDirs are mounted by static pods and belong to the operating system, or hold logs and sockets.
var systemDirs = []string{
	"/bin", "/boot", "/dev", "/lib", "/lib64", "/proc", "/run", "/sbin", "/sys", "/tmp", "/usr", "/var/log", "/var/run",
	"/etc/ca-certificates", "/etc/pki", "/etc/ssl/certs", "/var/lib/kubelet", "/var/lib/containerd", "/var/lib/containers",
	"/etc/kubernetes/tmp", engine.StateDir,
}

// configPaths returns the files and folders that a backup keeps beside the snapshot: what it takes to run this master again.
func configPaths(m *cluster.Master) []string {
	paths := slices.Concat(cluster.KubeletFiles, []string{kubeletKubeconfig, adminKubeconfig, superAdminKubeconfig, m.Kubelet.ManifestDir, cluster.ParkingDir, "/etc/kubernetes/pki", "/var/lib/kubelet/pki"})
	for _, pod := range slices.Concat(m.ControlPlane(), m.Others) {
		unwanted := slices.Concat(systemDirs, []string{m.DataDir, m.WALDir})
		for name, value := range pod.Flags() {
			file := pod.HostPath(value)
			switch {
			case file == "" || !path.IsAbs(value):
			case name == "data-dir" || name == "wal-dir":
				// A backup would take only the small files of a second etcd's data, and those would make a damaged member on a fresh host.
				unwanted = append(unwanted, file)
			case strings.HasSuffix(name, "log-path") || name == "log-file":
				// The folder may hold settings too, but those are named by flags of their own.
				unwanted = append(unwanted, path.Dir(file))
			case strings.Contains(name, "file") || strings.Contains(name, "config") || strings.HasSuffix(name, "-key") || strings.HasSuffix(name, "certificate"):
				paths = append(paths, file)
			}
		}
		for _, mount := range pod.HostPaths() {
			// A mount above a system folder, such as / or /etc, is the whole system.
			if !slices.ContainsFunc(unwanted, func(dir string) bool { return within(mount, dir) || within(dir, mount) }) {
				paths = append(paths, mount)
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// madeByKubeadm matches the files that kubeadm join brings or makes.
var madeByKubeadm = regexp.MustCompile(`^/etc/kubernetes/([^/]*\.conf|(pki|ssl)/(ca|front-proxy-(ca|client)|sa|apiserver(-kubelet-client|-etcd-client)?|etcd/(ca|server|peer))\.(crt|key|pub))$`)

// addedFiles are those that the control plane's flags name and that kubeadm join does not bring, such as the keys for encryption at rest.
func addedFiles(m *cluster.Master) (files []string) {
	for _, pod := range m.ControlPlane() {
		for name, value := range pod.Flags() {
			isInput := name != "log-file" && (strings.Contains(name, "file") || strings.Contains(name, "config"))
			if file := pod.HostPath(value); isInput && path.IsAbs(value) && file != "" && !madeByKubeadm.MatchString(file) {
				files = append(files, file)
			}
		}
	}
	slices.Sort(files)
	return slices.Compact(files)
}

// addressFiles are the files, other than manifests and certificates, that may have the master's own address.
func addressFiles(m *cluster.Master) []string {
	files := []string{cluster.KubeletFlags, cluster.KubeletConfig, kubeletKubeconfig, adminKubeconfig, superAdminKubeconfig, "/etc/default/kubelet", "/etc/sysconfig/kubelet"}
	return append(files, slices.DeleteFunc(controllerKubeconfigs(m), func(file string) bool { return file == "" })...)
}

func controllerKubeconfigs(m *cluster.Master) (files []string) {
	for _, component := range []staticpods.Component{staticpods.ControllerManager, staticpods.Scheduler} {
		files = append(files, m.Pods[component].HostPath(m.Pods[component].Flags()["kubeconfig"]))
	}
	return files
}

func within(file, dir string) bool {
	return file != "" && dir != "" && strings.HasPrefix(file+"/", strings.TrimSuffix(dir, "/")+"/")
}
