package backup

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
)

// checkPrefix refuses a prefix that was asked for and is not in the data. If none was asked for, it says which of several is read.
func (b *Backup) checkPrefix(report progress.Reporter) error {
	switch space, wanted := b.Summary.Keyspace, b.options.Prefix; {
	case b.File == nil:
	case wanted != "" && wanted != space.Prefix:
		return outcome.New(outcome.Usage, "the backup holds no Kubernetes data under %s", wanted).
			Hint("leave --etcd-prefix off, or name a prefix that has such data; the backup has: %s", cmp.Or(kube.JoinPrefixes(space.All()), "none"))
	case wanted == "" && len(space.Others) > 0:
		report.Warn("the backup holds several Kubernetes clusters, and the one under %s is read; --etcd-prefix chooses another: %s", space.Prefix, kube.JoinPrefixes(space.Others))
	}
	return nil
}

// learnIdentities completes the manifests that were written when only the usual prefixes were read. Such a manifest has no UID,
// so it takes that of the next backup of the same etcd. entries are newest first.
func learnIdentities(entries []Entry) {
	next := map[string]*Manifest{}
	for _, e := range entries {
		later := next[e.Etcd.ClusterID]
		switch {
		case e.Prefixes != nil:
			next[e.Etcd.ClusterID] = e.Manifest
		case e.Cluster.UID != "" || later == nil || later.Cluster.UID == "" || slices.Contains(kube.UsualPrefixes(), later.prefix()):
		default:
			if verdict, _ := compareCAs(e.Manifest, later); verdict != otherCA {
				e.Cluster.UID = later.Cluster.UID
				e.Lasting = nil // That count included Events.
			}
		}
	}
}

// lostPrefix says which cluster an earlier backup of the same etcd had, and a new one lacks. A small cluster's loss would not show in the counts.
func lostPrefix(taken, before *Manifest) (reason string) {
	for _, prefix := range before.Prefixes {
		if len(taken.Prefixes) > 0 && !slices.Contains(taken.Prefixes, prefix) {
			return fmt.Sprintf("the backup has no Kubernetes data under %s, and the last good backup had", prefix)
		}
	}
	return ""
}
