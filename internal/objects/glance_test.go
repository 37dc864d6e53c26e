package objects

import (
	"encoding/json"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/etcd-restore/etcd-restore/internal/kube"
)

const webKey = "/registry/deployments/shop/web"

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func entry(manager, subresource string, seconds int, fields string) metav1.ManagedFieldsEntry {
	e := metav1.ManagedFieldsEntry{Manager: manager, Subresource: subresource, FieldsV1: &metav1.FieldsV1{Raw: []byte(fields)}}
	if subresource != "scale" {
		e.Time = &metav1.Time{Time: noon.Add(time.Duration(seconds) * time.Second)}
	}
	return e
}

func web(change func(*appsv1.Deployment)) *appsv1.Deployment {
	d := &appsv1.Deployment{TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, ObjectMeta: metav1.ObjectMeta{
		UID: "1", Labels: map[string]string{"app": "web"},
		ManagedFields: []metav1.ManagedFieldsEntry{entry("helm", "", -60, `{"f:spec":{}}`), entry("kubectl", "scale", 0, "{}"), entry("kube-controller-manager", "status", -60, "{}")},
	}}
	change(d)
	return d
}

func TestWhoChangedAnObject(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*appsv1.Deployment)
		// want is "same" for a write that changes nothing that a person can set.
		want string
	}{
		"status": {func(d *appsv1.Deployment) { d.Status.Replicas, d.Generation = 2, 2 }, "same"},
		"a controller's annotation": {func(d *appsv1.Deployment) {
			d.Annotations = map[string]string{"deployment.kubernetes.io/revision": "2"}
		}, "same"},
		"the same manager again": {func(d *appsv1.Deployment) {
			d.Spec.Paused, d.ManagedFields[0] = true, entry("helm", "", 0, `{"f:spec":{}}`)
		}, "helm"},
		"another manager": {func(d *appsv1.Deployment) {
			d.Labels["a"], d.ManagedFields = "b", append(d.ManagedFields, entry("kubectl-label", "", 0, "{}"))
		}, "kubectl-label"},
		"scaling leaves no time":   {func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(3)) }, "kubectl"},
		"a controller's removal":   {func(d *appsv1.Deployment) { d.Labels, d.ManagedFields = nil, d.ManagedFields[:2] }, "kube-controller-manager"},
		"a removal leaves no name": {func(d *appsv1.Deployment) { d.Labels, d.ManagedFields[0] = nil, entry("helm", "", -60, "{}") }, ""},
	} {
		for encoding, encode := range map[string]func(*appsv1.Deployment) []byte{
			"protobuf": func(d *appsv1.Deployment) []byte { return []byte(protobuf("apps/v1", "Deployment", d)) },
			"JSON":     func(d *appsv1.Deployment) []byte { return must(json.Marshal(d)) },
		} {
			decoder, labels := NewDecoder(Keyspace{Prefix: kube.DefaultPrefix}, kube.Keyring{}), map[string]string{}
			before, after := decoder.Glance(webKey, encode(web(func(*appsv1.Deployment) {})), labels), decoder.Glance(webKey, encode(web(c.change)), nil)
			got := "same"
			if after.Differs(before) {
				got = after.Writer(before, noon).Name
			}
			if got != c.want || labels["app"] != "web" || after.UID != before.UID || after.Unread != nil {
				t.Errorf("%s in %s: got %q, want %q; the labels are %v, and the glance is %+v", name, encoding, got, c.want, labels, after)
			}
		}
	}
}

func FuzzGlance(f *testing.F) {
	d := web(func(d *appsv1.Deployment) {
		d.OwnerReferences = []metav1.OwnerReference{{UID: "2", Controller: new(true)}}
	})
	f.Add([]byte(protobuf("apps/v1", "Deployment", d)))
	f.Add(must(json.Marshal(d)))
	f.Add([]byte("\xd9\xd9\xf7\xa1\x68metadata\xa0"))
	f.Fuzz(func(t *testing.T, value []byte) {
		decoder := NewDecoder(Keyspace{Prefix: kube.DefaultPrefix}, kube.Keyring{})
		if first, second := decoder.Glance(webKey, value, map[string]string{}), decoder.Glance(webKey, value, nil); first.Differs(second) {
			t.Errorf("one value gives %+v, and then %+v", first, second)
		}
	})
}
