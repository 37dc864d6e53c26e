package sandbox

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"slices"
	"time"
)

// identity is a certificate with its key.
type identity struct {
	cert            *x509.Certificate
	key             *ecdsa.PrivateKey
	certPEM, keyPEM []byte
}

// issuer makes identities and remembers its first error, so that a node's dozen
// certificates read as a list.
type issuer struct{ err error }

func (i *issuer) authority(name string) identity {
	return i.issue(identity{}, &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	})
}

func (i *issuer) client(ca identity, name string, groups ...string) identity {
	return i.issue(ca, &x509.Certificate{
		Subject:     pkix.Name{CommonName: name, Organization: groups},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
}

func (i *issuer) server(ca identity, name, ip string, hosts ...string) identity {
	addresses := []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback}
	if own := net.ParseIP(ip); !slices.ContainsFunc(addresses, own.Equal) {
		addresses = append(addresses, own)
	}
	return i.issue(ca, &x509.Certificate{
		Subject:     pkix.Name{CommonName: name},
		DNSNames:    hosts,
		IPAddresses: addresses,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	})
}

func (i *issuer) issue(ca identity, template *x509.Certificate) (id identity) {
	if i.err == nil {
		id, i.err = sign(ca, template)
	}
	return id
}

// sign makes a certificate that ca signs, or that signs itself if ca is empty.
func sign(ca identity, template *x509.Certificate) (identity, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return identity{}, err
	}
	if ca.cert == nil {
		ca = identity{cert: template, key: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	certDER, err := x509.CreateCertificate(rand.Reader, template, ca.cert, key.Public(), ca.key)
	if err != nil {
		return identity{}, err
	}
	keyDER, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return identity{}, err
	}
	cert, err := x509.ParseCertificate(certDER)
	return identity{cert, key, toPEM("CERTIFICATE", certDER), toPEM("EC PRIVATE KEY", keyDER)}, err
}

func toPEM(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

// tlsConfig serves both ends of a connection: it presents cert and trusts ca.
func tlsConfig(ca, cert, key []byte) (*tls.Config, error) {
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(ca) {
		return nil, errors.New("the CA file holds no certificate")
	}
	return &tls.Config{
		Certificates: []tls.Certificate{pair},
		RootCAs:      pool,
		ClientCAs:    pool,
		ClientAuth:   tls.VerifyClientCertIfGiven,
		// The default key exchange is pure Go, which the race detector slows greatly.
		CurvePreferences: []tls.CurveID{tls.CurveP256},
	}, nil
}

// tlsFiles are paths on this machine.
type tlsFiles struct{ ca, cert, key string }

func (f tlsFiles) load() (*tls.Config, error) {
	ca, caErr := os.ReadFile(f.ca)
	cert, certErr := os.ReadFile(f.cert)
	key, keyErr := os.ReadFile(f.key)
	if err := errors.Join(caErr, certErr, keyErr); err != nil {
		return nil, err
	}
	return tlsConfig(ca, cert, key)
}
