package settle

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/runs"
)

// Leaders are the leader election Leases of the controller managers and schedulers.
type Leaders []cluster.Lease

// LeadersOf lists each lease of the hosts once.
func LeadersOf(hosts []runs.Host) (leaders Leaders) {
	for _, h := range hosts {
		for _, lease := range h.LeaderLeases {
			if !slices.Contains(leaders, lease) {
				leaders = append(leaders, lease)
			}
		}
	}
	return leaders
}

func pathOf(lease cluster.Lease) string {
	return leasesPath(lease.Namespace) + "/" + url.PathEscape(lease.Name)
}

// Release frees the restored Leases, whose holders are proven stopped, so that new leaders need not wait for them to expire.
func (l Leaders) Release(ctx context.Context, api *kube.Client) error {
	for _, lease := range l {
		if err := patchIfThere(ctx, api, pathOf(lease), SpecPatch("holderIdentity", "")); err != nil {
			return err
		}
	}
	return nil
}

// CheckTaken fails unless each lease has been taken since a revision.
func (l Leaders) CheckTaken(ctx context.Context, api *kube.Client, since int64) error {
	for _, wanted := range l {
		var lease coordinationv1.Lease
		switch err := api.Get(ctx, pathOf(wanted), &lease); {
		case kube.HasStatus(err, http.StatusNotFound) && wanted.Optional:
		case err != nil:
			return fmt.Errorf("%s: %w", pathOf(wanted), err)
		case !isRenewed(lease, since):
			return fmt.Errorf("no %s has become the leader", lease.Name)
		}
	}
	return nil
}

func isRenewed(lease coordinationv1.Lease, since int64) bool {
	return WrittenAfter(lease.ObjectMeta, since) && lease.Spec.HolderIdentity != nil && *lease.Spec.HolderIdentity != ""
}

func patchIfThere(ctx context.Context, api *kube.Client, path string, patch any) error {
	if err := api.Patch(ctx, path, patch); err != nil && !kube.HasStatus(err, http.StatusNotFound) {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}
