package cluster

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/ocp"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

const (
	openShiftKubeletLogin = "/var/lib/kubelet/kubeconfig"
	openShiftKubeletCert  = "/var/lib/kubelet/pki/kubelet-client-current.pem"
	nodeLogins            = ocp.ResourcesDir + "/kube-apiserver-certs/secrets/node-kubeconfigs/"
	// The API server picks its certificate by the name that a client asks for. This one's lasts for years.
	recoveryName = "localhost-recovery"
)

func (m *Master) readOpenShiftCredentials(ctx context.Context, files fileSet) error {
	node, env, api := m.Kubelet.Node, m.OpenShift.Env, m.OpenShift.Resources[staticpods.APIServer]
	peer, serving := login{env.Peer.CA, env.Peer.Cert, env.Peer.Key}, login{env.Serving.CA, env.Serving.Cert, env.Serving.Key}
	wanted := []string{peer.ca, peer.cert, peer.key, serving.ca, serving.cert, serving.key, openShiftKubeletLogin, openShiftKubeletCert, nodeLogins + "lb-int.kubeconfig"}
	if err := files.read(ctx, node, append(wanted, adminLogins()...)...); err != nil {
		return err
	}
	// Before 4.6 only the kubelet's login has the shared address.
	shared, _ := files.kubeconfig(nodeLogins + "lb-int.kubeconfig")
	kubelets, _ := files.kubeconfig(openShiftKubeletLogin)
	m.APIAddress = cmp.Or(shared, kubelets)
	m.CAs = kube.Fingerprints(m.OpenShift.Resources[staticpods.ControllerManager].Files[ocp.RootCA].Data)
	m.EtcdCAs = kube.Fingerprints(files[peer.ca])
	m.Etcd = etcd.Endpoint{URL: m.ClientURL, TLS: files.tls(login{serving.ca, peer.cert, peer.key}), Dial: node.Dial}
	m.Peer = etcd.Endpoint{URL: m.PeerURLs[0], TLS: files.tls(peer), Dial: node.Dial}
	client := fileSet{"ca": api.Files[ocp.EtcdClientCA].Data, "cert": api.Files[ocp.EtcdClientCert].Data, "key": api.Files[ocp.EtcdClientKey].Data}
	for _, url := range api.EtcdServers() {
		m.EtcdServers = append(m.EtcdServers, etcd.Endpoint{URL: url, TLS: client.tls(login{"ca", "cert", "key"}), Dial: node.Dial})
	}
	m.Certificates = []Certificate{
		files.certificate(serving, env.Self.Host), files.certificate(peer, env.Self.Host),
	}
	for _, admin := range m.openShiftAdmins(files) {
		m.Admin = betterAdmin(m.Admin, admin, time.Now())
	}
	if c := files.certificate(login{cert: openShiftKubeletCert}, "").Cert; c != nil {
		m.KubeletExpired = time.Now().After(c.NotAfter)
	}
	if config, ok := api.Files[ocp.EncryptionConfig]; ok {
		if m.Keyring, m.KeyringErr = kube.ParseKeyring(config.Data); m.KeyringErr != nil {
			m.KeyringErr = fmt.Errorf("%s: %w", path.Join(ocp.ResourcesDir, api.Folder(), ocp.EncryptionConfig), m.KeyringErr)
		}
	}
	return nil
}

func adminLogins() []string {
	return []string{nodeLogins + recoveryName + ".kubeconfig", nodeLogins + "localhost.kubeconfig"}
}

// openShiftAdmins returns the master's logins, best first. The token is all that there is before 4.6, and it does not expire.
func (m *Master) openShiftAdmins(files fileSet) []*Admin {
	var admins []*Admin
	for _, file := range adminLogins() {
		_, l := files.kubeconfig(file)
		if c := files.certificate(l, ""); c.Err == nil {
			admin := &Admin{TLS: files.tls(l), Super: true, Certificate: c}
			admin.TLS.ServerName = strings.TrimSuffix(path.Base(file), ".kubeconfig")
			admins = append(admins, admin)
		}
	}
	const secret = "secrets/localhost-recovery-client-token/"
	revision := m.OpenShift.Resources[staticpods.APIServer].Files
	ca := fileSet{secret: slices.Concat(revision["configmaps/kube-apiserver-server-ca/ca-bundle.crt"].Data, []byte("\n"), revision[secret+"ca.crt"].Data)}
	if token := strings.TrimSpace(string(revision[secret+"token"].Data)); token != "" {
		admin := &Admin{TLS: ca.tls(login{ca: secret}), Token: token}
		admin.TLS.ServerName = recoveryName
		admins = append(admins, admin)
	}
	return admins
}

// CurrentAdmins reads an OpenShift master's logins again: its API server's sidecar rewrites them from the restored data.
func (m *Master) CurrentAdmins(ctx context.Context) []*Admin {
	files := fileSet{}
	if m.OpenShift == nil || files.read(ctx, m.Kubelet.Node, adminLogins()...) != nil {
		return nil
	}
	return m.openShiftAdmins(files)
}
