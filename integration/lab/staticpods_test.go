//go:build lab

package lab

import (
	"maps"
	"os"
	"reflect"
	"slices"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

const (
	manifestDir        = "/etc/kubernetes/manifests"
	revisionAnnotation = "etcd-restore/revision"
)

var controlPlanePods = []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}

// staticPods is one node's manifests, by file name, and what runs there.
type staticPods struct {
	manifests map[string]string
	running   map[string]container
}

func (l *lab) staticPods(t testing.TB, master string) staticPods {
	t.Helper()
	pods := staticPods{manifests: map[string]string{}, running: l.containers(t, master)}
	entries, err := os.ReadDir(l.path(master, manifestDir))
	check(t, err)
	for _, entry := range entries {
		pods.manifests[entry.Name()] = readFile(t, l.path(master, manifestDir, entry.Name()))
	}
	return pods
}

func readFile(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	return string(text)
}

// splitRevision parses a manifest and takes the annotation out. Without one, the revision is 0.
func splitRevision(t testing.TB, manifest string) (corev1.Pod, uint64) {
	t.Helper()
	var pod corev1.Pod
	check(t, yaml.UnmarshalStrict([]byte(manifest), &pod))
	text, ok := pod.Annotations[revisionAnnotation]
	if !ok {
		return pod, 0
	}
	revision, err := strconv.ParseUint(text, 10, 64)
	check(t, err)
	delete(pod.Annotations, revisionAnnotation)
	delete(pod.Annotations, "etcd-restore/offer")
	if len(pod.Annotations) == 0 {
		pod.Annotations = nil
	}
	return pod, revision
}

func (l *lab) assertRedeployed(t testing.TB, master string, before staticPods) {
	t.Helper()
	pods := controlPlanePods
	if l.flavour == kubespray {
		pods = pods[1:] // Its etcd is a unit.
	}
	l.awaitContainers(t, master, pods...)
	after := l.staticPods(t, master)
	if got, want := slices.Sorted(maps.Keys(after.manifests)), slices.Sorted(maps.Keys(before.manifests)); !slices.Equal(got, want) {
		t.Fatalf("%s: the manifests are %v, want %v", master, got, want)
	}
	for _, name := range l.networkPods {
		if after.running[name].id == "" || after.running[name] != before.running[name] {
			t.Errorf("%s: %s ran as %v and now as %v", master, name, before.running[name], after.running[name])
		}
		if after.manifests[name+".yaml"] != before.manifests[name+".yaml"] {
			t.Errorf("%s: the manifest of %s changed", master, name)
		}
	}
	for _, name := range pods {
		oldPod, oldRevision := splitRevision(t, before.manifests[name+".yaml"])
		newPod, newRevision := splitRevision(t, after.manifests[name+".yaml"])
		if newRevision <= oldRevision {
			t.Errorf("%s: the revision of %s went from %d to %d", master, name, oldRevision, newRevision)
		}
		if !reflect.DeepEqual(oldPod, newPod) {
			t.Errorf("%s: %s changed in meaning, from\n%s\nto\n%s", master, name, before.manifests[name+".yaml"], after.manifests[name+".yaml"])
		}
		if after.running[name].podUID == before.running[name].podUID {
			t.Errorf("%s: the kubelet made no new pod for %s", master, name)
		}
	}
}
