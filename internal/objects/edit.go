package objects

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// Verdict is what becomes of an object that is edited.
type Verdict int

// The verdicts.
const (
	Keep Verdict = iota
	Rewrite
	Delete
)

// Editor decides on one object, and for Rewrite alters it in place.
type Editor func(*Object) Verdict

// Edit returns the writes that would make the editors' changes to the data. editorFor returns nil for an object that need not be read.
// unread lists the objects that were to change, and cannot be read. With the same salt, the result is the same byte for byte.
func (s *Snapshot) Edit(ctx context.Context, salt string, editorFor func(ID) Editor) (edits []snapshot.Edit, unread []ID, err error) {
	err = s.file.Each(ctx, func(key, value []byte) error {
		id := s.space.idOf(string(key))
		if id.Type == "" {
			return nil
		}
		editor := editorFor(id)
		if editor == nil {
			return nil
		}
		o := s.space.decode(string(key), value, s.keys)
		switch verdict := editor(o); {
		case verdict == Delete:
			edits = append(edits, snapshot.Edit{Key: bytes.Clone(key)})
		case verdict == Rewrite && o.Unread != nil:
			unread = append(unread, id)
		case verdict == Rewrite:
			edited, err := o.encode(bytes.HasPrefix(s.keys.Plain(string(key), value), []byte(protobufPrefix)))
			if err == nil {
				edited, err = s.keys.Reseal(string(key), value, edited, salt)
			}
			if err != nil {
				return fmt.Errorf("change %s: %w", id, err)
			}
			edits = append(edits, snapshot.Edit{Key: bytes.Clone(key), Value: edited})
		}
		return nil
	})
	return edits, unread, err
}

const protobufPrefix = "k8s\x00"

// encode undoes decode.
func (o *Object) encode(asProtobuf bool) ([]byte, error) {
	if !asProtobuf {
		return json.Marshal(o.Object)
	}
	typed, err := scheme().New(o.GroupVersionKind())
	if err == nil {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, typed)
	}
	message, isMessage := typed.(interface{ Marshal() ([]byte, error) })
	if err != nil || !isMessage {
		return nil, errDamaged
	}
	envelope := runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: o.GetAPIVersion(), Kind: o.GetKind()}}
	if envelope.Raw, err = message.Marshal(); err != nil {
		return nil, err
	}
	body, err := envelope.Marshal()
	return append([]byte(protobufPrefix), body...), err
}

// Set gives a field a value, and returns Rewrite.
func (o *Object) Set(value any, path ...string) Verdict {
	parent := o.Object
	for _, name := range path[:len(path)-1] {
		if Map(parent, name) == nil {
			parent[name] = map[string]any{}
		}
		parent = Map(parent, name)
	}
	parent[path[len(path)-1]] = value
	return Rewrite
}

// Deleter is the Editor that deletes every object.
func Deleter(*Object) Verdict { return Delete }
