package systemd

import (
	"cmp"
	"context"
	"crypto/x509"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/pki"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// rootKubeconfig is where an administrator without an installer keeps one.
const rootKubeconfig = "/root/.kube/config"

// findAdmin is for an API server that no installer has left a kubeconfig for. With the CA's key at hand it signs a
// certificate that exists only in this process's memory.
func findAdmin(ctx context.Context, m *cluster.Master, files cluster.Files) error {
	if !m.IsUnit(staticpods.APIServer) {
		return nil
	}
	api, controllers := m.Program(staticpods.APIServer), m.Program(staticpods.ControllerManager)
	clientCA, rootCA := api.HostPath(api.Flags()["client-ca-file"]), controllers.HostPath(controllers.Flags()["root-ca-file"])
	base := strings.TrimSuffix(clientCA, path.Ext(clientCA))
	keys := []string{controllers.HostPath(controllers.Flags()["cluster-signing-key-file"]), base + ".key", base + "-key.pem"}
	if clientCA != "" && (m.Admin == nil || m.Admin.Expired(time.Now())) {
		if err := files.Read(ctx, m, append(keys, rootCA, rootKubeconfig)...); err != nil {
			return err
		}
		admin, err := signAdmin(files, clientCA, keys)
		if err == nil && admin == nil {
			admin, err = readRootAdmin(ctx, m, files, clientCA)
		}
		if err != nil {
			return err
		}
		if admin != nil {
			admin.TLS.RootCAs.AppendCertsFromPEM(files[rootCA])
		}
		m.Admin = cluster.BetterAdmin(m.Admin, admin, time.Now())
	}
	if serving := pki.Certificates(files[api.HostPath(api.Flags()["tls-cert-file"])]); m.Admin != nil && len(serving) > 0 {
		m.Admin.TLS.ServerName = nameIn(serving[0], cluster.Host(m.APIURL))
	}
	return nil
}

// signAdmin returns nil if none of the keys is the CA's.
func signAdmin(files cluster.Files, clientCA string, keys []string) (*cluster.Admin, error) {
	for _, ca := range pki.Certificates(files[clientCA]) {
		i := slices.IndexFunc(keys, func(file string) bool { return pki.Matches(pki.Key(files[file]), ca) })
		if i < 0 {
			continue
		}
		key, err := pki.NewKey(nil)
		if err != nil {
			return nil, err
		}
		own := cluster.Files{clientCA: files[clientCA]}
		login := cluster.KeyFiles{CA: clientCA, Cert: "a certificate signed with " + keys[i], Key: "its key"}
		if own[login.Cert], err = (pki.CA{Cert: ca, Key: pki.Key(files[keys[i]])}).Sign(pki.Client("etcd-restore", "system:masters"), key.Public(), time.Now()); err != nil {
			return nil, err
		}
		own[login.Key], err = pki.KeyPEM(key)
		return &cluster.Admin{TLS: own.TLS(login), Super: true, Certificate: own.Certificate(login, "")}, err
	}
	return nil, nil
}

// readRootAdmin returns nil for a kubeconfig of another cluster.
func readRootAdmin(ctx context.Context, m *cluster.Master, files cluster.Files, clientCA string) (*cluster.Admin, error) {
	_, login := files.Kubeconfig(rootKubeconfig)
	err := files.Read(ctx, m, slices.DeleteFunc([]string{login.CA, login.Cert, login.Key}, func(file string) bool { return files[file] != nil })...)
	certificate := files.Certificate(login, "")
	if certificate.Err != nil || !slices.ContainsFunc(pki.Certificates(files[clientCA]), func(ca *x509.Certificate) bool { return pki.CA{Cert: ca}.Signed(certificate.Cert) }) {
		return nil, err
	}
	return &cluster.Admin{TLS: files.TLS(login), Certificate: certificate}, err
}

// nameIn returns a name that the API server's certificate is valid for. It prefers one that every master's has, since one
// master's credentials are used for all. It returns "" if the host itself is best.
func nameIn(serving *x509.Certificate, host string) string {
	for _, name := range []string{"kubernetes.default.svc", "kubernetes", host, "localhost", "127.0.0.1"} {
		if serving.VerifyHostname(name) != nil {
			continue
		}
		if name == host {
			return ""
		}
		return name
	}
	return cmp.Or(serving.DNSNames...)
}
