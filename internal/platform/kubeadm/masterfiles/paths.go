package masterfiles

import (
	"bytes"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/hostfiles"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// systemPaths are mounted by static pods and belong to the operating system, or hold logs and sockets.
var systemPaths = []string{
	"/bin", "/boot", "/dev", "/lib", "/lib64", "/proc", "/run", "/sbin", "/sys", "/tmp", "/var/log", "/var/run",
	"/usr/bin", "/usr/lib", "/usr/lib64", "/usr/libexec", "/usr/sbin", "/usr/share", "/usr/local/share",
	"/etc/ca-certificates", "/etc/pki", "/etc/ssl/certs", "/var/lib/kubelet", "/var/lib/containerd", "/var/lib/containers",
	"/etc/group", "/etc/hosts", "/etc/localtime", "/etc/machine-id", "/etc/nsswitch.conf", "/etc/passwd", "/etc/resolv.conf", "/etc/shadow",
	"/etc/kubernetes/tmp", engine.StateDir,
}

// IsSystem is also true of a folder above a system path, such as / or /etc, which is the whole system.
func IsSystem(name string) bool { return overlaps(name, systemPaths) }

func overlaps(name string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return hostfiles.Within(name, folder) || hostfiles.Within(folder, name) })
}

// kubeletSettings are the places where kubeadm, the packages, kubespray and administrators configure the kubelet.
var kubeletSettings = slices.Concat(cluster.KubeletFiles, []string{
	"/etc/default/kubelet", "/etc/sysconfig/kubelet", "/etc/kubernetes/kubelet.env",
	"/etc/systemd/system/kubelet.service", "/etc/systemd/system/kubelet.service.d",
})

// Paths returns the files and folders that a backup keeps beside the snapshot: what it takes to run this master again.
func Paths(m *cluster.Master) []string {
	paths := slices.Concat(kubeletSettings, []string{KubeletKubeconfig, AdminKubeconfig, SuperAdminKubeconfig, m.Kubelet.ManifestDir, cluster.ParkingDir, path.Dir(defaultCA), kubeletPKI})
	for _, pod := range slices.Concat(m.ControlPlane(), m.Others) {
		paths = slices.Concat(paths, Inputs(pod), configMounts(pod))
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// Inputs returns the files on the host that a program's flags name for it to read.
func Inputs(pod cluster.Program) (files []string) {
	for name, values := range pod.Flags() {
		isInput := strings.Contains(name, "file") || strings.Contains(name, "config") || strings.HasSuffix(name, "-key") || strings.HasSuffix(name, "certificate")
		for value := range strings.SplitSeq(values, ",") {
			if file := pod.HostPath(value); isInput && name != "log-file" && file != "" && path.IsAbs(value) {
				files = append(files, file)
			}
		}
	}
	slices.Sort(files)
	return slices.Compact(files)
}

// configMounts returns a pod's mounts that hold its configuration, as opposed to its data, its logs and the system.
func configMounts(pod staticpods.Manifest) []string {
	flags := pod.Flags()
	// A backup would take only the small files of an etcd's data, and those would make a damaged member on a blank host.
	unwanted := []string{pod.HostPath(flags["data-dir"]), pod.HostPath(flags["wal-dir"])}
	if pod.Component == staticpods.Etcd && flags["data-dir"] == "" {
		unwanted = append(unwanted, pod.HostPath(flags["name"]+".etcd"), "/var/lib/etcd")
	}
	for name, value := range flags {
		// The folder may hold settings too, but those are named by flags of their own.
		if file := pod.HostPath(value); file != "" && path.IsAbs(value) && (strings.HasSuffix(name, "log-path") || name == "log-file") {
			unwanted = append(unwanted, path.Dir(file))
		}
	}
	return slices.DeleteFunc(pod.HostPaths(), func(mount string) bool { return IsSystem(mount) || overlaps(mount, unwanted) })
}

// kubeletReference matches what a unit, an environment file or a KubeletConfiguration names for the kubelet to read.
var kubeletReference = regexp.MustCompile(`(?:EnvironmentFile=-?|--(?:config|config-dir|cloud-config|image-credential-provider-config|tls-cert-file|tls-private-key-file|resolv-conf)[= ]|` +
	`\b(?:clientCAFile|tlsCertFile|tlsPrivateKeyFile|resolvConf)"?: *"?)(/[^\s"',}]+)`)

var commentLine = regexp.MustCompile(`(?m)^\s*[#;].*$`)

// references returns what one of the kubelet's files names, and whether the kubelet can do without it. It leaves out the system's files.
func references(file []byte) (isOptional map[string]bool) {
	isOptional = map[string]bool{}
	for _, match := range kubeletReference.FindAllSubmatch(commentLine.ReplaceAll(file, nil), -1) {
		name := path.Clean(string(match[1]))
		// These folders are the system's as a whole, and hold the administrator's files too.
		if !IsSystem(name) || slices.ContainsFunc([]string{"/var/lib/kubelet", "/etc/pki", "/etc/ssl/certs"}, func(folder string) bool { return strings.HasPrefix(name, folder+"/") }) {
			isOptional[name] = bytes.HasPrefix(match[0], []byte("EnvironmentFile=-"))
		}
	}
	return isOptional
}

// KubeletPaths returns where a master's kubelet is configured, as far as the files at hand show.
func KubeletPaths(tree hostfiles.Tree) []string {
	paths := map[string]bool{}
	for unread := kubeletSettings; len(unread) > 0; {
		files := tree.Read(1, unread...)
		for _, name := range unread {
			paths[name] = true
		}
		unread = nil
		for _, file := range files {
			for name := range references(file.Data) {
				if !paths[name] {
					unread = append(unread, name)
				}
			}
		}
	}
	return slices.Sorted(maps.Keys(paths))
}

// AddressFiles are the files, other than manifests and certificates, that may have the master's own address.
func AddressFiles(m *cluster.Master) []string {
	files := []string{cluster.KubeletFlags, cluster.KubeletConfig, KubeletKubeconfig, AdminKubeconfig, SuperAdminKubeconfig, "/etc/default/kubelet", "/etc/sysconfig/kubelet"}
	return append(files, ControllerKubeconfigs(m)...)
}

// ControllerKubeconfigs returns those of the controller manager and the scheduler.
func ControllerKubeconfigs(m *cluster.Master) (files []string) {
	for _, component := range []staticpods.Component{staticpods.ControllerManager, staticpods.Scheduler} {
		if file := m.Program(component).HostPath(m.Flags(component)["kubeconfig"]); file != "" {
			files = append(files, file)
		}
	}
	return files
}
