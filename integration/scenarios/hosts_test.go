package scenarios

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
)

const decoy = `{apiVersion: v1, kind: Pod, metadata: {name: %[1]s, namespace: %[2]s}, spec: {containers: [{name: %[3]s, image: decoy, command: [%[3]s]}]}}`

// Look-alike pods, an oddly named manifest, stray files and a linked data directory.
func TestClutteredHosts(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	n := s.Nodes[1]
	decoys := map[string]string{
		"kube-vip.yaml":             fmt.Sprintf(decoy, "kube-vip", "kube-system", "kube-vip"),
		"etcd-backup.yaml":          fmt.Sprintf(decoy, "etcd-backup", "kube-system", "etcd-backup"),
		"kube-apiserver-proxy.yaml": fmt.Sprintf(decoy, "kube-apiserver-proxy", "kube-system", "proxy"),
	}
	for file, text := range decoys {
		s.write(n, manifestDir+"/"+file, text)
	}
	s.write(n, manifestDir+"/README", "not a pod")
	s.check(os.Rename(n.Path(manifestDir+"/etcd.yaml"), n.Path(manifestDir+"/0 the store's.manifest")))
	s.write(n, "/var/lib/etcd/lost+found/#12", "stray")
	linked := s.Nodes[2].Path("/var/lib/etcd")
	s.check(errors.Join(os.Rename(linked, linked+"-disk"), os.Symlink("etcd-disk", linked)))
	s.eventually(func(context.Context) error {
		if len(n.Running()) != 8 {
			return fmt.Errorf("it runs %v", n.Running())
		}
		return nil
	})
	before := n.Running()
	plan := s.json(0, s.restoreArgs()...)
	s.wantData(s.backedUp)
	if want := []string{"etcd-backup", "keepalived", "kube-apiserver-proxy", "kube-vip"}; !slices.Equal(plan.Masters[1].KeepsRunning, want) {
		t.Errorf("the plan keeps %v running", plan.Masters[1].KeepsRunning)
	}
	for name, id := range n.Running() {
		if (id == before[name]) == slices.Contains(controlPlane, name) {
			t.Errorf("%s went from container %.8s to %.8s", name, before[name], id)
		}
	}
	for file, text := range decoys {
		if s.read(n, manifestDir+"/"+file) != text {
			t.Errorf("%s has changed", file)
		}
	}
	s.wantText(s.read(n, "/var/lib/etcd/lost+found/#12"), "stray")
}

func TestSudoPasswordIsNeverAnArgument(t *testing.T) {
	const password = "it's a $ecret"
	s := newScene(t, sandbox.Options{Masters: 1})
	for _, n := range s.Nodes {
		n.SetLogin(sandbox.Login{SudoPassword: password})
	}
	var leaked atomic.Bool
	s.OnExec(func(e sandbox.Exec) sandbox.Verdict {
		leaked.CompareAndSwap(false, strings.Contains(e.Command, "$ecret"))
		return sandbox.Proceed
	})
	s.check(os.WriteFile(s.Home+"/password", []byte(password+"\r\n"), 0o600))
	r := s.restore(0, "--sudo-password-file", "password")
	s.wantData(s.backedUp)
	if leaked.Load() || strings.Contains(r.String(), "$ecret") {
		t.Error("the password was in a command line or in the output")
	}
}

// The programs are stand-ins: this shows what is asked of them, and when.
func TestSELinuxLabelsAreCopiedBeforeTheStop(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1, WALDir: true})
	n := s.Nodes[0]
	s.program(n, "selinuxenabled", "exit 0")
	s.program(n, "chcon", `[ -e etc/kubernetes/manifests/etcd.yaml ] && echo "$@" >>labelled`)
	s.restore(0)
	s.wantText(s.read(n, "labelled"),
		"-R --reference=./var/lib/etcd/member ./var/lib/etcd-restore/data/1-", "-R --reference=./var/lib/etcd-wal/wal ./var/lib/etcd-wal/wal/etcd-restore/1-")
}

func TestNodeFilesArePrivate(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	s.restore(0)
	n := s.Nodes[0]
	for _, path := range slices.Concat(s.glob(n, "/var/lib/etcd/member"), s.glob(n, "/var/lib/etcd/member/*/*"), s.glob(n, "/var/lib/etcd-restore/data"), s.glob(n, stateDir+"/runs/*")) {
		if info, err := os.Stat(path); err == nil && info.Mode().Perm()&0o077 != 0 && !strings.HasSuffix(path, ".snap") {
			t.Errorf("%s has mode %s", path, info.Mode())
		}
	}
}

// The plan is made, and the cluster changes before the stop.
func TestLastLookBeforeTheStop(t *testing.T) {
	for cause, change := range map[string]func(*scene){
		"kube-scheduler.yaml has changed": func(s *scene) {
			file := s.Nodes[0].Path(manifestDir + "/kube-scheduler.yaml")
			text, _ := os.ReadFile(file)
			_ = os.WriteFile(s.Nodes[0].Path("edited"), append(text, "# edited\n"...), 0o600)
			_ = os.Rename(s.Nodes[0].Path("edited"), file)
		},
		"become a member": func(s *scene) {
			_ = sandbox.Eventually(s.t.Context(), func(ctx context.Context) error {
				_, err := s.Nodes[0].Etcd().MemberAddAsLearner(ctx, []string{"https://127.0.0.1:1"})
				return err
			})
		},
	} {
		t.Run(cause, func(t *testing.T) {
			s := newScene(t, sandbox.Options{Masters: 1})
			containers := s.containers()
			w := s.watch(s.pointAt(before, "stage", s.restoreArgs()...), false, func() { change(s) })
			s.wantText(s.json(1, s.restoreArgs()...).Error.Message, cause)
			w.end()
			s.wantSameContainers(containers)
		})
	}
}

func TestKubeletWithVolumesIsRestartedOnlyIfStuck(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 3})
	for _, n := range s.Nodes[:2] {
		s.check(n.AddVolume())
	}
	for i, m := range s.json(0, s.restoreArgs("--dry-run")...).Masters {
		if hasVolumes := i < 2; !m.RestartKubelet || m.OnlyIfStuck != hasVolumes || (m.Refuses == s.APIAddress()) != hasVolumes {
			t.Errorf("the plan is %+v", m)
		}
	}
	w := s.watch(s.pointAt(before, "start-etcd", s.restoreArgs()...), false, s.Nodes[0].StopKubelet)
	s.restore(0)
	w.end()
	s.wantData(s.backedUp)
	for i, want := range []int{1, 0, 1} {
		if restarts := s.Nodes[i].KubeletRestarts(); restarts != want {
			t.Errorf("master %d's kubelet was restarted %d times, not %d", i, restarts, want)
		}
	}
}

// The reply is lost once etcd's pod has begun, and its manifest is touched, as a wait for the pod does.
func TestARepeatedStartOffersNothingAgain(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	n := s.Nodes[0]
	s.check(n.AddVolume())
	var dropped atomic.Bool
	s.OnExec(func(e sandbox.Exec) sandbox.Verdict {
		isEtcd := strings.Contains(e.Command, "etcd.yaml")
		if isEtcd && e.Function() == "replace_manifest" && dropped.Load() {
			t.Error("a running etcd's manifest was changed")
		}
		if !isEtcd || e.Function() != "await_taken_up" || !e.Done || dropped.Swap(true) {
			return sandbox.Proceed
		}
		soon := time.Now().Add(time.Minute)
		if err := os.Chtimes(n.Path(manifestDir+"/etcd.yaml"), soon, soon); err != nil {
			t.Error(err)
		}
		return sandbox.Drop
	})
	s.restore(0)
	s.wantData(s.backedUp)
	if !dropped.Load() {
		t.Error("no reply was lost")
	}
}

// The kubelet ignores etcd's first two manifests. The firewall rule must last until the API server has started, and no longer.
func TestAManifestThatTheKubeletPutsOffIsOfferedAgain(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	n := s.Nodes[0]
	s.check(n.AddVolume())
	var offers, refusals atomic.Int32
	s.OnExec(func(e sandbox.Exec) sandbox.Verdict {
		if e.Done {
			return sandbox.Proceed
		}
		switch e.Function() {
		case "return_manifest":
			if n.Refuses() {
				refusals.Add(1)
			}
			if offers.Load() == 0 {
				n.StopKubelet()
			}
		case "replace_manifest":
			if offers.Add(1) == 2 {
				n.StartKubelet()
			}
		}
		return sandbox.Proceed
	})
	started := s.json(0, s.restoreArgs()...).Result.Revision
	s.wantData(s.backedUp)
	if _, annotated := s.manifest(n, "etcd"); annotated != started {
		t.Errorf("the manifest says that etcd started at %d, and it did at %d", annotated, started)
	}
	if offers.Load() < 2 || refusals.Load() != 2 || n.KubeletRestarts() != 0 {
		t.Errorf("%d more offers, %d pods started under the firewall rule, and %d restarts", offers.Load(), refusals.Load(), n.KubeletRestarts())
	}
}

func TestUndoRestartsAKubeletThatLeavesAControllerAway(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	n := s.Nodes[0]
	s.check(n.AddVolume())
	s.takeDown(n) // So the undo has no port to wait for.
	s.crashRestore(after, "stop")
	n.StopKubelet()
	s.run(0, append(verbArgs("rollback", n.Name), "--waive", "kubelet")...)
	if restarts := n.KubeletRestarts(); restarts != 1 {
		t.Errorf("the kubelet was restarted %d times", restarts)
	}
}

// A kubelet can miss a manifest that comes back. A stopped one stands in for it.
func TestPodThatDoesNotComeBack(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	point := s.pointAt(before, "start-etcd", s.restoreArgs()...)
	w := s.watch(point, false, s.Nodes[0].StopKubelet)
	s.restore(0)
	w.end()
	s.wantData(s.backedUp)
	if restarts := s.Nodes[0].KubeletRestarts(); restarts != 2 {
		t.Errorf("the kubelet was restarted %d times", restarts)
	}
}
