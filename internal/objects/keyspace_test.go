package objects

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/etcd-restore/etcd-restore/internal/kube"
)

// found writes a cluster whose UID is its prefix.
func (s server) found(prefix kube.Prefix, configMaps int) {
	s.put(prefix.Key(kube.SystemNamespace), protobuf("v1", "Namespace", &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "kube-system", UID: types.UID(prefix)}}))
	s.put(prefix.Key("events/default/a"), protobuf("v1", "Event", &corev1.Event{}))
	s.put(prefix.Key("masterleases/10.0.0.1"), "")
	s.fill(prefix.Key("configmaps/default/%d"), configMaps)
}

func (s server) fill(pattern string, count int) {
	var puts []clientv3.Op
	for i := range count {
		puts = append(puts, clientv3.OpPut(fmt.Sprintf(pattern, i), "text"))
	}
	must(s.Txn(s.t.Context()).Then(puts...).Commit())
}

func (s server) empty() { must(s.Delete(s.t.Context(), "", clientv3.WithPrefix())) }

func (s server) summary(wanted kube.Prefix) Summary {
	return must(Summarize(s.t.Context(), s.snapshot().file, kube.Keyring{}, wanted))
}

func TestThePrefixIsFoundInTheData(t *testing.T) {
	s := startServer(t)
	for _, prefix := range []kube.Prefix{"/registry", "/kubernetes.io", "/blue", "/clusters/events/pods", "/"} {
		s.empty()
		s.found(prefix, 600)
		got := s.summary("")
		if got.Needs.Prefix != prefix || got.Identity.UID != string(prefix) || got.Lasting != 601 || len(got.APIServers.List()) != 1 ||
			!maps.Equal(got.Counts, map[string]int{"namespaces": 1, "events": 1, "configmaps": 600}) ||
			!slices.Equal(got.Needs.APIServerKeys, []string{prefix.Key("masterleases/10.0.0.1")}) {
			t.Errorf("%s: got %+v", prefix, got)
		}
		if status := must(s.endpoint.Status(t.Context())); status.Prefix != prefix || status.ClusterUID != string(prefix) {
			t.Errorf("%s: the status is %+v", prefix, status)
		}
	}
}

func TestClustersThatShareAnEtcd(t *testing.T) {
	s := startServer(t)
	s.empty()
	// More keys than the search of a live member reads come before the clusters.
	s.fill("/application/a/%d", 4000)
	s.fill("/application/b/%d/c", 4000)
	s.found("/clusters/green", 1000)
	s.found("/clusters/blue", 2)
	if got := must(s.endpoint.Prefixes(t.Context())); !slices.Equal(got, []kube.Prefix{"/clusters/green", "/clusters/blue"}) {
		t.Errorf("want the oldest first; got %q", got)
	}
	s.found("/clusters/blue/inner", 3)
	for wanted, configMaps := range map[kube.Prefix]int{"/clusters/green": 1000, "/clusters/blue": 2, "/clusters/blue/inner": 3} {
		if got := s.summary(wanted); got.Identity.UID != string(wanted) || got.Counts["configmaps"] != configMaps || len(got.Counts) != 3 || len(got.Keyspace.Others) != 2 || got.Lasting != 9008 {
			t.Errorf("%s: got %+v", wanted, got)
		}
	}
	s.endpoint.Prefix = "/clusters/emptied"
	if status := must(s.endpoint.Status(t.Context())); status.ClusterUID != "" {
		t.Errorf("an emptied cluster has the UID %s", status.ClusterUID)
	}
}

func TestDataWithoutNamespaces(t *testing.T) {
	s, event := startServer(t), protobuf("v1", "Event", &corev1.Event{})
	for _, c := range []struct {
		key, value string
		want       kube.Prefix
	}{
		{"/clusters/blue/events/default/a", event, "/clusters/blue"},
		{"/registry/example.com/widgets/a", `{"apiVersion": "example.com/v1"}`, "/registry"},
		{"/openshift.io/routes/default/a", event, "/kubernetes.io"},
		{"/registry/services/web/1", `{"address": "10.0.0.1"}`, ""},
		{"/service/pods/leader", "a", ""},
	} {
		s.empty()
		s.put(c.key, c.value)
		if got := s.summary(""); got.Keyspace.Prefix != c.want || got.Needs.Prefix != "" || (len(got.Counts) == 1) != (c.want != "") {
			t.Errorf("%s: got %+v", c.key, got)
		}
	}
}
