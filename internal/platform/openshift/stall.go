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
	var cause string
	err := o.API.Retry(ctx, "the API", 10*time.Second, func(ctx context.Context, api *kube.Client) error {
		_, err := o.look(ctx, api)
		if err == nil {
			cause = o.cause(ctx, api)
		}
		return err
	})
	if err != nil {
		cause = fmt.Sprintf("the API does not answer correctly: %v", cmp.Or(errors.Unwrap(err), err))
		for _, m := range runs.WithData(o.Hosts) {
			if status, err := m.Etcd.Status(ctx); err != nil {
				cause += fmt.Sprintf("\non %s, %v", m.Name, err)
			} else if !status.Quorum {
				cause += fmt.Sprintf("\non %s, etcd has no quorum", m.Name)
			}
		}
	}
	return errors.New(strings.TrimSpace(fmt.Sprintf("the rollout has made no progress for %s, because %s\n%s", o.RolloutTimeout, cause, o.shown)))
}

// cause checks the kubelet first and the operator last, since an operator's status reports only the last symptom that it saw.
func (o *rollout) cause(ctx context.Context, api *kube.Client) string {
	behind := o.operator.Behind()
	switch {
	case len(behind) > 0 && o.Nodes.IsSilent(behind[0].NodeName, 0):
		return o.whySilent(ctx, behind[0].NodeName)
	case len(behind) > 0 && behind[0].TargetRevision != 0:
		return o.whyNotInstalled(ctx, api, behind[0])
	case o.firstNew != 0 && len(behind) == 0 && o.unjoined != nil:
		return o.unjoined.Error() + o.complaints()
	}
	cause := "the operator has made no revision with the new forceRedeploymentReason"
	if o.firstNew != 0 {
		cause = "the operator has not started an installer pod"
	}
	cause += fmt.Sprintf("; see its pod with: oc -n %s-operator get pods", o.Namespace())
	if o.Component == staticpods.Etcd && o.firstNew == 0 && o.part.Guard == nil {
		cause += "; the operator makes no revision while fewer than three members are healthy"
	}
	for _, n := range o.operator.Status.NodeStatuses {
		if o.Nodes.IsSilent(n.NodeName, 0) {
			cause += "\nalso, " + o.whySilent(ctx, n.NodeName)
		}
	}
	return cause + o.complaints()
}

func (o *rollout) whySilent(ctx context.Context, node string) string {
	silent := fmt.Sprintf("the kubelet on %s is not reporting", node)
	if i := slices.IndexFunc(o.Nodes.Outcome.PendingCSRs, func(c settle.CSR) bool { return c.Node == node && c.Kind == "client" && c.Mismatch == "" }); i >= 0 {
		return fmt.Sprintf("%s: its certificate request %s awaits approval; --approve-csrs approves it", silent, o.Nodes.Outcome.PendingCSRs[i].Name)
	}
	m := o.master(node)
	if m == nil {
		return fmt.Sprintf("%s, and that master is not part of the run; replace the machine, or if it is gone for good: oc delete node %s", silent, node)
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if err := m.Kubelet.Active(ctx); err != nil {
		return fmt.Sprintf("%s: %v", silent, err)
	}
	if m.APIAddress != "" {
		// Any answer of an API server shows that the address can be reached.
		if err := settle.Ready(ctx, o.API.Shared(m)); err != nil && !kube.LoginFailed(err) && !errors.As(err, new(*kube.StatusError)) {
			return fmt.Sprintf("%s: the API's shared address %s does not answer from there, so check keepalived and haproxy, or the load balancer", silent, m.APIAddress)
		}
	}
	return silent + "; read its log on that master: journalctl -u kubelet"
}

func (o *rollout) whyNotInstalled(ctx context.Context, api *kube.Client, n ocp.NodeStatus) string {
	if n.LastFailedRevision == n.TargetRevision {
		return fmt.Sprintf("revision %d failed on %s (%s): %.400s", n.TargetRevision, n.NodeName, n.LastFailedReason, strings.Join(n.LastFailedRevisionErrors, "; "))
	}
	var installer corev1.Pod
	name := fmt.Sprintf("installer-%d-%s", n.TargetRevision, n.NodeName)
	if api.Get(ctx, "/api/v1/namespaces/"+o.Namespace()+"/pods/"+url.PathEscape(name), &installer) == nil && installer.Status.Phase != corev1.PodSucceeded {
		return fmt.Sprintf("the installer on %s is %s; it needs the pod network, so see: oc -n %s describe pod %s", n.NodeName, installer.Status.Phase, o.Namespace(), name)
	}
	err := fmt.Errorf("%s on %s is not ready at revision %d%s", o.Component, n.NodeName, n.TargetRevision, o.complaints())
	if m := o.master(n.NodeName); m != nil && m.Pods[o.Component].Name != "" {
		err = service.WithLogTail(ctx, m.Kubelet, m.Pods[o.Component], err)
	}
	return err.Error()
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
