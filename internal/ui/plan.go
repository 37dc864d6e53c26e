package ui

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/datadir"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/settle"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// clockRevision is the lowest revision with 16 digits. Only one that came from a clock is that high.
const clockRevision = 1e15

// Plan is a preview on one screen. The findings come last, where they stay on the screen.
func Plan(plan job.Preview, now time.Time) Text {
	var p Text
	p.toned(strong, "Plan: %s", strings.TrimSpace(plan.Action+" "+plan.Run))
	if b := plan.Backup; b != nil {
		p.origin(*b, now)
		p.field("Holds", holds(*b))
		if plan.Copy == "" {
			p.alert("Changes", lost(plan))
			p.planObjects(plan.Objects)
		}
	}
	if plan.Source != nil {
		p.source(*plan.Source)
	}
	p.field("Now", strings.Join(plan.State, "\n"))
	if from := plan.From; from != nil {
		p.field("Back to", fmt.Sprintf("what run %s kept on %s: %s at revision %d", from.Run, from.Master, count(from.Keys, "key"), from.Revision))
		if plan.Objects != nil {
			p.alert("Changes", lost(plan))
			p.planObjects(plan.Objects)
		}
	}
	p.survivor(plan.Survivor, now)
	p.replacement(plan.Member)
	// A resume that is past the swap stops nothing, and must not look as if it did.
	if len(plan.Steps) > 0 && !slices.ContainsFunc(plan.Steps, func(s job.Step) bool { return s.Name == "stop" || s.Name == "swap" }) {
		plan.Changes, plan.Masters = nil, nil
	}
	if changes := strings.Join(plan.Changes, " and "); changes != "" && plan.Backup != nil {
		p.field("Since backup", "there was "+changes+", so the backup's static pods are put back")
	} else if changes != "" {
		p.field("Since then", "there was "+changes+", so the data's static pods are put back")
	}
	p.setup(plan.SetupPlan, plan.Masters)
	p.masters(slices.DeleteFunc(slices.Clone(plan.Masters), func(m job.MasterPlan) bool {
		return slices.ContainsFunc(plan.FreshHosts, func(h job.HostPlan) bool { return h.Name == m.Name })
	}))
	switch {
	case len(plan.Steps) > 0:
		p.line("")
		p.steps(plan)
	case plan.Refused:
	case plan.Idle:
		p.field("Steps", "none; there is nothing to do")
	default:
		p.field("Steps", "none; the run only has to be marked as finished")
	}
	p.line("")
	p.findings(plan.Findings)
	p.toDoIt(plan.Command)
	p.hints(plan.Hints)
	return p
}

func (p *Text) survivor(s *job.SurvivorPlan, now time.Time) {
	if s == nil {
		return
	}
	p.field("Survivor", fmt.Sprintf("%s, at term %d, entry %d; WALs read: %s", s.Master, s.Term, s.Index, strings.Join(s.Compared, ", ")))
	p.field("Holds", fmt.Sprintf("%s at revision %d", count(s.Keys, "key"), s.Revision))
	if !s.LastSeen.IsZero() {
		p.field("Last write", fmt.Sprintf("about %s (%s)", moment(s.LastSeen), age(s.LastSeen, now)))
	}
	p.field("Uncommitted", fmt.Sprintf("%d WAL entries were not known to be committed; all are applied", s.Uncommitted))
}

func (p *Text) replacement(r *runs.Replacement) {
	if r == nil {
		return
	}
	for _, member := range r.Remove {
		p.field("Remove", fmt.Sprintf("%s (%s) at %s", member.ID, cmp.Or(member.Name, "never started"), strings.Join(member.PeerURLs, ", ")))
	}
	if !r.RemoveOnly {
		p.field("Add", r.Name+", as a learner that is promoted once it has caught up")
	}
	if r.Move != nil {
		p.field("Address", fmt.Sprintf("%s becomes %s, in its certificates and settings", r.Move.From, r.Move.To))
	}
	p.field("Quorum", "kept by "+strings.Join(r.Through, ", "))
}

func lost(plan job.Preview) string {
	switch {
	case plan.Objects != nil && plan.Objects.Total() == 0:
		return "only leases, events and status are changed back"
	case plan.Objects != nil:
		return effects(plan.Objects.Counts)
	case plan.RevisionsLost != nil:
		return "every write since then is lost: " + count(*plan.RevisionsLost, "revision")
	}
	return "every write since then is lost; the live data does not show how many"
}

func kubeletPlan(m job.MasterPlan) string {
	switch {
	case !m.RestartKubelet:
		return "not restarted"
	case m.OnlyIfStuck:
		return "restarted only if a pod does not come back"
	}
	return "restarted; containers keep running"
}

func (p *Text) masters(masters []job.MasterPlan) {
	texts := map[string]Text{}
	layouts, names := group(masters, func(m job.MasterPlan) (string, string) {
		var rows Text
		var stops []string
		for _, component := range m.Stops {
			stops = append(stops, cmp.Or(m.Units[staticpods.Component(component)], component))
		}
		rows.field("Stop", strings.Join(stops, ", "))
		if len(m.Units) > 0 && len(m.Units) == len(m.Stops) {
			rows.field("Keep running", strings.Join(m.KeepsRunning, ", "))
		} else {
			rows.field("Keep running", cmp.Or(strings.Join(m.KeepsRunning, ", "), "(there are no other static pods)"))
			rows.field("Kubelet", kubeletPlan(m))
		}
		if m.Refuses != "" {
			rows.field("Firewall", "rejects its own connections to "+m.Refuses+" while the API is down, for 2 minutes at most")
		}
		if m.DataDir != "" {
			rows.exactField("Data", path.Join(m.DataDir, "member"))
			rows.exactField("WAL", m.WALDir)
			rows.exactField("Old data to", cmp.Or(m.KeptIn, "(there is none)"))
		}
		rows.field("Put back", strings.Join(m.PutBack, ", "))
		if m.Joins {
			rows.field("Then", "left empty and stopped, until the operators add it again")
		}
		texts[rows.String()] = rows
		if m.Address != m.Name {
			return rows.String(), fmt.Sprintf("%s (%s)", m.Name, m.Address)
		}
		return rows.String(), m.Name
	})
	for _, layout := range layouts {
		p.line("")
		p.toned(strong, "On %s:", strings.Join(names[layout], ", "))
		*p = append(*p, texts[layout]...)
	}
}

func (p *Text) steps(plan job.Preview) {
	p.toned(strong, "In the cluster:")
	p.field("Left out", some(plan.Excluded))
	var names []string
	for _, step := range plan.Steps {
		switch {
		case step.Undo:
			names = append(names, "undo "+step.Name)
		case step.Name == plan.PauseBefore:
			names = append(names, "PAUSE", step.Name)
		default:
			names = append(names, step.Name)
		}
	}
	p.field("Steps", strings.Join(names, " > "))
	if plan.PauseBefore != "" {
		p.field("Pause", "before the controller managers and schedulers; operators that run as pods are not paused")
	}
	for _, step := range plan.Steps {
		p.alert("Warning", step.Irreversible)
	}
	if plan.Revision > 0 && !plan.NoKubernetes {
		p.field("Uncordon", cmp.Or(some(plan.Uncordon), "(no node)"))
	}
	p.cordoned(plan.Cordoned)
	whyAdded, whyDeleted := "joined later; each keeps its labels and taints", "deleted since; one whose kubelet reports stays, unless a newer Node has its pod network"
	if len(plan.FreshHosts) > 0 || len(plan.Dropped) > 0 {
		whyAdded, whyDeleted = "the data lacks them; a new master gets the labels and taints of an old one", "their machines are gone"
	}
	if len(plan.LateNodes) > 0 {
		p.field("Add Nodes", some(plan.LateNodes)+": "+whyAdded)
	}
	if len(plan.GoneNodes) > 0 {
		p.field("Delete Nodes", some(plan.GoneNodes)+": "+whyDeleted)
	}
	p.kept("Delete", plan.Deletes)
	for _, advice := range plan.Advice {
		p.hint(plain, fieldLabel("Afterwards"), advice)
	}
}

func (p *Text) cordoned(nodes []settle.Cordoned) {
	reasons, names := group(nodes, func(c settle.Cordoned) (string, string) { return c.Reason, c.Node })
	for _, reason := range reasons {
		p.field("Cordoned", some(names[reason])+": "+reason)
	}
}

func (p *Text) kept(label string, folders []datadir.Kept) {
	sizes := map[string]int64{}
	paths, names := group(folders, func(k datadir.Kept) (string, string) {
		sizes[k.Path] += k.Size
		return k.Path, k.Node
	})
	for _, folder := range paths {
		p.field(label, fmt.Sprintf("%s on %s (%s in all)", folder, strings.Join(names[folder], ", "), size(sizes[folder])))
	}
}

func (p *Text) findings(findings checks.Findings) {
	if len(findings.Faults()) == 0 {
		p.toned(good, "Checks: passed")
	} else {
		p.toned(bad, "Checks: REFUSED")
	}
	distinct, nodes := groupFindings(findings)
	for _, f := range distinct {
		p.hint(toneOf(f), fmt.Sprintf("  %-9s", f.Severity), outcome.Hintf("%s: %s", subject(f, nodes[f]), f.Message))
		// With --waive fenced the operator promises that a master is off, so the plan must show that finding.
		if f.Severity == checks.Waived && f.Check != checks.Fenced {
			continue
		}
		// A hint may end in a command, which must be safe to copy up to the end of its line.
		const arrow = "           -> "
		or := ""
		if !f.Hint.IsZero() {
			p.hint(plain, arrow, f.Hint)
			or = "or "
		}
		switch {
		case f.Severity == checks.Waived:
		case f.Check == checks.Fenced:
			p.labelled(plain, arrow, "only then, add --waive "+f.Check+" to skip this check")
		case f.Check == checks.ClusterAPI:
			p.labelled(plain, arrow, "once the Cluster is paused, add --waive "+f.Check)
		case f.Waivable:
			p.labelled(plain, arrow, or+"accept the risk with --waive "+f.Check)
		}
	}
}

func toneOf(f checks.Finding) tone {
	if f.Severity == checks.Fault {
		return bad
	}
	return caution
}

// groupFindings shows once what holds on several nodes.
func groupFindings(findings checks.Findings) ([]checks.Finding, map[checks.Finding][]string) {
	return group(findings, func(f checks.Finding) (checks.Finding, string) {
		node := f.Node
		f.Node = ""
		return f, node
	})
}

func subject(f checks.Finding, nodes []string) string {
	if len(nodes) == 0 {
		return f.Check
	}
	return f.Check + " on " + strings.Join(nodes, ", ")
}

// Outcome is how a job that succeeded ended.
func Outcome(action string, r job.Result) Text {
	var p Text
	if action == "cleanup" && len(r.Deleted) == 0 {
		p.line("There is no kept data to delete.")
		return p
	}
	if action == "cleanup" {
		p.line("Deleted %s of kept data.", count(int64(len(r.Deleted)), "folder"))
		p.kept("Deleted", r.Deleted)
		return p
	}
	for i, state := range r.State {
		switch {
		case i > 0:
			p.line("%s%s.", strings.ToUpper(state[:1]), state[1:])
		case r.NothingToDo:
			p.labelled(caution, "Nothing was changed: ", state+".")
		default:
			p.labelled(good, "Done: ", state+".")
		}
	}
	p.field("Run", r.Run)
	if r.OutageSeconds > 0 && r.NoKubernetes {
		p.field("Outage", fmt.Sprintf("at most %.1f s, from this run's first stop until the members agreed", r.OutageSeconds))
	} else if r.OutageSeconds > 0 {
		p.field("API outage", fmt.Sprintf("%.1f s, from this run's first stop until one API server was ready", r.OutageSeconds))
	}
	if r.Revision >= clockRevision {
		p.field("New revision", fmt.Sprintf("%d (this run or an earlier one could not tell the highest revision, so it used the time in microseconds)", r.Revision))
	} else if r.Revision > 0 {
		p.field("New revision", fmt.Sprint(r.Revision))
	}
	p.field("Uncordoned", some(r.Uncordoned))
	p.cordoned(r.Cordoned)
	p.field("Nodes added", some(r.RegisteredNodes))
	p.field("Nodes deleted", some(r.DeletedNodes))
	if len(r.Unreported) > 0 {
		p.field("Waiting for", "the kubelet on "+some(r.Unreported)+"; a kubelet reports every 10 s, unless its node is off")
	}
	p = append(p, Requests(r)...)
	p.clusterOperators(r.ClusterOperators)
	for _, advice := range r.Advice {
		p.hint(caution, fieldLabel("Still to do"), advice)
	}
	for _, warning := range r.Warnings {
		p.hint(caution, fieldLabel("Warning"), warning)
	}
	p.hints(r.Hints)
	return p
}

func (p *Text) hints(hints []outcome.Hint) {
	for _, hint := range hints {
		p.hint(strong, "hint: ", hint)
	}
}
