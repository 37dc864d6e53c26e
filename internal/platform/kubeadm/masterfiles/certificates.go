package masterfiles

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/pki"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

const (
	nodeUser = "system:node:"
	// renewAhead is how soon a certificate must expire for a blank host to get a new one.
	renewAhead = 30 * 24 * time.Hour
)

// authorities are the CAs among the masters' files. Those whose key any master has come first.
type authorities []pki.CA

func (s Site) authorities() (all authorities) {
	var keyless authorities
	for _, name := range slices.Sorted(maps.Keys(s.Masters)) {
		m := s.Masters[name]
		for _, file := range m.Files() {
			for _, c := range pki.Certificates(file.Data) {
				if !c.IsCA {
					continue
				}
				if key := pki.Key(m.Data(keyFileOf(file.Path))); pki.Matches(key, c) {
					all = append(all, pki.CA{Cert: c, Key: key})
				} else {
					keyless = append(keyless, pki.CA{Cert: c})
				}
			}
		}
	}
	return append(all, keyless...)
}

// keyFileOf follows the naming of kubeadm and of cfssl.
func keyFileOf(certificate string) string {
	if name, isPEM := strings.CutSuffix(certificate, ".pem"); isPEM {
		return name + "-key.pem"
	}
	return strings.TrimSuffix(certificate, path.Ext(certificate)) + ".key"
}

// keyFor returns a CA of a bundle that can sign, or nil.
func (all authorities) keyFor(bundle []byte) *pki.CA {
	for _, c := range pki.Certificates(bundle) {
		if i := slices.IndexFunc(all, func(ca pki.CA) bool { return ca.Key != nil && ca.Cert.Equal(c) }); i >= 0 {
			return &all[i]
		}
	}
	return nil
}

// signerOf returns the CA that signed the first certificate in a file. It is nil for a CA, and for a certificate that carries its own.
func (all authorities) signerOf(file []byte) *pki.CA {
	certificates := pki.Certificates(file)
	if len(certificates) == 0 || certificates[0].IsCA {
		return nil
	}
	i := slices.IndexFunc(all, func(ca pki.CA) bool { return ca.Signed(certificates[0]) })
	if i < 0 || all[i].Key == nil && slices.ContainsFunc(certificates, all[i].Cert.Equal) {
		return nil
	}
	return &all[i]
}

// signing is the work of signCertificates.
type signing struct {
	*remaking
	cas authorities
}

// earlierVersion matches a certificate that the kubelet has written. Only the one that a link leads to is in use.
var earlierVersion = regexp.MustCompile(`/kubelet-(client|server)-\d[\d-]*\.pem$`)

// signCertificates brings every certificate and kubeconfig in line with the machine.
func (r *remaking) signCertificates() error {
	s := signing{r, r.authorities()}
	for _, file := range r.Files() {
		isCurrent := file.Path == r.Resolve(KubeletCertificate) || file.Path == r.Resolve(servingCertificate)
		var err error
		if config := parseKubeconfig(file.Data); config != nil {
			err = s.kubeconfig(file, config)
		} else if isCurrent || !earlierVersion.MatchString(file.Path) {
			err = s.certificateFile(file)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", file.Path, err)
		}
	}
	if r.Identity != nil {
		r.Identity.replaceIn(r.Tree)
	}
	return nil
}

func (s signing) certificateFile(file nodes.File) error {
	keyFile := keyFileOf(file.Path)
	if pki.Key(file.Data) != nil {
		keyFile = file.Path
	}
	certificate, key, err := s.sign(file.Path, file.Data, s.Data(keyFile))
	if certificate == nil {
		return err
	}
	if keyFile == file.Path {
		if key == nil {
			if key, err = pki.KeyPEM(pki.Key(file.Data)); err != nil {
				return err
			}
		}
		certificate = append(certificate, key...)
	} else if key != nil {
		s.Write(keyFile, key)
	}
	s.Write(file.Path, certificate)
	return nil
}

func parseKubeconfig(data []byte) *clientcmdapi.Config {
	if !bytes.Contains(data, []byte("clusters")) {
		return nil
	}
	// Load only decodes. The library's other loaders would open the kubeconfig's file paths on this machine.
	config, err := clientcmd.Load(data)
	if err != nil || len(config.Clusters) == 0 {
		return nil
	}
	return config
}

func currentCluster(config *clientcmdapi.Config) string {
	if current := config.Contexts[config.CurrentContext]; current != nil && config.Clusters[current.Cluster] != nil {
		return current.Cluster
	}
	return slices.Sorted(maps.Keys(config.Clusters))[0]
}

func (s signing) kubeconfig(file nodes.File, config *clientcmdapi.Config) error {
	changed := false
	for _, c := range config.Clusters {
		server, ca := s.server(file.Path, c.Server), c.CertificateAuthorityData
		if s.Identity != nil {
			ca = s.Identity.replaced(ca)
		}
		changed = changed || server != c.Server || !bytes.Equal(ca, c.CertificateAuthorityData)
		c.Server, c.CertificateAuthorityData = server, ca
	}
	for _, user := range config.AuthInfos {
		certificate, key, err := s.sign(file.Path, user.ClientCertificateData, user.ClientKeyData)
		if err != nil {
			return err
		}
		if certificate != nil {
			user.ClientCertificateData, changed = certificate, true
		}
		if key != nil {
			user.ClientKeyData = key
		}
	}
	if !changed {
		return nil
	}
	text, err := clientcmd.Write(*config)
	s.Write(file.Path, text)
	return err
}

// server returns what a kubeconfig's server becomes. Where the shared address is the template's own, a master's
// programs go on using their own master, and an administrator uses the shared address.
func (s signing) server(file, server string) string {
	isAdmins := file == s.Resolve(AdminKubeconfig) || file == s.Resolve(SuperAdminKubeconfig)
	switch {
	case cluster.HostPort(server) != s.API.From || !isAdmins && cluster.Host(server) == s.Template.ServesAt():
		return s.moves.In(server)
	case s.API.To == s.API.From:
		return server
	}
	return "https://" + s.API.To
}

// sign returns a certificate and its key, as PEM. Each is nil if the old one can stay.
func (s signing) sign(name string, certificateFile, keyFile []byte) (certificate, key []byte, err error) {
	ca := s.cas.signerOf(certificateFile)
	if ca == nil {
		return nil, nil, nil
	}
	chain := pki.Certificates(certificateFile)
	old, wanted := chain[0], s.describe(name, chain[0])
	isRenamed := !sameNames(old, wanted)
	if s.Identity != nil {
		ca, chain = cmp.Or(s.Identity.successor(ca.Cert), ca), chain[:1]
	}
	// Two machines never share a key.
	needsKey := s.isSibling() || s.Identity != nil
	isDue := s.RenewCertificates || s.place.Blank && old.NotAfter.Sub(s.Now) < renewAhead
	switch {
	case ca.Key == nil && isRenamed:
		return nil, nil, fmt.Errorf("the certificate must be signed again, and no master's files have the key of the CA %q", ca.Cert.Subject.CommonName)
	case ca.Key == nil || !isRenamed && !needsKey && !isDue:
		return nil, nil, nil
	}
	public, private := old.PublicKey, pki.Key(keyFile)
	if needsKey && pki.Matches(private, old) {
		if private, err = pki.NewKey(public); err != nil {
			return nil, nil, err
		}
		if key, err = pki.KeyPEM(private); err != nil {
			return nil, nil, err
		}
		public = private.Public()
	}
	if certificate, err = ca.Sign(wanted, public, s.Now); err != nil {
		return nil, nil, err
	}
	s.Signed = append(s.Signed, name)
	return append(certificate, pki.CertificatePEM(chain[1:]...)...), key, nil
}

// describe returns a certificate with the names that it must have on the new machine.
func (s signing) describe(name string, old *x509.Certificate) *x509.Certificate {
	wanted := *old
	wanted.DNSNames, wanted.IPAddresses = nil, nil
	for _, host := range old.DNSNames {
		wanted.DNSNames = append(wanted.DNSNames, s.hostName(host))
	}
	for _, ip := range old.IPAddresses {
		pki.AddHost(&wanted, s.moves.In(ip.String()))
	}
	if name == s.Resolve(s.old.file(staticpods.APIServer, "tls-cert-file")) {
		// With --bind-address or a proxy on the node, the shared address need not have been in the certificate.
		if s.API.To != s.API.From || old.VerifyHostname(hostOf(s.API.From)) == nil {
			pki.AddHost(&wanted, hostOf(s.API.To))
		}
	}
	user, isNode := strings.CutPrefix(old.Subject.CommonName, nodeUser)
	switch {
	case isNode && s.place.New.Node != "":
		wanted.Subject.CommonName = nodeUser + s.place.New.Node
	case user == s.Template.Name && !slices.Contains(reservedNames, user):
		wanted.Subject.CommonName = s.place.New.Name
	}
	if wanted.Subject.CommonName != old.Subject.CommonName {
		wanted.RawSubject = nil
	}
	return &wanted
}

// reservedNames mean the same in every cluster, even one with a master of that name.
var reservedNames = []string{"kubernetes", "localhost", "kube-apiserver"}

func (s signing) hostName(name string) string {
	for _, p := range s.Places {
		switch {
		case p.Old.IsZero() || slices.Contains(reservedNames, name):
		case name == p.Old.Node:
			return s.successor(p.Old).Node
		case name == p.Old.Name:
			return s.successor(p.Old).Name
		}
	}
	return name
}

func sameNames(a, b *x509.Certificate) bool {
	names := func(c *x509.Certificate) []string {
		all := slices.Clone(c.DNSNames)
		for _, ip := range c.IPAddresses {
			all = append(all, ip.String())
		}
		slices.Sort(all)
		return slices.Compact(all)
	}
	return a.Subject.CommonName == b.Subject.CommonName && slices.Equal(names(a), names(b))
}
