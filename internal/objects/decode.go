package objects

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"sync"

	openshiftapps "github.com/openshift/api/apps/v1"
	openshiftbuild "github.com/openshift/api/build/v1"
	openshiftimage "github.com/openshift/api/image/v1"
	openshiftoauth "github.com/openshift/api/oauth/v1"
	openshiftroute "github.com/openshift/api/route/v1"
	openshiftsecurity "github.com/openshift/api/security/v1"
	openshifttemplate "github.com/openshift/api/template/v1"
	openshiftuser "github.com/openshift/api/user/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	cbor "k8s.io/apimachinery/pkg/runtime/serializer/cbor/direct"
	"k8s.io/apimachinery/pkg/util/json"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	kubernetes "k8s.io/client-go/kubernetes/scheme"

	"github.com/etcd-restore/etcd-restore/internal/kube"
)

// knownRelease is that of the k8s.io/api module. Protobuf has no field names, so fields of later releases cannot be decoded.
const knownRelease = "1.37"

// scheme has every type that Kubernetes' and OpenShift's API servers store as protobuf.
var scheme = sync.OnceValue(func() *runtime.Scheme {
	s := runtime.NewScheme()
	groups := runtime.NewSchemeBuilder(kubernetes.AddToScheme,
		openshiftapps.Install, openshiftbuild.Install, openshiftimage.Install, openshiftoauth.Install,
		openshiftroute.Install, openshiftsecurity.Install, openshifttemplate.Install, openshiftuser.Install)
	utilruntime.Must(groups.AddToScheme(s))
	return s
})

// Object is a stored object.
type Object struct {
	ID ID
	unstructured.Unstructured
	// Unread says why the content is missing. What could be read, such as the metadata, is still there.
	Unread error
}

// decode never fails: an object that cannot be read is still an object.
func (k Keyspace) decode(key string, value []byte, keys kube.Keyring) *Object {
	o := &Object{ID: k.idOf(key)}
	plain, err := keys.Decrypt(key, value)
	if err == nil {
		err = o.unmarshal(plain)
	}
	if _, hasMetadata := o.Object["metadata"].(map[string]any); err == nil && (o.GetKind() == "" || o.GetAPIVersion() == "" || !hasMetadata) {
		o.Object, err = nil, errNoObject
	}
	err = cmp.Or(o.limitNesting(), err)
	if o.Unread = err; err != nil {
		if o.Object == nil {
			o.Object = map[string]any{} // The key may hold no name either.
		}
		o.SetNamespace(o.ID.Namespace)
		o.SetName(o.ID.Name)
	} else if o.GetAPIVersion() == "apiextensions.k8s.io/v1beta1" {
		upgradeDefinition(o.Object)
	}
	return o
}

// The parsers' own errors could quote a Secret.
var (
	errNoObject = errors.New("the stored value is not a Kubernetes object")
	errDamaged  = errors.New("the stored value is damaged")
)

func (o *Object) unmarshal(plain []byte) error {
	var err error
	var content map[string]any
	switch body, isProtobuf := bytes.CutPrefix(plain, []byte(protobufPrefix)); {
	case isProtobuf:
		return o.unmarshalProtobuf(body)
	case bytes.HasPrefix(plain, []byte("{")):
		err = json.Unmarshal(plain, &content)
	case bytes.HasPrefix(plain, []byte("\xd9\xd9\xf7")):
		err = cbor.Unmarshal(plain, &content)
	default:
		return errNoObject
	}
	if err != nil {
		return errDamaged
	}
	o.Object = content
	return nil
}

func (o *Object) unmarshalProtobuf(body []byte) (unread error) {
	var envelope runtime.Unknown
	if envelope.Unmarshal(body) != nil {
		return errDamaged
	}
	kind := envelope.GroupVersionKind()
	typed, _ := scheme().New(kind)
	message, known := typed.(interface{ Unmarshal([]byte) error })
	if !known {
		// Every type has its metadata in the same field.
		message = &metav1.PartialObjectMetadata{}
		unread = fmt.Errorf("the object is stored as protobuf of %.60s %.60s, a type that etcd-restore has no definition of", envelope.APIVersion, envelope.Kind)
	}
	var err error
	if err = message.Unmarshal(envelope.Raw); err == nil {
		o.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(message)
	}
	if err != nil {
		o.Object, unread = nil, errDamaged
	}
	o.SetGroupVersionKind(kind)
	return unread
}

// Text returns the string at a path, or "".
func Text(content map[string]any, path ...string) string {
	text, _, _ := unstructured.NestedString(content, path...)
	return text
}

// Map returns the map at a path itself, not a copy, or nil.
func Map(content map[string]any, path ...string) map[string]any {
	value, _, _ := unstructured.NestedFieldNoCopy(content, path...)
	found, _ := value.(map[string]any)
	return found
}

// Maps returns the maps in the list at a path themselves, not copies.
func Maps(content map[string]any, path ...string) []map[string]any {
	value, _, _ := unstructured.NestedFieldNoCopy(content, path...)
	list, _ := value.([]any)
	var found []map[string]any
	for _, item := range list {
		if m, ok := item.(map[string]any); ok {
			found = append(found, m)
		}
	}
	return found
}
