package kube

import (
	"net"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// The keys, below the prefix, that tell where a kubeadm cluster's API servers run. A lease expires soon after its server stops, and a mirror pod does not.
const (
	APIServerPods   = "pods/kube-system/kube-apiserver-"
	APIServerLeases = "masterleases/"
)

// APIServer is a machine that runs an API server. Name is empty if only its lease is known.
type APIServer struct{ Name, Address string }

// APIServers collects API servers from etcd's keys.
type APIServers struct {
	pods   []APIServer
	leases []string
	// OtherEtcd is what their mirror pods say.
	OtherEtcd OtherEtcd
}

// Add takes any key, and ignores those that name no API server of the cluster with that prefix.
func (a *APIServers) Add(prefix Prefix, key string, value []byte) {
	key, _ = prefix.Cut(key)
	if host, ok := strings.CutPrefix(key, APIServerLeases); ok {
		a.leases = append(a.leases, host)
	}
	var pod corev1.Pod
	if !strings.HasPrefix(key, APIServerPods) || Decode(value, &pod) != nil || key != APIServerPods+pod.Spec.NodeName {
		return
	}
	a.OtherEtcd = a.OtherEtcd.With(OtherEtcdOf(pod))
	if address := pod.Annotations["kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint"]; address != "" {
		a.pods = append(a.pods, APIServer{pod.Spec.NodeName, address})
	} else if pod.Status.HostIP != "" {
		a.pods = append(a.pods, APIServer{pod.Spec.NodeName, net.JoinHostPort(pod.Status.HostIP, "6443")})
	}
}

// List returns each machine once. A lease has no port, so it gets the port of the other API servers.
func (a APIServers) List() []APIServer {
	list := append([]APIServer{}, a.pods...)
	port := "6443"
	known := map[string]bool{}
	for _, pod := range a.pods {
		if host, podPort, err := net.SplitHostPort(pod.Address); err == nil {
			known[host], port = true, podPort
		}
	}
	for _, host := range a.leases {
		if !known[host] {
			list = append(list, APIServer{Address: net.JoinHostPort(host, port)})
		}
	}
	return list
}
