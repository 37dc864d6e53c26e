package masterfiles

import (
	"cmp"
	"crypto/x509"
	"errors"
	"maps"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/hostfiles"
	"github.com/etcd-restore/etcd-restore/internal/pki"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Identity is the CAs and the token key of a copy. With these of its own, no credential of the copy works on the original, or the other way round.
type Identity struct {
	// cas has the new CA for each old one's raw certificate.
	cas map[string]*pki.CA
	// files has the new content for the old content of each key file.
	files map[string][]byte
}

// tokenKeyFlag may be repeated, and Manifest.Flags has only the last.

// TokenKeyFiles returns the files of the keys that an API server accepts tokens from.
func TokenKeyFiles(api cluster.Program) (files []string) {
	for _, name := range cluster.SplitList(api.Flags()["service-account-key-file"]) {
		files = append(files, api.HostPath(name))
	}
	return files
}

// NewIdentity makes a copy's identity. It takes what it can from finished, the files of the copy's hosts that have theirs already.
func (s Site) NewIdentity(finished []hostfiles.Tree) (*Identity, error) {
	id := &Identity{cas: map[string]*pki.CA{}, files: map[string][]byte{}}
	earlier := func(name string) []byte {
		if i := slices.IndexFunc(finished, func(t hostfiles.Tree) bool { return t.Has(name) }); i >= 0 {
			return finished[i].Data(name)
		}
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(s.Masters)) {
		m := s.Masters[name]
		for _, file := range m.caFiles() {
			if err := id.addCA(s, m, file, earlier); err != nil {
				return nil, err
			}
		}
		if err := id.addTokenKey(m, earlier); err != nil {
			return nil, err
		}
	}
	return id, nil
}

func (m Master) caFiles() []string {
	return slices.DeleteFunc([]string{
		m.file(staticpods.APIServer, "client-ca-file"), m.file(staticpods.APIServer, "requestheader-client-ca-file"), m.file(staticpods.APIServer, "etcd-cafile"),
		m.file(staticpods.ControllerManager, "cluster-signing-cert-file"), m.file(staticpods.ControllerManager, "root-ca-file"),
		m.file(staticpods.Etcd, "trusted-ca-file"), m.file(staticpods.Etcd, "peer-trusted-ca-file"),
	}, func(file string) bool { return !m.Has(file) })
}

func (id *Identity) addCA(s Site, m Master, file string, earlier func(string) []byte) error {
	bundle := pki.Certificates(m.Data(file))
	var ca *pki.CA
	for _, old := range bundle {
		ca = cmp.Or(ca, id.successor(old))
	}
	if made, key := pki.Certificates(earlier(file)), pki.Key(earlier(keyFileOf(file))); ca == nil && len(made) > 0 && pki.Matches(key, made[0]) {
		ca = &pki.CA{Cert: made[0], Key: key}
	}
	if ca == nil && len(bundle) > 0 {
		key, err := pki.NewKey(bundle[0].PublicKey)
		if err != nil {
			return err
		}
		made, err := pki.NewCA(bundle[0].Subject.CommonName, key, s.Now)
		if err != nil {
			return err
		}
		ca = &made
	}
	for _, old := range bundle {
		id.cas[string(old.Raw)] = ca
	}
	return nil
}

func (id *Identity) addTokenKey(m Master, earlier func(string) []byte) (err error) {
	file := m.file(staticpods.APIServer, "service-account-signing-key-file")
	old := pki.Key(m.Data(file))
	if !m.runs(staticpods.APIServer) || id.files[string(m.Data(file))] != nil {
		return nil
	}
	if old == nil {
		return errors.New("the key that signs service account tokens is not among the masters' files, so a copy cannot get its own")
	}
	key := pki.Key(earlier(file))
	if key == nil {
		if key, err = pki.NewKey(old.Public()); err != nil {
			return err
		}
	}
	public, err := pki.PublicKeyPEM(key)
	if err != nil {
		return err
	}
	for _, name := range TokenKeyFiles(m.Pods[staticpods.APIServer]) {
		if m.Has(name) {
			id.files[string(m.Data(name))] = public
		}
	}
	id.files[string(m.Data(file))], err = pki.KeyPEM(key)
	return err
}

// successor returns the copy's CA for one of the original's, or nil.
func (id *Identity) successor(old *x509.Certificate) *pki.CA { return id.cas[string(old.Raw)] }

// replaced returns what a file of CAs becomes. Any other file stays as it is.
func (id *Identity) replaced(file []byte) []byte {
	if bundle := pki.Certificates(file); len(bundle) > 0 && id.successor(bundle[0]) != nil {
		return pki.CertificatePEM(id.successor(bundle[0]).Cert)
	}
	return file
}

// replaceIn puts each CA's key beside its certificate, also where the original had none, so that a resume finds it on any host.
func (id *Identity) replaceIn(tree hostfiles.Tree) {
	for _, file := range tree.Files() {
		if key, isKey := id.files[string(file.Data)]; isKey {
			tree.Write(file.Path, key)
		}
		if bundle := pki.Certificates(file.Data); len(bundle) > 0 && id.successor(bundle[0]) != nil {
			key, _ := pki.KeyPEM(id.successor(bundle[0]).Key) // NewKey makes only keys that can be encoded.
			tree.Write(file.Path, id.replaced(file.Data))
			tree.Write(keyFileOf(file.Path), key)
		}
	}
}
