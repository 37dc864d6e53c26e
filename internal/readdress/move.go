// Package readdress changes a master's IP address in its files and certificates. It does no I/O.
package readdress

import (
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/pki"
)

// Move is a master's change from one IP address to another of the same family.
type Move struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// In replaces the address in text, as Moves.In does.
func (m Move) In(text string) string { return Moves{m}.In(text) }

// errOtherCA means that a certificate was not signed by the CA that is offered.
var errOtherCA = errors.New("another CA signed the certificate")

// Reissue returns a certificate for the same key and names, with the new address in place of the old. Whatever follows it in the file stays.
func (m Move) Reissue(file []byte, ca tls.Certificate, now time.Time) ([]byte, error) {
	block, rest := pem.Decode(file)
	if block == nil {
		return nil, errors.New("the file holds no certificate")
	}
	old, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return nil, err
	}
	if old.CheckSignatureFrom(ca.Leaf) != nil {
		return nil, errOtherCA
	}
	from, to := net.ParseIP(m.From), net.ParseIP(m.To)
	old.IPAddresses = append(slices.DeleteFunc(old.IPAddresses, func(ip net.IP) bool { return ip.Equal(from) || ip.Equal(to) }), to)
	key, _ := ca.PrivateKey.(crypto.Signer)
	issued, err := pki.CA{Cert: ca.Leaf, Key: key}.Sign(old, old.PublicKey, now)
	return append(issued, rest...), err
}
