package restore

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
)

// The values of Options.Uncordon.
const (
	UncordonAll     = "all"
	UncordonMasters = "masters"
	UncordonNone    = "none"
)

// Cordoned is a node that stays cordoned.
type Cordoned struct {
	Node   string `json:"node"`
	Reason string `json:"reason"`
}

const (
	reasonDeleting = "it is being deleted"
	reasonSilent   = "its kubelet has not reported since the restore"
)

// cordonPlan is what becomes of the cordons.
type cordonPlan struct {
	uncordon, cordon []string
	stay             []Cordoned
	findings         checks.Findings
}

// planCordons decides from the backup's nodes. live says which nodes are cordoned now, and is nil if the API does not answer.
func planCordons(o Options, summary objects.Summary, live map[string]bool) cordonPlan {
	var p cordonPlan
	var lost []string
	for _, node := range summary.Nodes {
		keep := slices.Contains(o.KeepCordoned, node.Name)
		switch {
		case keep && (node.Cordoned || live == nil || live[node.Name]):
			p.stay = append(p.stay, Cordoned{node.Name, "--keep-cordoned"})
			if !node.Cordoned {
				p.cordon = append(p.cordon, node.Name)
			}
		case !node.Cordoned:
			if live[node.Name] {
				lost = append(lost, node.Name)
			}
		case node.Deleting:
			p.stay = append(p.stay, Cordoned{node.Name, reasonDeleting})
		case o.Uncordon == UncordonAll || o.Uncordon == UncordonMasters && node.Master:
			p.uncordon = append(p.uncordon, node.Name)
		default:
			p.stay = append(p.stay, Cordoned{node.Name, "--uncordon " + o.Uncordon})
		}
	}
	if len(lost) > 0 {
		p.findings.Warn(checks.Uncordon, "", "cordons made after the backup go with the restore, unless --keep-cordoned names them: %s", strings.Join(lost, ", "))
	}
	if summary.UnreadNodes > 0 {
		p.findings.Warn(checks.Uncordon, "", "%d nodes in the backup cannot be read, so their cordons stay as the backup has them", summary.UnreadNodes)
	}
	for _, name := range o.KeepCordoned {
		if summary.UnreadNodes == 0 && !slices.ContainsFunc(summary.Nodes, func(n objects.Node) bool { return n.Name == name }) {
			p.findings.Fault(checks.Uncordon, "", "inspect lists the backup's nodes", "--keep-cordoned %s names no node in the backup", name)
		}
	}
	return p
}

// liveCordons asks the first API server that can answer. It returns nil if none does.
func (j *Job) liveCordons(ctx context.Context) map[string]bool {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for _, m := range j.facts.Masters {
		if m.Status == nil || !m.Status.Quorum || !slices.Contains(m.Listening, cluster.HostPort(m.APIURL)) {
			continue
		}
		var list corev1.NodeList
		if j.apiAt(m, m.APIURL).Get(ctx, "/api/v1/nodes", &list) == nil && len(list.Items) > 0 {
			cordoned := map[string]bool{}
			for _, node := range list.Items {
				cordoned[node.Name] = node.Spec.Unschedulable
			}
			return cordoned
		}
	}
	return nil
}

var errSilent = errors.New("some kubelets have not reported")

// uncordon waits for the masters' kubelets and those of the cordoned nodes, and uncordons each node as it reports.
func (r *run) uncordon(ctx context.Context) error {
	waiting := slices.Clone(r.spec.Uncordon)
	for _, m := range r.up() {
		if name := m.Kubelet.NodeName; !m.KubeletExpired && !slices.Contains(waiting, name) {
			waiting = append(waiting, name)
		}
	}
	err := r.withAPI(ctx, "the kubelets", r.options.KubeletTimeout, func(ctx context.Context, api *kube.Client) error {
		var leases coordinationv1.LeaseList
		if err := api.Get(ctx, leasesPath("kube-node-lease"), &leases); err != nil {
			return err
		}
		r.result.Unreported = r.result.Unreported[:0]
		for _, lease := range leases.Items {
			if !r.renewed(lease) {
				r.result.Unreported = append(r.result.Unreported, lease.Name)
			} else if i := slices.Index(waiting, lease.Name); i >= 0 {
				if err := r.uncordonNode(ctx, api, lease.Name); err != nil {
					return fmt.Errorf("uncordon %s: %w", lease.Name, err)
				}
				waiting = slices.Delete(waiting, i, i+1)
			}
		}
		if len(waiting) > 0 {
			return errSilent
		}
		return nil
	})
	if !errors.Is(err, errSilent) {
		return err
	}
	for _, name := range waiting {
		if slices.Contains(r.spec.Uncordon, name) {
			r.result.Cordoned = append(r.result.Cordoned, Cordoned{name, reasonSilent})
		}
	}
	r.warn("no report within %s from the kubelets of %s; they are left as they are", r.options.KubeletTimeout, strings.Join(waiting, ", "))
	r.reportPendingRequests(ctx)
	return nil
}

// reportPendingRequests names a common reason for silent kubelets. Only a person can tell which requests are genuine.
func (r *run) reportPendingRequests(ctx context.Context) {
	var requests certificatesv1.CertificateSigningRequestList
	if r.api(r.up()[0]).Get(ctx, "/apis/certificates.k8s.io/v1/certificatesigningrequests", &requests) != nil {
		return
	}
	pending := slices.DeleteFunc(requests.Items, func(request certificatesv1.CertificateSigningRequest) bool { return len(request.Status.Conditions) > 0 })
	if len(pending) > 0 {
		r.warn("certificate requests await approval (%d, such as %s); look at each with: kubectl get csr", len(pending), pending[0].Name)
	}
}

func (r *run) uncordonNode(ctx context.Context, api *kube.Client, name string) error {
	if !slices.Contains(r.spec.Uncordon, name) {
		return nil
	}
	var node corev1.Node
	switch err := api.Get(ctx, nodePath(name), &node); {
	case kube.HasStatus(err, http.StatusNotFound):
		return nil
	case err != nil:
		return err
	case node.DeletionTimestamp != nil:
		r.result.Cordoned = append(r.result.Cordoned, Cordoned{name, reasonDeleting})
		return nil
	}
	if err := api.Patch(ctx, nodePath(name), specPatch("unschedulable", nil)); err != nil {
		return err
	}
	r.result.Uncordoned = append(r.result.Uncordoned, name)
	return nil
}
