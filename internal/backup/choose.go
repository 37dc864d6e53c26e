package backup

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/internal/store"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// ClusterID is what retention and --cluster go by. A restore changes etcd's own ID, so that serves only for an etcd without Kubernetes.
func (m *Manifest) ClusterID() string {
	return cmp.Or(m.Cluster.UID, m.Cluster.CAFingerprint, m.Etcd.ClusterID)
}

// OfCluster keeps the backups of the one cluster whose ID starts with prefix, or all of them if that is "".
func OfCluster(entries []Entry, prefix string) ([]Entry, error) {
	chosen := slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return !strings.HasPrefix(e.ClusterID(), prefix) })
	if matches := len(byCluster(chosen)); prefix != "" && matches != 1 {
		return nil, outcome.New(outcome.Refused, "--cluster %s matches %d of the store's clusters", prefix, matches).Hint("they are: %s", describeClusters(entries))
	}
	return chosen, nil
}

// byCluster keeps the order, both of the clusters and within each.
func byCluster(entries []Entry) [][]Entry {
	var groups [][]Entry
	for _, e := range entries {
		if i := slices.IndexFunc(groups, func(group []Entry) bool { return group[0].ClusterID() == e.ClusterID() }); i >= 0 {
			groups[i] = append(groups[i], e)
		} else {
			groups = append(groups, []Entry{e})
		}
	}
	return groups
}

func describeClusters(entries []Entry) string {
	var described []string
	for _, group := range byCluster(entries) {
		described = append(described, fmt.Sprintf("%s (taken from %s)", group[0].ClusterID(), group[0].Etcd.Member))
	}
	return cmp.Or(strings.Join(described, ", "), "none")
}

// newest picks the backup that a store stands for.
func newest(entries []Entry, in store.Path, report progress.Reporter) (Entry, error) {
	if len(entries) == 0 {
		return Entry{}, outcome.New(outcome.Refused, "%s holds no backup", in.Label()).Hint("for a snapshot that another tool made, name the file itself")
	}
	list := "see them all with: etcd-restore list " + shell.Quote(in.String())
	skipped := slices.IndexFunc(entries, func(e Entry) bool { return len(e.Suspect) == 0 })
	if skipped < 0 {
		return Entry{}, outcome.New(outcome.Refused, "every backup in %s is suspect, so none is chosen unasked", in.Label()).Hint("name one yourself; %s", list)
	}
	chosen := entries[skipped]
	if slices.ContainsFunc(entries, func(e Entry) bool { return !e.goesWith(chosen) }) {
		return Entry{}, outcome.New(outcome.Refused, "%s holds backups of more than one cluster: %s", in.Label(), describeClusters(entries)).
			Hint("choose one with --cluster ID, or name a backup; %s", list)
	}
	if skipped > 0 {
		report.Warn("passing over %d newer suspect backup(s); the newest is suspect because %s", skipped, entries[0].Suspect[0])
	}
	if chosen.Created.After(time.Now().Add(clockSlack)) {
		report.Warn("%s is dated in the future, so it may not be the newest; check the clocks, or name a backup yourself", chosen.ID)
	}
	return chosen, nil
}

// goesWith is more lenient to a suspect backup, which may be of the same cluster emptied, and must not hide the good ones.
func (e Entry) goesWith(good Entry) bool {
	return sameCluster(e.Manifest, good.Manifest) || len(e.Suspect) > 0 && sameMachines(e.Manifest, good.Manifest)
}

// sameCluster also holds across a loss of all data, after which the same machines have a new UID.
func sameCluster(a, b *Manifest) bool {
	return a.Cluster.Same(b.Cluster) || a.Etcd.ClusterID == b.Etcd.ClusterID && a.Cluster == b.Cluster || a.Cluster.SameCA(b.Cluster) && sameMachines(a, b)
}

func sameMachines(a, b *Manifest) bool {
	return slices.ContainsFunc(a.Etcd.Members, func(ours snapshot.Member) bool {
		return slices.ContainsFunc(b.Etcd.Members, func(theirs snapshot.Member) bool { return cluster.SharePeerURL(ours, theirs) })
	})
}

// clockSlack is how far ahead of this machine's clock a backup's time may be and still be believed.
const clockSlack = time.Hour

// CheckAge refuses unless every cluster among the entries has a good backup that is young enough.
func CheckAge(entries []Entry, limit time.Duration, now time.Time) error {
	counts := func(e Entry) bool { return e.Good() && e.Created.Before(now.Add(clockSlack)) }
	var stale []string
	for _, group := range byCluster(entries) {
		if slices.ContainsFunc(entries, func(e Entry) bool {
			return counts(e) && now.Sub(e.Created) <= limit && (e.ClusterID() == group[0].ClusterID() || group[0].goesWith(e))
		}) {
			continue
		}
		problem := "has no good backup"
		if i := slices.IndexFunc(group, counts); i >= 0 {
			problem = fmt.Sprintf("had its newest good backup %s ago, which is over %s", now.Sub(group[i].Created).Round(time.Second), limit)
		}
		stale = append(stale, fmt.Sprintf("the cluster %.8s %s", group[0].ClusterID(), problem))
	}
	if len(entries) == 0 {
		stale = []string{"the store holds no backup"}
	}
	if len(stale) > 0 {
		return outcome.New(outcome.Refused, "%s", strings.Join(stale, "\n")).Hint("look at the schedule's log; --cluster ID checks one cluster only")
	}
	return nil
}
