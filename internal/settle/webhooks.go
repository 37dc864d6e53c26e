package settle

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/shell"
)

// SkipWebhook is the command that lets writes through while a webhook is down.
func SkipWebhook(hook kube.Webhook) outcome.Hint {
	name, _ := json.Marshal(hook.Name) // A string always encodes.
	return outcome.Command("kubectl patch %s", shell.Quote(hook.Type, hook.Configuration, "-p", fmt.Sprintf(`{"webhooks":[{"name":%s,"failurePolicy":"Ignore"}]}`, name)))
}

// ExplainWebhook adds the way out to an error that one of the webhooks has caused.
func ExplainWebhook(err error, webhooks []kube.Webhook) error {
	name := kube.DownWebhook(err)
	i := slices.IndexFunc(webhooks, func(hook kube.Webhook) bool { return hook.Name == name })
	if i < 0 {
		return err
	}
	return fmt.Errorf("%w\nthe controllers and the kubelets need such writes too; start the webhook's server, or let writes through while it is down, and set failurePolicy back to Fail afterwards: %w",
		err, SkipWebhook(webhooks[i]))
}
