package scenarios

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
	"github.com/etcd-restore/etcd-restore/internal/checks"
)

// TestRestoreAndRollback is the one scenario of make check.
func TestRestoreAndRollback(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	s.restore(0)
	s.wantData(s.backedUp)
	s.recoverBy("rollback", "master-1")
}

func TestShapes(t *testing.T) {
	for name, o := range map[string]sandbox.Options{
		"one master":             {Masters: 1},
		"five masters":           {Masters: 5},
		"IPv6":                   {Masters: 2, IPv6: true},
		"data at another path":   {Masters: 1, DataDir: "/mnt/it's a $(disk)/etcd -x"},
		"a log directory":        {Masters: 1, WALDir: true},
		"a hardened, noisy sshd": {Masters: 1, Login: sandbox.Login{NoForwarding: true, MaxSessions: 1, Noise: "Welcome\nto a host {\n"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, o)
			s.restore(0)
			s.wantData(s.backedUp)
			if id, _ := s.ClusterID(t.Context()); id == s.clusterID {
				t.Error("the cluster ID is the old one")
			}
			if o.Masters > 3 {
				return // The soak rolls five masters back.
			}
			s.runVerb(0, "rollback")
			s.wantData(s.original)
			s.runVerb(0, "cleanup")
			for _, n := range s.Nodes {
				if left := append(s.glob(n, "/var/lib/etcd-wal/wal/etcd-restore"), s.glob(n, "/var/lib/etcd-restore/data")...); len(left) > 0 {
					t.Errorf("cleanup left %v", left)
				}
			}
			s.wantData(s.original)
		})
	}
}

func TestDisasters(t *testing.T) {
	for name, strike := range map[string]func(*scene){
		"quorum lost": func(s *scene) { s.takeDown(s.Nodes[1:]...) },
		"all down with the data directories gone": func(s *scene) {
			s.takeDown(s.Nodes...)
			for _, n := range s.Nodes {
				s.check(os.RemoveAll(n.Path("/var/lib/etcd")))
			}
		},
		"the first master came back empty": func(s *scene) {
			s.check(s.DestroyData())
			_, err := s.Nodes[0].Data(s.t.Context())
			s.check(err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, sandbox.Options{})
			strike(s)
			s.fixWhenParked(nil)
			s.restore(0)
			s.wantData(s.backedUp)
		})
	}
}

func TestDryRun(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	s.check(s.Nodes[1].Cordon(t.Context()))
	s.takeBackup()
	s.put("later", "still")
	s.call(http.MethodPatch, "/api/v1/nodes/master-1", map[string]any{"spec": map[string]any{"unschedulable": nil}})
	before := s.state()
	text := s.run(0, "--dry-run", "restore", "backups", "--node", "master-1", "--yes").Stdout
	plan := s.json(0, "restore", "backups", "--dry-run", "--node", "master-1")
	if after := s.state(); after != before {
		t.Errorf("a dry run changed the nodes from\n%s\nto\n%s", before, after)
	}
	if lines := strings.Count(text, "\n"); lines > 24 {
		t.Errorf("the plan takes %d lines:\n%s", lines, text)
	}
	s.wantText(text, "keepalived", "/var/lib/etcd/member")
	if !slices.Equal(plan.Uncordon, []string{"master-1"}) {
		t.Errorf("the plan uncordons %v", plan.Uncordon)
	}
	if len(plan.Masters) != 3 || !slices.Equal(plan.Masters[2].Stops, controlPlane) || !slices.Equal(plan.Masters[2].KeepsRunning, []string{"keepalived"}) {
		t.Errorf("the masters' plans are %+v", plan.Masters)
	}
	if plan.RevisionsLost == nil || *plan.RevisionsLost < 1 {
		t.Errorf("the revisions lost are %v", plan.RevisionsLost)
	}
	if want := "etcd-restore restore " + strings.TrimPrefix(s.backup, s.Home+"/") + " --node master-1"; plan.Command != want {
		t.Errorf("the command is %q, want %q", plan.Command, want)
	}
	if left, _ := os.ReadDir(s.Home + "/tmp"); len(left) > 0 {
		t.Errorf("temporary files are left: %v", left)
	}
}

func (s *scene) manifest(n *sandbox.Node, name string) (pod corev1.Pod, revision int64) {
	s.t.Helper()
	s.check(yaml.Unmarshal([]byte(s.read(n, manifestDir+"/"+name+".yaml")), &pod))
	revision, _ = strconv.ParseInt(pod.Annotations["etcd-restore/revision"], 10, 64)
	delete(pod.Annotations, "etcd-restore/offer")
	if delete(pod.Annotations, "etcd-restore/revision"); len(pod.Annotations) == 0 {
		pod.Annotations = nil
	}
	return pod, revision
}

// The last time, nothing on the nodes remembers the earlier ones.
func TestSameBackupTwice(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	n := s.Nodes[0]
	for round := range 3 {
		pods, revisions := map[string]corev1.Pod{}, map[string]int64{}
		for _, name := range controlPlane {
			pods[name], revisions[name] = s.manifest(n, name)
		}
		seen := s.revision
		if round == 2 {
			s.takeDown(s.Nodes...)
			for _, n := range s.Nodes {
				s.check(os.RemoveAll(n.Path(stateDir)))
			}
			s.fixWhenParked(nil)
		}
		result := s.json(0, s.restoreArgs()...).Result
		s.wantData(s.backedUp)
		if _, err := n.Etcd().Get(t.Context(), "any", clientv3.WithRev(seen)); !errors.Is(err, rpctypes.ErrCompacted) {
			t.Errorf("revision %d, from before the restore, gives %v", seen, err)
		}
		if result.Revision <= seen || result.Revision > s.revision || result.OutageSeconds <= 0 {
			t.Errorf("the result is %+v, between revisions %d and %d", result, seen, s.revision)
		}
		for _, name := range controlPlane {
			if pod, revision := s.manifest(n, name); !reflect.DeepEqual(pod, pods[name]) || revision <= revisions[name] {
				t.Errorf("%s went from revision %d to %d, and from %v to %v", name, revisions[name], revision, pods[name], pod)
			}
		}
		if kept := s.glob(n, "/var/lib/etcd-restore/data/*/old/member/snap/db"); round < 2 && len(kept) != round+1 {
			t.Errorf("after %d restores, the kept databases are %v", round+1, kept)
		}
		s.put("added", "again")
		s.noteRevision()
	}
}

func TestFromStandardInput(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	packed, err := os.ReadFile(s.backup + "/snapshot.db.zst")
	s.check(err)
	cmd, err := s.Command(t.Context(), "restore", "-", "--node", "master-0", "--yes", "--no-kubelet-restart")
	s.check(err)
	cmd.Stdin = bytes.NewReader(packed)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	s.wantData(s.backedUp)
	if restarts := s.Nodes[0].KubeletRestarts(); restarts != 0 {
		t.Errorf("the kubelet was restarted %d times", restarts)
	}
}

func TestAlarmIsCleared(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	s.raiseAlarm(etcdserverpb.AlarmType_NOSPACE)
	s.takeBackup()
	s.wantWarning(s.json(0, s.restoreArgs()...), checks.Alarm, "", "NOSPACE")
	s.wantData(s.original)
	s.put("writes", "work")
}

func (s *scene) raiseAlarm(alarm etcdserverpb.AlarmType) { s.raiseAlarmOn(alarm, 1) }

func (s *scene) raiseAlarmOn(alarm etcdserverpb.AlarmType, member uint64) {
	s.t.Helper()
	s.eventually(func(ctx context.Context) error {
		request := &etcdserverpb.AlarmRequest{Action: etcdserverpb.AlarmRequest_ACTIVATE, MemberID: member, Alarm: alarm}
		_, err := etcdserverpb.NewMaintenanceClient(s.Nodes[0].Etcd().ActiveConnection()).Alarm(ctx, request)
		return err
	})
}

func TestCordons(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	silent := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "silent"}, Spec: corev1.NodeSpec{Unschedulable: true}}
	s.check(s.API(t.Context(), http.MethodPost, "/api/v1/nodes", silent, nil))
	s.check(s.API(t.Context(), http.MethodPost, "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases",
		coordinationv1.Lease{ObjectMeta: silent.ObjectMeta, Spec: coordinationv1.LeaseSpec{HolderIdentity: &silent.Name, RenewTime: new(metav1.NowMicro())}}, nil))
	s.check(s.Nodes[0].Cordon(t.Context()))
	s.takeBackup()
	s.check(s.Nodes[2].Cordon(t.Context()))
	s.wantText(s.wantFinding(s.json(0, s.restoreArgs("--dry-run")...), "warning uncordon", ": master-0, master-2, silent"), "--keep-cordoned master-0,master-2,silent")
	s.wantRefusal(checks.Uncordon, "", s.restoreArgs("--keep-cordoned", "master-9")...)

	for _, c := range []struct {
		flags []string
		want  string
	}{
		{[]string{"--keep-cordoned", "master-2", "--uncordon", "masters"}, "[master-2 silent]"},
		{[]string{"--uncordon", "none"}, "[master-0 silent]"},
		{[]string{"--kubelet-timeout", "6s"}, "[silent]"},
	} {
		if result := s.json(0, s.restoreArgs(c.flags...)...).Result; !slices.Equal(result.Unreported, []string{"silent"}) {
			t.Errorf("the kubelets that did not report are %v", result.Unreported)
		}
		var nodes corev1.NodeList
		s.eventually(func(ctx context.Context) error { return s.API(ctx, http.MethodGet, "/api/v1/nodes", nil, &nodes) })
		var cordoned []string
		for _, node := range nodes.Items {
			if node.Spec.Unschedulable {
				cordoned = append(cordoned, node.Name)
			}
		}
		if fmt.Sprint(cordoned) != c.want {
			t.Errorf("after %v, the cordoned nodes are %v, want %s", c.flags, cordoned, c.want)
		}
	}
}

func TestPauseBeforeControllers(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	s.crash(s.pointAt(after, "swap", s.restoreArgs()...), s.restoreArgs("--pause-before", "controllers")...)
	s.wantText(s.runVerb(5, "resume").Stderr, "operators", "not paused", "etcd-restore resume --node master-0")
	s.runVerb(5, "resume", "--pause-before", "controllers")
	for _, n := range s.Nodes {
		if running := n.Running(); running[sandbox.APIServer] == "" || running[sandbox.ControllerManager]+running[sandbox.Scheduler] != "" {
			t.Errorf("%s runs %v", n.Name, running)
		}
	}
	s.put("mended", "by hand")
	s.backedUp["mended"] = "by hand"
	status := s.wantRun("restore", "unfinished")
	if pods := status.Masters[0].Pods; pods[sandbox.ControllerManager] != "parked" || pods[sandbox.Scheduler] != "parked" {
		t.Errorf("the pods are %v", pods)
	}
	s.wantText(lines(status.Hints), "etcd-restore resume --node master-0")
	s.check(os.WriteFile(s.Home+"/shared.yaml", []byte("pause-before: controllers"), 0o600))
	s.runVerb(0, "resume", "--config", "shared.yaml")
	s.wantData(s.backedUp)
}
