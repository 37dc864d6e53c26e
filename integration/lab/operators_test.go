//go:build lab

package lab

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

const (
	resourcesDir = "/etc/kubernetes/static-pod-resources"
	stoppedDir   = "/home/core/assets/manifests-stopped"
)

var (
	// operatorKinds go with controlPlanePods.
	operatorKinds = []string{"etcd", "kubeapiserver", "kubecontrollermanager", "kubescheduler"}
	otherPods     = []string{"keepalived", "haproxy", "coredns", "mdns-publisher", "apiserver-watcher"}
)

type operator struct {
	Spec struct {
		ForceRedeploymentReason    string
		UnsupportedConfigOverrides map[string]any
	}
	Status struct {
		LatestAvailableRevision int
		NodeStatuses            []struct{ CurrentRevision, TargetRevision int }
	}
}

// operator asks master-0 itself, since the virtual address may be dead.
func (l *lab) operator(t testing.TB, kind string) operator {
	t.Helper()
	return l.operatorAt(t, "master-0", kind)
}

func (l *lab) operatorAt(t testing.TB, master, kind string) (o operator) {
	t.Helper()
	eventually(t, "the "+kind+" operator's object", func() error {
		out, err := l.tryKubectl(server(master), "get", "--raw=/apis/operator.openshift.io/v1/"+kind+"s/cluster")
		if err != nil {
			return err
		}
		return json.Unmarshal([]byte(out), &o)
	})
	return o
}

// nodesAt counts the nodes that rest on a revision of at least that number.
func (o operator) nodesAt(revision int) (n int) {
	for _, node := range o.Status.NodeStatuses {
		if node.CurrentRevision >= revision && node.TargetRevision == 0 {
			n++
		}
	}
	return n
}

// revisions are the operators' latest, in the order of operatorKinds.
func (l *lab) revisions(t testing.TB) []int {
	t.Helper()
	var latest []int
	for _, kind := range operatorKinds {
		latest = append(latest, l.operator(t, kind).Status.LatestAvailableRevision)
	}
	return latest
}

func (l *lab) awaitRollouts(t testing.TB, after []int) {
	t.Helper()
	for i, kind := range operatorKinds {
		eventually(t, "the rollout of "+kind, func() error {
			if o := l.operator(t, kind); o.nodesAt(max(after[i]+1, o.Status.LatestAvailableRevision)) < len(l.masters) {
				return fmt.Errorf("%+v", o.Status)
			}
			return nil
		})
	}
}

func (l *lab) manifest(t testing.TB, master, component string) (pod corev1.Pod) {
	t.Helper()
	check(t, json.Unmarshal([]byte(readFile(t, l.path(master, manifestDir, component+"-pod.yaml"))), &pod))
	return pod
}

// revisionFile reads from the folder that a master's manifest mounts.
func (l *lab) revisionFile(t testing.TB, master, component, file string) string {
	t.Helper()
	return readFile(t, l.path(master, resourcesDir, component+"-pod-"+l.manifest(t, master, component).Labels["revision"], file))
}

// assertOperatorsRedeployed goes by the masters' disks, and does not wait: the product has said that it is done.
func (l *lab) assertOperatorsRedeployed(t testing.TB, inData []int) {
	t.Helper()
	for i, component := range controlPlanePods {
		o := l.operator(t, operatorKinds[i])
		if o.nodesAt(inData[i]+1) != len(l.masters) || !strings.HasPrefix(o.Spec.ForceRedeploymentReason, "etcd-restore-") {
			t.Errorf("the data had %s at revision %d, and its operator now says %+v", component, inData[i], o)
		}
		for _, master := range l.masters {
			revision, _ := strconv.Atoi(l.manifest(t, master, component).Labels["revision"])
			if reason := l.revisionFile(t, master, component, "configmaps/"+component+"-pod/forceRedeploymentReason"); revision <= inData[i] || reason != o.Spec.ForceRedeploymentReason {
				t.Errorf("%s runs %s at revision %d with the reason %q", master, component, revision, reason)
			}
		}
	}
	for _, master := range l.masters {
		running := l.containers(t, master)
		for _, name := range controlPlanePods {
			if running[name].id == "" {
				t.Errorf("%s does not run on %s", name, master)
			}
		}
		if parked, _ := os.ReadDir(l.path(master, "/var/lib/etcd-restore/parked")); len(parked) > 0 {
			t.Errorf("%s still has parked manifests: %v", master, parked)
		}
	}
}

// otherContainers lists the containers of the static pods that a restore must leave alone.
func (l *lab) otherContainers(t testing.TB) []string {
	t.Helper()
	var ids []string
	for _, master := range l.masters {
		l.awaitContainers(t, master, otherPods...)
		running := l.containers(t, master)
		for _, name := range otherPods {
			ids = append(ids, fmt.Sprintf("%s %s %.12s", master, name, running[name].id))
		}
	}
	return ids
}

func (l *lab) assertOthersUntouched(t testing.TB, before []string) {
	t.Helper()
	if changed := without(l.otherContainers(t), before); len(changed) > 0 {
		t.Errorf("these containers are new: %v", changed)
	}
}

// strays lists what Red Hat's restore script would stop at.
func (l *lab) strays(t testing.TB, master string) []string {
	t.Helper()
	found, err := filepath.Glob(l.path(master, dataDir, "*"))
	check(t, err)
	for i := range found {
		found[i] = filepath.Base(found[i])
	}
	return slices.DeleteFunc(found, func(name string) bool { return name == "member" || strings.HasPrefix(name, "revision.json") })
}

func assertContains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// exits runs the product, and expects it to fail in a certain way.
func (l *lab) exits(t testing.TB, code int, args ...string) string {
	t.Helper()
	out, err := l.try(append([]string{"run", l.product}, args...)...)
	t.Logf("etcd-restore %s\n%s%s", strings.Join(args, " "), out.stderr, out.stdout)
	if exitCode(err) != code {
		t.Fatalf("want exit code %d: %v", code, err)
	}
	return out.stderr + out.stdout
}
