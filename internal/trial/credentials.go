package trial

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/pki"
)

const loopback = "127.0.0.1"

// credentials come from a CA whose key is never written down, so nothing of the real cluster's works here, and the other way round.
type credentials struct {
	// files has the content of each file that the servers need, by name.
	files map[string][]byte
	admin keyPair
}

type keyPair struct{ certificate, key []byte }

// The servers' files.
const (
	caFile         = "ca.crt"
	serverFile     = "server.crt"
	serverKeyFile  = "server.key"
	tokenKeyFile   = "token.key"
	encryptionFile = "encryption.json"
	egressFile     = "egress.yaml"
)

func newCredentials() (c credentials, err error) {
	caKey, err := pki.NewKey(nil)
	if err != nil {
		return c, err
	}
	ca, err := pki.NewCA("etcd-restore trial", caKey, time.Now())
	if err != nil {
		return c, err
	}
	// One certificate serves etcd and the API server, and is the API server's login to etcd.
	serving := pki.Client("etcd-restore trial server")
	serving.ExtKeyUsage = append(serving.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	pki.AddHost(serving, loopback)
	server, serverErr := issue(ca, serving)
	token, tokenErr := issue(ca, pki.Client("tokens"))
	c.admin, err = issue(ca, pki.Client("etcd-restore", "system:masters"))
	c.files = map[string][]byte{caFile: pki.CertificatePEM(ca.Cert), serverFile: server.certificate, serverKeyFile: server.key, tokenKeyFile: token.key}
	return c, cmp.Or(serverErr, tokenErr, err)
}

func issue(ca pki.CA, like *x509.Certificate) (pair keyPair, err error) {
	key, err := pki.NewKey(nil)
	if err != nil {
		return pair, err
	}
	if pair.certificate, err = ca.Sign(like, key.Public(), time.Now()); err != nil {
		return pair, err
	}
	pair.key, err = pki.KeyPEM(key)
	return pair, err
}

// contextName shows in a prompt and in k9s that this is not the cluster.
const contextName = "etcd-restore-scratch-copy"

func (c credentials) kubeconfig(server string) ([]byte, error) {
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{contextName: {Server: server, CertificateAuthorityData: c.files[caFile]}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{contextName: {ClientCertificateData: c.admin.certificate, ClientKeyData: c.admin.key}},
		Contexts:       map[string]*clientcmdapi.Context{contextName: {Cluster: contextName, AuthInfo: contextName}},
		CurrentContext: contextName,
	})
}

func (c credentials) client(server string) (*kube.Client, error) {
	pair, err := tls.X509KeyPair(c.admin.certificate, c.admin.key)
	config := &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
	config.RootCAs.AppendCertsFromPEM(c.files[caFile])
	return kube.NewClient(server, "", config, func(ctx context.Context, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}), err
}
