package kubeadm

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

func TestAddressesMoveOnlyWhole(t *testing.T) {
	for _, c := range []struct{ from, to, text, want string }{
		{"10.1.10.3", "10.1.10.32", "a=https://10.1.10.3:2380,b=https://10.1.10.31:2380", "a=https://10.1.10.32:2380,b=https://10.1.10.31:2380"},
		{"10.1.10.3", "10.9.9.9", "110.1.10.3 9.10.1.10.3 10.1.10.3.nip.io x10.1.10.3", "110.1.10.3 9.10.1.10.3 10.1.10.3.nip.io x10.1.10.3"},
		{"10.1.10.3", "10.9.9.9", `10.1.10.3,"10.1.10.3" is at 10.1.10.3.`, `10.9.9.9,"10.9.9.9" is at 10.9.9.9.`},
		{"fd00::1", "fd00::2", "[fd00::1]:2380 fd00::1a fd00::1:5 afd00::1 host: fd00::1", "[fd00::2]:2380 fd00::1a fd00::1:5 afd00::1 host: fd00::2"},
	} {
		if got := (Move{c.from, c.to}).In(c.text); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

// A resume rewrites files that may be rewritten already.
func FuzzMoveTwice(f *testing.F) {
	f.Add("https://10.1.10.3:2380,10.1.10.31")
	f.Fuzz(func(t *testing.T, text string) {
		for _, move := range []Move{{"10.1.10.3", "10.1.10.32"}, {"10.1.10.31", "10.1.10.3"}, {"fd00::1", "fd00::1:2"}} {
			if once := move.In(text); move.In(once) != once {
				t.Errorf("%v turns %q into %q, and then into %q", move, text, once, move.In(once))
			}
		}
	})
}

var members = []snapshot.Member{{Name: "a$(x)", PeerURLs: []string{"https://a:1", "https://a:2"}}, {Name: "b", PeerURLs: []string{"https://b:1"}}}

func etcdPod(container string) string {
	return "apiVersion: v1\nkind: Pod\nmetadata: {name: etcd, namespace: kube-system} # ours\nspec:\n  containers:\n  - {name: sidecar}\n  - {name: etcd, " + container + "}\n"
}

var joinable = []string{
	etcdPod(`command: [etcd, --initial-cluster=b=https://b:1, --name=b]`),
	etcdPod(`command: [etcd], args: [--initial-cluster, "b=https://b:1", --name=b, -initial-cluster-state=new, --initial-cluster-token=stays]`),
	etcdPod(`command: [etcd, --name=b], env: [{name: ETCD_DISCOVERY_SRV, value: example.com}, {name: x, value: z}]`),
	`{"apiVersion":"v1","kind":"Pod","metadata":{"name":"etcd","namespace":"kube-system"},"spec":{"containers":[{"name":"etcd","command":["etcd","--name=b"]}]}}`,
}

func TestJoining(t *testing.T) {
	for _, text := range joinable {
		pod, _ := staticpods.Parse("etcd.yaml", []byte(text))
		joining, err := Joining(pod, members)
		flags := joining.Flags()
		if err != nil || Joins(pod) || !Joins(joining) || flags["initial-cluster"] != "a$(x)=https://a:1,a$(x)=https://a:2,b=https://b:1" || flags["name"] != "b" || flags["discovery-srv"] != "" {
			t.Errorf("%s\nbecame %v: %v", text, flags, err)
		}
		if got := string(joining.Text()); strings.Contains(text, "# ours") != strings.Contains(got, "# ours") || strings.Count(got, "initial-cluster=") != 1 {
			t.Errorf("%s\nbecame\n%s", text, got)
		}
	}
	for _, container := range []string{`command: [sh, -c, "exec etcd --name=b"]`, `image: etcd`} {
		pod, _ := staticpods.Parse("etcd.yaml", []byte(etcdPod(container)))
		if _, err := Joining(pod, members); err == nil {
			t.Errorf("an etcd that would not see its flags passes: %s", container)
		}
	}
}

func FuzzJoining(f *testing.F) {
	for _, text := range joinable {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if pod, err := staticpods.Parse("etcd.yaml", []byte(text)); err == nil {
			if joining, err := Joining(pod, members); err == nil && (!Joins(joining) || joining.Image() != pod.Image()) {
				t.Errorf("%q became %q", text, joining.Text())
			}
		}
	})
}

func issue(t *testing.T, template *x509.Certificate, by *tls.Certificate) tls.Certificate {
	t.Helper()
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if by == nil {
		template.IsCA, template.BasicConstraintsValid, template.KeyUsage = true, true, x509.KeyUsageCertSign
		by = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotAfter = time.Now().AddDate(5, 0, 0)
	der, err := x509.CreateCertificate(rand.Reader, template, by.Leaf, key.Public(), by.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	leaf, _ := x509.ParseCertificate(der)
	return tls.Certificate{Leaf: leaf, PrivateKey: key}
}

func TestReissue(t *testing.T) {
	ca, other := issue(t, &x509.Certificate{Subject: pkix.Name{CommonName: "ca"}}, nil), issue(t, &x509.Certificate{Subject: pkix.Name{CommonName: "ca"}}, nil)
	old := issue(t, &x509.Certificate{
		Subject: pkix.Name{CommonName: "master-1"}, DNSNames: []string{"master-1"}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		IPAddresses: []net.IP{net.ParseIP("10.1.10.3"), net.ParseIP("10.1.10.31")},
	}, &ca).Leaf
	file, move := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: old.Raw}), "the chain\n"...), Move{"10.1.10.3", "10.1.10.32"}
	if _, err := move.Reissue(file, other, time.Now()); !errors.Is(err, errOtherAuthority) {
		t.Errorf("another authority gives %v", err)
	}
	text, err := move.Reissue(file, ca, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	block, rest := pem.Decode(text)
	got, _ := x509.ParseCertificate(block.Bytes)
	if summary := fmt.Sprint(got.Subject, got.DNSNames, got.IPAddresses, len(got.ExtKeyUsage), got.NotAfter.Equal(old.NotAfter), " ", string(rest)); summary != "CN=master-1 [master-1] [10.1.10.31 10.1.10.32] 1 true the chain\n" {
		t.Errorf("it is %s", summary)
	}
	if got.CheckSignatureFrom(ca.Leaf) != nil || !got.PublicKey.(*ecdsa.PublicKey).Equal(old.PublicKey) {
		t.Error("it has another key or authority")
	}
}

func TestSiblingGetsOnlyWhatMastersShare(t *testing.T) {
	var model []nodes.File
	add := func(path, text string) { model = append(model, nodes.File{Path: path, Data: []byte(text)}) }
	for _, component := range staticpods.Components() {
		add(fmt.Sprintf("%s/%s.yaml", ManifestDir, component), fmt.Sprintf(`{kind: Pod, metadata: {name: %[1]s, namespace: kube-system}, spec: {
  containers: [{name: %[1]s, command: [x, --advertise-address=10.1.10.3, --client-ca-file=/k/pki/ca.crt, --peer-trusted-ca-file=/k/pki/ca.crt], volumeMounts: [{name: k, mountPath: /k}]}],
  volumes: [{name: k, hostPath: {path: /etc/kubernetes}}]}}`, component))
	}
	for _, name := range []string{"admin.conf", "pki/apiserver.key", "pki/etcd/peer.crt", "enc/keys.yaml", "pki/sa.key"} {
		add("/etc/kubernetes/"+name, "")
	}
	add("/etc/keepalived/keepalived.conf", "")
	add(KubeletCert, "")
	add("/var/lib/kubelet/kubeadm-flags.env", `ARGS="--hostname-override=one --node-ip=10.1.10.3 --provider-id=aws://1"`)
	const config = "apiVersion: kubeadm.k8s.io/v1beta3\nkind: ClusterConfiguration"
	const address = "10.1.10.31"
	if _, err := NewSibling(model, config, "two", address); err == nil || !strings.Contains(err.Error(), "ca.key") {
		t.Errorf("without the authority's key: %v", err)
	}
	add("/etc/kubernetes/pki/ca.key", "")
	s, err := NewSibling(model, config, "two", address)
	var got []string
	for _, file := range s.Files {
		got = append(got, file.Path+string(file.Data))
	}
	want := `[/etc/kubernetes/enc/keys.yaml /etc/kubernetes/pki/sa.key /var/lib/kubelet/kubeadm-flags.envARGS="--hostname-override=two --node-ip=10.1.10.31 " /etc/kubernetes/pki/ca.key]`
	if err != nil || fmt.Sprint(got) != want || strings.Count(string(s.Config), "v1beta3") != 2 || !strings.Contains(string(s.Config), "advertiseAddress: 10.1.10.31") {
		t.Errorf("got %v and\n%s\n%v", got, s.Config, err)
	}
}
