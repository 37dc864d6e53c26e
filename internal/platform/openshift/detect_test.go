package openshift

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/ocp"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

const (
	resources = "/etc/kubernetes/static-pod-resources/"
	etcdCerts = resources + "etcd-certs/"
	manifests = "/etc/kubernetes/manifests/"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// machine is a master's files, in a temporary folder.
type machine struct {
	t    *testing.T
	root string
	age  time.Duration
}

// write makes each file newer than the one before.
func (h *machine) write(path, text string) {
	file := filepath.Join(h.root, path)
	h.age += time.Second
	then := time.Unix(1e9, 0).Add(h.age)
	if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(text), 0o600), os.Chtimes(file, then, then)); err != nil {
		h.t.Fatal(err)
	}
}

func selfSigned(address string) (cert, key string) {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.ParseIP(address)}}
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, public, private))})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(private))}))
}

func podText(component staticpods.Component, folder, node string) string {
	name := strings.Replace(string(component), "kube-scheduler", "openshift-kube-scheduler", 1)
	return fmt.Sprintf(`{"kind":"Pod","metadata":{"name":%q,"namespace":"openshift-%s"},"spec":{
"containers":[{"name":"sidecar"},{"name":%[2]q,"command":["sh","-c","run --cert=/secrets/etcd-peer-%s.crt"],
  "volumeMounts":[{"name":"data","mountPath":"/var/lib/etcd/"},{"name":"resources","mountPath":"/r"}]}],
"volumes":[{"name":"data","hostPath":{"path":"/var/lib/etcd"}},{"name":"resources","hostPath":{"path":%q}}]}}`, name, component, node, resources+folder)
}

// install does what an installer pod does.
func (h *machine) install(component staticpods.Component, revision int, node string) {
	folder := fmt.Sprintf("%s-pod-%d", component, revision)
	h.write(resources+folder+"/"+string(component)+"-pod.yaml", podText(component, folder, node))
	h.write(manifests+string(component)+"-pod.yaml", podText(component, folder, node))
}

func newMachine(t *testing.T, env, node string, components ...staticpods.Component) *machine {
	h := &machine{t: t, root: t.TempDir()}
	if env != "" {
		h.write(ocp.EnvFile, string(must(os.ReadFile("testdata/"+env))))
	}
	for _, component := range components {
		h.install(component, 7, node)
	}
	return h
}

// read surveys the files alone: the fixtures' addresses are never dialled.
func (h *machine) read() *cluster.Master {
	bin := h.t.TempDir()
	if err := os.WriteFile(bin+"/sudo", []byte("#!/bin/sh\nshift; exec \"$@\"\n"), 0o700); err != nil {
		h.t.Fatal(err)
	}
	h.t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	ctx := h.t.Context()
	node := must(must(nodes.NewDialer(nodes.Options{ConfigFile: os.DevNull, HostRoot: h.root})).Local(ctx))
	return must(cluster.Identify(ctx, node, []cluster.Detector{Platform{}}, nil))
}

func TestCertificateLayouts(t *testing.T) {
	for _, c := range []struct{ env, node, address, peerURL, peer, serving, servingCA, peerCA string }{
		{"etcd-4.5.env", "master-1", "192.0.2.3", "https://192.0.2.3:2380", "etcd-all-peer", "etcd-all-serving", "etcd-serving-ca/ca-bundle.crt", "etcd-peer-client-ca/ca-bundle.crt"},
		{"etcd-4.14.env", "ip-192-0-2-3.ec2.internal", "192.0.2.3", "https://192.0.2.3:2380", "etcd-all-certs", "etcd-all-certs", "etcd-serving-ca/ca-bundle.crt", "etcd-peer-client-ca/ca-bundle.crt"},
		{"etcd-4.18-ipv6.env", "master-2.example.com", "2001:db8::12", "https://[2001:db8::12]:2380", "etcd-all-certs", "etcd-all-certs", "etcd-all-bundles/server-ca-bundle.crt", "etcd-all-bundles/server-ca-bundle.crt"},
	} {
		t.Run(c.env, func(t *testing.T) {
			h := newMachine(t, c.env, c.node, staticpods.Components()...)
			for stem, ca := range map[string]string{c.peer + "/etcd-peer-": c.peerCA, c.serving + "/etcd-serving-": c.servingCA} {
				cert, key := selfSigned(c.address)
				h.write(etcdCerts+"secrets/"+stem+c.node+".crt", cert)
				h.write(etcdCerts+"secrets/"+stem+c.node+".key", key)
				h.write(etcdCerts+"configmaps/"+ca, cert)
			}
			m := h.read()
			if m.LayoutErr != nil || m.Name != c.node || !slices.Equal(m.PeerURLs, []string{c.peerURL}) || m.DataDir != "/var/lib/etcd" || len(m.InitialCluster) != 3 ||
				cluster.Host(m.ClientURL) != c.address || cluster.Host(m.APIURL) != c.address || m.Quota < 7<<30 {
				t.Errorf("%s has %+v, %v", m.Name, m.Layout, m.LayoutErr)
			}
			if len(m.Certificates) != 2 || len(m.EtcdCAs) != 1 || len(m.Etcd.TLS.Certificates) != 1 || m.Etcd.TLS.RootCAs.Equal(x509.NewCertPool()) {
				t.Errorf("got the certificates %+v and the CAs %v", m.Certificates, m.EtcdCAs)
			}
			for _, certificate := range m.Certificates {
				if certificate.Err != nil || certificate.Cert.VerifyHostname(certificate.Host) != nil {
					t.Errorf("%s, for %s: %v", certificate.Path, certificate.Host, certificate.Err)
				}
			}
			if want := []string{"etcd-pod-7", "kube-apiserver-pod-7", "kube-controller-manager-pod-7", "kube-scheduler-pod-7"}; !slices.Equal(hostOf(m).resources.Folders(), want) {
				t.Errorf("the revisions are %v", hostOf(m).resources.Folders())
			}
		})
	}
}

func TestStandInsAreTheMastersOwn(t *testing.T) {
	const live = manifests + "etcd-pod.yaml"
	for name, c := range map[string]struct {
		spoil  func(*machine)
		parked bool
	}{
		"missing":               {func(h *machine) { _ = os.Remove(h.root + live) }, true},
		"Red Hat's restore pod": {func(h *machine) { h.write(live, podText(staticpods.Etcd, "etcd-certs", "master-1")) }, false},
		"another master's":      {func(h *machine) { h.install(staticpods.Etcd, 8, "master-10") }, false},
	} {
		t.Run(name, func(t *testing.T) {
			h := newMachine(t, "etcd-4.5.env", "master-1", staticpods.Components()...)
			h.install(staticpods.Etcd, 4, "master-1") // A number that was used again, after a restore.
			h.write(ocp.StoppedDir+"/etcd-pod.yaml", podText(staticpods.Etcd, "etcd-pod-2", "master-1"))
			c.spoil(h)
			m := h.read()
			if from := m.StandIns[staticpods.Etcd].From; from != resources+"etcd-pod-4/etcd-pod.yaml" || len(m.StandIns) != 1 ||
				m.Pods[staticpods.Etcd].Parked != c.parked || (m.OnDisk(staticpods.Etcd) == nil) != c.parked || m.LayoutErr != nil {
				t.Errorf("it took %q: %+v, %v", from, m.Pods[staticpods.Etcd], m.LayoutErr)
			}
		})
	}
}

func TestNeverBorrowsAnotherMastersEtcd(t *testing.T) {
	if m := newMachine(t, "etcd-4.5.env", "master-10", staticpods.Components()...).read(); !errors.Is(m.LayoutErr, cluster.ErrNoEtcd) {
		t.Errorf("got %v", m.LayoutErr)
	}
}

func TestNoticesPodsThatStayedStopped(t *testing.T) {
	h := newMachine(t, "etcd-4.5.env", "master-1", staticpods.Components()...)
	for _, file := range []string{ocp.StoppedDir + "/keepalived", ocp.StoppedDir + "/haproxy", manifests + "haproxy"} {
		h.write(file+".yaml", "{kind: Pod, metadata: {name: "+filepath.Base(file)+"}, spec: {containers: [{name: a}]}}")
	}
	if got := h.read().Stopped; !slices.Equal(got, []string{ocp.StoppedDir + "/keepalived.yaml"}) {
		t.Errorf("got %v", got)
	}
}

func TestArbiterHasNoAPI(t *testing.T) {
	if m := newMachine(t, "etcd-4.5.env", "master-1", staticpods.Etcd).read(); m.LayoutErr != nil || m.APIURL != "" || len(m.Ports()) != 2 {
		t.Errorf("got %+v, %v", m.Layout, m.LayoutErr)
	}
}

func TestWithoutNodeKubeconfigsUsesTheRecoveryToken(t *testing.T) {
	h := newMachine(t, "etcd-4.5.env", "master-1", staticpods.Components()...)
	ca, _ := selfSigned("127.0.0.1")
	h.write(resources+"kube-apiserver-pod-7/secrets/localhost-recovery-client-token/ca.crt", ca)
	h.write(resources+"kube-apiserver-pod-7/secrets/localhost-recovery-client-token/token", "made-up")
	if admin := h.read().Admin; admin == nil || admin.Token != "made-up" || admin.TLS.ServerName != "localhost-recovery" || admin.TLS.RootCAs.Equal(x509.NewCertPool()) {
		t.Errorf("got %+v", admin)
	}
}

func TestTopologiesAreRefusedByName(t *testing.T) {
	hosted := newMachine(t, "", "")
	hosted.write(manifests+"kube-apiserver-proxy.yaml", "{kind: Pod, metadata: {name: kube-apiserver-proxy, namespace: kube-system}, spec: {containers: [{name: haproxy}]}}")
	fenced := newMachine(t, "etcd-4.5.env", "master-1", staticpods.Components()...)
	fenced.write(etcdCerts+"configmaps/external-etcd-pod/pod.yaml", "{}")
	for want, h := range map[string]*machine{"hosted control plane (topology External)": hosted, "two-node cluster with fencing (topology DualReplica)": fenced} {
		if err := h.read().LayoutErr; !errors.As(err, new(cluster.UnsupportedError)) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestOtherEtcd(t *testing.T) {
	config := `{"apiServerArguments": {"etcd-servers": ["https://a:2379"], "etcd-servers-overrides": ["/events#https://b:2379", "/pods#https://a:2379"]}}`
	revision := ocp.Revision{Files: ocp.Files{"configmaps/config/config.yaml": {Data: []byte(config)}}}
	m := &cluster.Master{Detail: &host{resources: ocp.Resources{staticpods.APIServer: revision}}}
	if got := otherEtcd(m).String(); got != "events" {
		t.Errorf("got %q", got)
	}
}

// The CronJob's image has no shell, and a single node has the start-up monitor's pod in each revision.
func TestAMissingManifestWithNoShell(t *testing.T) {
	const monitor = `{"kind":"Pod","metadata":{"name":"kube-apiserver-startup-monitor","namespace":"openshift-kube-apiserver"},"spec":{"containers":[{"name":"startup-monitor"}]}}`
	h := newMachine(t, "etcd-4.5.env", "master-1", staticpods.Components()...)
	h.install(staticpods.Scheduler, 3, "master-1")
	h.write(resources+"kube-apiserver-pod-7/kube-apiserver-startup-monitor-pod.yaml", monitor)
	h.write(ocp.StoppedDir+"/kube-apiserver-startup-monitor-pod.yaml", monitor)
	if err := os.Remove(h.root + manifests + "kube-scheduler-pod.yaml"); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", t.TempDir())
	node := must(must(nodes.NewDialer(nodes.Options{ConfigFile: os.DevNull, HostRoot: h.root})).Local(t.Context()))
	m := must(cluster.Identify(t.Context(), node, []cluster.Detector{Platform{}}, nil))
	if from := m.StandIns[staticpods.Scheduler].From; from != resources+"kube-scheduler-pod-3/kube-scheduler-pod.yaml" || len(m.Stopped) > 0 {
		t.Errorf("the scheduler's manifest is from %q, and %v count as stopped", from, m.Stopped)
	}
}
