package sandbox

import (
	"bytes"
	"crypto/rand"
	"embed"
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"text/template"

	"go.etcd.io/etcd/api/v3/version"

	"github.com/etcd-restore/etcd-restore/integration/sandbox/internal/apiserver"
)

// Paths on a node.
const (
	manifestDir = "/etc/kubernetes/manifests"
	pkiDir      = "/etc/kubernetes/pki"
	kubeletCert = "/var/lib/kubelet/pki/kubelet-client-current.pem"
	walDir      = "/var/lib/etcd-wal/wal"
	logDir      = "/var/log/pods"
	binDir      = "/usr/local/bin"
	socketPath  = "/run/containerd/containerd.sock"
)

//go:embed templates
var templateFiles embed.FS

var templates = template.Must(template.ParseFS(templateFiles, "templates/*"))

// templated are the files that come from the template of the same base name.
var templated = []string{
	manifestDir + "/etcd.yaml",
	manifestDir + "/kube-apiserver.yaml",
	manifestDir + "/kube-controller-manager.yaml",
	manifestDir + "/kube-scheduler.yaml",
	manifestDir + "/keepalived.yaml",
	"/etc/keepalived/keepalived.conf",
	"/etc/kubernetes/enc/encryption.yaml",
	"/var/lib/kubelet/config.yaml",
}

// clusterSecrets are the same on every master.
type clusterSecrets struct {
	ca, etcdCA, proxyCA, serviceAccount identity
	encryptionKey                       string
}

func (s *Sandbox) writeNodes() error {
	var i issuer
	secrets := clusterSecrets{
		ca:             i.authority("kubernetes"),
		etcdCA:         i.authority("etcd-ca"),
		proxyCA:        i.authority("front-proxy-ca"),
		serviceAccount: i.authority("service-accounts"),
		encryptionKey:  base64.StdEncoding.EncodeToString([]byte((rand.Text() + rand.Text())[:32])),
	}
	if i.err != nil {
		return i.err
	}
	for _, n := range s.Nodes {
		if err := n.write(secrets); err != nil {
			return fmt.Errorf("%s: %w", n.Name, err)
		}
	}
	for _, n := range s.machines {
		if err := n.install(); err != nil {
			return fmt.Errorf("%s: %w", n.Name, err)
		}
	}
	return nil
}

func (n *Node) write(secrets clusterSecrets) error {
	files, err := n.credentials(secrets)
	if err != nil {
		return err
	}
	configs, err := n.configs(secrets.encryptionKey)
	if err != nil {
		return err
	}
	maps.Copy(files, configs)
	if n.sandbox.options.EtcdUnit {
		asUnit(files)
	}
	return writeFiles(n.Dir, files)
}

// install gives the node what a blank host has.
func (n *Node) install() error {
	for _, dir := range []string{logDir, binDir, path.Dir(socketPath), "/tmp"} {
		if err := os.MkdirAll(n.Path(dir), 0o755); err != nil {
			return err
		}
	}
	shims := []string{"crictl", "ctr", "systemctl", "systemd-run", "iptables", "journalctl", "kubelet", "sudo", "id"}
	if len(n.sandbox.Spares) > 0 {
		shims = append(shims, "ip", "uname")
	}
	if _, err := exec.LookPath("sha256sum"); err != nil {
		shims = append(shims, "sha256sum")
	}
	if os.Getuid() != 0 {
		shims = append(shims, "chown")
	}
	if n.sandbox.options.EtcdUnit {
		if err := os.Symlink(filepath.Join(n.sandbox.tools, "etcd"), n.Path(binDir+"/etcd")); err != nil {
			return err
		}
	}
	for _, name := range shims {
		if err := os.Symlink(filepath.Join(n.sandbox.tools, "shim"), n.Path(binDir+"/"+name)); err != nil {
			return err
		}
	}
	return nil
}

func (n *Node) configs(encryptionKey string) (map[string][]byte, error) {
	s := n.sandbox
	index := slices.Index(s.Nodes, n)
	data := map[string]any{
		"Name":           n.Name,
		"MemberName":     n.MemberName(),
		"IP":             n.IP,
		"VirtualIP":      s.ip,
		"Ports":          n.Ports,
		"Nodes":          s.Nodes,
		"ClientURL":      n.ClientURL(),
		"PeerURL":        n.PeerURL(),
		"MetricsURL":     "http://" + n.address(n.Ports.EtcdMetrics),
		"APIAddress":     n.address(n.Ports.API),
		"VirtualPort":    s.ports.virtual(),
		"InitialCluster": initialCluster(s.Nodes[:index+1]), // as kubeadm join leaves it
		"Joined":         index > 0,
		"DataDir":        s.options.DataDir,
		"WALDir":         s.options.WALDir,
		"EtcdPrefix":     s.options.EtcdPrefix,
		"EtcdFlags":      s.options.EtcdFlags,
		"EtcdVersion":    version.Version,
		"Version":        apiserver.Version,
		"EncryptionKey":  encryptionKey,
	}
	files := map[string][]byte{}
	for _, name := range templated {
		var text bytes.Buffer
		if err := templates.ExecuteTemplate(&text, path.Base(name), data); err != nil {
			return nil, err
		}
		files[name] = text.Bytes()
	}
	return files, nil
}

func initialCluster(nodes []*Node) string {
	var members []string
	for _, n := range nodes {
		members = append(members, n.MemberName()+"="+n.PeerURL())
	}
	return strings.Join(members, ",")
}

// credentials returns the node's PKI and kubeconfigs.
func (n *Node) credentials(c clusterSecrets) (map[string][]byte, error) {
	var i issuer
	files := map[string][]byte{
		pkiDir + "/sa.key": c.serviceAccount.keyPEM,
		pkiDir + "/sa.pub": toPEM("PUBLIC KEY", c.serviceAccount.cert.RawSubjectPublicKeyInfo),
	}
	for name, id := range map[string]identity{
		"ca":                       c.ca,
		"apiserver":                i.server(c.ca, "kube-apiserver", n.IP, n.Name, "kubernetes", "kubernetes.default.svc"),
		"apiserver-kubelet-client": i.client(c.ca, "kube-apiserver-kubelet-client", "kubeadm:cluster-admins"),
		"apiserver-etcd-client":    i.client(c.etcdCA, "kube-apiserver-etcd-client"),
		"front-proxy-ca":           c.proxyCA,
		"front-proxy-client":       i.client(c.proxyCA, "front-proxy-client"),
		"etcd/ca":                  c.etcdCA,
		"etcd/server":              i.server(c.etcdCA, n.Name, n.IP, n.Name, "localhost"),
		"etcd/peer":                i.server(c.etcdCA, n.Name, n.IP, n.Name, "localhost"),
		"etcd/healthcheck-client":  i.client(c.etcdCA, "kube-etcd-healthcheck-client"),
	} {
		files[pkiDir+"/"+name+".crt"], files[pkiDir+"/"+name+".key"] = id.certPEM, id.keyPEM
	}
	server := "https://" + n.sandbox.APIAddress()
	for name, id := range map[string]identity{
		"admin":              i.client(c.ca, "kubernetes-admin", "kubeadm:cluster-admins"),
		"controller-manager": i.client(c.ca, "system:kube-controller-manager"),
		"scheduler":          i.client(c.ca, "system:kube-scheduler"),
	} {
		files["/etc/kubernetes/"+name+".conf"] = formatKubeconfig(server, c.ca, name, embeddedUser(id))
	}
	// The kubelet rotates its certificate, so kubeadm leaves it in a file of its own.
	kubelet := i.client(c.ca, "system:node:"+n.Name, "system:nodes")
	files[kubeletCert] = slices.Concat(kubelet.certPEM, kubelet.keyPEM)
	files["/etc/kubernetes/kubelet.conf"] = formatKubeconfig(server, c.ca, "system:node:"+n.Name, userInFile(kubeletCert))
	return files, i.err
}

func writeFiles(root string, files map[string][]byte) error {
	for name, content := range files {
		name = filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(name, content, 0o600); err != nil {
			return err
		}
	}
	return nil
}
