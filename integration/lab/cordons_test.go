//go:build lab

package lab

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

// Workers are only Node objects: "worker" and "leaving" renew their leases, "silent" does not.
const workers = `
{apiVersion: v1, kind: Node, metadata: {name: worker}, spec: {unschedulable: true, taints: [{key: lab/gpu, effect: NoSchedule}]}}
---
{apiVersion: v1, kind: Node, metadata: {name: silent}, spec: {unschedulable: true}}
---
{apiVersion: v1, kind: Node, metadata: {name: leaving, finalizers: [lab.invalid/hold]}, spec: {unschedulable: true}}
`

func cordons(t *testing.T, l *lab) {
	d := l.seed(t)
	l.apply(t, workers+"---\n"+servingRequest(t, "pending", "master-0", addresses["master-0"]))
	l.kubectl(t, "delete", "node", "leaving", "--wait=false")
	l.kubectl(t, "cordon", "master-1", "master-2")
	l.kubectl(t, "taint", "node", "master-1", "lab/repair=true:NoSchedule")
	taints := l.taints(t)
	snapshot := l.plainSnapshot(t)
	l.renewLeases(t, "worker", "leaving")

	l.diverge(t, d)
	out := l.restore(t, snapshot, d, "--keep-cordoned", "master-2", "--kubelet-timeout", "15s")
	l.assertCordoned(t, "leaving", "master-2", "silent")
	if approval := l.kubectl(t, "get", "csr", "pending", "-o=jsonpath={.status.conditions}"); approval != "" || !strings.Contains(out.stdout, "await approval") {
		t.Errorf("the pending certificate request was not reported, or was answered: %q", approval)
	}
	if after := l.taints(t); !slices.Equal(after, taints) {
		t.Errorf("the taints were %v and are %v", taints, after)
	}

	l.kubectl(t, "uncordon", "master-2")
	l.kubectl(t, "taint", "node", "master-1", "lab/repair-")
	l.kubectl(t, "patch", "node", "leaving", "--type=merge", `-p={"metadata":{"finalizers":null}}`)
	l.kubectl(t, "delete", "node", "worker", "silent")
}

// servingRequest is a kubelet's request for a certificate with an address in it.
func servingRequest(t testing.TB, name, node, address string) string {
	_, key, err := ed25519.GenerateKey(nil)
	check(t, err)
	request, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{
		Subject: pkix.Name{CommonName: "system:node:" + node, Organization: []string{"system:nodes"}}, IPAddresses: []net.IP{net.ParseIP(address)},
	}, key)
	check(t, err)
	return fmt.Sprintf(`apiVersion: certificates.k8s.io/v1
kind: CertificateSigningRequest
metadata: {name: %s}
spec: {signerName: kubernetes.io/kubelet-serving, usages: [server auth], request: %s}`,
		name, base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: request})))
}

// taints leaves out those that Kubernetes sets and clears by itself.
func (l *lab) taints(t testing.TB) []string {
	t.Helper()
	all := l.kubectl(t, "get", "nodes", "-o=go-template={{range $n := .items}}{{range .spec.taints}}"+
		`{{printf "%s:%s=%v:%s\n" $n.metadata.name .key .value .effect}}{{end}}{{end}}`)
	taints := slices.DeleteFunc(strings.Fields(all), func(taint string) bool {
		return strings.Contains(taint, ":node.kubernetes.io/")
	})
	slices.Sort(taints)
	return taints
}

// renewLeases stands in for the nodes' kubelets until the test ends.
func (l *lab) renewLeases(t testing.TB, nodes ...string) {
	t.Helper()
	file := writeTemp(t, "")
	renew := func(ctx context.Context) error {
		var leases []byte
		for _, node := range nodes {
			leases = fmt.Appendf(leases, `---
{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: %[1]s, namespace: kube-node-lease},
 spec: {holderIdentity: %[1]s, leaseDurationSeconds: 40, renewTime: %q}}
`, node, time.Now().UTC().Format("2006-01-02T15:04:05.000000Z"))
		}
		if err := os.WriteFile(file, leases, 0o600); err != nil {
			return err
		}
		return l.command(ctx, "run", "kubectl", "--request-timeout=3s", "apply", "--server-side", "--validate=false", "-f", file).Run()
	}
	eventually(t, "a first lease", func() error { return renew(t.Context()) })

	stopped := make(chan struct{})
	t.Cleanup(func() { <-stopped })
	go func() {
		defer close(stopped)
		for {
			select {
			case <-t.Context().Done():
				return
			case <-time.After(2 * time.Second):
				_ = renew(t.Context()) // It fails while the API is down.
			}
		}
	}()
}
