// Package distros knows the distributions of Kubernetes that supervise etcd themselves. We recognise them, and do not restore them.
package distros

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Distro is one such distribution.
type Distro struct {
	Name string
	// Files are found only on its servers.
	Files []string
	// mark is in the kubelet's version or the operating system's name that each of its Nodes reports.
	mark string
	// save and restore are its own commands.
	save, restore string
}

// OSRelease names the operating system, which is all that a Talos node shows of itself.
const OSRelease = "/etc/os-release"

var talos = Distro{Name: "Talos", mark: "Talos", save: "talosctl etcd snapshot FILE", restore: "talosctl bootstrap --recover-from=FILE"}

// All lists them.
var All = []Distro{
	{
		Name: "k3s", mark: "+k3s", Files: []string{"/var/lib/rancher/k3s/server/db/etcd/name", "/etc/rancher/k3s/k3s.yaml"},
		save: "k3s etcd-snapshot save", restore: "k3s server --cluster-reset --cluster-reset-restore-path=FILE",
	},
	{
		Name: "RKE2", mark: "+rke2", Files: []string{"/var/lib/rancher/rke2/server/db/etcd/name", "/etc/rancher/rke2/rke2.yaml"},
		save: "rke2 etcd-snapshot save", restore: "rke2 server --cluster-reset --cluster-reset-restore-path=FILE",
	},
	{
		Name: "k0s", mark: "+k0s", Files: []string{"/var/lib/k0s/pki/admin.conf", "/etc/systemd/system/k0scontroller.service"},
		save: "k0s backup", restore: "k0s restore ARCHIVE, with FILE as the archive's etcd-snapshot.db",
	},
	talos,
}

var talosRelease = regexp.MustCompile(`(?m)^ID="?talos"?$`)

// OfHost recognises a server by its files. It returns a zero Distro for any other machine.
func OfHost(files map[string][]byte) Distro {
	if talosRelease.Match(files[OSRelease]) {
		return talos
	}
	return first(func(d Distro) bool {
		return slices.ContainsFunc(d.Files, func(name string) bool { return files[name] != nil })
	})
}

// OfNodes recognises a cluster by what each of its Nodes reports. One such worker in another cluster is not enough.
func OfNodes(reports []string) Distro {
	return first(func(d Distro) bool {
		return len(reports) > 0 && !slices.ContainsFunc(reports, func(report string) bool { return !strings.Contains(report, d.mark) })
	})
}

func first(matches func(Distro) bool) Distro {
	if i := slices.IndexFunc(All, matches); i >= 0 {
		return All[i]
	}
	return Distro{}
}

// Unsupported says why the distribution is refused, and what to do instead. problem is "" for a zero Distro.
func (d Distro) Unsupported() (problem, hint string) {
	if d.Name == "" {
		return "", ""
	}
	problem = fmt.Sprintf("this cluster runs %s, which manages etcd in a way of its own; etcd-restore reads its snapshots, and does not restore it", d.Name)
	const steps = "to back it up, give its members with --endpoints, or use: %s\n" +
		"to restore it, write the snapshot out with extract --raise-revision, since %s does not raise the revision\n" +
		"then follow the restore in its manual, whose main step is: %s"
	return problem, fmt.Sprintf(steps, d.save, d.Name, d.restore)
}
