package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// identity is a certificate with its key, also as PEM.
type identity struct {
	cert, key, publicKey string
	parsed               *x509.Certificate
	signer               *ecdsa.PrivateKey
}

func (id identity) tlsSecret() files { return files{"tls.crt": id.cert, "tls.key": id.key} }

func (id identity) bundle() files { return files{"ca-bundle.crt": id.cert} }

func newAuthority(name string) identity {
	return identity{}.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	})
}

func (id identity) issueClient(user string, groups ...string) identity {
	return id.sign(&x509.Certificate{
		Subject:  pkix.Name{CommonName: user, Organization: groups},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
}

// issueServer's certificates are good for clients too, since etcd's members are both.
func (id identity) issueServer(name string, hosts ...string) identity {
	cert := &x509.Certificate{
		Subject:     pkix.Name{CommonName: name},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, host := range append([]string{"localhost", "127.0.0.1", "::1"}, hosts...) {
		if ip := net.ParseIP(host); ip != nil {
			cert.IPAddresses = append(cert.IPAddresses, ip)
		} else {
			cert.DNSNames = append(cert.DNSNames, host)
		}
	}
	return id.sign(cert)
}

// sign makes a key for cert. The zero identity has the certificate sign itself.
func (id identity) sign(cert *x509.Certificate) identity {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	cert.NotBefore = time.Now().Add(-time.Hour)
	cert.NotAfter = time.Now().AddDate(1, 0, 0)
	if id.signer == nil {
		id.parsed, id.signer = cert, key
	}
	der := must(x509.CreateCertificate(rand.Reader, cert, id.parsed, key.Public(), id.signer))
	return identity{
		cert:      toPEM("CERTIFICATE", der),
		key:       toPEM("EC PRIVATE KEY", must(x509.MarshalECPrivateKey(key))),
		publicKey: toPEM("PUBLIC KEY", must(x509.MarshalPKIXPublicKey(key.Public()))),
		parsed:    must(x509.ParseCertificate(der)),
		signer:    key,
	}
}

func toPEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// must is for calls that only a mistake in this program can fail.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
