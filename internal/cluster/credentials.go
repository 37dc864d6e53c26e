package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	kubeconfig "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"

	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// fileSet holds a node's files, keys among them, in memory only.
type fileSet map[string][]byte

func (s fileSet) read(ctx context.Context, node *nodes.Node, paths ...string) error {
	files, err := node.ReadFiles(ctx, 0, slices.DeleteFunc(slices.Clone(paths), func(p string) bool { return p == "" })...)
	for _, file := range files {
		s[file.Path] = file.Data
	}
	return err
}

// login is the files that one party of a TLS connection uses.
type login struct{ ca, cert, key string }

func loginOf(pod staticpods.Manifest, ca, cert, key string) login {
	flags := pod.Flags()
	return login{pod.HostPath(flags[ca]), pod.HostPath(flags[cert]), pod.HostPath(flags[key])}
}

func (s fileSet) tls(l login) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
	config.RootCAs.AppendCertsFromPEM(s[l.ca])
	if pair, err := tls.X509KeyPair(s[l.cert], s[l.key]); err == nil {
		config.Certificates = []tls.Certificate{pair}
	}
	return config
}

// certificate describes a login's certificate, which must match its key if it has one.
func (s fileSet) certificate(l login, host string) Certificate {
	file, _, _ := strings.Cut(l.cert, "\x00")
	c := Certificate{Path: file, Host: host, Authority: l.ca}
	block, _ := pem.Decode(s[l.cert])
	if block == nil {
		c.Err = errors.New("is missing or holds no certificate")
		return c
	}
	var err error
	if c.Cert, err = x509.ParseCertificate(block.Bytes); err != nil {
		c.Err = fmt.Errorf("cannot be read: %w", err)
	} else if _, err := tls.X509KeyPair(s[l.cert], s[l.key]); err != nil && l.key != "" {
		c.Err = errors.New("has no matching key")
	}
	return c
}

// kubeconfig returns a kubeconfig's server and certificate login. Embedded files join the set under
// made-up names. Plugins and tokens are ignored: nothing that a node says is run on this machine.
func (s fileSet) kubeconfig(file string) (server string, l login) {
	var config kubeconfig.Config
	if yaml.Unmarshal(s[file], &config) != nil || len(config.Clusters) == 0 || len(config.AuthInfos) == 0 {
		return "", login{}
	}
	cluster, user := config.Clusters[0].Cluster, config.AuthInfos[0].AuthInfo
	for _, current := range config.Contexts {
		if current.Name != config.CurrentContext {
			continue
		}
		if i := slices.IndexFunc(config.Clusters, func(c kubeconfig.NamedCluster) bool { return c.Name == current.Context.Cluster }); i >= 0 {
			cluster = config.Clusters[i].Cluster
		}
		if i := slices.IndexFunc(config.AuthInfos, func(u kubeconfig.NamedAuthInfo) bool { return u.Name == current.Context.AuthInfo }); i >= 0 {
			user = config.AuthInfos[i].AuthInfo
		}
	}
	locate := func(part string, embedded []byte, named string) string {
		switch {
		case len(embedded) > 0:
			s[file+"\x00"+part] = embedded
			return file + "\x00" + part
		case named == "":
			return ""
		case path.IsAbs(named):
			return path.Clean(named)
		}
		return path.Join(path.Dir(file), named)
	}
	return cluster.Server, login{
		ca:   locate("ca", cluster.CertificateAuthorityData, cluster.CertificateAuthority),
		cert: locate("cert", user.ClientCertificateData, user.ClientCertificate),
		key:  locate("key", user.ClientKeyData, user.ClientKey),
	}
}

// readCredentials loads what it takes to reach the master's etcd and API server.
func (m *Master) readCredentials(ctx context.Context, files fileSet) error {
	node, etcdPod, apiPod := m.Kubelet.Node, m.Pods[staticpods.Etcd], m.Pods[staticpods.APIServer]
	server := loginOf(etcdPod, "trusted-ca-file", "cert-file", "key-file")
	peer := loginOf(etcdPod, "peer-trusted-ca-file", "peer-cert-file", "peer-key-file")
	client := loginOf(apiPod, "etcd-cafile", "etcd-certfile", "etcd-keyfile")
	api := loginOf(apiPod, "client-ca-file", "tls-cert-file", "tls-private-key-file")
	_, kubelet := files.kubeconfig(kubeletLogin)
	apiAddress, admin := files.kubeconfig(adminLogin)
	_, superAdmin := files.kubeconfig(superAdminLogin)
	encryptionFlag := apiPod.Flags()["encryption-provider-config"]
	encryption := apiPod.HostPath(encryptionFlag)
	controllerLogins := m.controllerLogins()
	wanted := append([]string{encryption}, controllerLogins...)
	for _, l := range []login{server, peer, client, api, kubelet, admin, superAdmin} {
		wanted = append(wanted, l.ca, l.cert, l.key)
	}
	slices.Sort(wanted)
	if err := files.read(ctx, node, slices.DeleteFunc(slices.Compact(wanted), func(p string) bool { return files[p] != nil })...); err != nil {
		return err
	}

	m.APIAddress, m.CAs, m.EtcdCAs = apiAddress, kube.Fingerprints(files[api.ca]), kube.Fingerprints(files[peer.ca])
	m.Etcd = etcd.Endpoint{URL: m.ClientURL, TLS: files.tls(client), Dial: node.Dial}
	for _, url := range splitList(apiPod.Flags()["etcd-servers"]) {
		m.EtcdServers = append(m.EtcdServers, etcd.Endpoint{URL: url, TLS: m.Etcd.TLS, Dial: node.Dial})
	}
	if m.ownLogin = files.tls(login{cmp.Or(server.ca, peer.ca), peer.cert, peer.key}); len(m.Etcd.TLS.Certificates) == 0 {
		m.Etcd.TLS = m.ownLogin
	}
	if len(m.PeerURLs) > 0 {
		m.Peer = etcd.Endpoint{URL: m.PeerURLs[0], TLS: files.tls(peer), Dial: node.Dial}
	}
	add := func(l login, url string) {
		if l.cert != "" && !slices.ContainsFunc(m.Certificates, func(c Certificate) bool { return c.Path == l.cert && c.Host == Host(url) }) {
			m.Certificates = append(m.Certificates, files.certificate(l, Host(url)))
		}
	}
	add(login{cert: peer.ca}, "")
	add(login{cert: api.ca}, "")
	add(server, m.ClientURL)
	add(peer, m.Peer.URL)
	add(client, "")
	add(api, m.APIURL)
	for _, file := range controllerLogins {
		if _, l := files.kubeconfig(file); files[l.cert] != nil {
			add(l, "")
		}
	}
	for _, l := range []login{admin, superAdmin} {
		if c := files.certificate(l, ""); c.Err == nil {
			m.Admin = betterAdmin(m.Admin, &Admin{TLS: files.tls(l), Super: l == superAdmin, Certificate: c}, time.Now())
		}
	}
	// The API admits a kubelet only under the name in its certificate, so that is the node's name.
	m.Kubelet.NodeName = m.Name
	if c := files.certificate(kubelet, "").Cert; c != nil {
		m.KubeletExpired = time.Now().After(c.NotAfter)
		if name, ok := strings.CutPrefix(c.Subject.CommonName, "system:node:"); ok {
			m.Kubelet.NodeName = name
		}
	}
	if encryptionFlag != "" {
		if files[encryption] == nil {
			m.KeyringErr = fmt.Errorf("the encryption configuration %s is missing", cmp.Or(encryption, encryptionFlag))
		} else if m.Keyring, m.KeyringErr = kube.ParseKeyring(files[encryption]); m.KeyringErr != nil {
			m.KeyringErr = fmt.Errorf("%s: %w", encryption, m.KeyringErr)
		}
	}
	return nil
}

// API returns a client for an API server, as this master reaches it. admin may be nil.
func (m *Master) API(server string, admin *Admin) *kube.Client {
	if admin == nil {
		admin = &Admin{TLS: &tls.Config{MinVersion: tls.VersionTLS12}}
	}
	config := admin.TLS
	if server != m.APIURL {
		config = config.Clone()
		config.ServerName = "" // That name is for the way straight to a master.
	}
	client := kube.NewClient(server, config, m.Kubelet.Node.Dial)
	client.Token = admin.Token
	return client
}

func betterAdmin(a, b *Admin, now time.Time) *Admin {
	rank := func(admin *Admin) int {
		switch {
		case admin == nil:
			return 0
		case admin.Expired(now):
			return 1
		case !admin.Super:
			return 2
		}
		return 3
	}
	if rank(b) > rank(a) {
		return b
	}
	return a
}
