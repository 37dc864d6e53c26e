package scenarios

import (
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
	"github.com/etcd-restore/etcd-restore/internal/checks"
)

// loseEveryMaster makes the spares the scene's nodes, and returns the old ones.
func (s *scene) loseEveryMaster() (old []*sandbox.Node) {
	for _, n := range s.Nodes {
		n.PowerOff()
	}
	clear(s.network)
	old, s.Nodes = s.Nodes, s.Spares
	return old
}

func (s *scene) mapArgs(mapping string, flags ...string) []string {
	return asRoot(append([]string{"restore", s.backup, "--fresh-hosts", "--map", mapping, "--yes"}, flags...)...)
}

// wantNodes wants the Node objects of these masters, each with the control plane's taint, and no others.
func (s *scene) wantNodes(want ...*sandbox.Node) {
	s.t.Helper()
	var list corev1.NodeList
	s.eventually(func(ctx context.Context) error { return s.API(ctx, http.MethodGet, "/api/v1/nodes", nil, &list) })
	if !slices.EqualFunc(list.Items, want, func(got corev1.Node, n *sandbox.Node) bool { return got.Name == n.Name && len(got.Spec.Taints) == 1 }) {
		s.t.Errorf("the Nodes are %+v", list.Items)
	}
}

// wantBlank wants what a run has put on a host to be gone.
func (s *scene) wantBlank(nodes ...*sandbox.Node) {
	s.t.Helper()
	for _, n := range nodes {
		left := slices.Concat(s.glob(n, manifestDir+"/*"), s.glob(n, stateDir+"/parked/*"), s.glob(n, pki+"*.*"), s.glob(n, pki+".*draft*"), s.glob(n, "/var/lib/etcd/member"))
		if len(left) > 0 || len(n.Running()) > 0 {
			s.t.Errorf("%s has %v, and runs %v", n.Name, left, n.Running())
		}
	}
}

func TestRebuildOnOtherMachines(t *testing.T) {
	for name, c := range map[string]struct {
		masters, spares int
		mapping         string
	}{
		"fewer": {3, 1, "master-1=spare-0"},
		"more":  {1, 3, "master-0=spare-0,spare-1,spare-2"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, sandbox.Options{Masters: c.masters, Spares: c.spares})
			s.wantText(s.wantFinding(s.json(3, s.mapArgs(c.mapping)...), "fault "+checks.ExcludedStopped+" master-0", "still answers"), "--as-copy")
			s.wantBlank(s.Spares...)
			old := s.loseEveryMaster()
			before := s.state()
			if plan := s.json(0, s.mapArgs(c.mapping, "--dry-run")...); len(plan.FreshHosts) != c.spares || s.state() != before {
				t.Errorf("the dry run changed a host, or has the fresh hosts %v", plan.FreshHosts)
			}
			s.run(0, s.mapArgs(c.mapping)...)
			s.wantData(s.backedUp)
			s.wantNodes(s.Spares...)
			for _, n := range s.Spares {
				pair, err := tls.LoadX509KeyPair(n.Path(pki+"etcd/peer.crt"), n.Path(pki+"etcd/peer.key"))
				s.check(err)
				if pair.Leaf.VerifyHostname(n.IP) != nil || pair.Leaf.VerifyHostname(n.Name) != nil || pair.Leaf.VerifyHostname(old[0].IP) == nil {
					t.Errorf("the certificate of %s is for %v and %v", n.Name, pair.Leaf.DNSNames, pair.Leaf.IPAddresses)
				}
			}
			s.json(0, "doctor", "--node", "spare-0", "--ssh-timeout", "20s")
		})
	}
}

func TestMapRefusals(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 2, Spares: 1})
	for mapping, cause := range map[string]string{
		"master-7=spare-0":                  "no master in the backup",
		"spare-0":                           "at least one master",
		"master-0=spare-0,master-0=spare-0": "twice",
		"master-0=spare-0,master-1=spare-0": "this host twice",
		"master-0=spare-0/192.0.2.9":        "own addresses",
		"master-0=master-1":                 "a master already",
	} {
		s.wantText(s.run(3, s.mapArgs(mapping, "--dry-run")...).Stdout, cause)
	}
	_, port, _ := net.SplitHostPort(s.APIAddress())
	for cause, flags := range map[string][]string{
		"another machine has":    {"--api-address", net.JoinHostPort(s.Nodes[1].IP, port)},
		"one of its own masters": {"--as-copy", "--api-address", s.APIAddress()},
	} {
		s.wantText(s.run(3, s.mapArgs("master-0=spare-0", flags...)...).Stderr, cause)
	}
	s.wantBlank(s.Spares...)
	s.wantData(s.original)
}

func TestACopyRunsBesideTheOriginal(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1, Spares: 2})
	before, spare := s.state(), s.Spares[0]
	s.run(5, s.mapArgs("master-0=spare-0,spare-1", "--as-copy")...)
	for _, n := range s.Spares {
		if running := slices.Sorted(maps.Keys(n.Running())); !slices.Equal(running, []string{sandbox.Etcd, sandbox.APIServer}) {
			t.Errorf("%s runs %v", n.Name, running)
		}
	}
	for _, file := range []string{"ca.crt", "ca.key", "etcd/ca.crt", "front-proxy-ca.crt", "sa.key"} {
		if copied := s.read(spare, pki+file); copied == s.read(s.Nodes[0], pki+file) || copied != s.read(s.Spares[1], pki+file) {
			t.Errorf("%s is the original's, or differs between the copy's masters", file)
		}
	}
	brief, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if _, err := spare.Etcd().Get(brief, "any"); err == nil {
		t.Error("the original's certificate works on the copy")
	}
	s.run(0, verbArgs("resume", "spare-1")...)
	s.check(spare.Redial())
	if got, err := spare.Data(t.Context()); err != nil || !maps.Equal(got, s.backedUp) || spare.Running()[sandbox.Scheduler] == "" {
		t.Errorf("the copy holds %v (%v), and runs %v", got, err, spare.Running())
	}

	// A copy that backs up into the original's store prunes only its own backups, and is never chosen for the original.
	for range 2 {
		s.run(0, "backup", "--node", "spare-0", "--to", "backups", "--keep-last", "1")
	}
	if _, err := os.Stat(s.backup); err != nil {
		t.Errorf("the copy has pruned the original's backup: %v", err)
	}
	ofCopy := strings.TrimSpace(s.run(0, "backup", "--node", "spare-0", "--to", "of-copy").Stdout)
	s.wantText(s.run(3, "restore", ofCopy, "--node", "master-0", "--dry-run", "--waive", checks.Signer).Stdout, checks.SameCluster)
	if s.state() != before {
		t.Error("the original has changed")
	}
	s.wantData(s.original)
}

func TestReplaceWithAnotherMachine(t *testing.T) {
	s := newScene(t, sandbox.Options{Spares: 1})
	args := []string{"replace-member", "master-2", "--with", "spare-0", "--node", "master-0", "--yes"}
	s.wantFinding(s.json(3, args...), "fault "+checks.ExcludedStopped+" master-2")
	s.Nodes[2].PowerOff()
	etcds := s.Nodes[0].Running()[sandbox.Etcd] + s.Nodes[1].Running()[sandbox.Etcd]
	s.wantText(s.run(0, args...).Stdout, s.Spares[0].IP+" in place of "+s.Nodes[2].IP)
	s.Nodes[2] = s.Spares[0]
	s.wantData(s.original)
	s.wantNodes(s.Nodes...)
	if etcds != s.Nodes[0].Running()[sandbox.Etcd]+s.Nodes[1].Running()[sandbox.Etcd] {
		t.Error("another master's etcd was restarted")
	}
}

func TestRenewCertificates(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	n := s.Nodes[0]
	files := map[string]string{pki + "etcd/peer.crt": "etcd/ca", pki + "apiserver.crt": "ca", "/var/lib/kubelet/pki/kubelet-client-current.pem": "ca"}
	for file, ca := range files {
		s.reissue(n, pki+ca, file, expire)
	}
	s.follow(s.wantFinding(s.json(3, s.restoreArgs()...), "fault certificates master-0", "expired"))
	s.wantData(s.backedUp)
	for file := range files {
		key := strings.Replace(file, ".crt", ".key", 1)
		if pair, err := tls.LoadX509KeyPair(n.Path(file), n.Path(key)); err != nil || time.Until(pair.Leaf.NotAfter) < 360*24*time.Hour {
			t.Errorf("%s was not renewed: %v", file, err)
		}
	}
}

// TestCrashMatrixOnBlankHosts is TestCrashMatrix for the runs that write the masters' own files. CI kills them only in those steps.
func TestCrashMatrixOnBlankHosts(t *testing.T) {
	for _, c := range []blankHostRun{
		{"rebuild", sandbox.Options{Masters: 1, Spares: 2}, func(s *scene) []string {
			s.loseEveryMaster()
			return s.mapArgs("master-0=spare-0,spare-1")
		}},
		{"replace", sandbox.Options{Spares: 1}, func(s *scene) []string {
			s.Nodes[2].PowerOff()
			s.Nodes[2] = s.Spares[0]
			return asRoot("replace-member", "master-2", "--with", "spare-0", "--node", "master-0", "--yes")
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newScene(t, c.options)
			steps := s.json(0, append(c.begin(s), "--dry-run")...).Steps
			s.check(s.Close())
			for _, point := range crashPoints(steps) {
				if *everyPoint || point.step.Name == "prepare-hosts" && point.moment == during {
					t.Run(point.String(), func(t *testing.T) { c.crashAt(t, point, steps) })
				}
			}
		})
	}
}

type blankHostRun struct {
	name    string
	options sandbox.Options
	// begin brings the loss about, and returns the command.
	begin func(*scene) []string
}

// crashAt rolls the run back if it can still be undone, and then kills it again and resumes it.
func (c blankHostRun) crashAt(t *testing.T, point crashPoint, steps []step) {
	s := newScene(t, c.options)
	args, want := c.begin(s), s.backedUp
	if c.name == "replace" {
		want, point.victim = s.original, 2
	}
	through := s.Nodes[point.victim%len(s.Nodes)].Name
	if c.name == "replace" {
		through = "master-0,spare-0"
	}
	if point.index < slices.IndexFunc(steps, func(s step) bool { return s.Name == "remove" || s.Name == "start-etcd" }) {
		s.crash(point, args...)
		s.run(0, verbArgs("rollback", through)...)
		s.wantBlank(s.Spares...)
	}
	s.crash(point, args...)
	s.run(0, verbArgs("resume", through)...)
	s.wantData(want)
	s.wantNodes(s.Nodes...)
}

func TestRecoveryFromADamagedWAL(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	n := s.Nodes[0]
	s.eventually(func(context.Context) error {
		if !strings.Contains(s.read(n, "/var/lib/etcd/member/snap/db"), "configmaps/default/added") {
			return fmt.Errorf("the database of %s lacks the write", n.Name)
		}
		return nil
	})
	s.put("last", "written")
	s.original["last"] = "written"
	n.PowerOff()
	delete(s.network, n.Name)
	wal := strings.TrimPrefix(s.glob(n, "/var/lib/etcd/member/wal/*.wal")[0], n.Dir)
	s.write(n, wal, strings.Replace(s.read(n, wal), "default/changed", "default/XXXXXXX", 1))
	s.check(n.Boot())
	done := s.json(0, "recover-quorum", "--node", "master-0", "--yes")
	s.wantWarning(done, checks.LostWrites, n.Name, "WAL is damaged", "saved up to revision")
	s.wantData(s.original)
}
