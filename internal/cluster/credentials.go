package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/etcd-restore/etcd-restore/internal/kube"
)

// Files holds a node's files, keys among them, in memory only.
type Files map[string][]byte

// Read adds those of the files that exist.
func (s Files) Read(ctx context.Context, from FileReader, paths ...string) error {
	files, err := from.ReadFiles(ctx, 0, slices.DeleteFunc(slices.Clone(paths), func(p string) bool { return p == "" })...)
	for _, file := range files {
		s[file.Path] = file.Data
	}
	return err
}

// KeyFiles are the files that one party of a TLS connection uses.
type KeyFiles struct{ CA, Cert, Key string }

// TLS returns a configuration that trusts the CA, and presents the certificate if its key matches.
func (s Files) TLS(l KeyFiles) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
	config.RootCAs.AppendCertsFromPEM(s[l.CA])
	if pair, err := tls.X509KeyPair(s[l.Cert], s[l.Key]); err == nil {
		config.Certificates = []tls.Certificate{pair}
	}
	return config
}

// Certificate describes a certificate, which must match its key if it has one.
func (s Files) Certificate(l KeyFiles, host string) Certificate {
	file, _, _ := strings.Cut(l.Cert, "\x00")
	c := Certificate{Path: file, Host: host, CAFile: l.CA}
	block, _ := pem.Decode(s[l.Cert])
	if block == nil {
		c.Err = errors.New("is missing or holds no certificate")
		return c
	}
	var err error
	if c.Cert, err = x509.ParseCertificate(block.Bytes); err != nil {
		c.Err = fmt.Errorf("cannot be read: %w", err)
	} else if _, err := tls.X509KeyPair(s[l.Cert], s[l.Key]); err != nil && l.Key != "" {
		c.Err = errors.New("has no matching key")
	}
	return c
}

// Kubeconfig returns a kubeconfig's server and client certificate. Embedded files are added to s under generated
// names. Plugins and tokens are ignored, so that no command from a node runs on this machine.
func (s Files) Kubeconfig(file string) (server string, l KeyFiles) {
	// Load only decodes. The library's other loaders would open the kubeconfig's file paths on this machine.
	config, err := clientcmd.Load(s[file])
	if err != nil || len(config.Clusters) == 0 || len(config.AuthInfos) == 0 {
		return "", KeyFiles{}
	}
	current := cmp.Or(config.Contexts[config.CurrentContext], &clientcmdapi.Context{})
	cluster := namedOrFirst(config.Clusters, current.Cluster)
	user := namedOrFirst(config.AuthInfos, current.AuthInfo)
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
	return cluster.Server, KeyFiles{
		CA:   locate("ca", cluster.CertificateAuthorityData, cluster.CertificateAuthority),
		Cert: locate("cert", user.ClientCertificateData, user.ClientCertificate),
		Key:  locate("key", user.ClientKeyData, user.ClientKey),
	}
}

// namedOrFirst keeps a kubeconfig usable after "kubectl config unset current-context".
func namedOrFirst[T any](entries map[string]*T, name string) *T {
	return cmp.Or(entries[name], entries[slices.Sorted(maps.Keys(entries))[0]])
}

// API returns a client for an API server, as this master reaches it. admin may be nil.
func (m *Master) API(server string, admin *Admin) *kube.Client {
	if admin == nil {
		admin = &Admin{TLS: &tls.Config{MinVersion: tls.VersionTLS12}}
	}
	config := admin.TLS
	if server != m.APIURL {
		config = config.Clone()
		config.ServerName = "" // That name is only for a direct connection to a master.
	}
	client := kube.NewClient(server, m.Kubelet.Node.Address(), config, m.Kubelet.Node.Dial)
	client.Token = admin.Token
	return client
}

// BetterAdmin prefers credentials that have not expired, and then those that need no role binding. Either may be nil.
func BetterAdmin(a, b *Admin, now time.Time) *Admin {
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
