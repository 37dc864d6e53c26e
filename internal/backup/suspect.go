package backup

import (
	"fmt"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/kube"
)

// suspectWindow is how far before the last good backup to look for a larger one, so that a gradual loss is detected.
const suspectWindow = 7 * 24 * time.Hour

// compareWithEarlier says why a backup is suspect, compared with its cluster's good ones. This matters because
// scheduled backups continue after a disaster.
func compareWithEarlier(taken Entry, earlier []Entry) []string {
	good := slices.DeleteFunc(slices.Clone(earlier), func(before Entry) bool {
		// Without the masters' files, an emptied cluster can be recognised only by its machines.
		emptied := taken.Cluster == (kube.Identity{}) && before.Cluster.UID != "" && sameMachines(taken.Manifest, before.Manifest)
		// In an etcd that clusters share, the next cluster takes the place of one that is gone.
		displaced := before.Etcd.ClusterID == taken.Etcd.ClusterID && slices.Contains(before.Prefixes, taken.prefix()) && !slices.Contains(taken.Prefixes, before.prefix())
		return len(before.Suspect) > 0 || before.Future || !sameCluster(taken, before) && !emptied && !displaced
	})
	if len(good) == 0 {
		return suspectIfEmpty(taken)
	}
	last := good[0]
	if taken.isPlain() && (last.Cluster.UID != "" || last.prefix() != "") {
		return []string{lostKubernetes}
	}
	if now, then, unit := counts(taken.Manifest, last.Manifest); 2*now < then {
		return []string{fmt.Sprintf("the backup has %d %s, and the last good backup had %d", now, unit, then)}
	}
	if reason := lostPrefix(taken.Manifest, last.Manifest); reason != "" {
		return []string{reason}
	}
	if last.Cluster.UID != "" && taken.Cluster.UID != last.Cluster.UID {
		return []string{"the cluster's data was emptied since the last good backup"}
	}
	smallest := last
	for i, before := range good[1:] {
		// A loss that the operator has accepted stays accepted, even once the accepted backup is pruned.
		least, then, _ := counts(smallest.Manifest, before.Manifest)
		if len(good[i].Accepted) > 0 || 2*least < then || last.Created.Sub(before.Created) > suspectWindow {
			break
		}
		if then < least {
			smallest = before
		}
		if now, then, unit := counts(taken.Manifest, before.Manifest); 2*now < then {
			return []string{fmt.Sprintf("the backup has %d %s, and the good backup %s had %d", now, unit, before.ID, then)}
		}
	}
	return suspectIfEmpty(taken)
}

// lostKubernetes is a reason for suspicion that a drill looks for.
const lostKubernetes = "the backup holds no Kubernetes data, and the last good backup did"

// suspectIfEmpty needs no earlier backup: an empty etcd is more likely the wrong one, or a wiped one, than worth restoring.
func suspectIfEmpty(taken Entry) []string {
	if taken.isPlain() && taken.Etcd.Keys == 0 {
		return []string{"etcd holds no keys"}
	}
	return nil
}

// counts returns comparable counts: lasting objects if both manifests have that count, and otherwise keys.
func counts(a, b *Manifest) (ours, theirs int64, unit string) {
	if a.Lasting == nil || b.Lasting == nil {
		return a.Etcd.Keys, b.Etcd.Keys, "keys"
	}
	return a.Lasting.Count, b.Lasting.Count, b.lastingUnit()
}
