package kube

import "testing"

func TestSameGoesByUIDAndThenByCA(t *testing.T) {
	for _, c := range []struct {
		a, b Identity
		want bool
	}{
		{Identity{"u", "x"}, Identity{"u", "y"}, true},
		{Identity{"u", "x"}, Identity{"v", "x"}, false},
		{Identity{"u", "x"}, Identity{"", "x"}, true},
		{Identity{"u", ""}, Identity{"", "x"}, false},
		{Identity{}, Identity{}, false},
	} {
		if c.a.Same(c.b) != c.want || c.b.Same(c.a) != c.want {
			t.Errorf("%#v and %#v: want %t", c.a, c.b, c.want)
		}
	}
}

func TestImageVersion(t *testing.T) {
	for image, want := range map[string]string{
		"registry.k8s.io/etcd:3.6.5-0":                "3.6.5",
		"mirror:5000/kube-apiserver:v1.34.3@sha256:a": "1.34.3",
		"mirror:5000/etcd@sha256:a":                   "",
		"etcd:latest":                                 "",
	} {
		if got := ImageVersion(image); got != want {
			t.Errorf("%s: got %q; want %q", image, got, want)
		}
	}
}
