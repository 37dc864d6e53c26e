package readdress

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"testing"
	"time"
)

func TestOnlyCompleteAddressesMove(t *testing.T) {
	for _, c := range []struct{ from, to, text, want string }{
		{"10.1.10.3", "10.1.10.32", "a=https://10.1.10.3:2380,b=https://10.1.10.31:2380", "a=https://10.1.10.32:2380,b=https://10.1.10.31:2380"},
		{"10.1.10.3", "10.9.9.9", "110.1.10.3 9.10.1.10.3 10.1.10.3.nip.io x10.1.10.3", "110.1.10.3 9.10.1.10.3 10.1.10.3.nip.io x10.1.10.3"},
		{"10.1.10.3", "10.9.9.9", `10.1.10.3,"10.1.10.3" is at 10.1.10.3.`, `10.9.9.9,"10.9.9.9" is at 10.9.9.9.`},
		{"fd00::1", "fd00::2", "[fd00::1]:2380 fd00::1a fd00::1:5 afd00::1 host: fd00::1", "[fd00::2]:2380 fd00::1a fd00::1:5 afd00::1 host: fd00::2"},
	} {
		if got := (Move{c.from, c.to}).In(c.text); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

// A resume rewrites files that may be rewritten already.
func FuzzMoveTwice(f *testing.F) {
	f.Add("https://10.1.10.3:2380,10.1.10.31")
	f.Fuzz(func(t *testing.T, text string) {
		for _, move := range []Move{{"10.1.10.3", "10.1.10.32"}, {"10.1.10.31", "10.1.10.3"}, {"fd00::1", "fd00::1:2"}} {
			if once := move.In(text); move.In(once) != once {
				t.Errorf("%v turns %q into %q, and then into %q", move, text, once, move.In(once))
			}
		}
	})
}

func issue(t *testing.T, template *x509.Certificate, by *tls.Certificate) tls.Certificate {
	t.Helper()
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if by == nil {
		template.IsCA, template.BasicConstraintsValid, template.KeyUsage = true, true, x509.KeyUsageCertSign
		by = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotAfter = time.Now().AddDate(5, 0, 0)
	der, err := x509.CreateCertificate(rand.Reader, template, by.Leaf, key.Public(), by.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	leaf, _ := x509.ParseCertificate(der)
	return tls.Certificate{Leaf: leaf, PrivateKey: key}
}

func TestReissue(t *testing.T) {
	ca, other := issue(t, &x509.Certificate{Subject: pkix.Name{CommonName: "ca"}}, nil), issue(t, &x509.Certificate{Subject: pkix.Name{CommonName: "ca"}}, nil)
	old := issue(t, &x509.Certificate{
		Subject: pkix.Name{CommonName: "master-1"}, DNSNames: []string{"master-1"}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		IPAddresses: []net.IP{net.ParseIP("10.1.10.3"), net.ParseIP("10.1.10.31")},
	}, &ca).Leaf
	file, move := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: old.Raw}), "the chain\n"...), Move{"10.1.10.3", "10.1.10.32"}
	if _, err := move.Reissue(file, other, time.Now()); !errors.Is(err, errOtherCA) {
		t.Errorf("another CA gives %v", err)
	}
	text, err := move.Reissue(file, ca, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	block, rest := pem.Decode(text)
	got, _ := x509.ParseCertificate(block.Bytes)
	if summary := fmt.Sprint(got.Subject, got.DNSNames, got.IPAddresses, len(got.ExtKeyUsage), got.NotAfter.Equal(old.NotAfter), " ", string(rest)); summary != "CN=master-1 [master-1] [10.1.10.31 10.1.10.32] 1 true the chain\n" {
		t.Errorf("it is %s", summary)
	}
	if got.CheckSignatureFrom(ca.Leaf) != nil || !got.PublicKey.(*ecdsa.PublicKey).Equal(old.PublicKey) {
		t.Error("it has another key or CA")
	}
}
