package settle

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

// CSR is a kubelet's request for a certificate.
type CSR struct {
	Name string `json:"name"`
	Node string `json:"node"`
	// Kind is "client" or "serving".
	Kind string `json:"kind"`
	// Mismatch says why --approve-csrs leaves it alone. It is empty for one that matches its node.
	Mismatch string `json:"mismatch,omitempty"`
}

const requestsPath = "/apis/certificates.k8s.io/v1/certificatesigningrequests"

// checkRequests lists the kubelets' pending requests, and if asked approves those that match a known node.
func (n *Nodes) checkRequests(ctx context.Context, api *kube.Client) error {
	var list certificatesv1.CertificateSigningRequestList
	if err := api.Get(ctx, requestsPath, &list); err != nil {
		if n.ApproveCSRs && !kube.HasStatus(err, http.StatusNotFound) {
			return fmt.Errorf("list the certificate requests: %w", err)
		}
		return nil // The list is only advice, and Kubernetes before 1.19 has none at this path.
	}
	requests := kube.PendingKubeletRequests(list)
	var known corev1.NodeList
	if len(requests) > 0 {
		if err := api.Get(ctx, "/api/v1/nodes", &known); err != nil {
			return err
		}
	}
	nodes := map[string]*corev1.Node{}
	for i, node := range known.Items {
		nodes[node.Name] = &known.Items[i]
	}
	pending := []CSR{}
	var approvals []approval
	for _, request := range requests {
		csr := CSR{Name: request.Name, Node: request.Node, Kind: "client"}
		if request.Serving {
			csr.Kind = "serving"
		}
		if err := request.Vet(nodes[request.Node], !n.IsSilent(request.Node, 0)); err != nil {
			csr.Mismatch = err.Error()
		}
		if csr.Mismatch != "" || !n.ApproveCSRs {
			pending = append(pending, csr)
		} else {
			approvals = append(approvals, approval{request, csr})
		}
	}
	if err := n.approveAll(ctx, api, approvals); err != nil {
		return err
	}
	n.Outcome.PendingCSRs = pending
	return nil
}

// approval is a request that matches its node.
type approval struct {
	request kube.KubeletRequest
	csr     CSR
}

// approveAll records every request that it has approved, even if another one fails.
func (n *Nodes) approveAll(ctx context.Context, api *kube.Client, approvals []approval) error {
	approved := make([]bool, len(approvals))
	err := wait.Bounded(kube.RequestsAtOnce, approvals, func(i int, a approval) error {
		if err := approve(ctx, api, a.request); err != nil {
			return fmt.Errorf("approve the certificate request %s: %w", a.csr.Name, err)
		}
		approved[i] = true
		return nil
	})
	for i, a := range approvals {
		if approved[i] {
			n.Report.Note("Approved the %s certificate request %s, of %s", a.csr.Kind, a.csr.Name, a.csr.Node)
			n.Outcome.ApprovedCSRs = append(n.Outcome.ApprovedCSRs, a.csr)
			n.finished++
		}
	}
	return err
}

// approve sends the resourceVersion that was checked, so that it cannot approve another request of the same name.
func approve(ctx context.Context, api *kube.Client, request kube.KubeletRequest) error {
	return api.Patch(ctx, requestsPath+"/"+url.PathEscape(request.Name)+"/approval", map[string]any{
		"metadata": map[string]string{"resourceVersion": request.ResourceVersion},
		"status": map[string]any{"conditions": []certificatesv1.CertificateSigningRequestCondition{{
			Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue, Reason: "EtcdRestore", Message: "It matches a known node, and --approve-csrs was given.",
		}}},
	})
}
