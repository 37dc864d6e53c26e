package masterfiles

import (
	"bytes"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/hostfiles"
	"github.com/etcd-restore/etcd-restore/internal/pki"
	"github.com/etcd-restore/etcd-restore/internal/readdress"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func machine(name, address string) runs.Machine {
	return runs.Machine{Name: name, Node: name, URL: "https://" + address + ":2380"}
}

var (
	olds = []runs.Machine{machine("a", "10.0.0.3"), machine("b", "10.0.0.31"), machine("c", "10.0.0.4")}
	news = []runs.Machine{machine("x", "10.9.0.1"), machine("y", "10.9.0.2")}
)

const (
	haproxyConfig    = "/etc/haproxy/haproxy.cfg"
	keepalivedConfig = "/etc/keepalived/keepalived.conf"
	peerCertificate  = "/etc/kubernetes/pki/etcd/peer.crt"
)

// newSite has the files of master a alone, and none of its kubelet's, as an earlier release's CronJob took them.
func newSite(places ...runs.Place) Site {
	tree, now := hostfiles.NewTree(nil, hostfiles.Layout{}), time.Now()
	pod := func(name, mount string, flags ...string) {
		tree.Write("/etc/kubernetes/manifests/"+name+".yaml", fmt.Appendf(nil, `{kind: Pod, metadata: {name: %[1]s, namespace: kube-system}, spec: {
  containers: [{name: %[1]s, image: %[1]s, command: [%[1]s, "%[3]s"], volumeMounts: [{name: v, mountPath: %[2]s}]}], volumes: [{name: v, hostPath: {path: %[2]s}}]}}`, name, mount, strings.Join(flags, `", "`)))
	}
	pod("etcd", "/etc/kubernetes/pki", "--name=a", "--initial-advertise-peer-urls=https://10.0.0.3:2380", "--initial-cluster=a=https://10.0.0.3:2380",
		"--peer-cert-file="+peerCertificate, "--peer-trusted-ca-file="+defaultCA)
	pod("kube-apiserver", "/etc/kubernetes/pki", "--advertise-address=10.0.0.3", "--client-ca-file="+defaultCA)
	pod("kube-controller-manager", "/etc/kubernetes/pki", "-v=1")
	pod("kube-scheduler", "/etc/kubernetes/pki", "-v=1")
	pod("haproxy", "/etc/haproxy", "-db")
	pod("keepalived", "/etc/keepalived", "-n")
	tree.Write(haproxyConfig, []byte("  bind :8443\n  server a 10.0.0.3:6443 check\n  server b 10.0.0.31:6443 check\n  server c 10.0.0.4:6443 check\n"))
	tree.Write(keepalivedConfig, []byte("vrrp_instance api {\n  state MASTER\n  interface eth0\n  unicast_peer {\n    10.0.0.31\n    10.0.0.4\n  }\n  virtual_ipaddress { 10.0.0.100/24 }\n}\n"))
	tree.Write(AdminKubeconfig, []byte(`{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: "https://10.0.0.100:8443"}}]}`))
	ca, key, peer := must(pki.NewCA("ca", must(pki.NewKey(nil)), now)), must(pki.NewKey(nil)), pki.Client("a")
	pki.AddHost(peer, "a")
	pki.AddHost(peer, "10.0.0.3")
	tree.Write(defaultCA, pki.CertificatePEM(ca.Cert))
	tree.Write(keyFileOf(defaultCA), must(pki.KeyPEM(ca.Key)))
	tree.Write(peerCertificate, must(ca.Sign(peer, key.Public(), now)))
	tree.Write(keyFileOf(peerCertificate), must(pki.KeyPEM(key)))
	for i := range places {
		places[i].Blank, places[i].Written = !places[i].New.IsZero(), !places[i].New.IsZero()
	}
	return Site{
		Setup: runs.Setup{Places: places}, Masters: ParseAll(map[string]hostfiles.Tree{"a": tree}), Now: now,
		API: readdress.Move{From: "10.0.0.100:8443", To: "10.0.0.100:8443"}, KubeletConfig: "kind: KubeletConfiguration\n",
	}
}

func wantText(t *testing.T, made Made, file string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if text := string(made.Data(file)); !strings.Contains(text, part) {
			t.Errorf("%s lacks %q:\n%s", file, part, text)
		}
	}
}

func TestAMasterIsMadeFromAnothersFiles(t *testing.T) {
	s := newSite(runs.Place{Old: olds[0], New: news[0]}, runs.Place{Old: olds[1], New: news[1]}, runs.Place{Old: olds[2]})
	s.API.To = "10.9.0.100:9443"
	s.Masters["a"].Put(nodes.File{Path: "/etc/kubernetes/pki/keys.yaml", Mode: 0o644, Data: []byte("kind: EncryptionConfiguration")})
	made := must(s.Make(s.Places[1], cluster.Machine{Hostname: "y", Interfaces: map[netip.Addr]string{netip.MustParseAddr("10.9.0.2"): "ens5"}}))

	if got := string(made.Data(haproxyConfig)); got != "  bind :9443\n  server x 10.9.0.1:6443 check\n  server y 10.9.0.2:6443 check\n" {
		t.Error(got)
	}
	wantText(t, made, keepalivedConfig, "state BACKUP", "interface ens5", "unicast_peer {\n    10.9.0.1\n  }", "10.9.0.100/24")
	wantText(t, made, cluster.ParkingDir+"/etcd.yaml", "--name=y", "--initial-cluster-state=existing", "x=https://10.9.0.1:2380,y=https://10.9.0.2:2380")
	wantText(t, made, cluster.KubeletConfig, "KubeletConfiguration")
	wantText(t, made, cluster.KubeletFlags, "--node-ip=10.9.0.2")
	wantText(t, made, KubeletKubeconfig, "https://10.9.0.100:9443", KubeletCertificate)
	for _, file := range made.Files() {
		if bytes.Contains(file.Data, []byte("10.0.0.")) || file.Path == "/etc/kubernetes/manifests/etcd.yaml" {
			t.Errorf("%s is left over:\n%s", file.Path, file.Data)
		}
	}
	if file, _ := made.Get("/etc/kubernetes/pki/keys.yaml"); file.Mode != 0o640 {
		t.Errorf("the keys have the mode %s", file.Mode)
	}
	peer, kubelet := pki.Certificates(made.Data(peerCertificate))[0], pki.Certificates(made.Data(KubeletCertificate))[0]
	if got := fmt.Sprint(peer.DNSNames, peer.IPAddresses, kubelet.Subject); got != "[y] [10.9.0.2] CN=system:node:y,O=system:nodes" {
		t.Error(got)
	}
	if !pki.Matches(pki.Key(made.Data(keyFileOf(peerCertificate))), peer) || pki.Matches(pki.Key(s.Masters["a"].Data(keyFileOf(peerCertificate))), peer) {
		t.Error("the certificate has no key of its own")
	}
}

func TestAMasterThatStaysKeepsItsFiles(t *testing.T) {
	s := newSite(runs.Place{Old: olds[0], New: olds[0]}, runs.Place{Old: olds[1], New: olds[1]}, runs.Place{Old: olds[2], New: olds[2]})
	for later, wantSigned := range map[time.Duration]bool{0: false, 400 * 24 * time.Hour: true} {
		s.Now = time.Now().Add(later)
		made := must(s.Make(s.Places[0], cluster.Machine{Hostname: "a"}))
		for _, file := range []string{haproxyConfig, keepalivedConfig, AdminKubeconfig, peerCertificate, keyFileOf(peerCertificate)} {
			if changed := !bytes.Equal(made.Data(file), s.Masters["a"].Data(file)); changed != (wantSigned && file == peerCertificate) {
				t.Errorf("%s later, %s has changed: %t", later, file, changed)
			}
		}
	}
}

func TestGaps(t *testing.T) {
	for want, lose := range map[string]func(*Site){
		"":                        func(*Site) {},
		"/etc/haproxy, which":     func(s *Site) { s.Masters["a"].Delete(haproxyConfig) },
		"the key of " + defaultCA: func(s *Site) { s.Masters["a"].Delete(keyFileOf(defaultCA)) },
		"/opt/providers.yaml, which the kubelet needs": func(s *Site) {
			s.Masters["a"].Write("/etc/default/kubelet", []byte("# --config=/unused\nKUBELET_EXTRA_ARGS=--image-credential-provider-config=/opt/providers.yaml"))
		},
		cluster.KubeletConfig: func(s *Site) { s.KubeletConfig = "" },
	} {
		s := newSite(runs.Place{Old: olds[0], New: olds[0]}, runs.Place{Old: olds[1], New: olds[1]})
		lose(&s)
		if gaps := strings.Join(s.Gaps(), "\n"); !strings.Contains(gaps, want) || want == "" && gaps != "" {
			t.Errorf("want %q, got %q", want, gaps)
		}
	}
}

func FuzzALoadBalancersConfiguration(f *testing.F) {
	f.Add("server a 10.0.0.3:6443\nserver [::1]:1;\nunicast_peer {")
	s := newSite(runs.Place{Old: olds[0], New: news[0]}, runs.Place{Old: olds[1]}, runs.Place{New: news[1]})
	r := must(s.begin(s.Places[0]))
	f.Fuzz(func(t *testing.T, text string) {
		if got := r.rewriteForOtherPods(text); !strings.Contains(text, "10.0.0.") && !strings.Contains(text, "server") && !strings.Contains(text, "unicast_peer") && got != text {
			t.Errorf("%q became %q", text, got)
		}
	})
}
