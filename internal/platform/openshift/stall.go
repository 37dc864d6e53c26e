package openshift

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/ocp"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/service"
	"github.com/etcd-restore/etcd-restore/internal/settle"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// warnEarly names a silent kubelet while there is still time to fix it without a resume.
func (o *rollout) warnEarly(ctx context.Context, api *kube.Client) {
	behind := o.operator.Behind()
	if len(behind) == 0 || o.warned == o.shown || time.Since(o.since) < o.KubeletTimeout || !o.Nodes.IsSilent(behind[0].NodeName, o.KubeletTimeout) {
		return
	}
	o.warned = o.shown
	o.Report.Warn("%s; still waiting, for up to %s", o.cause(ctx, api), o.RolloutTimeout)
}

// stalled is the error of a rollout that has stopped moving.
func (o *rollout) stalled(ctx context.Context) error {
	var cause outcome.Hint
	err := o.API.Retry(ctx, "the API", 10*time.Second, func(ctx context.Context, api *kube.Client) error {
		_, err := o.look(ctx, api)
		if err == nil {
			cause = o.cause(ctx, api)
		}
		return err
	})
	if err != nil {
		cause = outcome.Hintf("the API does not answer correctly: %v", cmp.Or(errors.Unwrap(err), err))
		for _, m := range runs.WithData(o.Hosts) {
			if status, err := m.Etcd.Status(ctx); err != nil {
				cause = outcome.Hintf("%s\non %s, %v", cause, m.Name, err)
			} else if !status.Quorum {
				cause = outcome.Hintf("%s\non %s, etcd has no quorum", cause, m.Name)
			}
		}
	}
	return outcome.Hintf("the rollout has made no progress for %s, because %s\n%s", o.RolloutTimeout, cause, o.shown)
}

// cause checks the kubelet first and the operator last, since an operator's status reports only the last symptom that it saw.
func (o *rollout) cause(ctx context.Context, api *kube.Client) outcome.Hint {
	behind := o.operator.Behind()
	switch {
	case len(behind) > 0 && o.Nodes.IsSilent(behind[0].NodeName, 0):
		return o.whySilent(ctx, behind[0].NodeName)
	case len(behind) > 0 && behind[0].TargetRevision != 0:
		return o.whyNotInstalled(ctx, api, behind[0])
	case o.firstNew != 0 && len(behind) == 0 && o.unjoined != nil:
		return outcome.Hintf("%v%s", o.unjoined, o.complaints())
	}
	problem := "the operator has made no revision with the new forceRedeploymentReason"
	if o.firstNew != 0 {
		problem = "the operator has not started an installer pod"
	}
	cause := outcome.Hintf("%s; see its pod with: %s", problem, outcome.Command("oc -n %s-operator get pods", o.Namespace()))
	if o.Component == staticpods.Etcd && o.firstNew == 0 && o.part.Guard == nil {
		cause = outcome.Hintf("%s\nthe operator makes no revision while fewer than three members are healthy", cause)
	}
	for _, n := range o.operator.Status.NodeStatuses {
		if o.Nodes.IsSilent(n.NodeName, 0) {
			cause = outcome.Hintf("%s\nalso, %s", cause, o.whySilent(ctx, n.NodeName))
		}
	}
	return outcome.Hintf("%s%s", cause, o.complaints())
}

func (o *rollout) whySilent(ctx context.Context, node string) outcome.Hint {
	silent := fmt.Sprintf("the kubelet on %s is not reporting", node)
	if i := slices.IndexFunc(o.Nodes.Outcome.PendingCSRs, func(c settle.CSR) bool { return c.Node == node && c.Kind == "client" && c.Mismatch == "" }); i >= 0 {
		return outcome.Hintf("%s: its certificate request %s awaits approval; --approve-csrs approves it", silent, o.Nodes.Outcome.PendingCSRs[i].Name)
	}
	m := o.master(node)
	if m == nil {
		return outcome.Hintf("%s, and that master is not part of the run; replace the machine, or if it is gone for good: %s", silent, outcome.Command("oc delete node %s", node))
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if err := m.Kubelet.Active(ctx); err != nil {
		return outcome.Hintf("%s: %v", silent, err)
	}
	if m.APIAddress != "" {
		// Any answer of an API server shows that the address can be reached.
		if err := settle.Ready(ctx, o.API.Shared(m)); err != nil && !kube.CredentialsRejected(err) && !errors.As(err, new(*kube.StatusError)) {
			return outcome.Hintf("%s: the API's shared address %s does not answer from there, so check keepalived and haproxy, or the load balancer", silent, m.APIAddress)
		}
	}
	return outcome.Hintf("%s; read its log on that master: %s", silent, outcome.Command("sudo journalctl -u kubelet"))
}

func (o *rollout) whyNotInstalled(ctx context.Context, api *kube.Client, n ocp.NodeStatus) outcome.Hint {
	if n.LastFailedRevision == n.TargetRevision {
		return outcome.Hintf("revision %d failed on %s (%s): %.400s", n.TargetRevision, n.NodeName, n.LastFailedReason, strings.Join(n.LastFailedRevisionErrors, "; "))
	}
	var installer corev1.Pod
	name := fmt.Sprintf("installer-%d-%s", n.TargetRevision, n.NodeName)
	if api.Get(ctx, "/api/v1/namespaces/"+o.Namespace()+"/pods/"+url.PathEscape(name), &installer) == nil && installer.Status.Phase != corev1.PodSucceeded {
		return outcome.Hintf("the installer on %s is %s; it needs the pod network, so see: %s", n.NodeName, installer.Status.Phase, outcome.Command("oc -n %s describe pod %s", o.Namespace(), name))
	}
	err := fmt.Errorf("%s on %s is not ready at revision %d%s", o.Component, n.NodeName, n.TargetRevision, o.complaints())
	if m := o.master(n.NodeName); m != nil && m.Pods[o.Component].Name != "" {
		err = service.WithLogTail(ctx, m.Kubelet, m.Pods[o.Component], err)
	}
	return outcome.Hintf("%v", err)
}

// complaints are the problems in the operator's own status. Some may be old ones from the snapshot.
func (o *rollout) complaints() string {
	var text strings.Builder
	for _, c := range o.operator.Status.Conditions {
		if strings.HasSuffix(c.Type, "Degraded") && c.Status == "True" {
			line, _, _ := strings.Cut(c.Message, "\n")
			fmt.Fprintf(&text, "\nthe operator says %s: %.200s", c.Type, line)
		}
	}
	return text.String()
}

// master returns nil for a node that is not part of the run.
func (o *rollout) master(node string) *cluster.Master {
	if i := slices.IndexFunc(o.Hosts, func(h runs.Host) bool { return h.Name == node }); i >= 0 {
		return o.Hosts[i].Master
	}
	return nil
}
