package scenarios

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
	"github.com/etcd-restore/etcd-restore/internal/checks"
)

// signingKey returns a new public key, and the start of a token that it has signed.
func (s *scene) signingKey() (public, token string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	s.check(err)
	der, err := x509.MarshalPKIXPublicKey(key.Public())
	s.check(err)
	sum, encode := sha256.Sum256(der), base64.RawURLEncoding.EncodeToString
	return string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})), encode(fmt.Appendf(nil, `{"kid":%q}`, encode(sum[:]))) + ".e30."
}

// The kubelet is stopped, so that the pods outlive the edits.
func TestSettingsThatTheDataDependsOn(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	n := s.Nodes[0]
	public, token := s.signingKey()
	s.write(n, pki+"sa.pub", public)
	s.call(http.MethodPost, "/api/v1/namespaces/default/secrets", corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "token"}, Type: corev1.SecretTypeServiceAccountToken, Data: map[string][]byte{"token": []byte(token)},
	})
	for key, value := range map[string]string{
		"/registry/services/specs/default/web":        `{"spec": {"clusterIPs": ["10.96.0.9"], "ports": [{"nodePort": 31000}]}}`,
		"/registry/configmaps/kube-system/kube-proxy": `{"data": {"kubeconfig.conf": "clusters: [{name: a, cluster: {server: 'https://api.example:6443'}}]"}}`,
	} {
		_, err := n.Etcd().Put(t.Context(), key, value)
		s.check(err)
	}
	s.call(http.MethodPatch, "/api/v1/nodes/master-0", map[string]any{"spec": map[string]any{"podCIDRs": []string{"10.244.0.0/24"}}})
	s.takeBackup()
	n.StopKubelet()
	s.program(n, "systemctl", "echo active")

	addFlags := func(component string, flags ...string) func(*scene) {
		return func(s *scene) {
			for _, flag := range flags {
				s.edit(n, manifestDir+"/"+component+".yaml", `(?m)^    - `+component+`$`, "$0\n    - "+flag)
			}
		}
	}
	for _, c := range []struct {
		severity checks.Severity
		node     string
		says     string
		spoil    func(*scene)
	}{
		{"", "", "nothing", func(s *scene) {
			addFlags("kube-apiserver", "--service-cluster-ip-range=fd00::/108,10.96.0.0/12")(s)
			addFlags("kube-controller-manager", "--allocate-node-cidrs=true", "--cluster-cidr=10.244.0.0/16")(s)
		}},
		{checks.Fault, n.Name, "would look empty", addFlags("kube-apiserver", "--etcd-prefix=/other")},
		{checks.Fault, n.Name, "10.96.0.9", addFlags("kube-apiserver", "--service-cluster-ip-range=10.200.0.0/16")},
		{checks.Fault, n.Name, "10.244.0.0", addFlags("kube-controller-manager", "--allocate-node-cidrs=true", "--cluster-cidr=10.200.0.0/16")},
		{checks.Warning, n.Name, "31000", addFlags("kube-apiserver", "--service-node-port-range=20000-21000")},
		{checks.Warning, n.Name, "runtime-config", addFlags("kube-apiserver", "--runtime-config=api/beta=false")},
		{checks.Warning, "", "api.example", func(s *scene) { s.edit(n, "/etc/kubernetes/admin.conf", `(server: https://.*:)\d+`, "${1}1") }},
		{checks.Warning, n.Name, "tokens", func(s *scene) {
			other, _ := s.signingKey()
			s.change(n, pki+"sa.pub", other)
		}},
	} {
		t.Run(c.says, func(t *testing.T) {
			s, code := s.in(t), 0
			if c.spoil(s); c.severity == checks.Fault {
				code = 3
			}
			d, found := s.json(code, s.restoreArgs("--dry-run")...), 0
			for _, f := range d.Findings {
				if f.Check == checks.Settings {
					found++
				}
			}
			if c.severity == "" && found > 0 || c.severity != "" && (found != 1 || !d.has(c.severity, checks.Settings, c.node, c.says)) {
				t.Errorf("the findings are %+v", d.Findings)
			}
		})
	}
}
