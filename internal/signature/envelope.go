// Package signature signs what goes into a store, and judges who signed what is read from one. It does no I/O.
// The format is DSSE, with the signer's certificates beside the signature.
package signature

import (
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/etcd-restore/etcd-restore/internal/pki"
)

// Kind is DSSE's payload type. It is signed too, so a signature of one kind never passes for another.
// It also keeps these signatures apart from the key's use in TLS, where a peer chooses at most the first 32 bytes of what is signed.
type Kind string

// The kinds of things that are signed.
const (
	Manifest   Kind = "application/vnd.etcd-restore.manifest+json"
	Segment    Kind = "application/vnd.etcd-restore.segment+json"
	Acceptance Kind = "application/vnd.etcd-restore.accepted+json"
	Loss       Kind = "application/vnd.etcd-restore.kept+json"
	Pin        Kind = "application/vnd.etcd-restore.pinned+json"
)

// maxChain is far more than any real chain, and bounds the work that a forged one can cause.
const maxChain = 8

type envelope struct {
	Kind       Kind    `json:"payloadType"`
	Payload    []byte  `json:"payload"`
	Signatures []entry `json:"signatures"`
}

type entry struct {
	Signature []byte `json:"sig"`
	// Certificates are PEM: the signer's first, and then its CAs.
	Certificates string `json:"cert"`
}

// message is DSSE's pre-authentication encoding, which is what the key signs.
func message(kind Kind, payload []byte) []byte {
	return fmt.Appendf(nil, "DSSEv1 %d %s %d %s", len(kind), kind, len(payload), payload)
}

type scheme struct {
	algorithm x509.SignatureAlgorithm
	hash      crypto.Hash
}

// schemes follow from the key alone, so an envelope cannot ask for a weaker one.
var schemes = map[x509.PublicKeyAlgorithm]scheme{
	x509.RSA:     {x509.SHA256WithRSA, crypto.SHA256},
	x509.ECDSA:   {x509.ECDSAWithSHA256, crypto.SHA256},
	x509.Ed25519: {x509.PureEd25519, 0},
}

// Signed is a payload whose signature matches the certificate beside it. Whether that certificate counts is for a Trust to say.
type Signed struct {
	Payload []byte
	chain   []*x509.Certificate
}

// Open checks an envelope against the certificate in it.
func Open(text []byte, kind Kind) (Signed, error) {
	var e envelope
	if err := json.Unmarshal(text, &e); err != nil || len(e.Signatures) != 1 {
		return Signed{}, errors.New("the signature cannot be read")
	}
	if e.Kind != kind {
		return Signed{}, errors.New("the signature was made for another kind of file")
	}
	chain := pki.Certificates([]byte(e.Signatures[0].Certificates))
	if len(chain) == 0 || len(chain) > maxChain {
		return Signed{}, errors.New("the signature's certificate cannot be read")
	}
	if err := chain[0].CheckSignature(schemes[chain[0].PublicKeyAlgorithm].algorithm, message(kind, e.Payload), e.Signatures[0].Signature); err != nil {
		return Signed{}, errors.New("the signature does not match what was signed")
	}
	return Signed{Payload: e.Payload, chain: chain}, nil
}

const fingerprintPrefix = "sha256:"

// fingerprint is of the public key, as kubeadm's hash of a CA is. It stays the same when a certificate is renewed with the same key.
func fingerprint(publicKeyInfo []byte) string {
	return fmt.Sprintf("%s%x", fingerprintPrefix, sha256.Sum256(publicKeyInfo))
}
