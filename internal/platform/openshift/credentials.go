package openshift

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/ocp"
	"github.com/etcd-restore/etcd-restore/internal/pki"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

const (
	kubeletConfig      = "/etc/kubernetes/kubelet.conf"
	kubeletKubeconfig  = "/var/lib/kubelet/kubeconfig"
	kubeletCertificate = "/var/lib/kubelet/pki/kubelet-client-current.pem"
	nodeKubeconfigs    = ocp.ResourcesDir + "/kube-apiserver-certs/secrets/node-kubeconfigs/"
	// The API server picks its certificate by the name that a client asks for (SNI). The certificate for this name is valid for years.
	recoveryName = "localhost-recovery"
)

func readCredentials(ctx context.Context, m *cluster.Master, files cluster.Files) error {
	node, env, api := m.Kubelet.Node, hostOf(m).env, hostOf(m).resources[staticpods.APIServer]
	peer, serving := cluster.KeyFiles{CA: env.Peer.CA, Cert: env.Peer.Cert, Key: env.Peer.Key}, cluster.KeyFiles{CA: env.Serving.CA, Cert: env.Serving.Cert, Key: env.Serving.Key}
	wanted := []string{peer.CA, peer.Cert, peer.Key, serving.CA, serving.Cert, serving.Key, kubeletKubeconfig, kubeletCertificate, nodeKubeconfigs + "lb-int.kubeconfig"}
	if err := files.Read(ctx, node, append(wanted, adminKubeconfigs()...)...); err != nil {
		return err
	}
	// Before 4.6 only the kubelet's kubeconfig has the shared address.
	shared, _ := files.Kubeconfig(nodeKubeconfigs + "lb-int.kubeconfig")
	kubelets, _ := files.Kubeconfig(kubeletKubeconfig)
	m.ReadAdmins = func(ctx context.Context) []*cluster.Admin { return readAdmins(ctx, m) }
	m.APIAddress, m.KubeletServer = cmp.Or(shared, kubelets), kubelets
	m.CAs = kube.Fingerprints(hostOf(m).resources[staticpods.ControllerManager].Files[ocp.RootCA].Data)
	m.EtcdCAs = kube.Fingerprints(files[peer.CA])
	m.EtcdTrusts = slices.Concat(pki.Certificates(files[serving.CA]), pki.Certificates(files[peer.CA]))
	m.Etcd = etcd.Endpoint{URL: m.ClientURL, TLS: files.TLS(cluster.KeyFiles{CA: serving.CA, Cert: peer.Cert, Key: peer.Key}), Dial: node.Dial, Via: node.Address()}
	m.Peer = etcd.Endpoint{URL: m.PeerURLs[0], TLS: files.TLS(peer), Dial: node.Dial, Via: node.Address()}
	client := cluster.Files{"ca": api.Files[ocp.EtcdClientCA].Data, "cert": api.Files[ocp.EtcdClientCert].Data, "key": api.Files[ocp.EtcdClientKey].Data}
	for _, url := range api.EtcdServers() {
		m.EtcdServers = append(m.EtcdServers, etcd.Endpoint{URL: url, TLS: client.TLS(cluster.KeyFiles{CA: "ca", Cert: "cert", Key: "key"}), Dial: node.Dial, Via: node.Address()})
	}
	m.Certificates = []cluster.Certificate{
		files.Certificate(serving, env.Self.Host), files.Certificate(peer, env.Self.Host),
	}
	for _, admin := range adminsOf(m, files) {
		m.Admin = cluster.BetterAdmin(m.Admin, admin, time.Now())
	}
	if c := files.Certificate(cluster.KeyFiles{Cert: kubeletCertificate}, "").Cert; c != nil {
		m.KubeletExpired = time.Now().After(c.NotAfter)
	}
	if config, ok := api.Files[ocp.EncryptionConfig]; ok {
		if m.Keyring, m.KeyringErr = kube.ParseKeyring(config.Data); m.KeyringErr != nil {
			m.KeyringErr = fmt.Errorf("%s: %w", path.Join(ocp.ResourcesDir, api.Folder(), ocp.EncryptionConfig), m.KeyringErr)
		}
	}
	return nil
}

func adminKubeconfigs() []string {
	return []string{nodeKubeconfigs + recoveryName + ".kubeconfig", nodeKubeconfigs + "localhost.kubeconfig"}
}

// adminsOf returns the master's credentials, best first. The token is all that there is before 4.6, and it does not expire.
func adminsOf(m *cluster.Master, files cluster.Files) []*cluster.Admin {
	var admins []*cluster.Admin
	for _, file := range adminKubeconfigs() {
		_, l := files.Kubeconfig(file)
		if c := files.Certificate(l, ""); c.Err == nil {
			admin := &cluster.Admin{TLS: files.TLS(l), Super: true, Certificate: c}
			admin.TLS.ServerName = strings.TrimSuffix(path.Base(file), ".kubeconfig")
			admins = append(admins, admin)
		}
	}
	const secret = "secrets/localhost-recovery-client-token/"
	revision := hostOf(m).resources[staticpods.APIServer].Files
	ca := cluster.Files{secret: slices.Concat(revision["configmaps/kube-apiserver-server-ca/ca-bundle.crt"].Data, []byte("\n"), revision[secret+"ca.crt"].Data)}
	if token := strings.TrimSpace(string(revision[secret+"token"].Data)); token != "" {
		admin := &cluster.Admin{TLS: ca.TLS(cluster.KeyFiles{CA: secret}), Token: token}
		admin.TLS.ServerName = recoveryName
		admins = append(admins, admin)
	}
	return admins
}

// readAdmins reads a master's credentials again: its API server's sidecar rewrites them from the restored data.
func readAdmins(ctx context.Context, m *cluster.Master) []*cluster.Admin {
	files := cluster.Files{}
	if files.Read(ctx, m.Kubelet.Node, adminKubeconfigs()...) != nil {
		return nil
	}
	return adminsOf(m, files)
}
