package sandbox_test

import (
	"encoding/json"
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
)

// crictlRunning returns the running containers' IDs by pod, as seen over SSH.
func crictlRunning(t *testing.T, n *sandbox.Node) map[string]string {
	t.Helper()
	var list struct {
		Containers []struct {
			ID, State string
			Labels    map[string]string
		}
	}
	out := shell(t, n, "sudo -n crictl --runtime-endpoint unix:///run/containerd/containerd.sock --timeout 5s ps -a -o json")
	must(t, json.Unmarshal([]byte(out), &list))
	ids := map[string]string{}
	for _, c := range list.Containers {
		if c.State == "CONTAINER_RUNNING" {
			ids[c.Labels["io.kubernetes.pod.name"]] = c.ID
		}
	}
	return ids
}

func TestParkingAManifestStopsItsContainer(t *testing.T) {
	t.Parallel()
	s := sandbox.New(t, sandbox.Options{Masters: 1})
	n := s.Nodes[0]
	must(t, s.Put(t.Context(), "colour", "green"))
	before := crictlRunning(t, n)

	shell(t, n, "mv etc/kubernetes/manifests/etcd.yaml . && systemctl restart kubelet")
	await(t, "etcd still runs", func() bool { return crictlRunning(t, n)["etcd-master-0"] == "" })
	shell(t, n, "mv etcd.yaml etc/kubernetes/manifests/")
	must(t, s.WaitReady(t.Context()))

	after := crictlRunning(t, n)
	if len(after) != 5 {
		t.Fatalf("%v run, want five pods", after)
	}
	for pod, id := range after {
		if replaced := id != before[pod]; replaced != (pod == "etcd-master-0") {
			t.Errorf("%s: replaced is %t", pod, replaced)
		}
	}
	wantData(t, s, "colour", "green")
}

func TestFaults(t *testing.T) {
	t.Parallel()
	n := sandbox.New(t, sandbox.Options{Masters: 1}).Nodes[0]
	before := n.Running()

	n.SetFault(sandbox.Scheduler, sandbox.IgnoresStop)
	n.SetFault(sandbox.ControllerManager, sandbox.Unkillable)
	shell(t, n, "mv etc/kubernetes/manifests/kube-* .")
	await(t, "the API server still runs", func() bool { return n.Running()[sandbox.APIServer] == "" })
	if n.Running()[sandbox.Scheduler] == "" {
		t.Error("the kubelet stopped a container that ignores it")
	}
	shell(t, n, "crictl stop --timeout 0 "+before[sandbox.Scheduler]+" "+before[sandbox.ControllerManager])
	if now := n.Running(); now[sandbox.Scheduler] != "" || now[sandbox.ControllerManager] == "" {
		t.Errorf("after crictl stop, %v run", now)
	}
	if out := shell(t, n, "crictl rm "+before[sandbox.Scheduler]+" >&2 && crictl ps -a -o json"); strings.Contains(out, before[sandbox.Scheduler]) {
		t.Error("crictl lists a container that it removed")
	}

	n.SetFault(sandbox.APIServer, sandbox.WontStart)
	shell(t, n, "mv kube-apiserver.yaml etc/kubernetes/manifests/")
	await(t, "no failure was logged", func() bool {
		return strings.Contains(shell(t, n, "cat var/log/pods/kube-system_kube-apiserver-master-0_*/kube-apiserver/0.log"), sandbox.WontStartMessage)
	})

	for _, state := range []sandbox.RuntimeState{sandbox.RuntimeDown, sandbox.RuntimeHung} {
		n.SetRuntime(state)
		shell(t, n, "! crictl --timeout 10ms ps -a -o json")
	}
}

func TestStoppedKubeletIgnoresManifests(t *testing.T) {
	t.Parallel()
	n := sandbox.New(t, sandbox.Options{Masters: 1}).Nodes[0]
	before := n.Running()
	n.StopKubelet()
	must(t, os.Remove(n.Path("/etc/kubernetes/manifests/kube-scheduler.yaml")))
	shell(t, n, "! systemctl is-active kubelet")
	time.Sleep(200 * time.Millisecond) // several of the kubelet's rounds
	if now := n.Running(); !maps.Equal(now, before) {
		t.Fatalf("%v run, want %v", now, before)
	}
	shell(t, n, "systemctl restart kubelet && systemctl is-active kubelet")
	await(t, "the scheduler still runs", func() bool { return n.Running()[sandbox.Scheduler] == "" })
}
