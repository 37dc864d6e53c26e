package scenarios

import (
	"bytes"
	"context"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
	"github.com/etcd-restore/etcd-restore/internal/checks"
)

// A busy test machine needs longer than doctor gives by default.
var doctorArgs = []string{"doctor", "--node", "master-0", "--ssh-timeout", "20s"}

// wantFinding returns the hint of a finding, given as "SEVERITY CHECK NODE", whose message has the parts.
func (s *scene) wantFinding(d document, finding string, parts ...string) string {
	s.t.Helper()
	for _, f := range d.Findings {
		if f.Hint == "" {
			s.t.Errorf("a finding has no next step: %+v", f)
		}
		if strings.TrimSpace(f.Severity+" "+f.Check+" "+f.Node) == finding && f.says(parts) {
			return f.Hint
		}
	}
	s.t.Fatalf("there is no %s with %q among %+v", finding, parts, d.Findings)
	return ""
}

// follow runs the command that a hint ends with.
func (s *scene) follow(hint string) sandbox.Result {
	s.t.Helper()
	i := strings.LastIndex(hint, "etcd-restore ")
	if i < 0 {
		s.t.Fatalf("%q names no command", hint)
	}
	return s.run(0, append(strings.Fields(hint[i:])[1:], "--yes")...)
}

func (s *scene) wantHealthy() {
	s.t.Helper()
	s.check(s.WaitReady(s.t.Context()))
	// A pod that a test has restarted again and again is rightly remarked on.
	if d := s.json(0, doctorArgs...); slices.ContainsFunc(d.Findings, func(f finding) bool { return !strings.Contains(f.Message, "only just started") }) {
		s.t.Errorf("a healthy cluster has the findings %+v", d.Findings)
	}
}

// Each row spoils master-1, whose kubelet is stopped so that the pods outlive the edits.
func TestDoctorOnAMaster(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	before := s.state()
	s.wantHealthy()
	if s.state() != before {
		t.Error("doctor changed a node")
	}
	n := s.Nodes[1]
	n.StopKubelet()
	s.wantFinding(s.json(3, doctorArgs...), "fault kubelet master-1", "not running")
	s.program(n, "systemctl", "echo active")
	date, err := exec.LookPath("date")
	s.check(err)
	reissue := func(alter func(*x509.Certificate)) func(*scene) {
		return func(s *scene) { s.reissue(n, pki+"etcd/ca", pki+"etcd/peer.crt", alter) }
	}
	for _, row := range []struct {
		finding, evidence string
		spoil             func(*scene)
	}{
		{"fault clock-skew", "ahead", func(s *scene) { s.program(n, "date", "echo $(($("+date+" +%s) + 7200))") }},
		{"fault certificates", "missing", func(s *scene) { s.change(n, pki+"etcd/peer.crt", "") }},
		{"fault certificates", "expired", reissue(expire)},
		{"warning certificates", "expires", reissue(func(c *x509.Certificate) { c.NotAfter = time.Now().AddDate(0, 0, 9) })},
		{"fault certificates", "node's address", reissue(func(c *x509.Certificate) { c.IPAddresses = []net.IP{net.IPv4(127, 0, 0, 11)} })},
		{"fault apiserver-etcd", "client certificate", func(s *scene) {
			for _, suffix := range []string{".crt", ".key"} {
				s.change(n, pki+"apiserver-etcd-client"+suffix, s.read(n, pki+"apiserver-kubelet-client"+suffix))
			}
		}},
		{"fault apiserver-etcd", "No route to host", func(s *scene) {
			s.edit(n, manifestDir+"/kube-apiserver.yaml", `(etcd-servers=https://.*:)\d+`, "${1}1")
		}},
		{"fault duplicate-manifest", "same pod", func(s *scene) { s.change(n, manifestDir+"/old.yaml", s.read(n, manifestDir+"/keepalived.yaml")) }},
		{"fault manifests", "no manifest for keepalived", func(s *scene) { s.change(n, manifestDir+"/keepalived.yaml", "") }},
		{"fault static-pods", "kube-scheduler is parked", func(s *scene) {
			s.change(n, stateDir+"/parked/kube-scheduler.yaml", s.read(n, manifestDir+"/kube-scheduler.yaml"))
			s.change(n, manifestDir+"/kube-scheduler.yaml", "")
		}},
		{"fault disk-space", "1000 KiB", func(s *scene) { s.program(n, "df", "echo /dev/sda 9000 8000 1000 90% /") }},
		{"fault quota", "4.0 KiB", func(s *scene) {
			s.edit(n, manifestDir+"/etcd.yaml", `(?m)^    - etcd$`, "$0\n    - --quota-backend-bytes=4096")
		}},
	} {
		t.Run(row.finding+" "+row.evidence, func(t *testing.T) {
			s := s.in(t)
			s.renewLease(n.Name, time.Now())
			row.spoil(s)
			d := s.json(map[bool]int{true: 3}[strings.HasPrefix(row.finding, "fault")], doctorArgs...)
			s.wantFinding(d, row.finding+" master-1", row.evidence)
			if i := slices.IndexFunc(d.Findings, func(f finding) bool { return f.Node != n.Name || f.Check == checks.Endpoint }); i >= 0 {
				t.Errorf("%+v is a false alarm", d.Findings[i])
			}
		})
	}
	s.renewLease(n.Name, time.Now().Add(-time.Minute))
	worker := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "worker"}, Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}}
	s.check(s.API(t.Context(), http.MethodPost, "/api/v1/nodes", worker, nil))
	s.check(s.API(t.Context(), http.MethodPost, nodeLeases, coordinationv1.Lease{ObjectMeta: worker.ObjectMeta}, nil))
	s.renewLease(worker.Name, time.Now().Add(-time.Hour))
	d := s.json(3, doctorArgs...)
	s.wantFinding(d, "fault kubelet master-1", "says Ready")
	s.wantFinding(d, "fault kubelet worker", "says Ready")
}

const nodeLeases = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"

func (s *scene) renewLease(node string, at time.Time) {
	s.eventually(func(ctx context.Context) error {
		return s.API(ctx, http.MethodPatch, nodeLeases+"/"+node, map[string]any{"spec": map[string]any{"renewTime": metav1.NewMicroTime(at)}}, nil)
	})
}

func TestDoctorGivesEachEndpointsOwnCause(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	n := s.Nodes[0]
	stranger := fmt.Sprintf("https://127.0.0.1:%d", n.Ports.API)
	login := []string{"doctor", "--ssh-timeout", "20s", "--cacert", n.Path(pki + "etcd/ca.crt"), "--cert", n.Path(pki + "etcd/peer.crt"), "--key", n.Path(pki + "etcd/peer.key"), "--endpoints"}
	d := s.json(3, append(login, "https://127.0.0.1:1,https://127.0.0.1:2,"+stranger)...)
	s.wantFinding(d, "fault endpoint https://127.0.0.1:1", "connection refused")
	s.wantFinding(d, "fault endpoint https://127.0.0.1:2", "connection refused")
	s.wantFinding(d, "fault endpoint "+stranger, "unknown authority")
	if d := s.json(0, append(login, n.ClientURL())...); !d.Healthy || len(d.Masters) != 1 || d.Masters[0].Etcd != "leader" {
		t.Errorf("the member's own endpoint gives %+v", d)
	}

	n.SetFault(sandbox.Keepalived, sandbox.WontStart)
	n.Kill(sandbox.Keepalived)
	s.raiseAlarm(etcdserverpb.AlarmType_NOSPACE)
	d = s.json(3, doctorArgs...)
	s.wantText(s.wantFinding(d, "fault alarm", "NOSPACE"), "etcd-restore defrag --node master-0")
	s.wantFinding(d, "fault static-pods master-0", "keepalived has exited")
	s.wantFinding(d, "fault static-pods", "shared address", "no master can reach")
	if d.Findings[0].Check != checks.Alarm {
		t.Errorf("the worst does not come first: %+v", d.Findings)
	}
}

// Each fault is fixed by the command that doctor gives for it.
func TestDoctorLeadsToTheRepair(t *testing.T) {
	t.Run("a member whose data has rotted", func(t *testing.T) {
		s := newScene(t, sandbox.Options{})
		n := s.Nodes[2]
		s.eventually(func(context.Context) error { return rot(n.MemberDir()+"/snap/db", "late", "lame") })
		s.raiseAlarmOn(etcdserverpb.AlarmType_CORRUPT, s.memberID(n))
		s.raiseAlarmOn(etcdserverpb.AlarmType_CORRUPT, 0)
		d := s.json(3, doctorArgs...)
		s.wantFinding(d, "fault alarm master-2", "CORRUPT")
		refusal := s.json(3, replaceArgs("master-1")...)
		s.wantFinding(refusal, "fault split-brain", "master-0", "master-2", "different data")
		s.wantFinding(refusal, "fault alarm master-2")
		s.follow(s.wantFinding(d, "fault split-brain master-2", "differs"))
		s.wantData(s.original)
		s.wantHealthy()
	})
	t.Run("a member that never started, and one that is none", func(t *testing.T) {
		s := newScene(t, sandbox.Options{})
		n := s.Nodes[1]
		s.lag(n)
		s.removeMember(n)
		s.wantText(s.wantFinding(s.json(3, doctorArgs...), "fault not-a-member master-1", n.PeerURL()), "replace-member master-1")
		s.join(n)
		hint := s.wantFinding(s.json(3, doctorArgs...), "fault unstarted-member master-1", "old data")
		s.fixWhenParked(nil)
		s.follow(hint)
		s.wantData(s.original)
	})
	t.Run("a master that is gone", func(t *testing.T) {
		s := newScene(t, sandbox.Options{})
		s.Nodes[2].PowerOff()
		d := s.json(3, doctorArgs...)
		s.wantFinding(d, "fault endpoint master-2", "connection refused")
		s.wantText(s.wantFinding(d, "fault all-masters master-2", "cannot be reached"), "--remove-only")
		s.eventually(func(ctx context.Context) error {
			return s.API(ctx, http.MethodDelete, "/api/v1/nodes/master-2", nil, nil)
		})
		s.follow(s.wantFinding(s.json(3, doctorArgs...), "fault stale-member master-2", "no control-plane Node"))
		s.wantSmallerCluster(s.original, s.Nodes[:2]...)
		s.run(0, doctorArgs...)
	})
	t.Run("no quorum, and then no data", func(t *testing.T) {
		s := newScene(t, sandbox.Options{})
		s.Nodes[1].PowerOff()
		s.Nodes[2].PowerOff()
		s.awaitNoLeader(s.Nodes[0])
		s.follow(s.wantFinding(s.json(3, append(doctorArgs[:3:3], "--ssh-timeout", "5s")...), "fault quorum", "2 of 3") + " --waive fenced")
		s.wantSmallerCluster(s.original, s.Nodes[0])
		s.takeDown(s.Nodes[0])
		s.wantText(s.wantFinding(s.json(3, doctorArgs...), "fault quorum", "no master that was reached has"), "restore BACKUP")
		s.write(s.Nodes[0], "/var/lib/etcd/member/snap/db", strings.Repeat("\x00", 16<<20))
		if masters := s.json(3, doctorArgs...).Masters; masters[0].Name != "master-0" || masters[0].Size > 0 {
			t.Errorf("an empty database passes for data: %+v", masters)
		}
	})
}

// What doctor could not see must never pass for data that is lost.
func TestDoctorAdvisesNothingHarmfulWhenItCannotSee(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	harmless := func(d document) {
		t.Helper()
		for _, f := range d.Findings {
			if strings.Contains(f.Hint, "restore BACKUP") || strings.Contains(f.Hint, "--without") {
				t.Errorf("the advice is %+v", f)
			}
		}
	}
	s.lag(s.Nodes[0])
	s.Nodes[1].StopSSH()
	s.Nodes[2].StopSSH()
	d := s.json(3, doctorArgs...)
	s.wantFinding(d, "warning quorum", "not known")
	harmless(d)

	s.check(s.Nodes[1].StartSSH())
	s.check(s.Nodes[2].StartSSH())
	s.lag(s.Nodes[1])
	for _, n := range s.Nodes[:2] {
		s.program(n, "dd", "exit 1")
	}
	s.takeDown(s.Nodes[2])
	d = s.json(3, append(doctorArgs, "--node", "master-2")...)
	s.wantFinding(d, "fault quorum", "in time")
	harmless(d)
}

// rot changes a value in a database under the running member, once that has written it.
func rot(file, value, rotten string) error {
	db, err := os.OpenFile(file, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	text, err := os.ReadFile(file)
	if err != nil || bytes.Count(text, []byte("value\x12\x04"+value)) < 2 {
		return fmt.Errorf("%s does not hold %q yet: %w", file, value, err)
	}
	for offset := 0; err == nil; offset++ {
		i := bytes.Index(text[offset:], []byte("\x04"+value))
		if offset += i; i < 0 {
			break
		}
		_, err = db.WriteAt([]byte(rotten), int64(offset+1))
	}
	return err
}
