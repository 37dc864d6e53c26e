package kube

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

func FuzzImageVersion(f *testing.F) {
	f.Add("registry:5000/etcd", "sha256:1.2.3")
	f.Add("mirror:1.2.3/etcd", "")
	f.Fuzz(func(t *testing.T, name, digest string) {
		if strings.Contains(name, "@") {
			return
		}
		if got := ImageVersion(name + ":v3.6.10-0@" + digest); got != "3.6.10" {
			t.Errorf("got %q", got)
		}
		if got := ImageVersion(name + "/etcd@" + digest); got != "" {
			t.Errorf("got %q from an image with no tag", got)
		}
	})
}

func FuzzNamespaceUID(f *testing.F) {
	f.Add("k8s:enc:aescbc:v1:key:")
	f.Add("k8s\x00\x12\xff")
	f.Add(`{"metadata":{"uid":"a"}}`)
	f.Fuzz(func(t *testing.T, text string) {
		if uid := NamespaceUID([]byte(text)); uid != "" && text[0] != '{' && !strings.HasPrefix(text, "k8s\x00") {
			t.Errorf("got %q from what is no object", uid)
		}
		var namespace corev1.Namespace
		namespace.UID = types.UID(text)
		raw, _ := namespace.Marshal()
		envelope, _ := (&runtime.Unknown{Raw: raw}).Marshal()
		if uid := NamespaceUID(append([]byte("k8s\x00"), envelope...)); uid != text {
			t.Errorf("%q reads back as %q", text, uid)
		}
	})
}

func FuzzReasonNamesTheFailedCheck(f *testing.F) {
	f.Add("[+]ping ok\n[-]informer-sync failed")
	f.Add(`{"message":"forbidden"}`)
	f.Fuzz(func(t *testing.T, before string) {
		if got := reason([]byte(before + "\n[-]etcd failed: reason withheld\n[+]log ok\n")); !strings.HasSuffix(got, "etcd failed") {
			t.Errorf("got %q", got)
		}
	})
}
