// Package doctor examines a control plane, and says what is wrong with it. It changes nothing.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// Options say what to examine.
type Options struct {
	Access    cluster.Access
	Endpoints []etcd.Endpoint
	// Flags is how the operator named both, for a hint whose command takes both.
	Flags string
}

// Diagnosis is the result. Scripts read it as JSON, so fields are only ever added.
type Diagnosis struct {
	Healthy  bool            `json:"healthy"`
	Masters  []Master        `json:"masters"`
	Findings checks.Findings `json:"findings"`
	// Usage is measured only if the database is nearly full.
	Usage *Usage `json:"usage,omitempty"`
}

// Master is a machine, an endpoint, or a member that has neither.
type Master struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	Reached bool   `json:"reached"`
	// Member is its ID in the cluster's list, or "" if it is not in that.
	Member string `json:"member"`
	// Etcd is "leader", "follower", "learner", "no leader", "other cluster", "down" or "unknown". It is "" if none should run there.
	Etcd      string `json:"etcd"`
	ClusterID string `json:"clusterID,omitempty"`
	Version   string `json:"version,omitempty"`
	Revision  int64  `json:"revision,omitempty"`
	Size      int64  `json:"size,omitempty"`
	// API is "ready", "not ready" or "unknown". It is "" if none should run there.
	API string `json:"api"`
}

// Verdict returns an error if the cluster has a fault.
func (d Diagnosis) Verdict() error {
	if d.Healthy {
		return nil
	}
	return outcome.New(outcome.Refused, "these checks found a fault: %s", strings.Join(d.Findings.Faults(), ", "))
}

// Diagnose surveys the masters, tries things from each, and judges it all.
func Diagnose(ctx context.Context, o Options, report progress.Reporter) (Diagnosis, error) {
	x := &examiner{timeout: o.Access.ProbeTimeout}
	x.EtcdFlags = o.Flags
	var usage *Usage
	err := progress.Do(report, "Examining the masters", 0, func(io.Writer) error {
		together(func() {
			x.Facts = cluster.Survey(ctx, o.Access, cluster.ForDiagnosis, cluster.Past{Wanted: runs.LeftOut})
		}, func() { x.askGiven(ctx, o.Endpoints) })
		if x.Groups = runs.Groups(x.Masters, x.Runs); len(x.Masters) == 0 {
			x.Groups = cluster.Groups(x.Given)
		}
		x.Now = time.Now()
		x.readJournals()
		together(func() { x.examine(ctx) }, func() { usage = x.measure(ctx) })
		return context.Cause(ctx)
	})
	defer x.Close()
	if err != nil {
		return Diagnosis{}, err
	}
	diagnosis := conclude(x.Facts, x.table(), checks.Diagnose(x.Examination, job.OpenRunFindings(x.Facts, o.Access)))
	diagnosis.Usage = usage
	return diagnosis, nil
}

// conclude never calls a cluster healthy while the table shows an etcd as down, even if no check has found the cause.
func conclude(facts *cluster.Facts, table []Master, findings checks.Findings) Diagnosis {
	if len(findings.Faults()) == 0 {
		for _, row := range table {
			if row.Etcd == "down" {
				findings.Fault(checks.Endpoint, row.Name, outcome.Hintf("find out why etcd is down on this master, start it, and run: %s", facts.Command("doctor")), "this master's etcd does not answer")
			}
		}
	}
	return Diagnosis{Healthy: len(findings.Faults()) == 0, Masters: table, Findings: findings.WithWaivers(nil)}
}

// readJournals adds what only the earlier runs can tell about masters outside the real cluster.
func (x *examiner) readJournals() {
	x.LeftOut, x.OwnWrites = runs.LeftOut(x.Facts), map[string]string{}
	main := x.Main()
	for _, m := range x.Masters {
		if len(main) > 0 && !slices.Contains(main, m) {
			x.OwnWrites[m.Name] = runs.OwnWrites(m, main, x.Runs)
		}
	}
}

func together(jobs ...func()) {
	wait.Each(jobs, func(_ int, work func()) error { work(); return nil })
}

func (x *examiner) askGiven(ctx context.Context, endpoints []etcd.Endpoint) {
	endpoints = slices.Clone(endpoints)
	for i := range endpoints {
		endpoints[i].Timeout = x.timeout
	}
	x.Given = cluster.AskEndpoints(ctx, endpoints)
}

func (x *examiner) table() []Master {
	rows, listed := []Master{}, x.Main().Members()
	for _, m := range slices.Concat(x.Masters, x.Given) {
		row := Master{Name: m.Name, Address: cluster.Host(cmp.Or(cmp.Or(m.Member().PeerURLs...), m.Etcd.URL)), Reached: true, Etcd: x.etcdState(m), Revision: m.Revision()}
		if i := slices.IndexFunc(listed, func(member snapshot.Member) bool {
			return cluster.SharePeerURL(member, m.Member()) || m.PeerURLs == nil && member.ID == m.MemberID()
		}); i >= 0 {
			row.Member = listed[i].ID
		}
		if m.Status != nil {
			row.ClusterID, row.Version, row.Size = m.Status.ClusterID, m.Status.Version, m.Status.Size
		} else if m.Stored != nil && len(m.Stored.Members) > 0 {
			row.Size = m.Disk.DatabaseSize // A wiped member makes an empty database of 16 MB as it fails to start.
		}
		if p := x.Probes[m.Name]; p != nil && m.APIURL != "" {
			row.API = "ready"
			if p.Ready != nil {
				row.API = "not ready"
			}
		}
		rows = append(rows, row)
	}
	for _, member := range listed {
		if !slices.ContainsFunc(rows, func(row Master) bool { return row.Member == member.ID }) {
			row := Master{Name: cluster.Label(member), Address: cluster.Host(cmp.Or(member.PeerURLs...)), Member: member.ID, Etcd: "unknown"}
			if x.Unreached[row.Name] != nil {
				row.Etcd = "down"
			}
			rows = append(rows, row)
		}
	}
	for _, absent := range x.Missing {
		if !slices.ContainsFunc(listed, func(member snapshot.Member) bool { return cluster.SameMember(member, absent.Member) }) {
			rows = append(rows, Master{Name: absent.Name, Address: cluster.Host(cmp.Or(absent.Member.PeerURLs...)), Etcd: "unknown", API: "unknown"})
		}
	}
	return rows
}

func (x *examiner) etcdState(m *cluster.Master) string {
	switch {
	case m.Role == cluster.APIOnly:
		return ""
	case m.Status == nil && m.ClientURL == "" && len(m.EtcdServers) > 0:
		return "unknown" // It has an API server and no etcd manifest, so its etcd may be a service, and was not asked.
	case etcd.NeedsLogin(m.StatusErr) || errors.As(m.LayoutErr, new(cluster.UnsupportedError)):
		return "unknown"
	case m.Status == nil:
		return "down"
	case m.Status.Learner:
		return "learner"
	case len(x.Main()) == 0 || x.Main()[0].Serves() && m.Status.DataID() != x.Main()[0].Status.DataID() || m.Emptied || x.OwnWrites[m.Name] != "":
		return "other cluster"
	case !m.HasQuorum():
		return "no leader"
	case m.Status.Leader:
		return "leader"
	}
	return "follower"
}
