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
	return checkCluster(ctx, client, backedUp, j.target(j.items[len(j.items)-1].ID).Namespace)
}

// checkCluster takes a namespace that the credentials may read.
func checkCluster(ctx context.Context, client *kube.Client, backedUp kube.Identity, namespace string) error {
	a, err := newAPI(client)
	if err != nil {
		return err
	}
	live, err := a.identity(withoutClientLog(ctx), namespace)
	if err != nil {
		return a.failure(ctx, err)
	}
	if live.Same(backedUp) {
		return nil
	}
	return outcome.New(outcome.Refused, "the backup is of the cluster %s, but the API server at %s belongs to %s", backedUp, client.Server(), live).
		Hint("check the backup and the credentials; to continue anyway, add --waive %s", checks.SameCluster).
		Hint("the PVs would refer to the same disks, so first make sure that the other cluster no longer uses them")
}

// identity reads the cluster's UID. Credentials for one namespace cannot, but they can read the CA in that namespace.
func (a *api) identity(ctx context.Context, namespace string) (kube.Identity, error) {
	system, err := a.read(ctx, coreResource(objects.Namespaces), "", "kube-system")
	if system != nil {
		return kube.Identity{UID: string(system.GetUID())}, nil
	}
	if !kube.HasStatus(err, http.StatusForbidden) {
		return kube.Identity{}, err
	}
	bundle, err := a.read(ctx, coreResource("configmaps"), namespace, "kube-root-ca.crt")
	if errors.Is(err, errNoAnswer) {
		return kube.Identity{}, err
	}
	if bundle == nil {
		return kube.Identity{}, nil
	}
	return kube.Identity{CAFingerprint: kube.Fingerprint([]byte(objects.Text(bundle.Object, "data", "ca.crt")))}, nil
}
