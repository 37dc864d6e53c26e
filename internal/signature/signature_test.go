package signature

import (
	"bytes"
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/pki"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var now = time.Now()

func newCA(from time.Time) pki.CA { return must(pki.NewCA("etcd-ca", must(pki.NewKey(nil)), from)) }

func issue(ca pki.CA, like *x509.Certificate, from time.Time) *Signer {
	key := must(pki.NewKey(nil))
	leaf := pki.Certificates(must(ca.Sign(like, key.Public(), from)))[0]
	return OfClient(&tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{leaf.Raw}, PrivateKey: key}}}, []*x509.Certificate{ca.Cert})
}

func judged(trust Trust, s *Signer, at time.Time) Verdict {
	return trust.Judge(must(Open(must(s.Sign(Manifest, []byte("{}"))), Manifest)), at)
}

func TestWhoIsTrusted(t *testing.T) {
	longAgo := now.AddDate(-12, 0, 0)
	ca, other, expiredCA := newCA(now.AddDate(-3, 0, 0)), newCA(now), newCA(longAgo)
	client, stranger := issue(ca, pki.Client("api"), now), issue(other, pki.Client("api"), now)
	expired := issue(ca, pki.Client("api"), now.AddDate(-2, 0, 0))
	server := issue(ca, &x509.Certificate{ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}, now)
	// The real CA's certificate is public, so a forger can put it beside a signature.
	borrower := &Signer{stranger.key, []*x509.Certificate{stranger.chain[0], ca.Cert}}
	// A client's key can sign a certificate, although it is no CA.
	delegate := issue(pki.CA{Cert: client.chain[0], Key: client.key}, pki.Client("api"), now)
	delegate.chain = slices.Concat(delegate.chain[:1], client.chain)
	live, pinned := Trust{}.With(ca.Cert), Trust{}.WithFingerprints(client.Fingerprint())
	for name, c := range map[string]struct {
		trust  Trust
		signer *Signer
		at     time.Time
		want   State
	}{
		"the CA":                         {live, client, now, Trusted},
		"its fingerprint":                {pinned, client, now, Trusted},
		"the client's own certificate":   {Trust{}.With(client.chain[0]), client, now, Trusted},
		"a clock that was behind":        {live, client, now.AddDate(0, -1, 0), Trusted},
		"expired since":                  {pinned, expired, now.AddDate(-2, 1, 0), Trusted},
		"expired before":                 {live, expired, now, Wrong},
		"a CA that has expired since":    {Trust{}.With(expiredCA.Cert), issue(expiredCA, pki.Client("api"), longAgo), longAgo, Trusted},
		"a CA renewed with its key":      {Trust{}.With(must(pki.NewCA("etcd-ca", ca.Key, now)).Cert), expired, now.AddDate(-2, 1, 0), Trusted},
		"during a rotation":              {Trust{}.With(other.Cert, ca.Cert), client, now, Trusted},
		"after a rotation":               {Trust{}.With(other.Cert), client, now, Untrusted},
		"no anchor":                      {Trust{}, client, now, Unchecked},
		"another CA of the same name":    {live, stranger, now, Untrusted},
		"a borrowed CA":                  {live, borrower, now, Untrusted},
		"a borrowed CA, by fingerprint":  {pinned, borrower, now, Untrusted},
		"a certificate only for servers": {live, server, now, Untrusted},
		"issued by a client":             {live, delegate, now, Untrusted},
	} {
		v := judged(c.trust, c.signer, c.at)
		if v.State != c.want || (v.Fingerprint != "") != (c.want == Trusted) {
			t.Errorf("%s: got %+v; want %s", name, v, c.want)
		}
	}
	for _, forger := range []*Signer{borrower, delegate} {
		if slices.Contains(judged(Trust{}, forger, now).Issuers(), client.Fingerprint()) {
			t.Error("with no anchor, a forger passes for the CA's client")
		}
	}
	if both := judged(Trust{}, client, now).And(judged(Trust{}, stranger, now)); live.JudgeAgain(both).State != Untrusted || live.With(other.Cert).JudgeAgain(both).State != Trusted {
		t.Error("data in two parts is not judged by its worse part")
	}
}

func TestWhatIsAdmitted(t *testing.T) {
	for _, c := range []struct {
		trust Trust
		want  map[State]error
	}{
		{Trust{}, map[State]error{Untrusted: ErrUntrusted, Wrong: ErrWrong}},
		{Trust{AllowUntrusted: true}, map[State]error{Wrong: ErrWrong}},
		{Trust{Require: true, AllowUntrusted: true}, map[State]error{Unchecked: ErrRequired, Unsigned: ErrRequired, Untrusted: ErrUntrusted, Wrong: ErrWrong}},
	} {
		for _, state := range bestFirst {
			if got := c.trust.Admit(Verdict{State: state}); !errors.Is(got, c.want[state]) {
				t.Errorf("%+v, %s: got %v", c.trust, state, got)
			}
		}
	}
}

func TestKeysOfEveryType(t *testing.T) {
	_, edwards, _ := ed25519.GenerateKey(rand.Reader)
	for _, key := range []crypto.Signer{edwards, must(pki.NewKey(nil)), must(rsa.GenerateKey(rand.Reader, 2048))} {
		file := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})
		signer := must(ParseKey(bytes.ReplaceAll(file, []byte("\n"), []byte("\r\n"))))
		pinned, _ := ParseFingerprint(" " + strings.ToUpper(must(ParseKey(file)).Fingerprint()))
		for _, trust := range []Trust{must(Trust{}.WithFile(must(pki.PublicKeyPEM(key)))), Trust{}.WithFingerprints(pinned)} {
			if v := judged(trust, signer, now); v.State != Trusted {
				t.Errorf("%T: got %+v", key, v)
			}
		}
		if _, err := ParseKey(append(file, pki.CertificatePEM(newCA(now).Cert)...)); err == nil {
			t.Errorf("%T: another key's certificate is taken", key)
		}
	}
}

func TestASignatureIsOfOneKind(t *testing.T) {
	text := must(issue(newCA(now), pki.Client("api"), now).Sign(Pin, []byte("{}")))
	for _, text := range [][]byte{text, bytes.Replace(text, []byte(Pin), []byte(Acceptance), 1)} {
		if _, err := Open(text, Acceptance); err == nil {
			t.Errorf("a pin passes for an acceptance: %s", text)
		}
	}
}

func FuzzOpen(f *testing.F) {
	ca := newCA(now)
	f.Add(must(issue(ca, pki.Client("api"), now).Sign(Manifest, []byte("real"))))
	f.Fuzz(func(t *testing.T, text []byte) {
		if signed, err := Open(text, Manifest); err == nil && (Trust{}).With(ca.Cert).Judge(signed, now).State == Trusted && string(signed.Payload) != "real" {
			t.Errorf("%q is trusted", signed.Payload)
		}
	})
}
