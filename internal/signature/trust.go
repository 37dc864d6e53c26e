package signature

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Trust is the anchors that signatures are checked against, and what is demanded of them. The zero value has no anchor, and refuses only a wrong signature.
type Trust struct {
	// Require refuses whatever is not Trusted.
	Require bool
	// AllowUntrusted lets an Untrusted signature pass, as no signature would.
	AllowUntrusted bool

	certificates []*x509.Certificate
	// fingerprints has those of the certificates too.
	fingerprints []string
}

// With adds anchors: CAs, or signers' own certificates.
func (t Trust) With(certificates ...*x509.Certificate) Trust {
	t.certificates = slices.Concat(t.certificates, certificates)
	for _, c := range certificates {
		t = t.WithFingerprints(fingerprint(c.RawSubjectPublicKeyInfo))
	}
	return t
}

// WithFingerprints adds anchors whose certificates are beside the signatures.
func (t Trust) WithFingerprints(fingerprints ...string) Trust {
	t.fingerprints = slices.Concat(t.fingerprints, fingerprints)
	return t
}

var fingerprintPattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

// ParseFingerprint also takes capitals and colons, as openssl prints a digest.
func ParseFingerprint(text string) (string, bool) {
	digits := strings.ReplaceAll(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), fingerprintPrefix), ":", "")
	return fingerprintPrefix + digits, fingerprintPattern.MatchString(digits)
}

// WithFile adds the certificates and public keys of a PEM file.
func (t Trust) WithFile(file []byte) (Trust, error) {
	before := len(t.fingerprints)
	for block, rest := pem.Decode(file); block != nil; block, rest = pem.Decode(rest) {
		switch block.Type {
		case "PUBLIC KEY":
			t = t.WithFingerprints(fingerprint(block.Bytes))
		case "CERTIFICATE":
			c, err := x509.ParseCertificate(block.Bytes)
			if err != nil {
				return t, err
			}
			t = t.With(c)
		}
	}
	if len(t.fingerprints) == before {
		return t, errors.New("the file has no certificate or public key in PEM form")
	}
	return t, nil
}

// Judge says who signed. at is the time in the payload, so a certificate that has expired since still counts.
func (t Trust) Judge(s Signed, at time.Time) Verdict {
	if expired := s.chain[0].NotAfter; at.After(expired) {
		return WrongBecause(fmt.Errorf("the signer's certificate had already expired, on %s", expired.UTC().Format(time.DateOnly)))
	}
	return t.judge(s.chain)
}

func (t Trust) judge(chain []*x509.Certificate) Verdict {
	issuer := fingerprint(issuerOf(chain).RawSubjectPublicKeyInfo)
	v := Verdict{State: Untrusted, Signer: chain[0].Subject.CommonName, signers: []signerOfPart{{issuer, chain}}}
	isPinned := func(c *x509.Certificate) bool {
		return slices.Contains(t.fingerprints, fingerprint(c.RawSubjectPublicKeyInfo))
	}
	roots := slices.Clone(t.certificates)
	for _, c := range chain[1:] {
		if isPinned(c) {
			roots = append(roots, c)
		}
	}
	switch {
	case len(t.fingerprints) == 0:
		v.State = Unchecked
	case isPinned(chain[0]) || pathTo(poolOf(roots), chain) != nil:
		v.State, v.Fingerprint = Trusted, issuer
	}
	return v
}

// JudgeAgain is for anchors that were found only after the data had been read.
func (t Trust) JudgeAgain(v Verdict) Verdict {
	if !v.IsSigned() {
		return v
	}
	again := t.judge(v.signers[0].chain)
	for _, s := range v.signers[1:] {
		again = again.And(t.judge(s.chain))
	}
	return again
}

// The reasons for which Admit refuses.
var (
	ErrWrong     = errors.New("the signature is wrong")
	ErrUntrusted = errors.New("the signer is not trusted")
	ErrRequired  = errors.New("--require-signature refuses it")
)

// Admit returns an error for data that must not be used.
func (t Trust) Admit(v Verdict) error {
	switch {
	case v.State == Wrong:
		return fmt.Errorf("%w: %s", ErrWrong, v.Problem)
	case v.State == Untrusted && (!t.AllowUntrusted || t.Require):
		return fmt.Errorf("%w: its certificate, which says %q, is not from a CA or key that this command was given", ErrUntrusted, v.Signer)
	case v.State == Unchecked && t.Require:
		return fmt.Errorf("there is no --trust to check the signature against, so %w", ErrRequired)
	case v.State != Trusted && t.Require:
		return fmt.Errorf("it is not signed, so %w", ErrRequired)
	}
	return nil
}
