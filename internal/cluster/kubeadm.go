package cluster

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Where kubeadm keeps things that no manifest names.
const (
	kubeletConfig   = "/var/lib/kubelet/config.yaml"
	kubeletInstance = "/var/lib/kubelet/instance-config.yaml"
	kubeletFlags    = "/var/lib/kubelet/kubeadm-flags.env"
	kubeletLogin    = "/etc/kubernetes/kubelet.conf"
	adminLogin      = "/etc/kubernetes/admin.conf"
	superAdminLogin = "/etc/kubernetes/super-admin.conf"
	// An external etcd's host has no kubeconfig, so this is what tells it from a blank one.
	etcdPeerCert = "/etc/kubernetes/pki/etcd/peer.crt"
	// Kubespray runs kubeadm, and points the kubelet at a configuration of its own.
	kubesprayConfig = "/etc/kubernetes/kubelet-config.yaml"
)

// ParkingDir holds the manifests that a run has taken away.
const ParkingDir = engine.StateDir + "/parked"

var startingPoints = []string{kubeletConfig, kubeletInstance, kubeletFlags, kubesprayConfig, kubeletLogin, adminLogin, superAdminLogin}

var endpointFlag = regexp.MustCompile(`--container-runtime-endpoint[= ]([^\s"']+)`)

func kubeletSettings(files fileSet) (manifestDir, runtimeEndpoint string) {
	var config struct{ StaticPodPath, ContainerRuntimeEndpoint string }
	for _, file := range []string{kubeletConfig, kubesprayConfig, kubeletInstance} {
		later := config
		// A file that does not parse leaves the defaults, and the checks report what then goes missing.
		if yaml.Unmarshal(files[file], &later) == nil {
			config.StaticPodPath = cmp.Or(later.StaticPodPath, config.StaticPodPath)
			config.ContainerRuntimeEndpoint = cmp.Or(later.ContainerRuntimeEndpoint, config.ContainerRuntimeEndpoint)
		}
	}
	if match := endpointFlag.FindSubmatch(files[kubeletFlags]); match != nil {
		config.ContainerRuntimeEndpoint = string(match[1])
	}
	manifestDir = cmp.Or(config.StaticPodPath, "/etc/kubernetes/manifests")
	if !path.IsAbs(manifestDir) {
		manifestDir = path.Join(path.Dir(kubeletConfig), manifestDir)
	}
	return path.Clean(manifestDir), config.ContainerRuntimeEndpoint
}

// systemDirs are mounted by static pods and belong to the operating system, or hold logs and sockets.
var systemDirs = []string{
	"/bin", "/boot", "/dev", "/lib", "/lib64", "/proc", "/run", "/sbin", "/sys", "/tmp", "/usr", "/var/log", "/var/run",
	"/etc/ca-certificates", "/etc/pki", "/etc/ssl/certs", "/var/lib/kubelet", "/var/lib/containerd", "/var/lib/containers",
	"/etc/kubernetes/tmp", engine.StateDir,
}

// ConfigPaths returns the files and folders that a backup keeps beside the snapshot: what it takes to run this master again.
func (m *Master) ConfigPaths() []string {
	if m.OpenShift != nil {
		return m.openShiftConfigPaths()
	}
	paths := slices.Concat(startingPoints, []string{m.Kubelet.ManifestDir, ParkingDir, "/etc/kubernetes/pki", "/var/lib/kubelet/pki"})
	for _, pod := range slices.Concat(m.ControlPlane(), m.Others) {
		unwanted := slices.Concat(systemDirs, []string{m.DataDir, m.WALDir})
		for name, value := range pod.Flags() {
			file := pod.HostPath(value)
			switch {
			case file == "" || !path.IsAbs(value):
			case name == "data-dir" || name == "wal-dir":
				// A second etcd's small files alone would make a damaged member on a fresh host.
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

// AddedFiles are those that the control plane's flags name and that kubeadm join does not bring, such as the keys for encryption at rest.
func (m *Master) AddedFiles() (files []string) {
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

// AddressFiles are the files, other than manifests and certificates, that may have the master's own address.
func (m *Master) AddressFiles() []string {
	files := []string{kubeletFlags, kubeletConfig, kubeletLogin, adminLogin, superAdminLogin, "/etc/default/kubelet", "/etc/sysconfig/kubelet"}
	return append(files, slices.DeleteFunc(m.controllerLogins(), func(file string) bool { return file == "" })...)
}

func (m *Master) controllerLogins() (files []string) {
	for _, component := range []staticpods.Component{staticpods.ControllerManager, staticpods.Scheduler} {
		files = append(files, m.Pods[component].HostPath(m.Pods[component].Flags()["kubeconfig"]))
	}
	return files
}

func within(file, dir string) bool {
	return file != "" && dir != "" && strings.HasPrefix(file+"/", strings.TrimSuffix(dir, "/")+"/")
}
