package upstream

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/launch"
	"github.com/etcd-restore/etcd-restore/internal/pki"
	"github.com/etcd-restore/etcd-restore/internal/platform/kubeadm/masterfiles"
	"github.com/etcd-restore/etcd-restore/internal/units"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

func keyFilesOf(program cluster.Program, ca, cert, key string) cluster.KeyFiles {
	flags := program.Flags()
	return cluster.KeyFiles{CA: program.HostPath(flags[ca]), Cert: program.HostPath(flags[cert]), Key: program.HostPath(flags[key])}
}

// EtcdctlFile is where etcdadm keeps an administrator's login, and where any host can be given one.
const EtcdctlFile = "/etc/etcd/etcdctl.env"

// etcdctlLogin returns the certificate that the installer has set up for etcdctl. kubespray has it among etcd's own variables.
func etcdctlLogin(m *cluster.Master) cluster.KeyFiles {
	unit := m.Units[staticpods.Etcd]
	variables := units.ParseEnvironment(exportWord.ReplaceAll(m.Reader().File(EtcdctlFile), nil))
	if variables["ETCDCTL_CERT"] == "" && variables["ETCDCTL_CACERT"] == "" {
		variables = unit.Command.Env
	}
	return cluster.KeyFiles{CA: unit.HostPath(variables["ETCDCTL_CACERT"]), Cert: unit.HostPath(variables["ETCDCTL_CERT"]), Key: unit.HostPath(variables["ETCDCTL_KEY"])}
}

var exportWord = regexp.MustCompile(`(?m)^\x{feff}?[ \t]*(export[ \t]+)?`)

// credentials are the certificates that a master's programs name.
type credentials struct {
	*cluster.Master
	files                                 cluster.Files
	server, peer, etcdctl, apiClient, api cluster.KeyFiles
}

// readCredentials loads what it takes to reach the master's etcd and API server.
func readCredentials(ctx context.Context, m *cluster.Master, files cluster.Files) error {
	etcdProgram, apiProgram := m.Program(staticpods.Etcd), m.Program(staticpods.APIServer)
	c := credentials{
		Master: m, files: files, etcdctl: etcdctlLogin(m),
		server:    keyFilesOf(etcdProgram, "trusted-ca-file", "cert-file", "key-file"),
		peer:      keyFilesOf(etcdProgram, "peer-trusted-ca-file", "peer-cert-file", "peer-key-file"),
		apiClient: keyFilesOf(apiProgram, "etcd-cafile", "etcd-certfile", "etcd-keyfile"),
		api:       keyFilesOf(apiProgram, "client-ca-file", "tls-cert-file", "tls-private-key-file"),
	}
	kubeletServer, kubelet := files.Kubeconfig(m.KubeletSettings.Kubeconfig)
	apiAddress, admin := files.Kubeconfig(masterfiles.AdminKubeconfig)
	_, superAdmin := files.Kubeconfig(masterfiles.SuperAdminKubeconfig)
	controllers := masterfiles.ControllerKubeconfigs(m)
	wanted := append([]string{encryptionFile(m), c.selfSigned()}, controllers...)
	for _, l := range []cluster.KeyFiles{c.server, c.peer, c.etcdctl, c.apiClient, c.api, kubelet, admin, superAdmin} {
		wanted = append(wanted, l.CA, l.Cert, l.Key)
	}
	slices.Sort(wanted)
	if err := files.Read(ctx, m, slices.DeleteFunc(slices.Compact(wanted), func(p string) bool { return files[p] != nil })...); err != nil {
		return err
	}
	m.APIAddress, m.CAs, m.EtcdCAs = apiAddress, kube.Fingerprints(files[c.api.CA]), kube.Fingerprints(files[c.peer.CA])
	m.KubeletServer = kubeletServer
	m.EtcdTrusts = slices.Concat(pki.Certificates(files[c.server.CA]), pki.Certificates(files[c.peer.CA]))
	c.reachEtcd()
	c.listCertificates(controllers)
	for _, l := range []cluster.KeyFiles{admin, superAdmin} {
		if certificate := files.Certificate(l, ""); certificate.Err == nil {
			m.Admin = cluster.BetterAdmin(m.Admin, &cluster.Admin{TLS: files.TLS(l), Super: l == superAdmin, Certificate: certificate}, time.Now())
		}
	}
	m.KubeletStandalone = files[m.KubeletSettings.Kubeconfig] == nil || !m.UsesKubelet()
	if certificate := files.Certificate(kubelet, "").Cert; certificate != nil {
		m.KubeletExpired = m.UsesKubelet() && time.Now().After(certificate.NotAfter)
		// The API admits a kubelet only under the name in its certificate, so that is the node's name.
		if name, ok := strings.CutPrefix(certificate.Subject.CommonName, "system:node:"); ok {
			m.Kubelet.NodeName = name
		}
	}
	readKeyring(m, files)
	return nil
}

// selfSigned is the certificate that etcd makes for itself with --auto-tls, or "".
func (c credentials) selfSigned() string {
	if c.server.Cert != "" || c.DataDir == "" || !launch.IsOn(c.Flags(staticpods.Etcd)["auto-tls"]) {
		return ""
	}
	return path.Join(c.DataDir, "fixtures/client/cert.pem")
}

// reachEtcd prefers the API server's certificate, since etcd's own authentication must admit that one.
func (c credentials) reachEtcd() {
	node := c.Kubelet.Node
	at := func(url string, config *tls.Config) etcd.Endpoint {
		return etcd.Endpoint{URL: url, TLS: config, Dial: node.Dial, Via: node.Address()}
	}
	c.Etcd = at(c.ClientURL, c.files.TLS(c.apiClient))
	for _, url := range cluster.SplitList(c.Flags(staticpods.APIServer)["etcd-servers"]) {
		c.EtcdServers = append(c.EtcdServers, at(url, c.Etcd.TLS))
	}
	own, isAccepted := c.ownLogin()
	c.OwnEtcdTLS = c.files.TLS(own)
	// etcd's settings need not name the CA of its own certificate, so that certificate is trusted too.
	for _, file := range []string{c.server.CA, c.peer.CA, c.etcdctl.CA, c.apiClient.CA, c.server.Cert, c.selfSigned()} {
		c.OwnEtcdTLS.RootCAs.AppendCertsFromPEM(c.files[file])
	}
	if len(c.Etcd.TLS.Certificates) == 0 {
		c.Etcd.TLS = c.OwnEtcdTLS
		if !isAccepted && c.IsUnit(staticpods.Etcd) && strings.HasPrefix(c.ClientURL, "https:") && c.files[c.server.CA] != nil {
			c.EtcdLoginErr = fmt.Errorf("etcd wants a client certificate from %s, and none that its settings name is one; name one with ETCDCTL_CERT and ETCDCTL_KEY in %s", c.server.CA, EtcdctlFile)
		}
	}
	if len(c.PeerURLs) > 0 {
		c.Peer = at(c.PeerURLs[0], c.files.TLS(c.peer))
	}
}

// ownLogin chooses a certificate of the etcd host that etcd accepts from a client. Expiry is for the checks to report.
func (c credentials) ownLogin() (login cluster.KeyFiles, isAccepted bool) {
	for _, l := range []cluster.KeyFiles{c.etcdctl, c.peer, c.server} {
		chain := pki.Certificates(c.files[l.Cert])
		if len(chain) == 0 || c.files.Certificate(l, "").Err != nil {
			continue
		}
		options := x509.VerifyOptions{
			Roots: c.files.TLS(c.server).RootCAs, Intermediates: c.files.TLS(cluster.KeyFiles{CA: l.Cert}).RootCAs,
			KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		}
		_, err := chain[0].Verify(options)
		if invalid, isInvalid := errors.AsType[x509.CertificateInvalidError](err); err == nil || isInvalid && invalid.Reason == x509.Expired {
			return l, true
		}
	}
	return c.peer, false
}

func (c credentials) listCertificates(controllers []string) {
	add := func(l cluster.KeyFiles, url string) {
		host := cluster.Host(url)
		if !strings.HasPrefix(url, "https:") {
			host = ""
		}
		if l.Cert != "" && !slices.ContainsFunc(c.Certificates, func(known cluster.Certificate) bool { return known.Path == l.Cert && known.Host == host }) {
			c.Certificates = append(c.Certificates, c.files.Certificate(l, host))
		}
	}
	add(cluster.KeyFiles{Cert: c.peer.CA}, "")
	add(cluster.KeyFiles{Cert: c.api.CA}, "")
	add(c.server, c.ClientURL)
	add(c.peer, c.Peer.URL)
	add(c.apiClient, "")
	// Only an installer of static pods is known to put the master's address into the API server's certificate.
	if c.IsUnit(staticpods.APIServer) {
		add(c.api, "")
	} else {
		add(c.api, c.APIURL)
	}
	for _, file := range controllers {
		if _, l := c.files.Kubeconfig(file); c.files[l.Cert] != nil {
			add(l, "")
		}
	}
}
