package defrag

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

// member is one entry of the member list, as it was last observed.
type member struct {
	name, id string
	learner  bool
	endpoint etcd.Endpoint
	// host is nil for a member that is reached only through etcd's API. diskFree is nil if it is unknown.
	host     *cluster.Master
	diskFree *int64

	// status is empty if err is set.
	status etcd.Status
	err    error
	quota  int64
}

func (m *member) role() string {
	switch {
	case m.learner:
		return "learner"
	case m.err != nil:
		return "unknown"
	case m.status.Leader:
		return "leader"
	}
	return "follower"
}

// fits reports whether the member is known to take writes with a database of this size.
func (m *member) fits(size int64) bool {
	return m.quota < 0 || m.quota > 0 && checks.FitsQuota(size, m.quota)
}

// inTurn puts the leader last.
func inTurn(members []*member) []*member {
	ordered := slices.Clone(members)
	if i := slices.IndexFunc(ordered, func(m *member) bool { return m.status.Leader }); i >= 0 {
		ordered = append(slices.Delete(ordered, i, i+1), members[i])
	}
	return ordered
}

func (j *Job) voters() []*member {
	return slices.DeleteFunc(slices.Clone(j.members), func(m *member) bool { return m.learner })
}

// alarms returns the NOSPACE alarms that any member knows of.
func (j *Job) alarms() (all []etcd.Alarm) {
	for _, m := range j.members {
		for _, alarm := range m.status.NoSpaceAlarms() {
			if !slices.Contains(all, alarm) {
				all = append(all, alarm)
			}
		}
	}
	return all
}

// find fills in the members: always the whole cluster, whichever of them the operator named.
func (j *Job) find(ctx context.Context) checks.Findings {
	f := j.survey(ctx)
	// The endpoints come first, since their credentials may have a role that the masters' certificates lack.
	answering := slices.DeleteFunc(j.askEndpoints(ctx, &f), func(m *cluster.Master) bool { return m.Status == nil })
	if len(j.Endpoints) == 0 {
		for _, group := range runs.Groups(j.facts.EtcdHosts(), j.facts.Runs) {
			answering = append(answering, slices.DeleteFunc(slices.Clone(group), func(m *cluster.Master) bool { return m.Status == nil })...)
		}
	}
	i := slices.IndexFunc(answering, (*cluster.Master).Serves)
	if i < 0 {
		j.explainSilence(&f)
		return f
	}
	first := answering[i]
	j.clusterID = first.Status.ClusterID
	for _, m := range slices.Concat(answering, j.facts.EtcdHosts()) {
		if m.Status != nil && m.Status.ClusterID != j.clusterID {
			f.Fault(checks.SplitBrain, m.Name, j.seeDoctor(), "etcd there belongs to the cluster %s, but at %s to the cluster %s", m.Status.ClusterID, first.Name, j.clusterID)
			return f
		}
	}
	advertised, err := first.Etcd.ClientURLs(ctx)
	if err != nil {
		f.Fault(checks.Endpoint, first.Name, j.seeDoctor(), "%v", err)
		return f
	}
	for _, entry := range first.Status.Members {
		m := &member{name: cluster.Label(entry), id: entry.ID, learner: entry.Learner, host: j.facts.MasterOf(entry)}
		if i := slices.IndexFunc(answering, func(a *cluster.Master) bool { return a.Status.ID == entry.ID }); i >= 0 {
			m.endpoint = answering[i].Etcd
		} else {
			m.endpoint = sameCredentials(first.Etcd, advertised[entry.ID])
		}
		j.members = append(j.members, m)
		if m.host != nil && m.host.LayoutErr == nil && m.host.DiskErr == nil && m.host.DataDir != "" {
			m.diskFree = &m.host.Disk.Free
		}
		if m.host == nil && !m.learner && len(j.Access.Addresses) > 0 {
			hint := outcome.Hintf("start this master, or give its SSH address with another --node\nif only its SSH is broken, use --endpoints or --local in place of --node; its disk space is then not checked")
			f.Fault(checks.AllMasters, m.name, hint, "%v", j.whyMissing(m))
		}
	}
	slices.SortFunc(j.members, func(a, b *member) int { return strings.Compare(a.name, b.name) })
	return f
}

// survey reads the machines, if any are named. With --local alone it reads only this one, since a schedule there has no SSH key.
func (j *Job) survey(ctx context.Context) (f checks.Findings) {
	access := j.Access
	switch {
	case len(access.Addresses) > 0:
	case !access.Local:
		return nil
	default:
		node, err := access.Connect(ctx, "")
		if err != nil {
			j.facts.Missing = []cluster.Absent{{Name: "this machine", Err: err}}
			f.Reach(j.facts)
			return f
		}
		access.Connected, access.Only = []cluster.Connected{{Node: node}}, true
	}
	j.facts = cluster.Survey(ctx, access, cluster.ForRestore, cluster.Past{})
	if len(j.facts.Masters) == 0 {
		f.Reach(j.facts)
		return f
	}
	for _, m := range j.facts.Masters {
		if m.JournalErr != nil {
			f.Fault(checks.Journal, m.Name, j.seeDoctor(), "%v", m.JournalErr)
		}
		if len(m.ReadOnly) > 0 {
			f.Fault(checks.DataDir, m.Name, outcome.Hintf("mount the filesystem read-write; in a container, use --endpoints, which writes no file"), "%s", checks.ReadOnlyMessage(m))
		}
	}
	var busy checks.Findings
	if busy.Idle(j.facts); len(busy) == 0 {
		busy = job.OpenRunFindings(j.facts, j.Access)
	}
	for i := range busy {
		busy[i].Severity = checks.Fault // A journal that cannot be read may be that of an unfinished run.
	}
	return append(f, busy...)
}

func (j *Job) askEndpoints(ctx context.Context, f *checks.Findings) []*cluster.Master {
	given := make([]*cluster.Master, len(j.Endpoints))
	errs := wait.Each(j.Endpoints, func(i int, endpoint etcd.Endpoint) error {
		endpoint.Timeout = j.Access.ProbeTimeout
		given[i] = &cluster.Master{Name: endpoint.URL, Etcd: endpoint}
		status, err := endpoint.Status(ctx)
		if err == nil {
			given[i].Status = &status
		}
		return err
	})
	for i, err := range errs {
		if err != nil {
			j.silent(f, given[i].Name, err)
		}
	}
	return given
}

// explainSilence is for a cluster of which no voting member answers.
func (j *Job) explainSilence(f *checks.Findings) {
	for _, m := range j.facts.EtcdHosts() {
		if m.StatusErr != nil && len(j.Endpoints) == 0 {
			j.silent(f, m.Name, m.StatusErr)
		}
	}
	if len(f.WithWaivers(j.Waive).Faults()) == 0 {
		f.Fault(checks.Endpoint, "", outcome.Hintf("name a voting member's host with --node, or its URL with --endpoints"), "no voting member of etcd was found")
	}
}

func (j *Job) whyMissing(m *member) error {
	if i := slices.IndexFunc(j.facts.Missing, func(a cluster.Absent) bool { return a.Name == m.name || a.Member.ID == m.id }); i >= 0 {
		return j.facts.Missing[i].Err
	}
	return errors.New("this member's machine was not found")
}

// sameCredentials keeps the scheme, so that a password which was meant for TLS is never sent without it.
// The result has no URL if none will do.
func sameCredentials(like etcd.Endpoint, urls []string) etcd.Endpoint {
	scheme, _, _ := strings.Cut(like.URL, ":")
	like.URL = ""
	if i := slices.IndexFunc(urls, func(url string) bool { return strings.HasPrefix(url, scheme+"://") }); i >= 0 {
		like.URL = urls[i]
	}
	return like
}

// observe asks every member again.
func (j *Job) observe(ctx context.Context) {
	wait.Each(j.members, func(_ int, m *member) error {
		if m.status, m.err = j.statusOf(ctx, m); m.err != nil {
			return nil
		}
		// What the member runs with comes before what its settings say, which may have been edited since.
		if m.quota = m.status.Quota; m.quota == 0 {
			m.quota = m.endpoint.QuotaFromMetrics(ctx)
		}
		if m.host != nil {
			m.quota = cmp.Or(m.quota, m.host.Quota)
		}
		return nil
	})
}

func (j *Job) statusOf(ctx context.Context, m *member) (etcd.Status, error) {
	if m.endpoint.URL == "" {
		return etcd.Status{}, errors.New("this member advertises no client URL that these credentials suit; if it has started, add its URL to --endpoints")
	}
	status, err := m.endpoint.Status(ctx)
	if err == nil && (status.ID != m.id || status.ClusterID != j.clusterID) {
		return etcd.Status{}, fmt.Errorf("the member %s of the cluster %s answers at %s, and not this one; give each member's own URL with --endpoints", status.ID, status.ClusterID, m.endpoint.URL)
	}
	return status, err
}
