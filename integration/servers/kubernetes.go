package servers

import (
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/integration/cable"
)

// labTool finds one of the lab's programs, or skips the test.
func labTool(t testing.TB, folder, name string) string {
	t.Helper()
	path, err := exec.LookPath(filepath.Join(cmp.Or(os.Getenv("LAB_TOOLS"), "/var/tmp/etcd-restore-lab-tools"), folder, name))
	if err != nil {
		t.Skipf("the lab's tools are missing: %v", err)
	}
	return path
}

// Etcd starts one of the lab's releases of etcd in a process of its own, and returns its URL.
func Etcd(t testing.TB, release string) string {
	ports := freePorts(t, 2)
	url, peer := fmt.Sprint("http://127.0.0.1:", ports[0]), fmt.Sprint("http://127.0.0.1:", ports[1])
	start(t, labTool(t, "etcd-"+release, "etcd"), "--data-dir="+t.TempDir(), "--unsafe-no-fsync", "--max-txn-ops=5000",
		"--listen-client-urls="+url, "--advertise-client-urls="+url,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer)
	await(t, "etcd", answers(url+"/health"))
	return url
}

// APIServer is a real kube-apiserver with no controllers.
type APIServer struct {
	Address string
	Kubectl string
	token   string
}

// StartAPIServer returns once the server is ready.
func StartAPIServer(t testing.TB, etcdURL string) APIServer {
	const release = "kubernetes-1.34"
	dir, port := t.TempDir(), freePorts(t, 1)[0]
	s := APIServer{Address: fmt.Sprint("127.0.0.1:", port), Kubectl: labTool(t, release, "kubectl"), token: rand.Text()}
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	check(t, err)
	check(t, os.WriteFile(dir+"/key", pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}), 0o600))
	check(t, os.WriteFile(dir+"/tokens", []byte(s.token+",admin,admin,system:masters\n"), 0o600))
	start(t, labTool(t, release, "kube-apiserver"), "--etcd-servers="+etcdURL, "--cert-dir="+dir, "--token-auth-file="+dir+"/tokens",
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", fmt.Sprint("--secure-port=", port), "--endpoint-reconciler-type=none",
		"--service-account-issuer=https://test.invalid", "--service-account-key-file="+dir+"/key", "--service-account-signing-key-file="+dir+"/key",
		"--service-cluster-ip-range=10.96.0.0/16", "--authorization-mode=RBAC")
	kubeconfig := s.Kubeconfig(t, s.Address)
	await(t, "kube-apiserver", func() error {
		return exec.Command(s.Kubectl, "--kubeconfig", kubeconfig, "get", "--raw", "/readyz").Run()
	})
	return s
}

// Kubeconfig writes a file with which a client reaches the server through an address.
func (s APIServer) Kubeconfig(t testing.TB, address string) string {
	path := filepath.Join(t.TempDir(), "kubeconfig")
	check(t, os.WriteFile(path, fmt.Appendf(nil, `---
{apiVersion: v1, kind: Config, current-context: test,
  clusters: [{name: test, cluster: {server: "https://%s", insecure-skip-tls-verify: true}}],
  users: [{name: test, user: {token: %q}}], contexts: [{name: test, context: {cluster: test, user: test}}]}`, address, s.token), 0o600))
	return path
}

// Delayed returns an address at which every round trip to a server takes that much longer.
func Delayed(t testing.TB, address string, roundTrip time.Duration) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	carry := func(to, from net.Conn) {
		_ = cable.Carry(to, from, roundTrip/2)
		_ = to.Close()
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", address)
			if err != nil {
				_ = client.Close()
				continue
			}
			go carry(client, server)
			go carry(server, client)
		}
	}()
	return listener.Addr().String()
}
