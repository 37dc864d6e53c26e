//go:build lab

package lab

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// TestOpenShiftRepairs has the faults that only OpenShift has.
func TestOpenShiftRepairs(t *testing.T) {
	if !*slowToo {
		t.Skip("make soak runs this")
	}
	startLab(t, openShift, 3, "3.5").play(t, []scenario{
		{name: "drain", run: drainBlocked},
		{name: "bootstrap member", run: bootstrapMember},
		{name: "forgotten", run: forgottenMaster},
		{name: "quorum", run: func(t *testing.T, l *lab) {
			inData := l.revisions(t)
			twoMembersDestroyed(t, l)
			l.assertOperatorsRedeployed(t, inData)
			l.awaitHealthy(t)
		}},
	})
}

// wipedOnOpenShift kills the replacement between removing and adding. The operator makes a revision for the new member.
func wipedOnOpenShift(t *testing.T, l *lab) {
	l.awaitHealthy(t)
	others, api, before := l.otherContainers(t), l.containers(t, "master-2")["kube-apiserver"], l.operator(t, "etcd").Status.LatestAvailableRevision
	l.destroy(t, "master-2")
	hint := l.diagnosed(t, nil, "fault endpoint master-2: connection refused")
	l.replaced(t, "master-2", func() {
		args := append(strings.Fields(hint[strings.LastIndex(hint, "replace-member"):]), "--yes")
		l.during(t, "set-aside", args, func(process *os.Process, _ <-chan struct{}) { check(t, process.Kill()) })
		l.etcdRestore(t, "resume", "--node", "master-1", "--yes")
	})
	l.awaitEtcdRollout(t, before)
	l.assertOthersUntouched(t, others)
	if strays := l.strays(t, "master-2"); len(strays) > 0 || l.containers(t, "master-2")["kube-apiserver"] != api {
		t.Errorf("its API server was restarted, or its data directory has %v", strays)
	}
}

func (l *lab) awaitEtcdRollout(t *testing.T, after int) {
	t.Helper()
	eventually(t, "the rollout of etcd", func() error {
		if o := l.operator(t, "etcd"); o.nodesAt(max(after+1, o.Status.LatestAvailableRevision)) < len(l.masters) {
			return fmt.Errorf("%+v", o.Status)
		}
		return nil
	})
	l.awaitHealthy(t)
}

// freezeOperators holds them still until the result is called.
func (l *lab) freezeOperators(t *testing.T) (thaw func()) {
	set := func(frozen string) {
		l.must(t, "run", "sh", "-c", `echo "$1" >"$(findmnt -fnt cgroup2 -o TARGET)/${LAB##*/}/operators/cgroup.freeze"`, "-", frozen)
	}
	set("1")
	return func() { set("0") }
}

const guardBudget = `{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: etcd-quorum-guard, namespace: openshift-etcd},
  spec: {minAvailable: 2, selector: {matchLabels: {name: etcd-quorum-guard}}}}
---
{apiVersion: config.openshift.io/v1, kind: ClusterOperator, metadata: {name: machine-config}, spec: {}}`

// A guard pod is ready while its master's etcd is.
const guardPod = `
---
{apiVersion: v1, kind: Pod, metadata: {name: etcd-quorum-guard-%[1]s, namespace: openshift-etcd, labels: {name: etcd-quorum-guard}},
  spec: {nodeName: %[1]s, hostNetwork: true, automountServiceAccountToken: false, terminationGracePeriodSeconds: 1, containers: [{name: guard,
    image: "lab.invalid/pause:3.10", readinessProbe: {httpGet: {host: 127.0.0.1, port: 9978, path: /health}, periodSeconds: 1}}]}}`

func drainBlocked(t *testing.T, l *lab) {
	objects := guardBudget
	for _, master := range l.masters {
		objects += fmt.Sprintf(guardPod, master)
	}
	l.apply(t, objects)
	l.kubectl(t, "-n", "openshift-etcd", "wait", "--for=jsonpath={.status.disruptionsAllowed}=1", "pdb/etcd-quorum-guard", "--timeout=90s")
	l.kubectl(t, "cordon", "master-0")
	l.awaitHealthy(t)

	t.Run("blocked", func(t *testing.T) {
		l.freeze(t, "master-2", "etcd")
		// An API server fails some requests until it has given the frozen member up.
		l.insist(t, "-n", "openshift-etcd", "wait", "--for=jsonpath={.status.disruptionsAllowed}=0", "pdb/etcd-quorum-guard", "--timeout=90s")
		eventually(t, "the budget's refusal", func() error {
			_, err := l.tryKubectl("drain", "master-0", "--force", "--pod-selector=name=etcd-quorum-guard", "--timeout=3s")
			if err == nil {
				t.Fatal("the drain is not blocked")
			} else if strings.Contains(err.Error(), "disruption budget") {
				return nil
			}
			return err
		})
		l.insist(t, "annotate", "node", "master-2", "--overwrite", "machineconfiguration.openshift.io/state=Degraded", "machineconfiguration.openshift.io/reason=unexpected on-disk state")
		l.insist(t, "patch", "clusteroperator", "machine-config", "--subresource=status", "--type=merge", `-p={"status":{"conditions":[{"type":"Degraded","status":"True",
			"message":"failed to drain node: error when evicting pod \"etcd-quorum-guard-7f8b6-x2v9k\": global timeout reached","lastTransitionTime":"2026-01-01T00:00:00Z"}]}}`)
		const blocker = "fault drain-blocked master-2: "
		l.diagnosed(t, nil, blocker+"blocks the drain of master-0", blocker+"its etcd member does not serve", blocker+"reports: Degraded: unexpected on-disk state",
			blocker+"clusteroperator/machine-config is stale: it blames the pod etcd-quorum-guard-7f8b6-x2v9k")
	})
	l.insist(t, "uncordon", "master-0")
	l.insist(t, "annotate", "node", "master-2", "--overwrite", "machineconfiguration.openshift.io/state=Done", "machineconfiguration.openshift.io/reason-")
	l.kubectl(t, "delete", "-f", writeTemp(t, objects))
	l.awaitHealthy(t)
}

// bootstrapMember runs a fourth member beside master-0's, with its certificate, and then ends it.
func bootstrapMember(t *testing.T, l *lab) {
	const host = "10.1.10.2"
	thaw, flags := l.freezeOperators(t), l.etcdFlags("master-0")
	l.changeMembers(t, "master-0", "add", "etcd-bootstrap", "--peer-urls=https://"+host+":12380")
	peers := "etcd-bootstrap=https://" + host + ":12380"
	for _, master := range l.masters {
		peers += "," + master + "=https://" + addresses[master] + ":2380"
	}
	inNode := func(path string) string { return strings.TrimPrefix(path, l.path("master-0")) }
	l.shell(t, "master-0", `cp /proc/$(pidof -s etcd)/exe /var/tmp/bootstrap; setsid -f /var/tmp/bootstrap "$@" >/var/log/bootstrap.log 2>&1 </dev/null`,
		"--name=etcd-bootstrap", "--data-dir=/var/tmp/bootstrap.etcd", "--initial-cluster="+peers, "--initial-cluster-state=existing",
		"--initial-advertise-peer-urls=https://"+host+":12380", "--listen-peer-urls=https://"+host+":12380",
		"--listen-client-urls=http://127.0.0.1:12379", "--advertise-client-urls=http://127.0.0.1:12379",
		"--peer-trusted-ca-file="+inNode(flags[3]), "--peer-cert-file="+inNode(flags[5]), "--peer-key-file="+inNode(flags[7]))
	hint := l.diagnosed(t, nil, "fault stale-member etcd-bootstrap: bootstrap machine")
	l.shell(t, "master-0", `kill -KILL $(pidof bootstrap)`)
	l.follow(t, hint)
	l.assertMembers(t)
	thaw()
	l.awaitHealthy(t)
}

// forgottenMaster has an etcd pod that waits to be added, and no operator that would add it.
func forgottenMaster(t *testing.T, l *lab) {
	thaw, before := l.freezeOperators(t), l.operator(t, "etcd").Status.LatestAvailableRevision
	l.changeMembers(t, "master-0", "remove", l.memberID(t, "master-1"))
	l.destroy(t, "master-1")
	hint := l.diagnosed(t, nil, "fault not-a-member master-1: its etcd pod runs but does not serve")
	l.replaced(t, "master-1", func() { l.follow(t, hint) })
	thaw()
	l.awaitEtcdRollout(t, before)
}
