package putback

import (
	"context"
	"errors"
	"net/http"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
)

// CheckCluster refuses a cluster other than the backup's: a kubeconfig's current context is easily the wrong one.
func (j *Job) CheckCluster(ctx context.Context, client *kube.Client, backedUp kube.Identity) error {
	p := j.newPass(client, true)
	var live kube.Identity
	var system, bundle object
	_, err := p.api.read(ctx, &system, "api", "v1", "namespaces", "kube-system")
	if live.UID = string(system.GetUID()); kube.HasStatus(err, http.StatusForbidden) {
		// Credentials for one namespace can still see the CA there.
		namespace := j.target(j.items[len(j.items)-1].ID).Namespace
		if _, err = p.api.read(ctx, &bundle, "api", "v1", "namespaces", namespace, "configmaps", "kube-root-ca.crt"); !errors.Is(err, errNoAnswer) {
			live.CAFingerprint, err = kube.Fingerprint([]byte(objects.Text(bundle.Object, "data", "ca.crt"))), nil
		}
	}
	if err != nil {
		return p.lost(ctx, err)
	}
	if live.Same(backedUp) {
		return nil
	}
	return outcome.New(outcome.Refused, "the backup is of the cluster %s, and %s is %s", backedUp, client.Server(), live).
		Hint("check the backup and the credentials; to go on all the same, add --waive %s", checks.SameCluster).
		Hint("volumes would lead to the same disks, so be sure that the other cluster no longer uses them")
}
