package plainkeys

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// Version is what a key holds on one side.
type Version struct {
	Size int `json:"size"`
	// Revision is that of the key's last write.
	Revision int64 `json:"revision"`
	Leased   bool  `json:"leased"`
	// Value is nil unless values were asked for, since any of them may be a secret.
	Value *Bytes `json:"value,omitempty"`

	sum [sha256.Size]byte
	// at is where a snapshot has the value.
	at snapshot.Revision
	// byAPIServer is true if the value is in a format that only Kubernetes writes.
	byAPIServer bool
}

// Key is a key with what it holds.
type Key struct {
	Name Bytes `json:"key"`
	Version
}

// Query chooses keys.
type Query struct {
	// Prefix is compared byte for byte, as etcdctl does.
	Prefix     string
	WithValues bool
}

func (q Query) keyOf(pair snapshot.Pair) Key {
	k := Key{Bytes(pair.Key), Version{
		Size: len(pair.Value), Revision: pair.At.Main, Leased: pair.Lease != 0,
		sum: sha256.Sum256(pair.Value), at: pair.At, byAPIServer: kube.HasStorageMark(pair.Value),
	}}
	if q.WithValues {
		k.Value = new(Bytes(pair.Value))
	}
	return k
}

// Read returns a snapshot's keys in order.
func (q Query) Read(ctx context.Context, file *snapshot.File) ([]Key, error) {
	keys, prefix := []Key{}, []byte(q.Prefix)
	err := file.EachPair(ctx, func(pair snapshot.Pair) error {
		if bytes.HasPrefix(pair.Key, prefix) {
			keys = append(keys, q.keyOf(pair))
		}
		return nil
	})
	slices.SortFunc(keys, func(a, b Key) int { return cmp.Compare(a.Name, b.Name) })
	return keys, err
}

// keysPerPart is a little under a page of a live member's keys.
const keysPerPart = 700

// ReadLive returns a member's keys in order, as they were at one revision. like are similar keys, which only make that faster.
func (q Query) ReadLive(ctx context.Context, member etcd.Endpoint, like []Key) (keys []Key, revision int64, err error) {
	view, err := member.View(ctx)
	if err != nil {
		return nil, 0, err
	}
	defer view.Close()
	var boundaries []string
	for i := keysPerPart; i < len(like); i += keysPerPart {
		boundaries = append(boundaries, string(like[i].Name))
	}
	err = view.Pairs(ctx, q.Prefix, boundaries, func(pair *mvccpb.KeyValue) error {
		keys = append(keys, q.keyOf(snapshot.Pair{Key: pair.Key, Value: pair.Value, At: snapshot.Revision{Main: pair.ModRevision}, Lease: pair.Lease}))
		return nil
	})
	return keys, view.Revision, err
}

// find looks a key up among keys that are in order. It returns nil if the key is not there.
func find(keys []Key, name Bytes) *Version {
	if i, found := slices.BinarySearchFunc(keys, name, func(k Key, name Bytes) int { return cmp.Compare(k.Name, name) }); found {
		return &keys[i].Version
	}
	return nil
}

// Change is a key that differs between a backup and the present. A side that lacks the key is nil.
type Change struct {
	Name      Bytes
	Then, Now *Version
}

// Compare takes keys that are in order, and returns the changes in order.
func Compare(backup, present []Key) (changes []Change) {
	for i, then := range backup {
		if now := find(present, then.Name); now == nil || now.sum != then.sum {
			changes = append(changes, Change{then.Name, &backup[i].Version, now})
		}
	}
	for i, now := range present {
		if find(backup, now.Name) == nil {
			changes = append(changes, Change{now.Name, nil, &present[i].Version})
		}
	}
	slices.SortFunc(changes, func(a, b Change) int { return cmp.Compare(a.Name, b.Name) })
	return changes
}
