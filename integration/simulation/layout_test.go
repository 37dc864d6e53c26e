package simulation

import (
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"maps"
	"path"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/pki"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// The ways in which the masters are installed.
const (
	kubeadm   = "kubeadm"
	kubespray = "kubespray"
	allUnits  = "all units"
	plainEtcd = "etcd alone"
	openShift = "OpenShift"
)

const (
	etcdVersion, kubernetesVersion = "3.6.5", "v1.34.3"
	manifestDir, pkiDir            = "/etc/kubernetes/manifests", "/etc/kubernetes/pki"
	worker                         = "worker-0"
)

// layout is all that the masters' files depend on.
type layout struct {
	platform  string
	masters   int
	hasWALDir bool
}

func (l layout) prefix() string {
	if l.platform == openShift {
		return "/kubernetes.io"
	}
	return "/registry"
}

func (l layout) kubeletConfig() string {
	if l.platform == openShift {
		return "/etc/kubernetes/kubelet.conf"
	}
	return "/var/lib/kubelet/config.yaml"
}

func (l layout) components() []staticpods.Component {
	if l.platform == plainEtcd {
		return []staticpods.Component{staticpods.Etcd}
	}
	return staticpods.Components()
}

type files map[string][]byte

// keys are a cluster's certificates. One CA and one key serve for all of them, since nothing here depends on which is which.
type keys struct {
	ca              pki.CA
	caPEM, keyPEM   []byte
	key             crypto.Signer
	etcdTLS, apiTLS *tls.Config
}

func newKeys(hosts []*host) keys {
	k := keys{key: must(pki.NewKey(nil))}
	k.ca = must(pki.NewCA("kubernetes", k.key, time.Now()))
	k.caPEM, k.keyPEM = pki.CertificatePEM(k.ca.Cert), must(pki.KeyPEM(k.key))
	names := []string{sharedAddress, "kubernetes.default.svc", "localhost-recovery"}
	for _, h := range hosts {
		names = append(names, h.address)
	}
	k.etcdTLS = &tls.Config{Certificates: []tls.Certificate{must(tls.X509KeyPair(k.server(names...), k.keyPEM))}, SessionTicketsDisabled: true}
	k.apiTLS = k.etcdTLS
	return k
}

func (k keys) client(user string, groups ...string) []byte {
	return must(k.ca.Sign(pki.Client(user, groups...), k.key.Public(), time.Now()))
}

func (k keys) server(names ...string) []byte {
	description := pki.Client(names[0])
	description.ExtKeyUsage = append(description.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	for _, name := range names {
		pki.AddHost(description, name)
	}
	return must(k.ca.Sign(description, k.key.Public(), time.Now()))
}

func (k keys) kubeconfig(user string, groups ...string) []byte {
	const text = `apiVersion: v1
kind: Config
clusters: [{name: sim, cluster: {server: "https://%s:%d", certificate-authority-data: %s}}]
users: [{name: sim, user: {client-certificate-data: %s, client-key-data: %s}}]
contexts: [{name: sim, context: {cluster: sim, user: sim}}]
current-context: sim
`
	encode := base64.StdEncoding.EncodeToString
	return fmt.Appendf(nil, text, sharedAddress, apiPort, encode(k.caPEM), encode(k.client(user, groups...)), encode(k.keyPEM))
}

// pod returns a manifest. Each mount has the same path inside the pod.
func pod(namespace, name, image string, command []string, mounts ...string) []byte {
	text := fmt.Appendf(nil, "apiVersion: v1\nkind: Pod\nmetadata:\n  name: %s\n  namespace: %s\nspec:\n  hostNetwork: true\n  containers:\n  - name: %[1]s\n    image: %[3]s\n    command:\n", name, namespace, image)
	for _, word := range command {
		text = fmt.Appendf(text, "    - %s\n", word)
	}
	var volumeMounts, volumes []string
	for i, mount := range mounts {
		volumeMounts = append(volumeMounts, fmt.Sprintf("{name: v%d, mountPath: %s}", i, mount))
		volumes = append(volumes, fmt.Sprintf("{name: v%d, hostPath: {path: %s}}", i, mount))
	}
	return fmt.Appendf(text, "    volumeMounts: [%s]\n  volumes: [%s]\n", strings.Join(volumeMounts, ", "), strings.Join(volumes, ", "))
}

const kubeletConfig = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nstaticPodPath: " + manifestDir + "\n"

// installedFiles returns a master's files, apart from etcd's data.
func (h *host) installedFiles() files {
	all := files{}
	if h.platform != plainEtcd {
		all[h.kubeletConfig()] = []byte(kubeletConfig)
		all[manifestDir+"/keepalived.yaml"] = pod("kube-system", "keepalived", "registry.example/keepalived:2", []string{"keepalived"})
	}
	if h.platform == openShift {
		maps.Copy(all, h.openShiftFiles())
		return all
	}
	maps.Copy(all, h.credentials())
	for _, component := range h.components() {
		command, mounts := h.commandOf(component)
		version := kubernetesVersion
		if component == staticpods.Etcd {
			version = etcdVersion + "-0"
		}
		if h.platform == kubeadm || h.platform == kubespray && component != staticpods.Etcd {
			all[path.Join(manifestDir, string(component)+".yaml")] = pod("kube-system", string(component), "registry.k8s.io/"+string(component)+":"+version, command, mounts...)
		} else {
			all[path.Join(unitDir, string(component)+".service")] = fmt.Appendf(nil, "[Service]\nRestart=always\nExecStart=/usr/local/bin/%s\n", strings.Join(command, " "))
		}
	}
	return all
}

func (h *host) credentials() files {
	all := files{pkiDir + "/sa.key": h.keyPEM, pkiDir + "/sa.pub": must(pki.PublicKeyPEM(h.key))}
	for name, certificate := range (files{
		"ca": h.caPEM, "etcd/ca": h.caPEM, "etcd/server": h.server(h.name, h.address), "etcd/peer": h.server(h.name, h.address),
		"apiserver": h.server(h.name, h.address, sharedAddress, "kubernetes.default.svc"), "apiserver-etcd-client": h.client("kube-apiserver-etcd-client"),
	}) {
		all[path.Join(pkiDir, name+".crt")], all[path.Join(pkiDir, name+".key")] = certificate, h.keyPEM
	}
	if h.platform != plainEtcd {
		all["/etc/kubernetes/admin.conf"] = h.kubeconfig("kubernetes-admin", "system:masters")
		all["/etc/kubernetes/kubelet.conf"] = h.kubeconfig("system:node:"+h.name, "system:nodes")
	}
	return all
}

func (h *host) commandOf(component staticpods.Component) (command, mounts []string) {
	var peers, servers []string
	for _, other := range h.hosts {
		// kubeadm lists only the members that had joined before, and gives an API server only its own.
		if h.platform != kubeadm || other.name <= h.name {
			peers = append(peers, other.memberName()+"="+other.url(peerPort))
		}
		if h.platform != kubeadm || other == h {
			servers = append(servers, other.url(clientPort))
		}
	}
	var flags string
	switch component {
	case staticpods.Etcd:
		flags = fmt.Sprintf("--name=%s --data-dir=%s --initial-cluster=%s --advertise-client-urls=%s --listen-client-urls=%[4]s --initial-advertise-peer-urls=%s --listen-peer-urls=%[5]s "+
			"--trusted-ca-file=PKI/etcd/ca.crt --cert-file=PKI/etcd/server.crt --key-file=PKI/etcd/server.key "+
			"--peer-trusted-ca-file=PKI/etcd/ca.crt --peer-cert-file=PKI/etcd/peer.crt --peer-key-file=PKI/etcd/peer.key",
			h.memberName(), dataDir, strings.Join(peers, ","), h.url(clientPort), h.url(peerPort))
		if mounts = []string{dataDir}; h.hasWALDir {
			flags, mounts = flags+" --wal-dir="+h.walDir(), append(mounts, path.Dir(h.walDir()))
		}
	case staticpods.APIServer:
		flags = fmt.Sprintf("--advertise-address=%s --secure-port=%d --etcd-servers=%s --client-ca-file=PKI/ca.crt --tls-cert-file=PKI/apiserver.crt --tls-private-key-file=PKI/apiserver.key "+
			"--etcd-cafile=PKI/etcd/ca.crt --etcd-certfile=PKI/apiserver-etcd-client.crt --etcd-keyfile=PKI/apiserver-etcd-client.key "+
			"--service-account-key-file=PKI/sa.pub --service-account-signing-key-file=PKI/sa.key", h.address, apiPort, strings.Join(servers, ","))
	}
	return strings.Fields(string(component) + " " + strings.ReplaceAll(flags, "PKI", pkiDir)), append(mounts, pkiDir)
}

// firstObjects is what the installer leaves in etcd. The worker is cordoned.
func (w *world) firstObjects() files {
	if w.platform == plainEtcd {
		return files{"/app/settings": []byte("some")}
	}
	node := func(name, spec string) []byte { return object("v1", "Node", "", name, `"spec":{`+spec+`},`) }
	all := files{
		w.prefix() + "/namespaces/kube-system":                object("v1", "Namespace", "", "kube-system", ""),
		w.prefix() + "/configmaps/kube-system/kubeadm-config": object("v1", "ConfigMap", "kube-system", "kubeadm-config", ""),
		w.workerKey(): node(worker, `"unschedulable":true`),
	}
	for _, h := range w.hosts {
		all[w.prefix()+"/minions/"+h.name] = node(h.name, "")
	}
	if w.platform == openShift {
		maps.Copy(all, w.openShiftObjects())
	}
	return all
}

func (l layout) workerKey() string { return l.prefix() + "/minions/" + worker }
