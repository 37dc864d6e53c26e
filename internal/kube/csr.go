package kube

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
)

const (
	nodeUserPrefix        = "system:node:"
	openShiftBootstrapper = "system:serviceaccount:openshift-machine-config-operator:node-bootstrapper"
)

// KubeletRequest is a pending request for a kubelet's client or serving certificate.
type KubeletRequest struct {
	certificatesv1.CertificateSigningRequest
	// Node is the node name that the request claims, or "".
	Node    string
	Serving bool

	parsed *x509.CertificateRequest
}

// PendingKubeletRequests returns the kubelets' pending requests in a list.
func PendingKubeletRequests(list certificatesv1.CertificateSigningRequestList) []KubeletRequest {
	var pending []KubeletRequest
	for _, item := range list.Items {
		r := KubeletRequest{CertificateSigningRequest: item, Serving: item.Spec.SignerName == certificatesv1.KubeletServingSignerName}
		if len(item.Status.Conditions) > 0 || !r.Serving && item.Spec.SignerName != certificatesv1.KubeAPIServerClientKubeletSignerName {
			continue
		}
		if block, _ := pem.Decode(item.Spec.Request); block != nil {
			if parsed, err := x509.ParseCertificateRequest(block.Bytes); err == nil && parsed.CheckSignature() == nil {
				r.parsed = parsed
				if name, ok := strings.CutPrefix(parsed.Subject.CommonName, nodeUserPrefix); ok {
					r.Node = name
				}
			}
		}
		pending = append(pending, r)
	}
	return pending
}

// Vet returns nil only for a request that the node itself could have made. node is nil if the cluster has none of that name.
func (r KubeletRequest) Vet(node *corev1.Node, reporting bool) error {
	purpose := certificatesv1.UsageClientAuth
	if r.Serving {
		purpose = certificatesv1.UsageServerAuth
	}
	allowed := []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageKeyEncipherment, purpose}
	byNode := r.Spec.Username == nodeUserPrefix+r.Node
	byBootstrapper := r.Spec.Username == openShiftBootstrapper || slices.Contains(r.Spec.Groups, "system:bootstrappers")
	switch {
	case r.Node == "" || !slices.Equal(r.parsed.Subject.Organization, []string{"system:nodes"}):
		return errors.New("the CSR is not a well-formed request for a node")
	case node == nil || node.DeletionTimestamp != nil:
		return errors.New("the cluster has no such node")
	case slices.ContainsFunc(r.Spec.Usages, func(u certificatesv1.KeyUsage) bool { return !slices.Contains(allowed, u) }):
		return errors.New("the CSR asks for key usages that a kubelet does not need")
	case !byNode && (r.Serving || !byBootstrapper):
		return fmt.Errorf("the CSR comes from %s, not from the node", r.Spec.Username)
	// Every machine has the bootstrap credentials, and a request for a client certificate has no address to check.
	case !byNode && reporting:
		return errors.New("the node's kubelet already has a client certificate that works")
	}
	return r.checkAddresses(node)
}

func (r KubeletRequest) checkAddresses(node *corev1.Node) error {
	claimed := slices.Clone(r.parsed.DNSNames)
	for _, ip := range r.parsed.IPAddresses {
		claimed = append(claimed, ip.String())
	}
	// A serving certificate needs an address, and a client certificate must have none.
	hasAddress := len(claimed) > 0
	if len(r.parsed.EmailAddresses)+len(r.parsed.URIs) > 0 || hasAddress != r.Serving {
		return errors.New("the CSR's subject alternative names are not those of a kubelet")
	}
	for _, name := range claimed {
		if !slices.ContainsFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool {
			ip := net.ParseIP(a.Address)
			return ip == nil && strings.EqualFold(a.Address, name) || ip != nil && ip.String() == name
		}) {
			return fmt.Errorf("%s is not an address of the node", name)
		}
	}
	return nil
}
