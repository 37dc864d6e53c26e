// Package defrag frees the unused space in a running etcd's databases, one member at a time, and clears NOSPACE alarms.
// It keeps no journal: each step leaves a working cluster, and running it again does what is still needed.
package defrag

import (
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
)

// Options say which cluster to defragment, and how.
type Options struct {
	// Access may name no machine if there are Endpoints.
	Access    cluster.Access
	Endpoints []etcd.Endpoint
	Compact   bool
	// IfFragmented leaves out the members whose free pages are under this percentage of their database.
	IfFragmented int
	// Timeout limits each wait for one member.
	Timeout time.Duration
	Waive   []string
	// Same is this command as it was typed, Compacting is the same with --compact, and Doctor examines the same cluster.
	Same, Compacting, Doctor outcome.Hint
}

// Preview is what a defragmentation would do. Scripts read it as JSON, so fields are only ever added.
type Preview struct {
	Refused  bool            `json:"refused"`
	Findings checks.Findings `json:"findings"`
	Compact  bool            `json:"compact"`
	// Members are in the order of their turns.
	Members []Member `json:"members"`
	// NoSpace is true if a NOSPACE alarm blocks the writes.
	NoSpace bool `json:"noSpace"`
	// Command carries out this plan. A dry run fills it in.
	Command string `json:"command,omitempty"`
	// Idle is true if there is nothing to do.
	Idle bool `json:"-"`
}

// Member is one member in a plan.
type Member struct {
	Name string `json:"name"`
	ID   string `json:"id"`
	// Role is "leader", "follower", "learner" or "unknown".
	Role    string `json:"role"`
	Version string `json:"version,omitempty"`
	Size    int64  `json:"size"`
	InUse   int64  `json:"inUse"`
	// Quota is 0 if it is unknown, and negative if there is none. DiskFree is null if it is unknown.
	Quota    int64  `json:"quota"`
	DiskFree *int64 `json:"diskFree"`
	Action   Action `json:"action"`
}

// Action is what is planned for a member.
type Action string

// The actions.
const (
	Defragment Action = "defragment"
	Skip       Action = "skip"
	// Measure means that the member's fragmentation after the compaction decides.
	Measure Action = "measure"
)

// Result is what was done, even if an error followed.
type Result struct {
	// CompactedTo is the oldest revision that can still be read.
	CompactedTo  int64          `json:"compactedTo,omitempty"`
	Defragmented []Defragmented `json:"defragmented"`
	// NewLeader names the member that the leadership was handed to.
	NewLeader     string         `json:"newLeader,omitempty"`
	ClearedAlarms int            `json:"clearedAlarms"`
	Warnings      []outcome.Hint `json:"warnings"`
	NothingToDo   bool           `json:"nothingToDo,omitempty"`
}

// Defragmented is one member's size before and after, and how long it served nothing.
type Defragmented struct {
	Name    string  `json:"name"`
	Before  int64   `json:"before"`
	After   int64   `json:"after"`
	Seconds float64 `json:"seconds"`
}

// Job is a checked plan. Nothing changes until Run.
type Job struct {
	Options
	Preview Preview

	report    progress.Reporter
	facts     *cluster.Facts
	clusterID string
	members   []*member
	result    Result
	// unsure says what a request may have changed, from when it is sent until its effect is seen.
	unsure string
}

// Plan finds the members and checks them. Whatever is wrong is among the preview's findings. The caller closes the job.
func Plan(ctx context.Context, o Options, report progress.Reporter) (*Job, error) {
	j := &Job{Options: o, report: report, facts: &cluster.Facts{}}
	var findings checks.Findings
	err := progress.Do(report, "Examining the members", 0, func(io.Writer) error {
		findings = j.find(ctx)
		if len(j.members) > 0 {
			j.observe(ctx)
			findings = append(findings, j.checkCluster(ctx)...)
		}
		return context.Cause(ctx)
	})
	if err != nil {
		j.Close()
		return nil, err
	}
	j.preview(findings)
	return j, nil
}

// checkCluster goes no further than the first kind of fault, since the later checks rely on what the members report.
func (j *Job) checkCluster(ctx context.Context) checks.Findings {
	if findings := j.health(); len(findings.Faults()) > 0 {
		return findings
	}
	if findings := j.checkRoot(ctx); len(findings) > 0 {
		return findings
	}
	return j.checkPlan()
}

func (j *Job) preview(findings checks.Findings) {
	p := Preview{Findings: findings.WithWaivers(j.Waive), Compact: j.Compact, NoSpace: len(j.alarms()) > 0, Members: []Member{}}
	p.Refused = len(p.Findings.Faults()) > 0
	for _, m := range inTurn(j.members) {
		p.Members = append(p.Members, Member{
			Name: m.name, ID: m.id, Role: m.role(), Version: m.status.Version,
			Size: m.status.Size, InUse: m.status.InUse, Quota: m.quota, DiskFree: m.diskFree, Action: j.action(m),
		})
	}
	p.Idle = !p.Refused && !p.Compact && !p.NoSpace && !slices.ContainsFunc(p.Members, func(m Member) bool { return m.Action != Skip })
	j.Preview = p
}

func (j *Job) action(m *member) Action {
	switch {
	case j.needsDefragmenting(m):
		return Defragment
	case j.Compact && !m.learner && m.err == nil:
		return Measure
	}
	return Skip
}

// needsDefragmenting ignores the percentage for a member that keeps an alarm from being cleared.
func (j *Job) needsDefragmenting(m *member) bool {
	if m.learner || m.err != nil {
		return false
	}
	free := max(m.status.Size-m.status.InUse, 0)
	return 100*free >= int64(j.IfFragmented)*m.status.Size || len(j.alarms()) > 0 && !m.fits(m.status.Size)
}

// Refusal returns the error for a plan that its checks refuse, or nil.
func (j *Job) Refusal() error {
	if !j.Preview.Refused {
		return nil
	}
	return outcome.New(outcome.Refused, "the defragmentation is refused by these checks: %s", strings.Join(j.Preview.Findings.Faults(), ", ")).
		Hint("follow the advice under each fault in the plan")
}

// Close ends the connections.
func (j *Job) Close() { j.facts.Close() }
