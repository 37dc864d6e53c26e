package restore

import (
	"context"
	"errors"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

var errNothingKept = errors.New("no master has usable data from before the run")

// keptSnapshot turns the data that a run set aside into one snapshot with every acknowledged write. from, if given, names the master to take.
func (j *Job) keptSnapshot(ctx context.Context, keeper *journal, from string) (file *snapshot.File, master string, err error) {
	r := j.newRun(*keeper)
	s := salvage{Job: j, check: checks.KeptData, noun: "kept data", masters: withEtcd(r.masters()), runs: r.keepers()}
	if err := s.run(ctx, from); err != nil {
		return nil, "", err
	}
	checkNoWriteLost(keeper.spec, s.usable, s.others, &j.findings)
	if s.file == nil {
		return nil, "", errNothingKept
	}
	return s.file, s.usable[0].name, nil
}

// keepers lists the runs that may hold the data from before this one, earliest first. A restore over an
// unfinished run sets aside that run's staged data; the cluster's own is in what that run kept.
func (r *run) keepers() []string {
	ids := []string{r.ID}
	for later := &r.journal; later.spec.Source.KeptBy != later.spec.Supersedes; {
		earlier := find(r.journals, later.spec.Supersedes)
		if earlier == nil || earlier.Number >= later.Number || earlier.Began(phaseAPI) || earlier.Kind == kindReplace {
			break
		}
		ids, later = slices.Insert(ids, 0, earlier.ID), earlier
	}
	return ids
}
