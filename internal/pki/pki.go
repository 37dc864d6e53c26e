// Package pki signs certificates and makes keys, in memory. It does no I/O.
package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"slices"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// backdating lets a machine whose clock is a little behind accept a new certificate.
const backdating = time.Hour

// CA is a CA's certificate. Key is nil if only the certificate is at hand.
type CA struct {
	Cert *x509.Certificate
	Key  crypto.Signer
}

// NewCA returns a CA that is valid for ten years, like kubeadm's.
func NewCA(name string, key crypto.Signer, now time.Time) (CA, error) {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true,
		KeyUsage:  x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment,
		NotBefore: now.Add(-backdating), NotAfter: now.AddDate(10, 0, 0),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return CA{}, err
	}
	signed, err := x509.ParseCertificate(der)
	return CA{Cert: signed, Key: key}, err
}

// Signed reports whether the CA has signed a certificate.
func (ca CA) Signed(c *x509.Certificate) bool { return c.CheckSignatureFrom(ca.Cert) == nil }

// Sign returns, as PEM, a certificate with the subject, names and usages of like. It is valid for a year, like kubeadm's,
// or until like expires if that is later.
func (ca CA) Sign(like *x509.Certificate, key crypto.PublicKey, now time.Time) ([]byte, error) {
	template := &x509.Certificate{
		Subject: like.Subject, RawSubject: like.RawSubject, KeyUsage: like.KeyUsage, ExtKeyUsage: like.ExtKeyUsage, BasicConstraintsValid: true,
		DNSNames: like.DNSNames, IPAddresses: like.IPAddresses, URIs: like.URIs,
		NotBefore: now.Add(-backdating), NotAfter: slices.MaxFunc([]time.Time{now.AddDate(1, 0, 0), like.NotAfter}, time.Time.Compare),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, ca.Cert, key, ca.Key)
	if err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: der}), nil
}

// Client describes a client certificate, for Sign.
func Client(user string, groups ...string) *x509.Certificate {
	return &x509.Certificate{
		Subject:  pkix.Name{CommonName: user, Organization: groups},
		KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
}

// AddHost makes a description valid for a name or an IP address too.
func AddHost(c *x509.Certificate, host string) {
	switch ip := net.ParseIP(host); {
	case host == "" || c.VerifyHostname(host) == nil:
	case ip != nil:
		c.IPAddresses = append(slices.Clip(c.IPAddresses), ip)
	case !slices.Contains(c.DNSNames, host):
		c.DNSNames = append(slices.Clip(c.DNSNames), host)
	}
}

// NewKey makes a key of the same kind as like. With nil it makes an ECDSA key, which takes no time.
func NewKey(like crypto.PublicKey) (crypto.Signer, error) {
	switch like := like.(type) {
	case *rsa.PublicKey:
		return rsa.GenerateKey(rand.Reader, max(like.N.BitLen(), 2048))
	case *ecdsa.PublicKey:
		return ecdsa.GenerateKey(like.Curve, rand.Reader)
	}
	return ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
}

// Matches reports whether a key, which may be nil, is that of a certificate.
func Matches(key crypto.Signer, c *x509.Certificate) bool {
	public, ok := c.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
	return key != nil && ok && public.Equal(key.Public())
}

// Certificates returns those in a PEM file, or none if it has one that is damaged.
func Certificates(file []byte) []*x509.Certificate {
	all, err := cert.ParseCertsPEM(file)
	if err != nil {
		return nil
	}
	return all
}

// Key returns the private key in a PEM file, or nil.
func Key(file []byte) crypto.Signer {
	key, _ := keyutil.ParsePrivateKeyPEM(file) // Any failure means that the file has no key.
	signer, _ := key.(crypto.Signer)
	return signer
}

// CertificatePEM encodes certificates.
func CertificatePEM(all ...*x509.Certificate) (file []byte) {
	for _, c := range all {
		file = append(file, pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: c.Raw})...)
	}
	return file
}

// KeyPEM encodes a private key as kubeadm does.
func KeyPEM(key crypto.Signer) ([]byte, error) {
	text, err := keyutil.MarshalPrivateKeyToPEM(key)
	if err != nil {
		return nil, errors.New("only RSA and ECDSA keys are supported")
	}
	return text, nil
}

// PublicKeyPEM encodes the public half of a key.
func PublicKeyPEM(key crypto.Signer) ([]byte, error) {
	der, err := x509.MarshalPKIXPublicKey(key.Public())
	return pem.EncodeToMemory(&pem.Block{Type: keyutil.PublicKeyBlockType, Bytes: der}), err
}
