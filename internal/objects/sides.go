package objects

import (
	"context"

	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// Side is what a backup is compared with: a second backup, or the live cluster.
type Side interface {
	Revision() int64
	Keyspace() Keyspace
	identity() (clusterUID string, keys kube.Keyring)
	// scan visits every key. marks are sorted keys that divide them into parts of a similar size.
	scan(ctx context.Context, marks []string, withValues bool, visit func(key, value []byte, revision int64) error) error
	// values visits those of the keys that exist.
	values(ctx context.Context, keys []string, visit func(key string, value []byte) error) error
	// definitions visits the CustomResourceDefinitions.
	definitions(ctx context.Context, visit func(key, value []byte) error) error
}

// Revision implements Side.
func (s *Snapshot) Revision() int64 { return s.file.Info().Revision }

// Keyspace implements Side.
func (s *Snapshot) Keyspace() Keyspace { return s.space }

func (s *Snapshot) identity() (string, kube.Keyring) { return s.uid, s.keys }

func (s *Snapshot) scan(ctx context.Context, _ []string, _ bool, visit func(key, value []byte, revision int64) error) error {
	return s.file.EachAt(ctx, func(key, value []byte, at snapshot.Revision) error { return visit(key, value, at.Main) })
}

func (s *Snapshot) values(ctx context.Context, keys []string, visit func(key string, value []byte) error) error {
	wanted := make(map[string]bool, len(keys))
	for _, key := range keys {
		wanted[key] = true
	}
	return s.file.Each(ctx, func(key, value []byte) error {
		if wanted[string(key)] {
			return visit(string(key), value)
		}
		return nil
	})
}

func (s *Snapshot) definitions(ctx context.Context, visit func(key, value []byte) error) error {
	return s.file.Each(ctx, func(key, value []byte) error {
		if s.space.idOf(string(key)).Type == Definitions {
			return visit(key, value)
		}
		return nil
	})
}

// Live is a running cluster's data at one revision.
type Live struct {
	view  *etcd.View
	space Keyspace
	keys  kube.Keyring
	uid   string
}

// OpenLive takes a member, its cluster's prefix and UID, and the keys to decrypt with. It needs no quorum.
func OpenLive(ctx context.Context, member etcd.Endpoint, prefix kube.Prefix, clusterUID string, keys kube.Keyring) (*Live, error) {
	view, err := member.View(ctx)
	if err != nil {
		return nil, err
	}
	live := &Live{view: view, space: Keyspace{Prefix: prefix}, uid: clusterUID, keys: keys}
	if prefix != kube.OpenShiftPrefix {
		return live, nil
	}
	if live.keys, err = withOpenShiftKeys(ctx, live, keys); err != nil {
		live.Close()
		return nil, err
	}
	return live, nil
}

// Close ends the connection.
func (l *Live) Close() { l.view.Close() }

// Revision implements Side.
func (l *Live) Revision() int64 { return l.view.Revision }

// Keyspace implements Side.
func (l *Live) Keyspace() Keyspace { return l.space }

func (l *Live) identity() (string, kube.Keyring) { return l.uid, l.keys }

func (l *Live) scan(ctx context.Context, marks []string, withValues bool, visit func(key, value []byte, revision int64) error) error {
	return l.view.Scan(ctx, marks, withValues, visit)
}

func (l *Live) values(ctx context.Context, keys []string, visit func(key string, value []byte) error) error {
	return l.view.Values(ctx, keys, visit)
}

func (l *Live) definitions(ctx context.Context, visit func(key, value []byte) error) error {
	if l.space.Prefix == "" {
		return nil
	}
	return l.view.Under(ctx, l.space.Prefix.Key("apiextensions.k8s.io/customresourcedefinitions/"), visit)
}
