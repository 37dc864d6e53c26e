package signature

import (
	"crypto"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/pki"
)

// Signer is a private key with its certificates.
type Signer struct {
	key   crypto.Signer
	chain []*x509.Certificate
}

// OfClient returns the signer for a connection's client certificate, or nil if it has none. The CA that issued the
// certificate is looked for among cas and the connection's own, and is stored beside each signature.
func OfClient(config *tls.Config, cas []*x509.Certificate) *Signer {
	if config == nil || len(config.Certificates) == 0 {
		return nil
	}
	pair := config.Certificates[0]
	key, canSign := pair.PrivateKey.(crypto.Signer)
	chain, err := x509.ParseCertificates(slices.Concat(pair.Certificate...))
	if !canSign || err != nil {
		return nil
	}
	for _, roots := range []*x509.CertPool{poolOf(cas), config.RootCAs} {
		// A nil pool would mean the system's.
		if roots == nil {
			continue
		}
		if path := pathTo(roots, chain); len(path) > 1 {
			return &Signer{key, path}
		}
	}
	return &Signer{key, chain[:min(len(chain), maxChain)]}
}

// CAOfClient returns the CA that issued a connection's client certificate, or nothing if that is not known.
// The connection's other CAs are no anchors: they vouch for servers, and may be public ones.
func CAOfClient(config *tls.Config) []*x509.Certificate {
	if s := OfClient(config, nil); s != nil && !s.Issuer().Equal(s.chain[0]) {
		return []*x509.Certificate{s.Issuer()}
	}
	return nil
}

// ParseKey reads a PEM file with a private key, and perhaps its certificates. A key alone gets a certificate from itself.
func ParseKey(file []byte) (*Signer, error) {
	key := pki.Key(file)
	if key == nil {
		return nil, errors.New("the file has no RSA, ECDSA or Ed25519 private key in PEM form without a passphrase")
	}
	if chain := pki.Certificates(file); len(chain) > 0 {
		if !pki.Matches(key, chain[0]) {
			return nil, errors.New("the file's first certificate is not that of its key")
		}
		return &Signer{key, chain[:min(len(chain), maxChain)]}, nil
	}
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "etcd-restore signing key"}, NotBefore: time.Unix(0, 0), NotAfter: never}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(der)
	return &Signer{key, []*x509.Certificate{certificate}}, err
}

// Name is the common name in the signer's certificate.
func (s *Signer) Name() string { return s.chain[0].Subject.CommonName }

// Issuer is the certificate to trust for this signer: its CA, if that is known, since the CA outlasts a renewal.
func (s *Signer) Issuer() *x509.Certificate { return issuerOf(s.chain) }

// Fingerprint names the Issuer, as --trust takes it.
func (s *Signer) Fingerprint() string { return fingerprint(s.Issuer().RawSubjectPublicKeyInfo) }

// CanSignAt is false for no signer, and for one whose signature would be refused since its certificate has expired.
func (s *Signer) CanSignAt(t time.Time) bool { return s != nil && !t.After(s.chain[0].NotAfter) }

// Sign returns an envelope, as one line of JSON.
func (s *Signer) Sign(kind Kind, payload []byte) ([]byte, error) {
	signature, err := crypto.SignMessage(s.key, rand.Reader, message(kind, payload), schemes[s.chain[0].PublicKeyAlgorithm].hash)
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(envelope{kind, payload, []entry{{signature, string(pki.CertificatePEM(s.chain...))}}})
	return append(text, '\n'), err
}

// Verdict is that on the signer's own signatures.
func (s *Signer) Verdict() Verdict { return Trust{}.With(s.Issuer()).judge(s.chain) }
