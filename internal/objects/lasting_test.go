package objects

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/etcd-restore/etcd-restore/internal/kube"
)

func TestOnlyLastingObjectsAreCounted(t *testing.T) {
	pod := func(owners ...metav1.OwnerReference) []byte {
		object := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "a", OwnerReferences: owners}, Spec: corev1.PodSpec{NodeName: "b"}}
		raw, err := object.Marshal()
		if err == nil {
			raw, err = (&runtime.Unknown{Raw: raw}).Marshal()
		}
		if err != nil {
			t.Fatal(err)
		}
		return append([]byte("k8s\x00"), raw...)
	}
	for _, c := range []struct {
		key   string
		value []byte
		want  int64
	}{
		{"/registry/configmaps/default/events", nil, 1},
		{"/registry/example.com/events/default/a", nil, 1},
		{"/calico/pools/a", nil, 1},
		{"/registry/pods/default/bare", pod(), 1},
		{"/registry/pods/default/encrypted", []byte("k8s:enc:aescbc:v1:key1:opaque"), 1},
		{"/registry/pods/default/owned", pod(metav1.OwnerReference{Controller: new(true)}), 0},
		{"/registry/jobs/default/scheduled", []byte(`{"metadata": {"ownerReferences": [{"controller": true}]}}`), 0},
		{"/registry/events/default/a", nil, 0},
		{"/clusters/blue/events/default/a", nil, 0},
		{"/an-application/events/default/a", nil, 1},
		{"/kubernetes.io/leases/kube-node-lease/a", nil, 0},
		{"/registry/masterleases/10.0.0.1", nil, 0},
		{"/openshift.io/oauth/accesstokens/a", nil, 0},
	} {
		s := newSummarizer(Keyspace{kube.DefaultPrefix, []kube.Prefix{kube.OpenShiftPrefix, "/clusters/blue"}}, kube.Keyring{})
		if s.add(c.key, c.value); s.Lasting != c.want {
			t.Errorf("%s counts as %d", c.key, s.Lasting)
		}
	}
}
