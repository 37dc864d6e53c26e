package signature

import (
	"crypto/x509"
	"time"
)

// never is X.509's date for a certificate that does not expire.
var never = time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)

// timeless lets a certificate pass at any date. A renewed CA begins after the backups that its key has vouched for,
// and an expired one is a common reason for a restore. The signer's own expiry is checked apart from the chain.
func timeless(c *x509.Certificate) *x509.Certificate {
	widened := *c
	widened.NotBefore, widened.NotAfter = time.Time{}, never
	return &widened
}

func poolOf(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, c := range certificates {
		pool.AddCert(timeless(c))
	}
	return pool
}

// pathTo returns the certificates from a chain's first up to one of the roots, or nil. As in etcd, the first must be one for a client.
func pathTo(roots *x509.CertPool, chain []*x509.Certificate) []*x509.Certificate {
	paths, err := timeless(chain[0]).Verify(x509.VerifyOptions{Roots: roots, Intermediates: poolOf(chain[1:]), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
	if err != nil {
		return nil
	}
	return paths[0]
}

// issuerOf returns the CA in the chain that signed its first certificate, or else that certificate itself.
// It is the direct signer, since one root may sign the CAs of many clusters.
func issuerOf(chain []*x509.Certificate) *x509.Certificate {
	if path := pathTo(poolOf(chain[1:]), chain[:1]); len(path) > 1 {
		return path[1]
	}
	return chain[0]
}
