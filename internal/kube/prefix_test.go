package kube

import (
	"slices"
	"testing"
)

func TestPrefixIsReadAsTheAPIServerDoes(t *testing.T) {
	for flag, want := range map[string]string{"/registry": "/registry/a", "blue": "/blue/a", "/clusters//blue/": "/clusters/blue/a", "/": "/a", "": "/a"} {
		prefix := PrefixAmong(map[string]string{"etcd-prefix": flag})
		if relative, isBelow := prefix.Cut(want); prefix.Key("a") != want || relative != "a" || !isBelow {
			t.Errorf("%q gives the key %q, and cuts %q to %q", flag, prefix.Key("a"), want, relative)
		}
	}
	if DefaultPrefix.Holds("/registry-2/a") || PrefixAmong(nil).Holds("/a") {
		t.Error("a prefix holds a key that is not below it")
	}
}

const storedNamespace = `{"apiVersion": "v1", "kind": "Namespace"}`

func TestOnlyANamespaceMarksACluster(t *testing.T) {
	var f PrefixFinder
	for _, pair := range [][2]string{
		{"/clusters/blue", storedNamespace},
		{"/encrypted", "k8s:enc:aescbc:v1:key1:opaque"},
		{"/registry", "damaged"},
		{"/registry/inner", storedNamespace},
		{"/registry/configmaps", `{"apiVersion": "v1", "kind": "ConfigMap"}`},
		{"/registry/secrets", "k8s:enc:aescbc:v1:key1:opaque"},
		{"/registry/example.com", `{"apiVersion": "example.com/v1", "kind": "Namespace"}`},
		{"/application", "text"},
		{"no-slash", storedNamespace},
	} {
		f.Add(pair[0]+"/"+SystemNamespace, []byte(pair[1]))
	}
	if got := f.Prefixes(); !slices.Equal(got, []Prefix{"/registry", "/clusters/blue", "/encrypted", "/registry/inner"}) {
		t.Errorf("got %q", got)
	}
}

func FuzzPrefixFinder(f *testing.F) {
	f.Add("/blue/"+SystemNamespace, []byte(storedNamespace))
	f.Add("/"+SystemNamespace, []byte("\xd9\xd9\xf7\xa0"))
	f.Fuzz(func(t *testing.T, key string, value []byte) {
		var finder PrefixFinder
		finder.Add(key, value)
		for _, prefix := range finder.Prefixes() {
			if prefix.Key(SystemNamespace) != key {
				t.Errorf("%q gives %q", key, prefix)
			}
		}
	})
}
