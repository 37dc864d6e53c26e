// Package systemd is the platform of hosts on which systemd runs etcd or the rest of the control plane: kubespray's default
// layout, a control plane that is all units, and an etcd that has no Kubernetes.
package systemd

import (
	"context"
	"path"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/platform/kubeadm/masterfiles"
	"github.com/etcd-restore/etcd-restore/internal/platform/upstream"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Platform implements platform.Platform.
type Platform struct {
	// EtcdUnit is the operator's choice on hosts that have several, or "".
	EtcdUnit string
}

// Plan implements platform.Platform.
func (Platform) Plan(ctx context.Context, in platform.Input, spec *runs.Spec, findings *checks.Findings) (platform.Extension, error) {
	for _, m := range in.Facts.EtcdHosts() {
		if lost := m.UnboundAddress(); lost != "" {
			findings.Fault(checks.AddressChanged, m.Name, outcome.Hintf("give the machine its old address back, or put the new one into etcd's settings and certificates"), "etcd listens on %s, which the machine no longer has", lost)
		}
		if m.Omits != "" {
			findings.Fault(checks.Settings, m.Name, outcome.Hintf("if a client still uses that API, copy its keys out first, and write them again afterwards"), "%s, so the new cluster would not have them", m.Omits)
		}
	}
	return extension{}, upstream.Check(ctx, in, *spec, findings)
}

// Open implements platform.Platform.
func (Platform) Open(*runs.Journal) (platform.Extension, error) { return extension{}, nil }

// Examine implements platform.Platform.
func (Platform) Examine(context.Context, *kube.Client) checks.Judge { return nil }

// HostMaker implements platform.Platform. It recognises a backup by the units among its files.
func (Platform) HostMaker(b backup.Blueprint) (platform.HostMaker, error) {
	for _, tree := range b.Files {
		if slices.ContainsFunc(tree.Files(), isControlPlaneUnit) && len(masterfiles.Parse(tree).Pods) < len(staticpods.Components()) {
			return nil, cluster.UnsupportedError{
				Problem: "systemd runs this cluster's etcd or control plane, and only kubeadm's static pods can be rebuilt from a backup",
				Hint:    "set the hosts up with your installer, with the backup's keys and certificates, which the extract command writes out; then restore without --fresh-hosts",
			}
		}
	}
	return nil, cluster.ErrNotMine
}

func isControlPlaneUnit(file nodes.File) bool {
	return path.Ext(file.Path) == ".service" && path.Base(file.Path) != "kubelet.service" && path.Base(path.Dir(path.Dir(file.Path))) == "systemd"
}

type extension struct{ platform.NoSteps }

// Explain implements platform.Extension.
func (extension) Explain(run *runs.Journal, _ bool) ([]string, []outcome.Hint) {
	if !run.Spec.NoKubernetes || run.Kind == runs.KindReplace {
		return nil, nil
	}
	const clients = "Check etcd's clients, which the run does not stop. Each watch must start again from a new read. A key with a lease, such as a lock, is back for the lease's whole time to live."
	return nil, []outcome.Hint{{Text: clients}}
}

var advice = cluster.Advice{
	Renew:          outcome.Hintf("renew the certificate with the tool that made it, such as your installer"),
	RenewEarly:     outcome.Hintf("renew the certificate with the tool that made it, and then restart the program that uses it, on one host after another"),
	Reissue:        outcome.Hintf("make a certificate for that address, with the tool that made this one"),
	Manifest:       outcome.Hintf("put the manifest or the unit back; the extract command writes out a backup's copy"),
	Admin:          outcome.Hintf("put an administrator's kubeconfig with a client certificate at %s on a master", masterfiles.AdminKubeconfig),
	AdminFile:      "admin.conf",
	EtcdClient:     outcome.Hintf("check the API server's --etcd-cafile and --etcd-certfile; if you renew the certificate, restart the API server"),
	KubeletClient:  outcome.Hintf("give the kubelet on that master a new kubeconfig, and restart it"),
	FixedAddress:   "the address of an etcd under systemd is in files that its installer owns, so a run does not change it",
	ReplaceMachine: "add the host again with your installer",
	Join: func(*cluster.Master, string, snapshot.Member) []outcome.Hint {
		return []outcome.Hint{outcome.Hintf("add the host again with your installer, such as kubespray's cluster.yml")}
	},
}
