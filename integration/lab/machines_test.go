//go:build lab

package lab

import (
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func (l *lab) nodes(t testing.TB) map[string]corev1.Node {
	t.Helper()
	var list corev1.NodeList
	check(t, json.Unmarshal([]byte(l.kubectl(t, "get", "nodes", "-o=json")), &list))
	byName := map[string]corev1.Node{}
	for _, node := range list.Items {
		byName[node.Name] = node
	}
	return byName
}

func hasTaint(node corev1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
}

// machinesComeAndGo restores a backup from before a master and a worker joined, and then one from before they left.
func machinesComeAndGo(t *testing.T, l *lab) {
	const master, late, role = "master-1", "worker-1", "node-role.kubernetes.io/control-plane"
	d := l.seed(t)
	before := l.backup(t)
	l.must(t, "join", master)
	l.must(t, "join", late)
	l.masters = append(l.masters, master)
	l.kubectl(t, "label", "node", late, "pool=gpu")
	l.kubectl(t, "taint", "node", late, "gpu:NoSchedule")
	joined := l.nodes(t)
	l.diverge(t, d)

	l.restore(t, before, d)
	now := l.nodes(t)
	if _, labelled := now[master].Labels[role]; !labelled || !hasTaint(now[master], role) || now[master].Spec.PodCIDR != joined[master].Spec.PodCIDR {
		t.Errorf("%s has the labels %v and the spec %+v", master, now[master].Labels, now[master].Spec)
	}
	if now[late].Labels["pool"] != "gpu" || !hasTaint(now[late], "gpu") || now[late].Spec.PodCIDR != joined[late].Spec.PodCIDR {
		t.Errorf("%s has the labels %v and the spec %+v", late, now[late].Labels, now[late].Spec)
	}
	name := uniqueName("gpu")
	l.apply(t, `{apiVersion: v1, kind: Pod, metadata: {name: `+name+`, namespace: sample, labels: {app: `+name+`}}, spec: {terminationGracePeriodSeconds: 1,
  nodeSelector: {pool: gpu}, tolerations: [{key: gpu, operator: Exists}], containers: [{name: gpu, image: "lab.invalid/workload:1", args: [serve, /tmp]}]}}`)
	l.kubectl(t, "-n", "sample", "expose", "pod", name, "--port=80", "--target-port=8080")
	l.awaitAnswer(t, "http://"+name+".sample.svc.cluster.local./")
	l.assertClusterWorks(t)

	l.kubectl(t, "delete", "node", master)
	l.diagnosed(t, nil, "fault nodes "+master+": no Node")
	l.shell(t, master, "systemctl restart kubelet")
	_, mark, _ := strings.Cut(l.diagnosed(t, nil, "warning nodes "+master+": label"), ": ")
	l.must(t, "run", "sh", "-c", mark)

	d = l.seed(t)
	withBoth := l.backup(t)
	l.makeLeader(t, "master-0")
	l.changeMembers(t, "master-0", "remove", l.memberID(t, master))
	l.must(t, "halt", master, late)
	l.masters = l.masters[:1]
	l.awaitAPI(t, l.masters...)
	l.kubectl(t, "delete", "node", master, late, worker) // The last one by mistake.
	l.diverge(t, d)

	var servers string
	code, _ := l.during(t, "start-controllers", []string{"restore", withBoth, "--node", "master-0", "--yes", "--waive", "master-count"}, func(*os.Process, <-chan struct{}) {
		servers = l.kubectl(t, server("master-0"), "get", "endpointslice", "kubernetes", "-o=jsonpath={.endpoints[*].addresses[*]}")
	})
	if code != 0 || servers != addresses["master-0"] {
		t.Errorf("the restore exited with %d, and had left these API servers in service: %s", code, servers)
	}
	l.assertDataRestored(t, d)
	if names := slices.Sorted(maps.Keys(l.nodes(t))); !slices.Equal(names, []string{"master-0", worker}) {
		t.Errorf("the Nodes are %v", names)
	}
	l.assertCordoned(t)
	l.assertClusterWorks(t)

	// What etcd's own tools can leave: a former API server's key without its lease.
	const former = "/registry/masterleases/10.1.10.99"
	l.must(t, append([]string{"run", "sh", "-c", `printf %s '{"kind":"Endpoints","apiVersion":"v1","subsets":[{"addresses":[{"ip":"10.1.10.99"}]}]}' | etcdctl "$@"`, "-", "put", former}, l.etcdFlags("master-0")...)...)
	l.diagnosed(t, nil, "warning service-network: 10.1.10.99")
	l.etcdctl(t, "master-0", "del", former)
}

// joinedDuringAnUnfinishedRun rolls back a run that nobody finished, although its cluster went back to work.
func joinedDuringAnUnfinishedRun(t *testing.T, l *lab) {
	d := l.seed(t)
	backup := l.backup(t)
	l.diverge(t, d)
	l.during(t, "start-controllers", []string{"restore", backup, "--node", "master-0", "--yes"}, func(process *os.Process, _ <-chan struct{}) { check(t, process.Kill()) })
	l.apply(t, `{apiVersion: v1, kind: Node, metadata: {name: meanwhile, labels: {pool: new}}}`)
	l.etcdRestore(t, "rollback", "--node", "master-0", "--yes")
	l.assertDataAsBefore(t, d, nil)
	if node := l.nodes(t)["meanwhile"]; node.Labels["pool"] != "new" {
		t.Errorf("the Node is now %+v", node)
	}
	l.kubectl(t, "delete", "node", "meanwhile")
}
