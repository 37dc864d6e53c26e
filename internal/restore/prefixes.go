package restore

import (
	"context"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
)

// checkSharedEtcd refuses to replace the data of other Kubernetes clusters in the same etcd, which a run neither stops nor settles.
func checkSharedEtcd(ctx context.Context, j *job.Job, data objects.Keyspace) {
	others := slices.Clone(data.Others)
	if i := slices.IndexFunc(j.Facts.Masters, (*cluster.Master).Serves); i >= 0 {
		m := j.Facts.Masters[i]
		// A member that cannot be read is a reason for a restore, and the backup's own list has to do then.
		live, _ := m.Etcd.Prefixes(ctx)
		for _, prefix := range live {
			if prefix != data.Prefix && prefix != m.Status.Prefix && !slices.Contains(others, prefix) {
				others = append(others, prefix)
			}
		}
	}
	if len(others) > 0 {
		j.Findings.Fault(checks.SharedEtcd, "", outcome.Hintf("use put-back for one cluster's objects; before you waive this check, stop the other clusters' API servers and controllers, if they have any"),
			"this etcd or the backup also holds Kubernetes data under %s, and a restore takes all keys back, not only those under %s", kube.JoinPrefixes(others), data.Prefix)
	}
}
