package signature

import (
	"crypto/x509"
	"slices"
)

// State is how far a signature vouches for data. Scripts depend on the values.
type State string

// The states.
const (
	Trusted State = "trusted"
	// Unchecked is a signature that matches its own certificate, where there was no anchor. Anyone can make one.
	Unchecked State = "unchecked"
	// Untrusted is such a signature whose certificate leads to none of the anchors.
	Untrusted State = "untrusted"
	Unsigned  State = "unsigned"
	Wrong     State = "wrong"
)

var bestFirst = []State{Trusted, Unchecked, Untrusted, Unsigned, Wrong}

// Verdict is what is known of who made some data.
type Verdict struct {
	State State `json:"state"`
	// Signer is the common name in the certificate. Unless it is Trusted, that is only a claim.
	Signer string `json:"signer,omitempty"`
	// Fingerprint is set only if it is Trusted. Otherwise it would invite the operator to trust a forger.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Problem says why it is Wrong.
	Problem string `json:"problem,omitempty"`

	// signers has one chain for each issuer.
	signers []signerOfPart
}

type signerOfPart struct {
	issuer string
	chain  []*x509.Certificate
}

// None is the verdict on data with no signature.
func None() Verdict { return Verdict{State: Unsigned} }

// WrongBecause is the verdict on a signature that does not hold.
func WrongBecause(err error) Verdict { return Verdict{State: Wrong, Problem: err.Error()} }

// IsSigned reports whether every part has a signature that matches its own certificate.
func (v Verdict) IsSigned() bool {
	return v.State == Trusted || v.State == Unchecked || v.State == Untrusted
}

// Issuers returns the fingerprints of the signers' CAs, or nothing unless IsSigned. Only a holder of a certificate
// from that CA can produce one of them, so they tell signers apart even with no anchor.
func (v Verdict) Issuers() (issuers []string) {
	if !v.IsSigned() {
		return nil
	}
	for _, s := range v.signers {
		issuers = append(issuers, s.issuer)
	}
	return issuers
}

// And is the verdict on data that is made of two parts, which is that on the worse one. The zero Verdict stands for no part.
func (v Verdict) And(other Verdict) Verdict {
	signers := slices.Clone(v.signers)
	for _, s := range other.signers {
		if !slices.ContainsFunc(signers, func(known signerOfPart) bool { return known.issuer == s.issuer }) {
			signers = append(signers, s)
		}
	}
	if slices.Index(bestFirst, other.State) > slices.Index(bestFirst, v.State) {
		v = other
	}
	v.signers = signers
	return v
}
