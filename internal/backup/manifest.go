// Package backup takes backups, keeps them in a store, and opens them and other tools' snapshots.
package backup

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"regexp"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/drill"
	"github.com/etcd-restore/etcd-restore/internal/hostfiles"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/memory"
	"github.com/etcd-restore/etcd-restore/internal/seal"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// The files in a backup's folder.
const (
	manifestFile  = "manifest.json"
	snapshotFile  = "snapshot.db.zst"
	filesFile     = "files.tar.zst"
	acceptedFile  = "accepted.json"
	keptFile      = "kept.json"
	pinnedFile    = "pinned.json"
	signatureFile = "signature.json"
)

const maxManifestSize = 16 << 20

// Only an encrypted backup has the newer format, so that earlier releases can still read the others.
const (
	plainFormat     = 1
	encryptedFormat = 2
)

const idTime = "20060102T150405Z"

var idPattern = regexp.MustCompile(`^(\d{8}T\d{6}Z)-[a-z2-7]{4}$`)

func newID(now time.Time) string {
	return now.UTC().Format(idTime) + "-" + strings.ToLower(rand.Text()[:4])
}

// IsID reports whether a name is one that a backup is given.
func IsID(name string) bool { return idPattern.MatchString(name) }

func timeOfID(name string) (t time.Time, isID bool) {
	match := idPattern.FindStringSubmatch(name)
	if match == nil {
		return t, false
	}
	t, err := time.Parse(idTime, match[1])
	return t, err == nil
}

// Manifest describes a backup. docs/formats.md documents each field.
type Manifest struct {
	Format  int           `json:"format"`
	ID      string        `json:"id"`
	Created time.Time     `json:"created"`
	Tool    string        `json:"tool"`
	Cluster kube.Identity `json:"cluster"`
	// ClusterName is only a label. Cluster and ControlPlane say which cluster it is.
	ClusterName       string       `json:"clusterName,omitempty"`
	Label             string       `json:"label,omitempty"`
	ControlPlane      ControlPlane `json:"controlPlane,omitzero"`
	KubernetesVersion string       `json:"kubernetesVersion,omitempty"`
	OpenShiftVersion  string       `json:"openShiftVersion,omitempty"`
	Etcd              Etcd         `json:"etcd"`
	Snapshot          Payload      `json:"snapshot"`
	Files             *Payload     `json:"files,omitempty"`
	// Prefixes are those that hold Kubernetes data, and Cluster describes the first. It is empty for an etcd with no
	// Kubernetes, and nil in a manifest from before prefixes were recorded.
	Prefixes []kube.Prefix `json:"kubernetesPrefixes,omitzero"`
	// Lasting is nil in a manifest from before lasting objects were counted.
	Lasting *Lasting `json:"lasting,omitempty"`
	// TakenAfter lists the IDs of the cluster's backups that have a later date, and yet were in the store before this one.
	TakenAfter []string `json:"takenAfter,omitempty"`
	// Alone is true if the stores held no other cluster's backup, so that a reader need not look for one among the older backups.
	Alone bool `json:"alone,omitempty"`
	// StoreHashes identifies the stores that Alone is about. It says nothing of a store that the backup was copied to later.
	StoreHashes []string `json:"storeHashes,omitempty"`
	// Recipients are the public keys that the two files are encrypted to, if they are.
	Recipients []string `json:"recipients,omitempty"`
	// Masters are those whose files the backup holds, and Uncovered the other members.
	Masters   []Covered   `json:"masters"`
	Uncovered []Uncovered `json:"uncovered"`
	// Rebuild is nil if that does not apply, and in a manifest from before it was recorded.
	Rebuild *Rebuild `json:"rebuild,omitempty"`
	// EncryptionKeys identifies the keys for encryption at rest that are among the masters' files.
	EncryptionKeys []string `json:"encryptionKeyIDs,omitempty"`
	// Suspect lists reasons not to choose this backup automatically.
	Suspect []string `json:"suspect"`
	Omission
	// Drilled is how the backup's own drill ended, if it had one.
	Drilled drill.Verdict `json:"drilled,omitempty"`

	// learnedCAs were read from the masters' files, for a manifest that has no ControlPlane.
	learnedCAs []string
}

// prefix is that of the backup's own cluster, if the manifest has one.
func (m *Manifest) prefix() kube.Prefix { return cmp.Or(m.Prefixes...) }

// isPlain reports whether the backup is known to be of an etcd with no Kubernetes.
func (m *Manifest) isPlain() bool { return m.Prefixes != nil && len(m.Prefixes) == 0 }

// lastingUnit is what Lasting counts.
func (m *Manifest) lastingUnit() string {
	if m.isPlain() {
		return "keys without a lease"
	}
	return "lasting objects"
}

// named returns a file's name in this backup.
func (m *Manifest) named(file string) string {
	if len(m.Recipients) > 0 {
		return file + seal.Suffix
	}
	return file
}

type namedPayload struct {
	name string
	Payload
}

func (m *Manifest) payloads() []namedPayload {
	payloads := []namedPayload{{m.named(snapshotFile), m.Snapshot}}
	if m.Files != nil {
		payloads = append(payloads, namedPayload{m.named(filesFile), *m.Files})
	}
	return payloads
}

// Size is the backup's size in a store.
func (m *Manifest) Size() (size int64) {
	for _, payload := range m.payloads() {
		size += payload.Stored.Size
	}
	return size
}

// Etcd describes the snapshot and the member that it came from.
type Etcd struct {
	Version   string            `json:"version"`
	ClusterID string            `json:"clusterID"`
	Member    string            `json:"member"`
	Revision  int64             `json:"revision"`
	Keys      int64             `json:"keys"`
	Members   []snapshot.Member `json:"members"`
	// Mark is a hash of the writes at Revision. It shows whether the backup belongs to a change log's lineage.
	Mark string `json:"mark,omitempty"`
}

// Payload is a compressed file, as stored and as unpacked.
type Payload struct {
	Stored Digest `json:"stored"`
	Plain  Digest `json:"plain"`
}

// Digest identifies a file's content.
type Digest struct {
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

// Covered is a master whose files are in the backup.
type Covered struct {
	Name  string `json:"name"`
	Files int    `json:"files"`
	// Skipped lists the files that were too large to be configuration, or could not be read.
	Skipped []string `json:"skipped,omitempty"`
	hostfiles.Layout
}

// Uncovered is a member whose files are not in the backup.
type Uncovered struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

var errNewerFormat = errors.New("from a newer etcd-restore; use that version")

func parseManifest(text []byte) (*Manifest, error) {
	// A long list of empty members takes far more memory when parsed than as text.
	if err := memory.Check(100 * int64(len(text))); err != nil {
		return nil, err
	}
	var m Manifest
	err := json.Unmarshal(text, &m)
	switch {
	case m.Format > encryptedFormat:
		return nil, fmt.Errorf("the manifest has format %d, %w", m.Format, errNewerFormat)
	case err != nil:
		return nil, fmt.Errorf("the manifest is damaged: %w", err)
	case m.Format < plainFormat || m.Created.IsZero() || m.Snapshot.Stored.SHA256 == "":
		return nil, errors.New("the file is not the manifest of a backup")
	}
	// Both are printed as words that the operator may type again.
	for _, name := range []*string{&m.ClusterName, &m.Label} {
		if CheckName(*name) != nil {
			*name = ""
		}
	}
	return &m, nil
}

// digester measures what is written to it.
type digester struct {
	hash hash.Hash
	size int64
}

func newDigester() *digester { return &digester{hash: sha256.New()} }

func (d *digester) Write(p []byte) (int, error) {
	d.size += int64(len(p))
	return d.hash.Write(p)
}

func (d *digester) digest() Digest {
	return Digest{Size: d.size, SHA256: hex.EncodeToString(d.hash.Sum(nil))}
}

// match reports a wrong size and a wrong checksum differently, since they have different causes.
func (want Digest) match(got Digest) error {
	switch {
	case got.Size == 0 && want.Size > 0:
		return snapshot.ErrEmpty
	case got.Size < want.Size:
		return fmt.Errorf("%w: the file has %d of the %d bytes that the manifest lists", snapshot.ErrTruncated, got.Size, want.Size)
	case got != want:
		return fmt.Errorf("%w: the file's SHA-256 is not the one in the manifest", snapshot.ErrChecksum)
	}
	return nil
}

func sumOf(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }
