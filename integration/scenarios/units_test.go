package scenarios

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
	"github.com/etcd-restore/etcd-restore/internal/checks"
)

const parkingDropIn = sandbox.EtcdUnit + ".d/zzz-etcd-restore-parked.conf"

// TestCrashMatrixWithUnits is TestCrashMatrix for three static pods over etcd.service. CI has the steps that handle the unit.
func TestCrashMatrixWithUnits(t *testing.T) {
	s := newScene(t, sandbox.Options{EtcdUnit: true})
	steps := s.json(0, s.restoreArgs("--dry-run")...).Steps
	s.check(s.Close())
	for _, point := range crashPoints(steps) {
		if !*everyPoint && (point.moment != during || !slices.Contains([]string{"stop", "start-etcd"}, point.step.Name)) {
			continue
		}
		t.Run(point.String(), func(t *testing.T) {
			s := newScene(t, sandbox.Options{EtcdUnit: true})
			s.crashAndRecover(point, asRoot(s.restoreArgs()...), "rollback")
			s.crashAndRecover(point, asRoot(s.restoreArgs()...), "resume")
			if *everyPoint {
				s.crashAndRecover(point, rollbackArgs, "resume")
				s.crashAndRecover(point, rollbackArgs, "rollback")
			}
		})
	}
}

// A host that boots in the middle of a replacement must not found a cluster with the settings in its files.
func TestCrashWhileReplacingAUnit(t *testing.T) {
	replace := asRoot("replace-member", "etcd1", "--node", "master-1", "--yes")
	s := newScene(t, sandbox.Options{EtcdUnit: true})
	steps := s.json(0, append(replace, "--dry-run")...).Steps
	s.check(s.Close())
	for _, point := range crashPoints(steps) {
		if point.moment == during || !*everyPoint && point.String() != "after add-learner" {
			continue
		}
		t.Run(point.String(), func(t *testing.T) {
			s := newScene(t, sandbox.Options{EtcdUnit: true})
			n, settings := s.Nodes[0], s.read(s.Nodes[0], sandbox.EtcdEnvFile)
			s.crash(point, replace...)
			n.PowerOff()
			s.check(n.Boot())
			delete(s.network, n.Name)
			s.run(0, verbArgs("resume", "master-2")...)
			s.wantData(s.original)
			if id, err := s.ClusterID(t.Context()); err != nil || id != s.clusterID {
				t.Errorf("the cluster was %x, and is %x: %v", s.clusterID, id, err)
			}
			if now := s.read(n, sandbox.EtcdEnvFile); now != settings {
				t.Errorf("the unit's settings are now:\n%s", now)
			}
		})
	}
}

// Configuration management puts things back while the run is between two steps.
func TestParkedComponentComesBack(t *testing.T) {
	for name, c := range map[string]struct {
		isUnit bool
		step   string
		undo   func(*scene, *sandbox.Node)
	}{
		"a unit before the swap": {true, "swap", func(s *scene, n *sandbox.Node) {
			_ = os.Remove(n.Path(parkingDropIn))
			n.Systemctl("start")
		}},
		"an API server before etcd starts": {false, "start-etcd", func(s *scene, n *sandbox.Node) {
			text, _ := os.ReadFile(n.Path(stateDir + "/parked/kube-apiserver.yaml"))
			_ = os.WriteFile(n.Path("again"), text, 0o600)
			_ = os.Rename(n.Path("again"), n.Path(manifestDir+"/kube-apiserver.yaml"))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, sandbox.Options{Masters: 1, EtcdUnit: c.isUnit})
			w := s.watch(s.pointAt(before, c.step, s.restoreArgs()...), false, func() { c.undo(s, s.Nodes[0]) })
			d := s.json(1, s.restoreArgs()...)
			w.end()
			s.wantFailedAt(d, c.step, "stop whatever")
			s.wantData(s.original)
		})
	}
}

// The unit is stopped, so that only its files speak.
func TestUnitsThatAreRefused(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1, EtcdUnit: true})
	n := s.Nodes[0]
	n.Systemctl("stop")
	dropIn := func(text string) func(*scene) {
		return func(s *scene) { s.change(n, sandbox.EtcdUnit+".d/local.conf", "[Service]\n"+text+"\n") }
	}
	for says, spoil := range map[string]func(*scene){
		"starts /usr/bin/docker": dropIn("ExecStart=\nExecStart=/usr/bin/docker run quay.io/coreos/etcd /usr/local/bin/etcd"),
		"/etc/missing.env":       dropIn("EnvironmentFile=/etc/missing.env"),
		"/etc/missing.yaml":      dropIn("Environment=ETCD_CONFIG_FILE=/etc/missing.yaml"),
		"--etcd-unit": func(s *scene) {
			s.change(n, path.Dir(sandbox.EtcdUnit)+"/etcd-member.service", s.read(n, sandbox.EtcdUnit))
		},
	} {
		t.Run(says, func(t *testing.T) {
			s := s.in(t)
			spoil(s)
			faults := slices.DeleteFunc(s.json(3, s.restoreArgs()...).Findings, func(f finding) bool { return f.Severity != string(checks.Fault) })
			if len(faults) != 1 || !strings.Contains(faults[0].Message, says) {
				t.Errorf("want the one true reason, got %+v", faults)
			}
			if says == "--etcd-unit" {
				s.restore(0, "--dry-run", "--etcd-unit", "etcd")
			}
		})
	}
}

func TestOtherEtcdUnitsAreNotTheMainOne(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1, EtcdUnit: true})
	n := s.Nodes[0]
	for name, command := range map[string]string{
		"gateway": "gateway start --advertise-client-urls=" + n.ClientURL(),
		"second":  "--advertise-client-urls=https://127.0.0.1:1 --trusted-ca-file=" + pki + "etcd/ca.crt --cert-file=" + pki + "etcd/server.crt",
	} {
		s.write(n, path.Dir(sandbox.EtcdUnit)+"/"+name+".service", "[Service]\nExecStart=/usr/local/bin/etcd "+command)
	}
	s.wantText(s.restore(0, "--dry-run").Stdout, "etcd.service")
}

func TestDistributionsAreRefusedByName(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	n := s.Nodes[0]
	n.StopKubelet()
	s.check(os.RemoveAll(n.Path("/etc/kubernetes")))
	for _, c := range []struct{ file, text, command string }{
		{"/var/lib/rancher/k3s/server/db/etcd/name", "server", "k3s server --cluster-reset"},
		{"/etc/rancher/rke2/rke2.yaml", "{}", "rke2 server --cluster-reset"},
		{"/var/lib/k0s/pki/admin.conf", "{}", "k0s restore"},
		{"/etc/os-release", "NAME=Talos\nID=talos\n", "talosctl bootstrap"},
	} {
		t.Run(c.command, func(t *testing.T) {
			s := s.in(t)
			s.change(n, c.file, c.text)
			for _, command := range [][]string{s.restoreArgs(), verbArgs("recover-quorum", n.Name)} {
				s.wantText(fmt.Sprint(s.json(3, command...).Findings), c.command, "--raise-revision")
			}
		})
	}
}

func (r *reader) restoresUnits() {
	const page = "docs/layouts.md#layouts"
	r.types(0, page, ` backup `)
	r.put("changed", "by mistake")
	r.types(0, page, ` restore `)
	r.wantData(r.original)
	wiped := r.memberID(r.Nodes[2])
	r.check(r.Nodes[2].DestroyData())
	r.types(0, page, ` replace-member `)
	if r.wantData(r.original); r.memberID(r.Nodes[2]) == wiped {
		r.t.Error("the wiped member is still listed")
	}
}
