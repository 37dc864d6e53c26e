//go:build lab

package lab

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func (l *benchLab) restoreCommand() []string {
	return []string{l.product, "restore", "--node", "master-0", "--yes"}
}

// probed runs a command under the outage probe.
func (l *benchLab) probed(b *testing.B, s samples, name string, args ...string) {
	b.Helper()
	out, err := l.try(append([]string{"run", l.probe}, args...)...)
	check(b, err)
	var result struct{ Before, Outage, Pod, Total, Slowest, Busy, Own float64 }
	check(b, json.Unmarshal([]byte(out.stdout), &result))
	b.Logf("%s: %+.1f\n%s", name, result, out.stderr)
	s.add(name+" before", result.Before)
	s.add(name+" outage", result.Outage)
	s.add(name+" to a pod", result.Pod)
	s.add(name+" in all", result.Total)
	s.add(name+" slowest write", result.Slowest)
	s.add(name+" busy", result.Busy)
	s.add(name+" busy without it", result.Busy-result.Own)
}

// measure times one restore, and judges it by the members' data.
func (l *benchLab) measure(b *testing.B, s samples, name string, backup func(testing.TB) string, restore ...string) {
	b.Helper()
	spec, probeFlags := podSpec("outage-probe"), []string(nil)
	if l.hasWorker {
		spec = `{terminationGracePeriodSeconds: 1, containers: [{name: outage-probe, image: "lab.invalid/workload:1", args: [serve, /tmp]}]}`
		probeFlags = []string{"-service", "http://" + addresses[worker] + ":30080/"}
	}
	deployment := writeTemp(b, fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s},
  spec: {selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}}, spec: %s}}}`, "outage-probe", spec))
	l.settle(b)
	d := l.seed(b)
	from := backup(b)
	l.diverge(b, d)
	l.must(b, "run", "sync")
	l.rest(b)
	l.probed(b, s, name, slices.Concat(probeFlags, []string{"-deploy", deployment}, restore, []string{from})...)
	l.assertDataRestored(b, d)
	l.assertBallast(b)
	if !l.hasWorker {
		l.awaitRunning(b, "outage-probe", true)
	}
	l.kubectl(b, "delete", "deployment", "outage-probe", "--cascade=foreground")
	check(b, os.RemoveAll(from))
	l.cleanup(b)
}

func (l *benchLab) againstRunbook(b *testing.B) samples {
	s := samples{}
	for range *rounds {
		l.measure(b, s, "runbook", l.plainSnapshot, "./runbook")
		l.measure(b, s, "restore", l.backup, l.restoreCommand()...)
	}
	return s
}

func (l *benchLab) small(b *testing.B) {
	s := l.againstRunbook(b)
	s.compare(b, "restore outage", "runbook outage", 0.20)
	s.compare(b, "restore to a pod", "runbook to a pod", 0.30)
	l.floor(b, s)
	s.compare(b, "restore outage", "floor outage", 0)
}

// floating sends the masters' kubelets through the address too, as kubeadm did before 1.33, since that is the slower case.
func (l *benchLab) floating(b *testing.B) {
	l.onAll(b, `cd /etc/kubernetes; sed -i "s|.*server: .*|$(grep server: admin.conf)|" kubelet.conf; systemctl restart kubelet`)
	s := l.againstRunbook(b)
	s.compare(b, "restore outage", "runbook outage", 0.25)
	s.compare(b, "restore to a pod", "runbook to a pod", 0)
}

func (l *benchLab) large(b *testing.B) {
	l.grow(b, 1e9, served)
	s := l.againstRunbook(b)
	s.compare(b, "restore outage", "runbook outage", 0.30)
	s.compare(b, "restore in all", "runbook in all", 0)
	s.compare(b, "restore to a pod", "runbook to a pod", 0)
}

func (l *benchLab) latency(b *testing.B) {
	const roundTrip = 0.1
	s, delay, config := samples{}, build(b, "./delay"), l.path("operator", ".ssh/config")
	near, err := os.ReadFile(config)
	check(b, err)
	for range *rounds {
		l.measure(b, s, "near", l.backup, l.restoreCommand()...)
		check(b, os.WriteFile(config, fmt.Appendf(nil, "%sProxyCommand %s %gs %%h %%p\n", near, delay, roundTrip), 0o600))
		l.measure(b, s, "far", l.backup, l.restoreCommand()...)
		check(b, os.WriteFile(config, near, 0o600))
	}
	s.compare(b, "far outage", "near outage", 0)
	added := (s.median("far outage") - s.median("near outage")) / roundTrip
	fmt.Printf("the distance adds %.0f round trips to the outage\n", added)
	if added > 20 {
		b.Error("the target is 20 round trips")
	}
}

// floorScript runs etcd and the API server with their manifests' flags, and with no kubelet or container in the way.
const floorScript = `
flags() { sed -n 's/^    - --/--/p' "/root/floor/$1.yaml"; }
setsid /root/floor/etcd $(flags etcd | grep -v '^--data-dir') --data-dir=/root/floor/data >/dev/null 2>&1 & echo $! >/root/floor/pids
until (: </dev/tcp/127.0.0.1/2379) 2>/dev/null; do sleep 0.02; done
setsid /root/floor/kube-apiserver $(flags kube-apiserver) >/dev/null 2>&1 & echo $! >>/root/floor/pids`

// floor times one etcd and one API server that start on prepared data, while every control plane is stopped.
func (l *benchLab) floor(b *testing.B, s samples) {
	const pods = "etcd.yaml kube-apiserver.yaml kube-controller-manager.yaml kube-scheduler.yaml"
	plain, dir := l.plainSnapshot(b), l.path("master-0", "/root/floor")
	l.onAll(b, `mkdir /root/floor; cd /etc/kubernetes/manifests; mv `+pods+` /root/floor
		while ids=$(crictl ps -q --name '^(etcd|kube-.*)$'); [ -n "$ids" ]; do crictl stop --timeout 0 $ids || :; done`)
	l.must(b, "run", "sh", "-ec", `cp "$(command -v etcd)" "$(command -v kube-apiserver)" "$0"`, dir)
	for range *rounds {
		peer := "https://" + addresses["master-0"] + ":2380"
		l.must(b, "run", "etcdutl", "snapshot", "restore", plain, "--data-dir", filepath.Join(dir, "data"),
			"--name", "master-0", "--initial-cluster", "master-0="+peer, "--initial-advertise-peer-urls", peer)
		l.must(b, "run", "sync")
		l.probed(b, s, "floor", "-down", server("master-0"), "./lab", "node", "master-0", "bash", "-c", floorScript)
		l.must(b, "node", "master-0", "sh", "-ec", `kill -9 $(cat /root/floor/pids); sleep 2; rm -r /root/floor/data`)
	}
	check(b, os.Remove(plain))
	l.onAll(b, `cd /root/floor; mv `+pods+` /etc/kubernetes/manifests; rm -r /root/floor`)
	l.settle(b)
}
