package kubeadm

import (
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
)

var advice = cluster.Advice{
	Renew:         outcome.Hintf("renew the certificate on the master: %s", outcome.Command("sudo kubeadm certs renew all")),
	RenewEarly:    outcome.Hintf("renew the certificate on the master, and then restart the static pods: %s", outcome.Command("sudo kubeadm certs renew all")),
	Reissue:       outcome.Hintf("move the certificate away and make a new one: %s", outcome.Command("sudo kubeadm init phase certs all")),
	Manifest:      outcome.Hintf("put the manifest back, or run on that master: %s", outcome.Command("sudo kubeadm init phase control-plane all")),
	Admin:         outcome.Hintf("run on a master: %s", outcome.Command("sudo kubeadm init phase kubeconfig admin")),
	AdminFile:     "admin.conf",
	EtcdClient:    outcome.Hintf("check --etcd-cafile; or renew the certificate on that master, and restart the API server: %s", outcome.Command("sudo kubeadm certs renew apiserver-etcd-client")),
	KubeletClient: outcome.Hintf("on that master, move kubelet.conf away, make a new one and restart the kubelet: %s", outcome.Command("sudo kubeadm init phase kubeconfig kubelet")),
	CanRebuild:    true,
}
