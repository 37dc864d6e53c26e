// Package snapshot handles one etcd snapshot: it saves, unwraps, verifies and
// describes it, and builds the files that a new cluster's members start from.
//
// etcd's own libraries trust a database, and panic or exit on a damaged one.
// This package reads it with bounds checks and returns errors instead.
package snapshot

import (
	"errors"
	"fmt"
)

// An error about a snapshot's content wraps one of these, and leaves the file's
// name to the caller. Other errors, such as a full disk, wrap their own cause.
var (
	// ErrEmpty means that there are no bytes at all.
	ErrEmpty = errors.New("empty")
	// ErrTruncated means that the end is missing.
	ErrTruncated = errors.New("cut short")
	// ErrChecksum means that the bytes changed after they were written.
	ErrChecksum = errors.New("wrong checksum")
	// ErrNoChecksum means a database without the SHA-256 that ends a snapshot.
	ErrNoChecksum = errors.New("no checksum")
	// ErrNotSnapshot means some other kind of file.
	ErrNotSnapshot = errors.New("not an etcd snapshot")
	// ErrDamaged means that the database's structure is broken.
	ErrDamaged = errors.New("damaged database")
	// ErrTooLarge means that a limit on size or nesting was passed.
	ErrTooLarge = errors.New("too large")
	// ErrStalled means that etcd stopped sending.
	ErrStalled = errors.New("stalled")
)

// maxSize is twice the largest database that people are known to run.
const maxSize = 64 << 30

// A snapshot has no spare pages after its last, and bbolt keeps 16 MiB of them in a member's database.
const (
	// maxSpare also allows for a member that died in a very large commit, after the file had grown.
	maxSpare = 1 << 30
	// maxUnpackedSpare is lower, because these bytes are written to disk before they can be judged.
	maxUnpackedSpare = 64 << 20
)

var errOverMaxSize = fmt.Errorf("%w: the limit is %d GiB", ErrTooLarge, maxSize>>30)

// Info describes a snapshot.
type Info struct {
	// Size is the file's length in bytes.
	Size int64 `json:"size"`
	// SHA256 is the digest of the whole file, as sha256sum prints it.
	SHA256 string `json:"sha256"`
	// HasChecksum is false for a database copied from a member's directory.
	HasChecksum bool `json:"hasChecksum"`
	// Revision is what a server started on this database would report.
	Revision int64 `json:"revision"`
	// Keys counts the keys that exist at Revision.
	Keys int64 `json:"keys"`
	// EtcdVersion is major.minor of the storage version, else of the cluster
	// version. It is empty when the database records neither.
	EtcdVersion string `json:"etcdVersion"`
	// Members is sorted by name.
	Members []Member `json:"members"`
	// Alarms names each kind of raised alarm once: NOSPACE, CORRUPT.
	Alarms []string `json:"alarms"`
	// AuthEnabled says whether etcd's own authentication is on.
	AuthEnabled bool `json:"authEnabled"`
}

// Member is one member of an etcd cluster.
type Member struct {
	// ID is in hexadecimal, as etcdctl prints it.
	ID string `json:"id"`
	// Name is empty for a member that was added but never started.
	Name     string   `json:"name"`
	PeerURLs []string `json:"peerURLs"`
	Learner  bool     `json:"learner"`
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrDamaged, fmt.Sprintf(format, args...))
}
