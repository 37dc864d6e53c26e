package backup

import (
	"context"
	"fmt"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
)

// Omission is what a backup lacks because the API servers keep it in another etcd.
type Omission struct {
	OtherEtcd kube.OtherEtcd `json:"otherEtcd,omitempty"`
	// Incomplete is true if more than Events are missing, and the operator has not said that those are backed up separately.
	Incomplete bool `json:"incomplete,omitempty"`
}

// findOmission reads the API servers' manifests, or their mirror pods if no manifest was read.
func findOmission(ctx context.Context, facts *cluster.Facts, member source, waive []string) (Omission, error) {
	types, known := facts.OtherEtcd()
	var err error
	if prefix := member.Status.Prefix; !known && prefix != "" {
		var servers kube.APIServers
		err = member.ReadPrefixes(ctx, []string{prefix.Key(kube.APIServerPods)}, func(key string, value []byte) { servers.Add(prefix, key, value) })
		if err != nil {
			err = fmt.Errorf("cannot tell whether the API servers keep some types in another etcd: %w", err)
		}
		types = servers.OtherEtcd
	}
	return Omission{OtherEtcd: types, Incomplete: len(types.Lasting()) > 0 && !slices.Contains(waive, checks.OtherEtcd)}, err
}

func (p *Prepared) noteOmission(ctx context.Context) {
	var err error
	if p.Omission, err = findOmission(ctx, p.facts, p.sources[0], p.options.Waive); err != nil {
		p.report.Warn("%v", err)
	}
	if p.OtherEtcd.HasEvents() {
		p.report.Note("Events are in another etcd (--etcd-servers-overrides), so they are not backed up, and a restore leaves them as they are")
	}
	if types := p.OtherEtcd.Lasting(); len(types) > 0 && !p.Incomplete {
		p.report.Warn("%s are in another etcd (--etcd-servers-overrides), and are not in this backup", types)
	}
}

// Failure is the error of an incomplete backup, or nil.
func (o Omission) Failure() error {
	if !o.Incomplete {
		return nil
	}
	return outcome.New(outcome.Failed, "the backup is incomplete: it lacks %s, which are in another etcd (--etcd-servers-overrides)", o.OtherEtcd.Lasting()).
		Hint("back up the other etcd too, by giving its members with --endpoints and another store with --to; then add --waive %s to this command", checks.OtherEtcd)
}

// Dependable is true of a good backup that is also complete. Only such a backup counts as a success, or lets retention
// delete good ones.
func (e Entry) Dependable() bool { return e.Good() && !e.Incomplete }

// otherEtcd lists the types in another etcd, even if the manifest does not record them or they changed after a replay's base.
func (b *Backup) otherEtcd() kube.OtherEtcd {
	return b.manifestOrEmpty().OtherEtcd.With(b.Summary.APIServers.OtherEtcd)
}
