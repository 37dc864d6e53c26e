package objects

import (
	"cmp"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/kube"
)

// Keyspace says where in an etcd the API servers keep their objects. The zero value is an etcd with no Kubernetes.
type Keyspace struct {
	// Prefix is that of the cluster whose objects are read.
	Prefix kube.Prefix
	// Others are those of other clusters in the same etcd.
	Others []kube.Prefix
}

// keyspaceOf takes the wanted prefix if it is among those that were found, and otherwise the first.
func keyspaceOf(found []kube.Prefix, wanted kube.Prefix) Keyspace {
	if !slices.Contains(found, wanted) {
		wanted = cmp.Or(found...)
	}
	return Keyspace{wanted, slices.DeleteFunc(slices.Clone(found), func(p kube.Prefix) bool { return p == wanted })}
}

// All lists Prefix and then the others. It is never nil.
func (k Keyspace) All() []kube.Prefix {
	if k.Prefix == "" {
		return []kube.Prefix{}
	}
	return append([]kube.Prefix{k.Prefix}, k.Others...)
}

// locate finds the cluster that a key belongs to, if any. One prefix may lie inside another, so the longest counts.
func (k Keyspace) locate(key string) (cluster kube.Prefix, relative string) {
	try := func(prefix kube.Prefix) {
		rest, isBelow := prefix.Cut(key)
		if !isBelow && prefix == kube.OpenShiftPrefix {
			rest, isBelow = kube.OpenShiftOwnPrefix.Cut(key)
		}
		if isBelow && (cluster == "" || len(rest) < len(relative)) {
			cluster, relative = prefix, rest
		}
	}
	try(k.Prefix)
	for _, other := range k.Others {
		try(other)
	}
	return cluster, relative
}

// relative returns a key without the cluster's prefix, or "" if the key is not the cluster's.
func (k Keyspace) relative(key string) string {
	if cluster, relative := k.locate(key); cluster == k.Prefix {
		return relative
	}
	return ""
}

// isOpenShiftOwn reports whether one of OpenShift's own API servers has stored a key.
func (k Keyspace) isOpenShiftOwn(key string) bool {
	return k.Prefix == kube.OpenShiftPrefix && kube.OpenShiftOwnPrefix.Holds(key)
}

// keyspaceFinder finds the prefixes from the data itself.
type keyspaceFinder struct {
	clusters kube.PrefixFinder
	// stray is where the first object lies. It is for data without namespaces, as in the second etcd of --etcd-servers-overrides.
	stray   kube.Prefix
	builtIn Types
}

func (f *keyspaceFinder) add(key string, value []byte) {
	f.clusters.Add(key, value)
	if f.stray == "" {
		f.stray = f.prefixOfObject(key, value)
	}
}

// prefixOfObject goes by the value too, since other programs also keep keys under /registry.
func (f *keyspaceFinder) prefixOfObject(key string, value []byte) kube.Prefix {
	for _, usual := range kube.UsualPrefixes() {
		if (Keyspace{Prefix: usual}).idOf(key).Type != "" && (kube.HasStorageMark(value) || kube.StoredType(value).APIVersion != "") {
			return usual
		}
	}
	if !kube.HasStorageMark(value) {
		return ""
	}
	if f.builtIn == nil {
		f.builtIn = builtInTypes()
	}
	for i := range len(key) {
		if key[i] != '/' {
			continue
		}
		kind, name := splitRelative(key[i+1:])
		if _, isBuiltIn := f.builtIn[kind]; isBuiltIn && strings.Count(name, "/") <= 1 && kube.ParsePrefix(key[:i]).Key("") == key[:i+1] {
			return kube.ParsePrefix(key[:i])
		}
	}
	return ""
}

func (f *keyspaceFinder) keyspace(wanted kube.Prefix) Keyspace {
	if found := f.clusters.Prefixes(); len(found) > 0 {
		return keyspaceOf(found, wanted)
	}
	return Keyspace{Prefix: f.stray}
}
