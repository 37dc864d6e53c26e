package checks

import (
	"cmp"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
)

// NearQuota reports whether a database is large enough to warn of. A quota that is not positive is none, or unknown.
func NearQuota(size, quota int64) bool { return quota > 0 && size >= quota/100*80 }

// FitsQuota reports whether etcd would go on taking writes with a database of this size. quota must be positive.
// It leaves room, since the API servers and the controllers write a good deal as they start.
func FitsQuota(size, quota int64) bool { return size+min(quota/10, 32<<20) <= quota }

// SpaceToDefragment is the free disk space that a member needs: etcd writes a copy of the pages in use, and its WAL goes on growing.
func SpaceToDefragment(inUse int64) int64 { return inUse + inUse/10 + walSpace + headroom }

// IsFull reports whether the real cluster has a NOSPACE alarm, or a member that is near its quota.
func (e *Examination) IsFull() bool {
	return slices.ContainsFunc(e.Main(), func(m *cluster.Master) bool {
		return m.Status != nil && (NearQuota(m.Status.Size, quotaOf(m)) || len(m.Status.NoSpaceAlarms()) > 0)
	})
}

func quotaOf(m *cluster.Master) int64 { return cmp.Or(m.Status.Quota, m.Quota) }

// defragment is the one hint for a full database. It gives up the old revisions only if the free pages may not be enough.
func (d *diagnosis) defragment() outcome.Hint {
	command := "etcd-restore defrag"
	mustDelete := false
	for _, m := range d.Main() {
		if m.Status == nil {
			continue
		}
		if quotaOf(m) == 0 || m.Status.InUse == 0 || NearQuota(m.Status.InUse, quotaOf(m)) {
			command = "etcd-restore defrag --compact"
		}
		mustDelete = mustDelete || NearQuota(d.CurrentSize, quotaOf(m))
	}
	hint := outcome.Command("%s %s", command, d.EtcdFlags)
	if mustDelete {
		return outcome.Hintf("the current data fills most of the quota, so first delete what is not needed, or raise etcd's --quota-backend-bytes; then: %s", hint)
	}
	return outcome.Hintf("free the space, and clear any %s alarm: %s", etcd.NoSpace, hint)
}
