package kube

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/pem"
	"regexp"
	"strings"
)

// Identity tells clusters apart. etcd's cluster ID cannot, since it changes with each restore.
type Identity struct {
	// UID is the UID of the kube-system namespace.
	UID string `json:"uid,omitempty"`
	// CAFingerprint is the SHA-256 of the cluster's CA certificate.
	CAFingerprint string `json:"caFingerprint,omitempty"`
}

func (i Identity) String() string {
	switch {
	case i.UID != "":
		return i.UID
	case i.CAFingerprint != "":
		return "CA " + i.CAFingerprint[:min(16, len(i.CAFingerprint))]
	}
	return "unknown"
}

// Same compares UIDs where both are known, and CAs otherwise.
func (i Identity) Same(other Identity) bool {
	if i.UID != "" && other.UID != "" {
		return i.UID == other.UID
	}
	return i.SameCA(other)
}

// SameCA reports whether both CAs are known and equal.
func (i Identity) SameCA(other Identity) bool {
	return i.CAFingerprint != "" && i.CAFingerprint == other.CAFingerprint
}

// Fingerprint returns the SHA-256 of the first certificate in PEM text, or "".
func Fingerprint(text []byte) string {
	return cmp.Or(Fingerprints(text)...)
}

// Fingerprints returns the SHA-256 of each certificate in PEM text.
func Fingerprints(text []byte) []string {
	var sums []string
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		sum := sha256.Sum256(block.Bytes)
		sums = append(sums, hex.EncodeToString(sum[:]))
	}
	return sums
}

var versionTag = regexp.MustCompile(`:v?(\d+\.\d+\.\d+)[^:/]*$`)

// ImageVersion returns the MAJOR.MINOR.PATCH in an image's tag, or "".
func ImageVersion(image string) string {
	image, _, _ = strings.Cut(image, "@")
	if match := versionTag.FindStringSubmatch(image); match != nil {
		return match[1]
	}
	return ""
}
