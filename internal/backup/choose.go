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
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

// OfCluster keeps the backups of the one cluster that has a name, or whose ID starts with it. It keeps all if that is "".
func OfCluster(entries []Entry, name string) ([]Entry, error) {
	chosen := where(entries, func(e Entry) bool { return e.isOf(name) })
	if matches := len(byCluster(chosen)); name != "" && matches != 1 {
		return nil, outcome.New(outcome.Refused, "--cluster %s matches %d of the store's clusters", name, matches).Hint("the store's clusters are: %s", describeClusters(entries))
	}
	return chosen, nil
}

func (e Entry) isOf(cluster string) bool {
	return strings.HasPrefix(e.ClusterID(), cluster) || e.CurrentName == cluster
}

// WithLabel keeps the backups that have a label, or all of them if that is "".
func WithLabel(entries []Entry, label string) ([]Entry, error) {
	chosen := where(entries, func(e Entry) bool { return label == "" || e.Label == label })
	if len(chosen) > 0 || label == "" {
		return chosen, nil
	}
	var labels []string
	for _, e := range bestVouched(entries) {
		if e.Label != "" && !slices.Contains(labels, e.Label) {
			labels = append(labels, e.Label)
		}
	}
	return nil, outcome.New(outcome.Refused, "no backup there has the label %s", label).Hint("the labels are: %s", cmp.Or(strings.Join(labels, ", "), "none"))
}

// byCluster groups backups by cluster. It keeps the order of the clusters, and of the backups in each.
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

// describeClusters includes a member's address, since the masters of a copy often have the original's names.
func describeClusters(entries []Entry) string {
	var described []string
	for _, group := range byCluster(entries) {
		e := group[0]
		source := "taken from " + e.Etcd.Member
		for _, member := range e.Etcd.Members {
			if member.Name == e.Etcd.Member && len(member.PeerURLs) > 0 {
				source += " at " + cluster.HostPort(member.PeerURLs[0])
			}
		}
		if e.IsCopy() {
			source = fmt.Sprintf("a copy of %.8s, %s", e.Cluster.UID, source)
		}
		if e.CurrentName != "" {
			source = e.CurrentName + ", " + source
		}
		if best := bestVouched(group)[0]; best.Signature.State != bestVouched(entries)[0].Signature.State {
			source += "; " + string(best.Signature.State)
		}
		described = append(described, fmt.Sprintf("%s (%s)", e.ClusterID(), source))
	}
	return cmp.Or(strings.Join(described, ", "), "none")
}

// choices returns the backups that may be chosen automatically, the best first. One that is dated in the future may be
// of any age, and so comes after all others. An unsigned one is no choice beside a signed one.
func choices(entries []Entry) []Entry {
	var dated, future []Entry
	anySigned := slices.ContainsFunc(entries, Entry.claimsSignature)
	for _, e := range entries {
		switch {
		case len(e.Suspect) > 0, anySigned && !e.claimsSignature():
		case e.Future:
			future = append(future, e)
		default:
			dated = append(dated, e)
		}
	}
	return append(dated, future...)
}

// newest picks the backup to use when the operator names a store.
func newest(entries []Entry, in store.Path, report progress.Reporter) (Entry, error) {
	if len(entries) == 0 {
		return Entry{}, outcome.New(outcome.Refused, "%s holds no backup", in.Label()).Hint("for a snapshot that another tool made, name the file itself")
	}
	list := outcome.Hintf("see them all with: %s", outcome.Command("etcd-restore list %s", shell.Quote(in.String())))
	candidates := choices(entries)
	if len(candidates) == 0 {
		kind := "backup"
		if slices.ContainsFunc(entries, func(e Entry) bool { return len(e.Suspect) == 0 }) {
			kind = "signed backup"
		}
		return Entry{}, outcome.New(outcome.Refused, "every %s in %s is suspect (may lack data), so none is chosen automatically", kind, in.Label()).Hint("name a backup yourself; %s", list)
	}
	chosen := candidates[0]
	if slices.ContainsFunc(entries, func(e Entry) bool { return !e.goesWith(chosen) }) {
		return Entry{}, outcome.New(outcome.Refused, "%s holds backups of more than one cluster: %s", in.Label(), describeClusters(entries)).
			Hint("choose one with --cluster ID, or name a backup; %s", list)
	}
	newer := entries[:slices.IndexFunc(entries, func(e Entry) bool { return e.Manifest == chosen.Manifest })]
	if suspect := slices.DeleteFunc(slices.Clone(newer), func(e Entry) bool { return len(e.Suspect) == 0 }); len(suspect) > 0 {
		report.Warn("skipping %d newer suspect backup(s), which may lack data; the newest is suspect because %s", len(suspect), suspect[0].Suspect[0])
	}
	if unsigned := where(newer, func(e Entry) bool { return len(e.Suspect) == 0 && !e.claimsSignature() }); len(unsigned) > 0 && chosen.claimsSignature() {
		report.Warn("skipping %d newer unsigned backup(s), such as %s: nothing vouches for them", len(unsigned), unsigned[0].ID)
	}
	if future := where(newer, func(e Entry) bool { return e.Future && len(e.Suspect) == 0 }); len(future) > 0 {
		report.Warn("skipping %d backup(s) dated in the future; if this machine's clock is slow, the newest is %s", len(future), future[0].path.Label())
	}
	if chosen.Future {
		report.Warn("%s is dated in the future, so it may not be the newest; check the clocks, or name a backup yourself", chosen.ID)
	}
	return chosen, nil
}

// CheckAge refuses unless every cluster among the entries has a good backup that is young enough.
func CheckAge(entries []Entry, trust signature.Trust, limit time.Duration, now time.Time) error {
	var stale []string
	for _, group := range byCluster(entries) {
		anySigned := slices.ContainsFunc(group, Entry.claimsSignature)
		dependable := func(e Entry) bool {
			return e.Dependable() && !e.Future && trust.Admit(e.Signature) == nil && (e.claimsSignature() || !anySigned)
		}
		if slices.ContainsFunc(entries, func(e Entry) bool {
			return dependable(e) && now.Sub(e.Created) <= limit && (e.ClusterID() == group[0].ClusterID() || group[0].goesWith(e))
		}) {
			continue
		}
		problem := "has no good backup"
		if i := slices.IndexFunc(group, dependable); i >= 0 {
			problem = fmt.Sprintf("had its newest good backup %s ago, which is over the limit of %s", now.Sub(group[i].Created).Round(time.Second), limit)
		}
		stale = append(stale, fmt.Sprintf("the cluster %s %s", group[0].ClusterLabel(), problem))
	}
	if len(entries) == 0 {
		stale = []string{"the store holds no backup"}
	}
	if len(stale) > 0 {
		return outcome.New(outcome.Refused, "%s", strings.Join(stale, "\n")).Hint("read the output of the scheduled backups; to check only one cluster, add --cluster ID")
	}
	return nil
}
