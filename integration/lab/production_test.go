//go:build lab

package lab

import (
	"testing"
	"time"
)

func TestProduction(t *testing.T) {
	masters := 1 // The light shape has three in CI, and starts in a third of the time.
	if *slowToo {
		masters = 3
	}
	startProduction(t, masters).play(t, []scenario{
		{name: "the README's transcript", run: transcriptIsCurrent, slow: true},
		{name: "the application is served throughout", run: servedThroughout},
		{name: "a bad apply is undone", run: undoABadApply},
		{name: "nodes forget what came after the backup", run: nodesForget, slow: true},
		{name: "killed", run: killedInMidRestore, slow: true},
		{name: "link cut", run: linkCutInMidRestore, slow: true},
		{name: "power cut", run: blackoutInMidRestore, slow: true},
		{name: "rebuilt on a spare", run: rebuiltOnASpare},
	})
}

func TestProductionWithAFloatingAddress(t *testing.T) {
	if !*slowToo {
		t.Skip("make soak runs this")
	}
	servedThroughout(t, startProduction(t, 3, floatingAddress))
}

func TestKubernetesVersions(t *testing.T) {
	if !*everyShape {
		t.Skip("make soak runs this")
	}
	for _, version := range []string{"1.30", "1.31", "1.32", "1.33", "1.34"} {
		t.Run(version, func(t *testing.T) { servedThroughout(t, startProduction(t, 1, "LAB_KUBERNETES="+version)) })
	}
}

func servedThroughout(t *testing.T, l *lab) {
	service := uniqueName("old")
	url := "http://" + service + ".sample.svc.cluster.local./"
	l.kubectl(t, "-n", "sample", "expose", "deployment", "web", "--name", service, "--port=80", "--target-port=8080")
	l.awaitAnswer(t, url)
	word := l.awaitAnswer(t, dbURL)
	d := l.seed(t)
	backup := l.backup(t)
	l.diverge(t, d)
	l.kubectl(t, "-n", "sample", "delete", "service", service)
	l.awaitNoAnswer(t, url)

	began := time.Now()
	l.restore(t, backup, d)
	ended := time.Now()
	l.awaitAnswer(t, url)
	t.Logf("the deleted Service was routed again %s after the restore's checks", time.Since(ended).Round(time.Second))
	l.assertClusterWorks(t)
	l.assertServedSince(t, began)
	if now := l.awaitAnswer(t, dbURL); now != word {
		t.Errorf("the StatefulSet's volume held %q, and now holds %q", word, now)
	}
}

// nodesForget changes all that a worker remembers: its pods, their addresses, and the contents of their volumes.
func nodesForget(t *testing.T, l *lab) {
	name := uniqueName("settings")
	url := "http://" + name + ".sample.svc.cluster.local./"
	setWord := func(word string) {
		l.apply(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: `+name+`, namespace: sample}, data: {word: `+word+`}}`)
	}
	setWord("before")
	l.apply(t, `{apiVersion: v1, kind: Pod, metadata: {name: `+name+`, namespace: sample, labels: {app: `+name+`}}, spec: {
  containers: [{name: settings, image: "lab.invalid/workload:1", args: [serve, /settings], volumeMounts: [{name: v, mountPath: /settings}]}],
  terminationGracePeriodSeconds: 1, volumes: [{name: v, configMap: {name: `+name+`}}]}}`)
	l.kubectl(t, "-n", "sample", "expose", "pod", name, "--port=80", "--target-port=8080")
	l.awaitWord(t, url, "before")
	word := l.awaitAnswer(t, dbURL)
	d := l.seed(t)
	backup := l.backup(t)

	l.diverge(t, d)
	setWord("after")
	l.kubectl(t, "-n", "sample", "delete", "pods", "-l", "app in (web, db)")
	l.kubectl(t, "-n", "policy", "delete", "pods", "--all")
	l.kubectl(t, "-n", "kube-system", "delete", "pods", "-l", "k8s-app in (kube-dns, kube-proxy, network)")
	l.must(t, "node", worker, "sync", "-f", "/var")
	l.must(t, "halt", worker)
	l.must(t, "boot", worker)
	l.awaitWord(t, url, "after")
	l.assertClusterWorks(t)

	l.restore(t, backup, d)
	ended := time.Now()
	l.assertClusterWorks(t)
	t.Logf("the cluster worked %s after the restore's checks", time.Since(ended).Round(time.Second))
	l.awaitWord(t, dbURL, word)
	l.awaitWord(t, url, "before")
	t.Logf("the pod had the backup's ConfigMap after %s", time.Since(ended).Round(time.Second))
}
