package kube

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"strings"
	"testing"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
)

type csrCase struct {
	request   x509.CertificateRequest
	spec      certificatesv1.CertificateSigningRequestSpec
	reporting bool
}

func TestOnlyANodesOwnRequestsPass(t *testing.T) {
	node := &corev1.Node{Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Address: "10.1.10.31"}, {Address: "fd00:0::1"}, {Address: "a.example"}}}}
	client := func(c *csrCase) {
		c.request.IPAddresses, c.request.DNSNames = nil, nil
		c.spec.SignerName, c.spec.Username, c.spec.Usages[1] = certificatesv1.KubeAPIServerClientKubeletSignerName, openShiftBootstrapper, certificatesv1.UsageClientAuth
	}
	for name, c := range map[string]struct {
		change func(*csrCase)
		want   string
	}{
		"serving":                     {func(*csrCase) {}, ""},
		"client":                      {client, ""},
		"a renewal":                   {func(c *csrCase) { client(c); c.spec.Username, c.reporting = "system:node:a", true }, ""},
		"a prefix of its address":     {func(c *csrCase) { c.request.IPAddresses[0] = net.ParseIP("10.1.10.3") }, "10.1.10.3 is not an address"},
		"another host name":           {func(c *csrCase) { c.request.DNSNames = []string{"kubernetes.default"} }, "not an address"},
		"no address":                  {func(c *csrCase) { c.request.IPAddresses, c.request.DNSNames = nil, nil }, "alternative names"},
		"a client with an address":    {func(c *csrCase) { client(c); c.request.DNSNames = []string{"a.example"} }, "alternative names"},
		"an unknown node":             {func(c *csrCase) { client(c); c.request.Subject.CommonName = "system:node:b" }, "no such node"},
		"not a node":                  {func(c *csrCase) { c.request.Subject.CommonName = "admin" }, "well-formed"},
		"another group":               {func(c *csrCase) { c.request.Subject.Organization = []string{"system:nodes", "system:masters"} }, "well-formed"},
		"both uses":                   {func(c *csrCase) { c.spec.Usages[0] = certificatesv1.UsageClientAuth }, "key usages"},
		"from another node":           {func(c *csrCase) { client(c); c.spec.Username = "system:node:b" }, "comes from system:node:b"},
		"serving, by a bootstrapper":  {func(c *csrCase) { c.spec.Username = openShiftBootstrapper }, "comes from"},
		"bootstrap of a working node": {func(c *csrCase) { client(c); c.reporting = true }, "a client certificate that works"},
	} {
		made := csrCase{
			request: x509.CertificateRequest{
				Subject:     pkix.Name{CommonName: "system:node:a", Organization: []string{"system:nodes"}},
				IPAddresses: []net.IP{net.ParseIP("10.1.10.31"), net.ParseIP("fd00::1")}, DNSNames: []string{"a.example"},
			},
			spec: certificatesv1.CertificateSigningRequestSpec{
				SignerName: certificatesv1.KubeletServingSignerName, Username: "system:node:a",
				Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageServerAuth},
			},
		}
		c.change(&made)
		_, key, _ := ed25519.GenerateKey(nil)
		der, err := x509.CreateCertificateRequest(rand.Reader, &made.request, key)
		if err != nil {
			t.Fatal(err)
		}
		made.spec.Request = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der})
		denied := certificatesv1.CertificateSigningRequestStatus{Conditions: []certificatesv1.CertificateSigningRequestCondition{{Type: certificatesv1.CertificateDenied}}}
		pending := PendingKubeletRequests(certificatesv1.CertificateSigningRequestList{Items: []certificatesv1.CertificateSigningRequest{{Spec: made.spec}, {Spec: made.spec, Status: denied}, {}}})
		if len(pending) != 1 {
			t.Fatalf("%s: %d are pending", name, len(pending))
		}
		err = pending[0].Vet(map[string]*corev1.Node{"a": node}[pending[0].Node], made.reporting)
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
