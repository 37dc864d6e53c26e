package defrag

import (
	"context"
	"errors"
	"slices"

	"github.com/dustin/go-humanize"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

func (j *Job) seeDoctor() outcome.Hint { return outcome.Hintf("see what is wrong: %s", j.Doctor) }

var asRoot = outcome.Hint{Text: "add --endpoints, with the --user or the --cert of a user that has etcd's root role"}

func refusesUs(err error) bool {
	return etcd.NeedsLogin(err) || errors.Is(err, rpctypes.ErrPermissionDenied)
}

// silent reports a member that does not give its status.
func (j *Job) silent(f *checks.Findings, name string, err error) {
	hint := j.seeDoctor()
	if refusesUs(err) {
		hint = asRoot
	}
	f.Fault(checks.Endpoint, name, hint, "%v", err)
}

// health requires every voting member to be up to date, since the cluster is about to do without one of them. None of it can be waived.
func (j *Job) health() (f checks.Findings) {
	for _, m := range j.voters() {
		switch {
		case m.err != nil && !refusesUs(m.err) && len(j.alarms()) > 0 && len(j.facts.Masters) > 0 && len(j.voters()) > 2:
			// doctor would lead back here, and a member cannot be replaced while nothing can be written.
			remove := j.facts.Command("replace-member", m.name, "--remove-only", "--waive", checks.Alarm)
			f.Fault(checks.Endpoint, m.name, outcome.Hintf("start this member; %s\nif it is lost, remove it now, and bring it back once the alarm is cleared: %s", j.seeDoctor(), remove), "%v", m.err)
		case m.err != nil:
			j.silent(&f, m.name, m.err)
		case m.status.Corrupt:
			f.Fault(checks.Alarm, m.name, j.seeDoctor(), "the cluster has a CORRUPT alarm, and a damaged database must be replaced, not rewritten")
		case !m.status.Quorum:
			f.Fault(checks.Quorum, m.name, j.seeDoctor(), "this member has no leader, or has not caught up with it")
		case !j.hasMembers(m.status.Members):
			f.Fault(checks.Member, m.name, j.seeDoctor(), "this member's list of members differs from the one that the plan was made from")
		}
	}
	return unwaivable(f)
}

func unwaivable(f checks.Findings) checks.Findings {
	for i := range f {
		f[i].Waivable = false
	}
	return f
}

func (j *Job) hasMembers(list []snapshot.Member) bool {
	return len(list) == len(j.members) && !slices.ContainsFunc(j.members, func(m *member) bool {
		return !slices.ContainsFunc(list, func(entry snapshot.Member) bool { return entry.ID == m.id && entry.Learner == m.learner })
	})
}

// checkRoot asks through each member, since each master has a certificate of its own.
func (j *Job) checkRoot(ctx context.Context) (f checks.Findings) {
	for _, m := range j.voters() {
		if isRoot, err := m.endpoint.IsRoot(ctx); err != nil {
			j.silent(&f, m.name, err)
		} else if !isRoot {
			f.Fault(checks.Member, m.name, asRoot, "etcd's authentication is on, and only its root role may defragment a member")
		}
	}
	return f
}

// checkPlan judges a healthy cluster.
func (j *Job) checkPlan() (f checks.Findings) {
	hasWork := false
	for _, m := range j.members {
		if m.learner {
			f.Warn(checks.Member, m.name, "this member is a learner, and etcd does not defragment learners")
		}
		if j.action(m) != Skip {
			hasWork = true
			f = append(f, checkMember(m, j.Compact)...)
		}
		if len(j.alarms()) > 0 && m.err == nil {
			f = append(f, j.checkAlarmCanBeCleared(m)...)
		}
	}
	switch voters := len(j.voters()); {
	case hasWork && voters == 1:
		f.Warn(checks.Quorum, "", "this is the only voting member, so every read and write waits while it is defragmented")
	case hasWork && voters == 2:
		f.Warn(checks.Quorum, "", "the cluster has only two voting members, so expect requests to wait while either is defragmented")
	}
	return f
}

// checkMember judges whether one member can be defragmented. Before a compaction, the size in use is only an upper limit.
func checkMember(m *member, beforeCompaction bool) (f checks.Findings) {
	if versionIn(m.status.Version, "3.5.0", "3.5.6") {
		f.Fault(checks.EtcdVersion, m.name, outcome.Hintf("upgrade etcd to 3.5.6 or later; or take a backup first"),
			"if etcd %s crashes while it is defragmented, it can apply writes twice, and its data then differs from the other members'", m.status.Version)
	}
	needed := checks.SpaceToDefragment(m.status.InUse)
	crashesOnFullDisk := versionIn(m.status.Version, "3.0.0", "3.4.35") || versionIn(m.status.Version, "3.5.0", "3.5.17")
	const unknown = "the free disk space of this member is not known"
	look := outcome.Hintf("check that its data directory has %s free, or give --node, which checks that", size(needed))
	switch {
	case m.diskFree == nil && crashesOnFullDisk:
		f.Fault(checks.DiskSpace, m.name, look, "%s, and etcd %s crashes if the disk fills while it is defragmented", unknown, m.status.Version)
	case m.diskFree == nil:
		f.Advise(checks.DiskSpace, m.name, look, unknown)
	case *m.diskFree >= needed:
	case beforeCompaction && *m.diskFree >= checks.SpaceToDefragment(0):
		f.Warn(checks.DiskSpace, m.name, "%s has %s free and needs up to %s; the command stops after the compaction unless that shrinks the data enough", m.host.DataDir, size(*m.diskFree), size(needed))
	default:
		f.Fault(checks.DiskSpace, m.name, outcome.Hintf("free some disk space there"), "%s has %s free, and needs %s for a second copy of the database", m.host.DataDir, size(*m.diskFree), size(needed))
	}
	return f
}

// versionIn reports whether from <= text < before.
func versionIn(text, from, before string) bool {
	v, err := version.ParseGeneric(text)
	return err == nil && v.AtLeast(version.MustParseGeneric(from)) && v.LessThan(version.MustParseGeneric(before))
}

// checkAlarmCanBeCleared refuses what is known to end with the alarm still on. What a compaction frees is not known beforehand.
func (j *Job) checkAlarmCanBeCleared(m *member) (f checks.Findings) {
	switch {
	case m.quota == 0 || m.learner:
		return j.checkQuota(m)
	case !j.Compact && !m.fits(m.status.InUse):
		f.Fault(checks.Quota, m.name, outcome.Hintf("drop the old revisions too: %s", j.Compacting),
			"%s of the database are in use, and the quota is %s, so defragmenting alone would not let etcd take writes again", size(m.status.InUse), size(m.quota))
	}
	return unwaivable(f)
}

// checkQuota requires space under a member's own quota. Any member that lacks it would raise the alarm again, even a learner.
// Only a quota that is unknown can be waived.
func (j *Job) checkQuota(m *member) (f checks.Findings) {
	hint := outcome.Hintf("see what fills the database: %s\ndelete what is not needed, or raise etcd's --quota-backend-bytes; then: %s", j.Doctor, j.Compacting)
	switch {
	case m.fits(m.status.Size):
		return nil
	case m.quota == 0:
		f.Fault(checks.Quota, m.name, outcome.Hintf("give --node, which reads the quota from etcd's settings"),
			"this member reports its quota neither in its status nor at /metrics, so it is not known whether the alarm can be cleared")
		return f
	case m.learner:
		hint = outcome.Hintf("promote this learner or remove it; then: %s", j.Same)
	case !j.Compact:
		hint = outcome.Hintf("drop the old revisions too: %s", j.Compacting)
	}
	f.Fault(checks.Quota, m.name, hint, "the database is %s, which leaves too little space under the quota of %s", size(m.status.Size), size(m.quota))
	return unwaivable(f)
}
