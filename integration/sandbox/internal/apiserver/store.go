package apiserver

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// store holds the objects of one resource in one namespace, or in all of them.
type store struct {
	*Server
	resource
	plural, namespace string
	dryRun            bool
}

func (s store) key(name string) string {
	if s.namespace == "" {
		return s.Prefix + s.prefix + name
	}
	return s.Prefix + s.prefix + s.namespace + "/" + name
}

func (s store) groupResource() schema.GroupResource { return schema.GroupResource{Resource: s.plural} }

// stamp adds what clients see but etcd does not hold.
func (s store) stamp(o object, revision int64) object {
	o.GetObjectKind().SetGroupVersionKind(schema.FromAPIVersionAndKind(s.apiVersion, s.kind))
	o.SetResourceVersion(strconv.FormatInt(revision, 10))
	return o
}

func (s store) load(value []byte, revision int64) (object, error) {
	value, err := s.Keys.decrypt(value)
	if err != nil {
		return nil, err
	}
	o := s.empty()
	if err := Decode(value, o); err != nil {
		return nil, err
	}
	return s.stamp(o, revision), nil
}

func (s store) get(ctx context.Context, name string) (object, int64, error) {
	found, err := s.Etcd.Get(ctx, s.key(name))
	if err != nil {
		return nil, 0, err
	}
	if len(found.Kvs) == 0 {
		return nil, 0, apierrors.NewNotFound(s.groupResource(), name)
	}
	kv := found.Kvs[0]
	o, err := s.load(kv.Value, kv.ModRevision)
	return o, kv.ModRevision, err
}

func (s store) list(ctx context.Context, labelSelector string) (any, error) {
	selector, err := labels.Parse(labelSelector)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	found, err := s.Etcd.Get(ctx, s.key(""), clientv3.WithPrefix())
	if err != nil {
		return nil, err
	}
	items := []object{}
	for _, kv := range found.Kvs {
		o, err := s.load(kv.Value, kv.ModRevision)
		if err != nil {
			return nil, err
		}
		if selector.Matches(labels.Set(o.GetLabels())) {
			items = append(items, o)
		}
	}
	return map[string]any{
		"apiVersion": s.apiVersion,
		"kind":       s.kind + "List",
		"metadata":   metav1.ListMeta{ResourceVersion: strconv.FormatInt(found.Header.Revision, 10)},
		"items":      items,
	}, nil
}

func (s store) create(ctx context.Context, o object) (object, error) {
	if o.GetName() == "" && o.GetGenerateName() != "" {
		o.SetName(o.GetGenerateName() + strings.ToLower(rand.Text()[:5]))
	}
	if o.GetName() == "" {
		return nil, apierrors.NewBadRequest("name or generateName is required")
	}
	o.SetUID(newUID())
	o.SetCreationTimestamp(metav1.Now())
	created, err := s.put(ctx, o, 0)
	if errors.Is(err, errChanged) {
		return nil, apierrors.NewAlreadyExists(s.groupResource(), o.GetName())
	}
	return created, err
}

// update replaces an object with what change makes of it. A resourceVersion or
// UID in the result is a precondition.
func (s store) update(ctx context.Context, name string, change func(old object) (object, error)) (object, error) {
	for {
		old, revision, err := s.get(ctx, name)
		if err != nil {
			return nil, err
		}
		o, err := change(old)
		if err != nil {
			return nil, apierrors.NewBadRequest(err.Error())
		}
		if !meets(old, o.GetUID(), o.GetResourceVersion()) {
			return nil, apierrors.NewConflict(s.groupResource(), name, errChanged)
		}
		o.SetName(name)
		o.SetUID(old.GetUID())
		o.SetCreationTimestamp(old.GetCreationTimestamp())
		if o, err = s.put(ctx, o, revision); !errors.Is(err, errChanged) {
			return o, err
		}
	}
}

func (s store) delete(ctx context.Context, name string, uid types.UID, version string) (object, error) {
	for {
		old, revision, err := s.get(ctx, name)
		if err != nil {
			return nil, err
		}
		if !meets(old, uid, version) {
			return nil, apierrors.NewConflict(s.groupResource(), name, errChanged)
		}
		if _, err := s.commit(ctx, name, revision, clientv3.OpDelete(s.key(name))); !errors.Is(err, errChanged) {
			return old, err
		}
	}
}

func meets(o object, uid types.UID, version string) bool {
	return (uid == "" || uid == o.GetUID()) && (version == "" || version == o.GetResourceVersion())
}

func (s store) put(ctx context.Context, o object, revision int64) (object, error) {
	o.SetNamespace(s.namespace)
	o.SetResourceVersion("")
	value, err := encode(s.resource, o)
	if err == nil && s.kind == "Secret" {
		value, err = s.Keys.encrypt(value)
	}
	if err != nil {
		return nil, err
	}
	revision, err = s.commit(ctx, o.GetName(), revision, clientv3.OpPut(s.key(o.GetName()), string(value)))
	return s.stamp(o, revision), err
}

var errChanged = errors.New("the object has been modified; please apply your changes to the latest version and try again")

// commit applies op if the object is still at revision, which is 0 for one that does not exist.
func (s store) commit(ctx context.Context, name string, revision int64, op clientv3.Op) (int64, error) {
	txn := s.Etcd.Txn(ctx).If(clientv3.Compare(clientv3.ModRevision(s.key(name)), "=", revision))
	if !s.dryRun {
		txn = txn.Then(op)
	}
	result, err := txn.Commit()
	if err != nil {
		return 0, err
	}
	if !result.Succeeded {
		return 0, errChanged
	}
	return result.Header.Revision, nil
}

func newUID() types.UID {
	b := make([]byte, 16)
	_, _ = rand.Read(b) // never fails
	return types.UID(fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:]))
}
