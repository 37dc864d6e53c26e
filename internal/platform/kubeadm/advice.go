package kubeadm

import (
	"cmp"
	"net/netip"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

var advice = cluster.Advice{
	Renew:         outcome.Hintf("renew the certificate on the master: %s", outcome.Command("kubeadm certs renew all")),
	RenewEarly:    outcome.Hintf("renew the certificate on the master, and then restart the static pods: %s", outcome.Command("kubeadm certs renew all")),
	Reissue:       outcome.Hintf("move the certificate away and make a new one: %s", outcome.Command("kubeadm init phase certs all")),
	Manifest:      outcome.Hintf("put the manifest back, or run on that master: %s", outcome.Command("kubeadm init phase control-plane all")),
	Admin:         outcome.Hintf("run on a master: %s", outcome.Command("kubeadm init phase kubeconfig admin")),
	AdminFile:     "admin.conf",
	EtcdClient:    outcome.Hintf("check --etcd-cafile; or renew the certificate on that master, and restart the API server: %s", outcome.Command("kubeadm certs renew apiserver-etcd-client")),
	KubeletClient: outcome.Hintf("on that master, move kubelet.conf away, make a new one and restart the kubelet: %s", outcome.Command("kubeadm init phase kubeconfig kubelet")),
	CanRebuild:    true,
	Join:          joinSteps,
}

// joinSteps is safe because the etcd manifest that kubeadm join writes can only join.
func joinSteps(through *cluster.Master, name string, member snapshot.Member) (steps []outcome.Hint) {
	if through.Role == cluster.EtcdOnly {
		return []outcome.Hint{outcome.Hintf("set up the host's kubelet and certificates as you did at installation, but write its etcd manifest into %s", cluster.ParkingDir)}
	}
	if files := addedFiles(through); len(files) > 0 {
		steps = append(steps, outcome.Hintf("copy these files from %s to the same paths on %s: %s", through.Name, name, shell.Quote(files...)))
	}
	join := "run the printed command as root on " + name
	if address, err := netip.ParseAddr(cluster.Host(cmp.Or(member.PeerURLs...))); err == nil {
		join += ", and add --apiserver-advertise-address " + address.String()
	}
	printJoin := outcome.Command(`sudo kubeadm token create --print-join-command --certificate-key "$(sudo kubeadm init phase upload-certs --upload-certs | tail -n 1)"`)
	return append(steps, outcome.Hintf("print a join command, on %s: %s", through.Name, printJoin), outcome.Hint{Text: join})
}
