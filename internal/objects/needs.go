package objects

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/etcd-restore/etcd-restore/internal/kube"
)

// Needs is what a cluster's data takes for granted of the masters that it runs on.
type Needs struct {
	// Prefix is the one that the API servers stored under. It is empty unless the data is a whole cluster's.
	Prefix     kube.Prefix
	ServiceIPs []netip.Addr
	NodePorts  []int
	// Tokens counts the service account tokens in Secrets, by the ID of the key that signed them.
	Tokens map[string]int
	// APIAddresses are the addresses of the API in kubeadm's kubeconfigs, by the NAMESPACE/NAME of their ConfigMap.
	APIAddresses map[string]string
	// APIServerKeys are the keys by which API servers put their addresses behind the kubernetes Service.
	APIServerKeys []string
	// Webhooks fail closed, and are called for what a restore writes.
	Webhooks []kube.Webhook
}

// kubeconfigKeys has the ConfigMaps in which kubeadm keeps a kubeconfig, with its key.
var kubeconfigKeys = map[string]string{"kube-system/kube-proxy": "kubeconfig.conf", "kube-public/cluster-info": "kubeconfig"}

func (n *Needs) add(space Keyspace, key string, value []byte) {
	switch kind, name := space.split(key); {
	case kind == "" && strings.HasPrefix(space.relative(key), kube.APIServerLeases):
		n.APIServerKeys = append(n.APIServerKeys, key)
	case kind == "namespaces" && name == "kube-system":
		n.Prefix = space.Prefix
	case kind == "services":
		n.addService(value)
	case kind == "secrets" && bytes.Contains(value, []byte(corev1.SecretTypeServiceAccountToken)):
		n.addToken(value)
	case kind == "configmaps" && kubeconfigKeys[name] != "":
		n.addAddress(name, value)
	case kind == "validatingwebhookconfigurations" || kind == "mutatingwebhookconfigurations":
		n.Webhooks = append(n.Webhooks, kube.BlockingWebhooks(kind, value)...)
	}
}

func (n *Needs) addService(value []byte) {
	var service corev1.Service
	if kube.Decode(value, &service) != nil {
		return
	}
	for _, text := range service.Spec.ClusterIPs {
		if address, err := netip.ParseAddr(text); err == nil {
			n.ServiceIPs = append(n.ServiceIPs, address)
		}
	}
	for _, port := range service.Spec.Ports {
		if port.NodePort != 0 {
			n.NodePorts = append(n.NodePorts, int(port.NodePort))
		}
	}
}

func (n *Needs) addToken(value []byte) {
	var secret corev1.Secret
	if kube.Decode(value, &secret) != nil || secret.Type != corev1.SecretTypeServiceAccountToken {
		return
	}
	encoded, _, _ := strings.Cut(string(secret.Data[corev1.ServiceAccountTokenKey]), ".")
	text, err := base64.RawURLEncoding.DecodeString(encoded)
	var header struct{ Kid string }
	if err == nil && json.Unmarshal(text, &header) == nil && header.Kid != "" {
		n.Tokens[header.Kid]++
	}
}

func (n *Needs) addAddress(name string, value []byte) {
	var configMap corev1.ConfigMap
	if kube.Decode(value, &configMap) != nil {
		return
	}
	config, err := clientcmd.Load([]byte(configMap.Data[kubeconfigKeys[name]]))
	if err != nil {
		return
	}
	for _, cluster := range config.Clusters {
		n.APIAddresses[name] = cluster.Server
	}
}
