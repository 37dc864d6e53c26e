package kubeadm

import (
	"cmp"
	"fmt"
	"net/netip"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

var advice = cluster.Advice{
	Renew:         "renew the certificate on the master: kubeadm certs renew all",
	RenewEarly:    "renew the certificate on the master, and then restart the static pods: kubeadm certs renew all",
	Reissue:       "move the certificate away and make a new one: kubeadm init phase certs all",
	Manifest:      "put the manifest back, or run on that master: kubeadm init phase control-plane all",
	Admin:         "run on a master: kubeadm init phase kubeconfig admin",
	AdminFile:     "admin.conf",
	EtcdClient:    "check --etcd-cafile; or renew the certificate on that master, and restart the API server: kubeadm certs renew apiserver-etcd-client",
	KubeletClient: "on that master, move kubelet.conf away, make a new one and restart the kubelet: kubeadm init phase kubeconfig kubelet",
	CanRebuild:    true,
	Join:          joinSteps,
}

// joinSteps is safe because the etcd manifest that kubeadm join writes can only join.
func joinSteps(through *cluster.Master, name string, member snapshot.Member) (steps []string) {
	if through.Role == cluster.EtcdOnly {
		return []string{"set up the host's kubelet and certificates as you did at installation, but write its etcd manifest into " + cluster.ParkingDir}
	}
	if files := addedFiles(through); len(files) > 0 {
		steps = append(steps, fmt.Sprintf("copy these files from %s to the same paths on %s: %s", through.Name, name, shell.Quote(files...)))
	}
	join := "run the printed command as root on " + name
	if address, err := netip.ParseAddr(cluster.Host(cmp.Or(member.PeerURLs...))); err == nil {
		join += ", and add --apiserver-advertise-address " + address.String()
	}
	const printJoin = `sudo kubeadm token create --print-join-command --certificate-key "$(sudo kubeadm init phase upload-certs --upload-certs | tail -n 1)"`
	return append(steps, "print a join command, on "+through.Name+": "+printJoin, join)
}
