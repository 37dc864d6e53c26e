package settle

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/shell"
)

// Webhooks are those of the restored data that fail closed, and can refuse what a run writes.
type Webhooks []kube.Webhook

func setPolicy(hook kube.Webhook, policy admissionv1.FailurePolicyType) outcome.Hint {
	name, _ := json.Marshal(hook.Name) // A string always encodes.
	return outcome.Command("kubectl patch %s", shell.Quote(hook.Type, hook.Configuration, "-p", fmt.Sprintf(`{"webhooks":[{"name":%s,"failurePolicy":"%s"}]}`, name, policy)))
}

func (w Webhooks) causeOf(err error) (kube.Webhook, bool) {
	name := kube.DownWebhook(err)
	if i := slices.IndexFunc(w, func(hook kube.Webhook) bool { return hook.Name == name }); i >= 0 {
		return w[i], true
	}
	return kube.Webhook{}, false
}

// Explain adds the way out to an error that one of the webhooks has caused.
func (w Webhooks) Explain(err error) error {
	hook, isDown := w.causeOf(err)
	if !isDown {
		return err
	}
	return fmt.Errorf("%w\nthe controllers and the kubelets need such writes too; start the webhook's server, or let writes through while it is down: %w", err, setPolicy(hook, admissionv1.Ignore))
}

// Announcer returns a function for API.Failed. It gives the way out at a webhook's first refusal, since the run may wait minutes for it.
func (w Webhooks) Announcer(report progress.Reporter) func(error) {
	var announced sync.Map
	return func(err error) {
		if hook, isDown := w.causeOf(err); isDown {
			if _, again := announced.LoadOrStore(hook.Name, true); !again {
				report.Note("The webhook %s is down, so the API refuses writes. Its pod may need a minute to start. If it does not, let writes through from another terminal: %s",
					hook.Name, setPolicy(hook, admissionv1.Ignore))
			}
		}
	}
}

// LeftOpen returns the command that makes each webhook fail closed again, if it no longer does. One that cannot be read is left out.
func (w Webhooks) LeftOpen(ctx context.Context, api *kube.Client) (reminders []outcome.Hint) {
	for _, hook := range w {
		// A mutating webhook has the same two fields.
		var now admissionv1.ValidatingWebhookConfiguration
		resource, _, _ := strings.Cut(hook.Type, ".")
		if api.Get(ctx, "/apis/admissionregistration.k8s.io/v1/"+resource+"/"+url.PathEscape(hook.Configuration), &now) != nil {
			continue
		}
		if slices.ContainsFunc(now.Webhooks, func(h admissionv1.ValidatingWebhook) bool {
			return h.Name == hook.Name && h.FailurePolicy != nil && *h.FailurePolicy == admissionv1.Ignore
		}) {
			reminders = append(reminders, outcome.Hintf("the webhook %s now lets writes through while it is down; once its server runs, undo that with: %s", hook.Name, setPolicy(hook, admissionv1.Fail)))
		}
	}
	return reminders
}
