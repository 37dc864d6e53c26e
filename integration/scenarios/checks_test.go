package scenarios

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
	"github.com/etcd-restore/etcd-restore/internal/checks"
)

// has looks for a finding. The parts of its message tell it from the others of the same check.
func (d document) has(severity checks.Severity, check, node string, parts ...string) bool {
	return slices.ContainsFunc(d.Findings, func(f finding) bool {
		return f.Severity == string(severity) && f.Check == check && f.Node == node && f.says(parts)
	})
}

func (f finding) says(parts []string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(f.Message, part) })
}

func (d document) hasFault(check, node string) bool { return d.has(checks.Fault, check, node) }

// wantWarning is for the plan of a run, whose warnings need no hint.
func (s *scene) wantWarning(d document, check, node string, parts ...string) {
	s.t.Helper()
	if !d.has(checks.Warning, check, node, parts...) {
		s.t.Errorf("there is no %s warning on %q with %q among %+v", check, node, parts, d.Findings)
	}
}

// wantRefusal runs a command that the named check must refuse. node is "" for a fault of the whole cluster.
func (s *scene) wantRefusal(check, node string, args ...string) {
	s.t.Helper()
	if d := s.json(3, args...); !d.hasFault(check, node) {
		s.t.Errorf("there is no %s fault on %q among %+v", check, node, d.Findings)
	}
}

// wantRunRefused is wantRefusal for resume, rollback and cleanup.
func (s *scene) wantRunRefused(check, node, verb string, flags ...string) {
	s.t.Helper()
	s.wantRefusal(check, node, append([]string{verb, "--node", "master-0", "--yes"}, flags...)...)
}

// wantFault runs a real restore, which a check must refuse before it sends any change.
func (s *scene) wantFault(check, node string, flags ...string) document {
	s.t.Helper()
	d := s.json(3, s.restoreArgs(flags...)...)
	if !d.hasFault(check, node) {
		s.t.Errorf("there is no %s fault on %q among %+v", check, node, d.Findings)
	}
	if found := s.glob(s.Nodes[0], stateDir); len(found) > 0 {
		s.t.Errorf("a refused restore made %v", found)
	}
	return d
}

func (s *scene) edit(n *sandbox.Node, path, pattern, replacement string) {
	s.t.Helper()
	text := s.read(n, path)
	edited := regexp.MustCompile(pattern).ReplaceAllString(text, replacement)
	if edited == text {
		s.t.Fatalf("%s has no %s", path, pattern)
	}
	s.change(n, path, edited)
}

// reissue has a CA sign an altered copy of a certificate. The key stays in the file, if it was there.
func (s *scene) reissue(n *sandbox.Node, authority, file string, alter func(*x509.Certificate)) {
	ca, err := tls.LoadX509KeyPair(n.Path(authority+".crt"), n.Path(authority+".key"))
	s.check(err)
	block, rest := pem.Decode([]byte(s.read(n, file)))
	cert, err := x509.ParseCertificate(block.Bytes)
	s.check(err)
	alter(cert)
	block.Bytes, err = x509.CreateCertificate(rand.Reader, cert, ca.Leaf, cert.PublicKey, ca.PrivateKey)
	s.check(err)
	s.change(n, file, string(pem.EncodeToMemory(block))+string(rest))
}

const pki = "/etc/kubernetes/pki/"

func expire(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) }

// Each row spoils master-1 alone, and then all spoil it at once. Its kubelet is stopped, so that the pods outlive the edits.
func TestChecksOfAMaster(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	n := s.Nodes[1]
	n.StopKubelet()
	s.program(n, "systemctl", "echo active")
	const encryption = "/etc/kubernetes/enc/encryption.yaml"
	rows := []struct {
		name, check string
		spoil       func(*scene)
	}{
		{"an older etcd", checks.EtcdVersion, func(s *scene) {
			s.edit(n, manifestDir+"/etcd.yaml", `etcd:3\.\d+`, "etcd:3.5")
			s.edit(n, manifestDir+"/etcd.yaml", `(advertise-client-urls=https://.*:)\d+`, "${1}1")
		}},
		{"another Kubernetes, on a port that the backup's manifest lacks", checks.KubernetesVersion, func(s *scene) {
			s.edit(n, manifestDir+"/kube-apiserver.yaml", `(?s)--secure-port=\d+(.*)v1\.34`, "--secure-port=1${1}v1.35")
		}},
		{"a key of another name", checks.EncryptionKeys, func(s *scene) { s.edit(n, encryption, `name: \S+`, "name: other") }},
		{"another key of the same name", checks.EncryptionKeys, func(s *scene) {
			s.edit(n, encryption, `secret: \S+`, "secret: "+base64.StdEncoding.EncodeToString(make([]byte, 32)))
		}},
		{"a small quota", checks.Quota, func(s *scene) {
			s.edit(n, manifestDir+"/etcd.yaml", `(?m)^    - etcd$`, "$0\n    - --quota-backend-bytes=4096")
		}},
		{"an expired certificate", checks.Certificates, func(s *scene) {
			s.reissue(n, pki+"etcd/ca", pki+"etcd/peer.crt", expire)
		}},
		{"a certificate for another address", checks.Certificates, func(s *scene) {
			s.reissue(n, pki+"etcd/ca", pki+"etcd/peer.crt", func(c *x509.Certificate) { c.IPAddresses = []net.IP{net.IPv4(127, 0, 0, 11)} })
		}},
		{"a full disk", checks.DiskSpace, func(s *scene) { s.program(n, "df", "echo /dev/sda 9000 8000 1000 90% /") }},
		{"a copy of a manifest", checks.DuplicateManifest, func(s *scene) { s.change(n, manifestDir+"/etcd.yaml.bak", s.read(n, manifestDir+"/etcd.yaml")) }},
		{"a stopped kubelet", checks.Kubelet, func(s *scene) { s.program(n, "systemctl", "echo inactive; exit 3") }},
		{"a silent runtime", checks.Runtime, func(s *scene) {
			n.SetRuntime(sandbox.RuntimeDown)
			s.t.Cleanup(func() { n.SetRuntime(sandbox.RuntimeUp) })
		}},
	}
	for _, row := range rows {
		t.Run(row.name, func(t *testing.T) {
			row.spoil(s.in(t))
			s.in(t).wantFault(row.check, n.Name)
		})
	}
	t.Run("all at once", func(t *testing.T) {
		s := s.in(t)
		for _, row := range rows {
			row.spoil(s)
		}
		d := s.wantFault(checks.Runtime, n.Name, "--waive", "quota")
		for _, row := range rows {
			if d.hasFault(row.check, n.Name) == (row.check == checks.Quota) {
				t.Errorf("%s is reported wrongly among %+v", row.check, d.Findings)
			}
		}
	})
	t.Run("another Kubernetes, and no image to go back to", func(t *testing.T) {
		s.in(t).edit(n, manifestDir+"/kube-apiserver.yaml", `v1\.34`, "v1.35")
		s.in(t).wantFault(checks.Images, n.Name)
	})
	t.Run("no sudo", func(t *testing.T) {
		defer n.SetLogin(sandbox.Login{})
		for _, login := range []sandbox.Login{{NoSudo: true}, {SudoPassword: "secret"}} {
			n.SetLogin(login)
			s.in(t).wantFault(checks.Sudo, n.Name)
		}
	})
	t.Run("an expired kubelet is not restarted", func(t *testing.T) {
		s := s.in(t)
		s.reissue(n, pki+"ca", "/var/lib/kubelet/pki/kubelet-client-current.pem", expire)
		if masters := s.json(0, s.restoreArgs("--dry-run")...).Masters; !masters[0].RestartKubelet || masters[1].RestartKubelet {
			t.Errorf("the plans are %+v", masters)
		}
	})
	t.Run("an expired admin.conf", func(t *testing.T) {
		s := s.in(t)
		for _, n := range s.Nodes {
			s.reissue(n, pki+"ca", pki+"apiserver-kubelet-client.crt", expire)
			s.edit(n, "/etc/kubernetes/admin.conf", `client-certificate-data: \S+`, "client-certificate: pki/apiserver-kubelet-client.crt")
			s.edit(n, "/etc/kubernetes/admin.conf", `client-key-data: \S+`, "client-key: pki/apiserver-kubelet-client.key")
		}
		s.wantFinding(s.wantFault(checks.Certificates, ""), "fault certificates", "expired")
	})
	t.Run("a forced new cluster", func(t *testing.T) {
		s.in(t).edit(n, manifestDir+"/etcd.yaml", `(?m)^    - etcd$`, "$0\n    - --force-new-cluster")
		s.in(t).wantFault(checks.Manifests, n.Name)
	})
	s.restore(0, "--dry-run")
}

func TestChecksOfABackup(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	other := &scene{Sandbox: sandbox.New(t, sandbox.Options{Masters: 1}), t: t}
	ours := s.backup

	other.takeBackup()
	s.backup = other.backup
	s.wantFault(checks.ValidBackup, "")
	trusted := []string{"--trust", other.Nodes[0].Path(pki + "etcd/ca.crt")}
	s.wantFault(checks.SameCluster, "", trusted...)

	other.Nodes[0].StopKubelet()
	other.Nodes[0].Kill(sandbox.APIServer)
	other.eventually(func(ctx context.Context) error {
		_, err := other.Nodes[0].Etcd().Delete(ctx, "/", clientv3.WithPrefix())
		return err
	})
	other.takeBackup()
	s.backup = other.backup
	s.wantFault(checks.KubernetesData, "", trusted...)

	s.run(0, "extract", ours, "--to", "plain")
	s.backup = s.Home + "/plain/snapshot.db"
	whole, err := os.ReadFile(s.backup)
	s.check(err)
	s.check(os.WriteFile(s.backup, whole[:len(whole)/2], 0o600))
	s.Nodes[0].StopKubelet()
	if d := s.wantFault(checks.ValidBackup, ""); !d.hasFault(checks.Kubelet, "master-0") {
		t.Errorf("a bad backup hid the other findings: %+v", d.Findings)
	}
	s.Nodes[0].StartKubelet()

	s.raiseAlarm(etcdserverpb.AlarmType_CORRUPT)
	s.takeBackup()
	s.wantFault(checks.Alarm, "")

	s.backup = s.Home + "/raw.db"
	s.check(os.WriteFile(s.backup, whole[:len(whole)-32], 0o600))
	s.wantText(s.restore(3).Stderr, "--waive no-checksum")
	s.restore(0, "--waive", "no-checksum")
	s.wantData(s.backedUp)
}

// With an SSH configuration that leads to master-0 alone, the others are asked for.
func TestNeverRestoresASubsetSilently(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	s.check(os.WriteFile(s.Home+"/.ssh/short", []byte(strings.SplitN(s.read(&sandbox.Node{Dir: s.Home}, ".ssh/config"), "\n\n", 2)[0]), 0o600))
	d := s.wantFault(checks.AllMasters, "master-1", "--ssh-config", s.Home+"/.ssh/short")
	if !d.hasFault(checks.AllMasters, "master-2") {
		t.Errorf("the findings are %+v", d.Findings)
	}
	s.restore(0, "--ssh-config", s.Home+"/.ssh/short", "--node", s.Nodes[1].SSHAddress()+","+s.Nodes[2].SSHAddress())
	s.wantData(s.backedUp)
}
