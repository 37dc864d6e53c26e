// Package readdress changes a master's IP address in its files and certificates. It does no I/O.
package readdress

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"slices"
	"strings"
	"time"
)

// Move is a master's change from one IP address to another of the same family.
type Move struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// In replaces the address in text, but not inside a longer one: 10.1.10.3 does not match 10.1.10.31 (invariant 10).
func (m Move) In(text string) string {
	separator := byte('.')
	if strings.Contains(m.From, ":") {
		separator = ':'
	}
	isWord := func(i int) bool {
		return i >= 0 && i < len(text) && strings.IndexByte("0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ", text[i]) >= 0
	}
	// A dot may also end a sentence.
	continues := func(i, step int) bool {
		return isWord(i) || i >= 0 && i < len(text) && text[i] == separator && (separator == ':' || isWord(i+step))
	}
	var out strings.Builder
	for i := 0; i < len(text); {
		if end := i + len(m.From); m.From != "" && strings.HasPrefix(text[i:], m.From) && !continues(i-1, -1) && !continues(end, 1) {
			out.WriteString(m.To)
			i = end
		} else {
			out.WriteByte(text[i])
			i++
		}
	}
	return out.String()
}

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
	template := &x509.Certificate{
		RawSubject: old.RawSubject, KeyUsage: old.KeyUsage, ExtKeyUsage: old.ExtKeyUsage, BasicConstraintsValid: true, DNSNames: old.DNSNames, URIs: old.URIs,
		IPAddresses: append(slices.DeleteFunc(old.IPAddresses, func(ip net.IP) bool { return ip.Equal(from) || ip.Equal(to) }), to),
		// The certificate is valid for a year, like kubeadm's, or until the old one expires if that is later.
		NotBefore: now.Add(-time.Hour), NotAfter: slices.MaxFunc([]time.Time{now.AddDate(1, 0, 0), old.NotAfter}, time.Time.Compare),
	}
	if block.Bytes, err = x509.CreateCertificate(rand.Reader, template, ca.Leaf, old.PublicKey, ca.PrivateKey); err != nil {
		return nil, err
	}
	return append(pem.EncodeToMemory(block), rest...), nil
}
