package kube

import (
	"bytes"
	"encoding/json"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	cbor "k8s.io/apimachinery/pkg/runtime/serializer/cbor/direct"
)

// Prefix is an API server's --etcd-prefix, such as /registry. The zero value stands for none, and has no keys.
type Prefix string

const (
	// DefaultPrefix is that of an API server without the flag.
	DefaultPrefix Prefix = "/registry"
	// OpenShiftPrefix is that of OpenShift's kube-apiserver.
	OpenShiftPrefix Prefix = "/kubernetes.io"
	// OpenShiftOwnPrefix is that of OpenShift's other API servers.
	OpenShiftOwnPrefix Prefix = "/openshift.io"
)

// UsualPrefixes are taken before any other, if nothing says which cluster in an etcd is meant.
func UsualPrefixes() []Prefix { return []Prefix{DefaultPrefix, OpenShiftPrefix} }

// SystemNamespace is the key, below a prefix, that marks a cluster. Every API server creates it, and none lets it be deleted.
const SystemNamespace = "namespaces/kube-system"

// CompactionKey is how the API servers agree on compactions. It is outside their prefix.
const CompactionKey = "compact_rev_key"

// ParsePrefix reads the flag's value as the API server does: "blue/" is /blue, and "" is /.
func ParsePrefix(flag string) Prefix { return Prefix(path.Join("/", flag)) }

// PrefixAmong returns the prefix in an API server's flags, or none if they do not set it.
func PrefixAmong(flags map[string]string) Prefix {
	if value, isSet := flags["etcd-prefix"]; isSet {
		return ParsePrefix(value)
	}
	return ""
}

// Key returns the whole key for one that is relative to the prefix.
func (p Prefix) Key(relative string) string {
	return strings.TrimSuffix(string(p), "/") + "/" + relative
}

// Cut undoes Key.
func (p Prefix) Cut(key string) (relative string, isBelow bool) {
	if p == "" {
		return "", false
	}
	rest, found := strings.CutPrefix(key, strings.TrimSuffix(string(p), "/"))
	if !found || !strings.HasPrefix(rest, "/") {
		return "", false
	}
	return rest[1:], true
}

// Holds reports whether a key is below the prefix.
func (p Prefix) Holds(key string) bool {
	_, isBelow := p.Cut(key)
	return isBelow
}

// WithCompanions adds the prefixes of the other API servers that belong to the same cluster.
func (p Prefix) WithCompanions() []Prefix {
	if p == OpenShiftPrefix {
		return []Prefix{p, OpenShiftOwnPrefix}
	}
	return []Prefix{p}
}

// JoinPrefixes lists prefixes for a message.
func JoinPrefixes(prefixes []Prefix) string {
	var names []string
	for _, p := range prefixes {
		names = append(names, string(p))
	}
	return strings.Join(names, ", ")
}

// HasStorageMark reports whether a value starts as only an API server's do: as its protobuf, or encrypted at rest.
func HasStorageMark(value []byte) bool {
	return bytes.HasPrefix(value, []byte("k8s\x00")) || bytes.HasPrefix(value, []byte("k8s:enc:"))
}

// StoredType returns the API version and kind of a value that is not encrypted. Both are empty if it is no object.
func StoredType(value []byte) (t runtime.TypeMeta) {
	var envelope runtime.Unknown
	// A value that does not decode has no type.
	switch body, isProtobuf := bytes.CutPrefix(value, []byte("k8s\x00")); {
	case isProtobuf && envelope.Unmarshal(body) == nil:
		return envelope.TypeMeta
	case bytes.HasPrefix(value, []byte("{")):
		_ = json.Unmarshal(value, &t)
	case bytes.HasPrefix(value, []byte("\xd9\xd9\xf7")):
		var content map[string]any
		_ = cbor.Unmarshal(value, &content)
		t.APIVersion, _ = content["apiVersion"].(string)
		t.Kind, _ = content["kind"].(string)
	}
	return t
}

// PrefixFinder finds the clusters in an etcd by their kube-system namespaces.
type PrefixFinder struct {
	found []Prefix
	// sealed are those whose namespace is encrypted, so that its type is unknown.
	sealed []Prefix
}

// Add takes any key.
func (f *PrefixFinder) Add(key string, value []byte) {
	before, isMark := strings.CutSuffix(key, "/"+SystemNamespace)
	if !isMark {
		return
	}
	prefix := ParsePrefix(before)
	if prefix.Key(SystemNamespace) != key || slices.Contains(f.found, prefix) {
		return
	}
	_, isSealed := ParseSealed(key, value)
	switch {
	// Any object named kube-system in a namespace named "namespaces" has such a key too.
	case slices.Contains(UsualPrefixes(), prefix), StoredType(value) == runtime.TypeMeta{APIVersion: "v1", Kind: "Namespace"}:
		f.found = append(f.found, prefix)
	case isSealed:
		f.found, f.sealed = append(f.found, prefix), append(f.sealed, prefix)
	}
}

// Prefixes returns the usual ones first, and the others in the order in which they were added.
func (f *PrefixFinder) Prefixes() []Prefix {
	var usual, others []Prefix
	for _, p := range UsualPrefixes() {
		if slices.Contains(f.found, p) {
			usual = append(usual, p)
		}
	}
	for _, p := range f.found {
		// An encrypted value inside another cluster is more likely one of that cluster's objects.
		isObject := slices.Contains(f.sealed, p) && slices.ContainsFunc(f.found, func(outer Prefix) bool { return outer != p && outer.Holds(string(p)) })
		if !isObject && !slices.Contains(usual, p) {
			others = append(others, p)
		}
	}
	return append(usual, others...)
}
