package ocp

import (
	"testing"
)

// Two names for one revision would let one folder's files replace the other's.
func FuzzParseFolder(f *testing.F) {
	for _, seed := range []string{"etcd-pod-3", "kube-apiserver-pod-12", "etcd-pod-03", "etcd-pod-+3", "etcd-pod--3", "etcd-certs", "3"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		o, number, ok := parseFolder(name)
		if !ok {
			return
		}
		r := Revision{Number: number}
		r.Manifest.Component = o.Component
		if number < 0 || r.Folder() != name {
			t.Errorf("%q is taken for %s", name, r.Folder())
		}
	})
}
