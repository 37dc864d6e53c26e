package changelog

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

const (
	historyRevisions = 1_000_000
	maxHistoryRatio  = 3
	maxHistoryMemory = 300e6
)

func asProtobuf(apiVersion, kind string, o interface{ Marshal() ([]byte, error) }) string {
	envelope := runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: apiVersion, Kind: kind}, Raw: must(o.Marshal())}
	return "k8s\x00" + string(must(envelope.Marshal()))
}

// clusterWrite is the i-th write of a busy cluster with 30,000 pods. Of a hundred, 50 are to leases, 10 to events, 30 to pods' status,
// 5 create pods, 4 are to custom resources' status, and one is an edit.
func clusterWrite(i int) (key, value string) {
	n := i/100*7919 + i%100
	place := func(typeName string, count int, managers ...string) (string, metav1.ObjectMeta) {
		meta := metav1.ObjectMeta{Namespace: fmt.Sprint("team-", n%count%200), Name: fmt.Sprint("name-", n%count), Labels: map[string]string{"app": "web", "tier": "front"}}
		key := "/registry/" + typeName + "/" + meta.Namespace + "/" + meta.Name
		meta.UID = types.UID(key)
		for j, manager := range managers {
			entry := metav1.ManagedFieldsEntry{Manager: manager, Operation: "Update", Time: &metav1.Time{Time: time.Unix(1e9, 0)}}
			entry.FieldsV1 = &metav1.FieldsV1{Raw: []byte(`{"f:spec":{` + strings.Repeat(`"f:someField":{},`, 30) + `"f:last":{}}}`)}
			if j == len(managers)-1 {
				entry.Time.Time = time.Unix(1e9+int64(i), 0)
			}
			meta.ManagedFields = append(meta.ManagedFields, entry)
		}
		return key, meta
	}
	_, noise := object(i)
	noise = noise[:80]
	spec := corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "registry.example.com/web:1", Env: slices.Repeat([]corev1.EnvVar{{Name: "SOME_SETTING", Value: "some value"}}, 20)}}}
	var meta metav1.ObjectMeta
	switch share := i % 100; {
	case share < 50:
		key, meta = place("leases", 1000)
		return key, asProtobuf("coordination.k8s.io/v1", "Lease", &coordinationv1.Lease{ObjectMeta: meta, Spec: coordinationv1.LeaseSpec{HolderIdentity: &noise}})
	case share < 60:
		key, meta = place("events", 50_000)
		return key, asProtobuf("v1", "Event", &corev1.Event{ObjectMeta: meta, Message: noise})
	case share < 95:
		if key, meta = place("pods", 30_000, "kube-controller-manager", "kubelet"); share >= 90 {
			key, meta = place("pods", historyRevisions*100, "kube-controller-manager")
		}
		meta.OwnerReferences = []metav1.OwnerReference{{UID: "set", Controller: new(true)}}
		return key, asProtobuf("v1", "Pod", &corev1.Pod{ObjectMeta: meta, Spec: spec, Status: corev1.PodStatus{Message: noise}})
	case share < 99:
		key, meta = place("example.com/widgets", 2000, "kubectl", "operator")
		return key, string(must(json.Marshal(corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "example.com/v1", Kind: "Widget"}, ObjectMeta: meta, Spec: spec, Status: corev1.PodStatus{Message: noise}})))
	}
	key, meta = place("deployments", 3000, fmt.Sprint("pipeline-", i/1000))
	spec.NodeName = noise
	return key, asProtobuf("apps/v1", "Deployment", &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Template: corev1.PodTemplateSpec{Spec: spec}}})
}

// BenchmarkHistory records a million revisions from a real etcd, and then runs verify and history on them in turn.
func BenchmarkHistory(b *testing.B) {
	s, o := startServer(b, "3.7"), newOperator(b)
	for _, namespace := range []string{"default", "kube-system"} {
		s.put("/registry/namespaces/"+namespace, asProtobuf("v1", "Namespace", &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace, UID: "1"}}))
	}
	f := o.follow("--endpoints", s.url, "--max-lag", "5s", "--base-after", "100GiB")
	o.await(1, 0)
	var next atomic.Int64
	var writers sync.WaitGroup
	for range 64 {
		writers.Go(func() {
			for i := int(next.Add(1)); i <= historyRevisions; i = int(next.Add(1)) {
				s.put(clusterWrite(i))
			}
		})
	}
	writers.Wait()
	o.await(1, s.revision())
	f.stop()
	s.stop()

	seconds, memory := map[string][]float64{}, map[string]float64{}
	for range 3 {
		for _, name := range []string{"verify", "history"} {
			command := o.command(name, o.store)
			seconds[name] = append(seconds[name], timed(func() {
				if out := must(command.Output()); name == "history" && !strings.Contains(string(out), "deployments") {
					b.Fatalf("got\n%s", out)
				}
			}))
			memory[name] = max(memory[name], 1024*float64(command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss))
		}
	}
	median := func(name string) float64 { return slices.Sorted(slices.Values(seconds[name]))[1] }
	ratio := median("history") / median("verify")
	fmt.Printf("history   %.1f s, and %.1f s for verify: %.2f; %.0f MB of memory, and %.0f MB for verify\n", median("history"), median("verify"), ratio, memory["history"]/1e6, memory["verify"]/1e6)
	if ratio > maxHistoryRatio || memory["history"] > maxHistoryMemory {
		b.Error("a target is missed")
	}
}
