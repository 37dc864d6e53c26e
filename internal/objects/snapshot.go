package objects

import (
	"context"
	"encoding/base64"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// Snapshot reads the objects in a file. It holds none of them in memory.
type Snapshot struct {
	file  *snapshot.File
	space Keyspace
	keys  kube.Keyring
	uid   string
}

// Open takes a file with its summary, and the keys to decrypt with.
func Open(ctx context.Context, file *snapshot.File, summary Summary, keys kube.Keyring, report progress.Reporter) (s *Snapshot, err error) {
	if order, _ := kube.CompareMinor(summary.KubernetesVersion, knownRelease); order > 0 {
		report.Warn("the backup is from Kubernetes %s; fields that built-in types gained after %s are left out", summary.KubernetesVersion, knownRelease)
	}
	s = &Snapshot{file: file, space: summary.Keyspace, keys: keys, uid: summary.Identity.UID}
	if summary.sealedByOpenShift {
		s.keys, err = withOpenShiftKeys(ctx, s, keys)
	}
	return s, err
}

// Keys are those that the objects are decrypted with.
func (s *Snapshot) Keys() kube.Keyring { return s.keys }

// withOpenShiftKeys adds the keys of OpenShift's own API servers, which are in Secrets.
func withOpenShiftKeys(ctx context.Context, from Side, keys kube.Keyring) (kube.Keyring, error) {
	space := Keyspace{Prefix: kube.OpenShiftPrefix}
	wanted := []string{space.Prefix.Key("secrets/openshift-apiserver/encryption-config"), space.Prefix.Key("secrets/openshift-oauth-apiserver/encryption-config")}
	err := from.values(ctx, wanted, func(key string, value []byte) error {
		text, _ := base64.StdEncoding.DecodeString(Text(space.decode(key, value, keys).Object, "data", "encryption-config"))
		if more, err := kube.ParseKeyring(text); err == nil {
			keys = keys.With(more)
		}
		return nil
	})
	return keys, err
}

// Types returns the built-in types, those that the snapshot defines, and any other that it has an object of.
func (s *Snapshot) Types(ctx context.Context) (Types, error) {
	types := builtInTypes()
	err := s.file.Each(ctx, func(key, value []byte) error {
		id := s.space.idOf(string(key))
		if id.Type == Definitions {
			types.Define(s.space.decode(string(key), value, s.keys))
		}
		t, known := types[id.Type]
		if id.Type == "" || t.stored {
			return nil
		}
		if !known {
			kind := s.space.decode(string(key), value, s.keys).GroupVersionKind()
			t = newType(id.Type)
			if t.Kind, t.version, t.custom = kind.Kind, kind.Version, t.groups[0] != ""; !t.custom {
				t.groups[0] = kind.Group
			}
		}
		t.stored = true
		types[id.Type] = t
		return nil
	})
	return types, err
}

// TypesWith is Types, with those that the other side defines.
func (s *Snapshot) TypesWith(ctx context.Context, other Side) (Types, error) {
	types, err := s.Types(ctx)
	if err != nil {
		return nil, err
	}
	_, keys := other.identity()
	return types, other.definitions(ctx, func(key, value []byte) error {
		types.Define(other.Keyspace().decode(string(key), value, keys))
		return nil
	})
}

// Entry is an object that has not been read yet.
type Entry struct {
	ID
	at snapshot.Revision
}

// Find returns the objects that are wanted, in the order of their IDs.
func (s *Snapshot) Find(ctx context.Context, wanted func(ID) bool) ([]Entry, error) {
	var found []Entry
	err := s.file.EachAt(ctx, func(key, _ []byte, at snapshot.Revision) error {
		if id := s.space.idOf(string(key)); id.Type != "" && wanted(id) {
			found = append(found, Entry{id, at})
		}
		return nil
	})
	slices.SortFunc(found, func(a, b Entry) int { return a.Compare(b.ID) })
	return found, err
}

// EachValue visits every key, with its value as it is stored.
func (s *Snapshot) EachValue(ctx context.Context, visit func(key string, value []byte, at snapshot.Revision)) error {
	return s.file.EachAt(ctx, func(key, value []byte, at snapshot.Revision) error {
		visit(string(key), value, at)
		return nil
	})
}

// ValueAt reads a value that EachValue has visited.
func (s *Snapshot) ValueAt(ctx context.Context, at snapshot.Revision) ([]byte, error) {
	_, value, err := s.file.At(ctx, at)
	return value, err
}

// Read decodes an object, with the resource version that the API would have given it.
func (s *Snapshot) Read(ctx context.Context, e Entry) (*Object, error) {
	key, value, err := s.file.At(ctx, e.at)
	if err != nil {
		return nil, err
	}
	o := s.space.decode(string(key), value, s.keys)
	o.SetResourceVersion(strconv.FormatInt(e.at.Main, 10))
	return o, nil
}

// Matches reports whether the labels fit a selector, which may be nil. An object whose labels cannot be read matches every selector.
func (o *Object) Matches(selector labels.Selector) bool {
	return selector == nil || o.Unread != nil && o.GetUID() == "" || selector.Matches(labels.Set(o.GetLabels()))
}

// markUnread makes an object that could not be read say so, in a field that no API accepts.
func (o *Object) markUnread(t Type) {
	if o.GetKind() == "" && t.Kind != "" {
		o.SetGroupVersionKind(schema.GroupVersionKind{Group: t.groups[0], Version: t.version, Kind: t.Kind})
	}
	o.Object["unread"] = o.Unread.Error()
}
