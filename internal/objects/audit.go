package objects

import (
	"context"
	"errors"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/kube"
)

// Audit is the result of reading every object.
type Audit struct {
	// Objects counts those that were read whole, and Decrypted those among them that are encrypted at rest.
	Objects, Decrypted int
	// Locked lack a key, BehindKMS have theirs in a key service, and Damaged cannot be decoded. Unchecked are of types that are not known here.
	Locked, BehindKMS, Damaged, Unchecked Unread
}

// Audit decrypts and decodes every object.
func (s *Snapshot) Audit(ctx context.Context) (Audit, error) {
	a, builtIn := Audit{Locked: Unread{}, BehindKMS: Unread{}, Damaged: Unread{}, Unchecked: Unread{}}, builtInTypes()
	err := s.file.Each(ctx, func(key, value []byte) error {
		id := s.space.idOf(string(key))
		if id.Type == "" {
			return nil
		}
		o := s.space.decode(string(key), value, s.keys)
		_, isBuiltIn := builtIn[id.Type]
		switch {
		case o.Unread == nil:
			a.Objects++
			if _, isSealed := kube.ParseSealed(string(key), value); isSealed {
				a.Decrypted++
			}
		case errors.Is(o.Unread, kube.ErrNoKey):
			a.Locked.Add(o)
		case errors.Is(o.Unread, kube.ErrKMS):
			a.BehindKMS.Add(o)
		// Another program may keep its own data under the API server's prefix.
		case o.isDamaged() && (isBuiltIn || strings.Contains(id.Type, ".")):
			a.Damaged.Add(o)
		default:
			a.Unchecked.Add(o)
		}
		return nil
	})
	return a, err
}

func (o *Object) isDamaged() bool {
	return errors.Is(o.Unread, errDamaged) || errors.Is(o.Unread, errNoObject)
}

// BreaksLists reports whether an API server with only these keys would fail to read the object, and so to list its type.
func (o *Object) BreaksLists() bool {
	return o.isDamaged() || errors.Is(o.Unread, kube.ErrNoKey) || errors.Is(o.Unread, kube.ErrKMS)
}
