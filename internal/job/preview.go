package job

import (
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/datadir"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/settle"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Preview is what a job would do. Scripts read it as JSON, so fields are only ever added.
type Preview struct {
	// Action is the command's name.
	Action   string          `json:"action"`
	Refused  bool            `json:"refused"`
	Findings checks.Findings `json:"findings"`
	// Run is the run that is planned or continued. State describes an earlier one.
	Run    string        `json:"run,omitempty"`
	State  []string      `json:"state,omitempty"`
	Backup *backup.Brief `json:"backup,omitempty"`
	From   *KeptSource   `json:"from,omitempty"`
	// Source is set when a run is continued, and is where its data came from.
	Source *runs.Source `json:"source,omitempty"`
	// Survivor is set for a recovery, and Member for a replacement.
	Survivor *SurvivorPlan     `json:"survivor,omitempty"`
	Member   *runs.Replacement `json:"member,omitempty"`
	SetupPlan
	// Changes lists the changes to the cluster since the data was saved that make the run put static pod resources back.
	Changes []string `json:"changes,omitempty"`
	// RevisionsLost is null if the live data cannot be read, or does not descend from the backup.
	RevisionsLost *int64 `json:"revisionsLost"`
	// Objects is what the restore would change. It is missing if the live data cannot be read.
	Objects *objects.Diff `json:"objects,omitempty"`
	// NoKubernetes is true for an etcd that has no API server.
	NoKubernetes bool `json:"noKubernetes,omitempty"`
	// Revision is where the new data starts.
	Revision int64        `json:"revision,omitempty"`
	Masters  []MasterPlan `json:"masters"`
	Excluded []string     `json:"excluded"`
	Steps    []Step       `json:"steps"`
	// PauseBefore names the step before which the run pauses.
	PauseBefore string            `json:"pauseBefore,omitempty"`
	Uncordon    []string          `json:"uncordon"`
	Cordoned    []settle.Cordoned `json:"cordoned"`
	// LateNodes are registered again, since the data lacks them. GoneNodes are deleted again, unless their kubelets report.
	LateNodes []string       `json:"lateNodes,omitempty"`
	GoneNodes []string       `json:"goneNodes,omitempty"`
	Deletes   []datadir.Kept `json:"deletes,omitempty"`
	// Advice is what will be left for a person to do.
	Advice []outcome.Hint `json:"advice,omitempty"`
	// Hints suggest what the operator may have meant, if there is nothing to do.
	Hints []outcome.Hint `json:"hints,omitempty"`
	// Command carries out this very plan. A dry run fills it in.
	Command string `json:"command,omitempty"`
	// Idle is true if there is nothing to do. A run with no step left may still need closing.
	Idle bool `json:"-"`
}

// KeptSource is the kept data that a run starts from.
type KeptSource struct {
	Run      string `json:"run"`
	Master   string `json:"master"`
	Revision int64  `json:"revision"`
	Keys     int64  `json:"keys"`
}

// SurvivorPlan is the member's data that a recovery starts from.
type SurvivorPlan struct {
	Master string `json:"master"`
	runs.Survivor
	Revision int64 `json:"revision"`
	Keys     int64 `json:"keys"`
	// LastSeen is the newest renewal of a lease in the data.
	LastSeen time.Time `json:"lastSeen,omitzero"`
}

// MasterPlan is what happens to one master.
type MasterPlan struct {
	Name         string   `json:"name"`
	Address      string   `json:"address"`
	Stops        []string `json:"stops"`
	KeepsRunning []string `json:"keepsRunning"`
	// Units are those of Stops that systemd runs, by component.
	Units          map[staticpods.Component]string `json:"units,omitempty"`
	RestartKubelet bool                            `json:"restartKubelet"`
	// OnlyIfStuck delays the restart until a pod fails to come back.
	OnlyIfStuck bool `json:"onlyIfStuck,omitempty"`
	// Refuses is the address that a firewall rule keeps the master from while the API is down.
	Refuses string `json:"refuses,omitempty"`
	DataDir string `json:"dataDir"`
	WALDir  string `json:"walDir,omitempty"`
	// KeptIn is empty if the master has no data to keep.
	KeptIn string `json:"keptIn,omitempty"`
	// Joins is true if the master is emptied, and the platform's operators add it again. PutBack lists the static pod
	// revisions that replace its current ones.
	Joins   bool     `json:"joins,omitempty"`
	PutBack []string `json:"putBack,omitempty"`
}

// Step is one phase of the plan. It has no nodes if it acts on the cluster as a whole.
type Step struct {
	Name  string   `json:"name"`
	Title string   `json:"title"`
	Nodes []string `json:"nodes"`
	Undo  bool     `json:"undo,omitempty"`
	// Irreversible says what a rollback cannot take back.
	Irreversible string `json:"irreversible,omitempty"`
}

func newPreview(action string) Preview {
	return Preview{Action: action, Masters: []MasterPlan{}, Excluded: []string{}, Steps: []Step{}, Uncordon: []string{}, Cordoned: []settle.Cordoned{}}
}

// PreviewForward shows what is left of a run.
func (j *Job) PreviewForward(e Execution) {
	p, run := &j.Preview, e.Journal
	p.Run, p.Revision, p.NoKubernetes = run.ID, run.Spec.Revision, run.Spec.NoKubernetes
	if !run.Paused {
		p.PauseBefore = run.PauseBefore
	}
	p.Changes, p.Advice = explain(run, e.Platform, false)
	if advice := checks.KeepOff(j.Facts, j.LeftOut(run)); !advice.IsZero() {
		j.keepOff = []outcome.Hint{advice}
		p.Advice = append(p.Advice, advice)
	}
	j.previewMasters(e)
	p.SetupPlan = previewSetup(run.Spec, j.Facts)
	for _, phase := range e.Plan {
		step, pending := previewPhase(phase, func(id string) bool { return run.State != engine.Unfinished || !run.Done(id) })
		if !pending {
			continue
		}
		switch {
		case phase.Name == runs.Remove:
			step.Irreversible = "etcd cannot take a removed member back; after the remove step, only resume can finish the run"
		case phase.Name == runs.StartControllers && run.Kind != runs.KindReplace && run.Kind != runs.KindRecover:
			step.Irreversible = "rollback cannot undo what controllers do outside the cluster, such as running a Job again or removing a machine"
		case phase.Name == runs.Uncordon:
			p.previewNodes(run.Spec)
		}
		p.Steps = append(p.Steps, step)
	}
	// A node whose kubelet reports late is uncordoned in a later step.
	for _, name := range run.Spec.Uncordon {
		if !slices.Contains(run.Spec.Settled, name) {
			p.Uncordon = append(p.Uncordon, name)
		}
	}
}

func (p *Preview) previewNodes(spec runs.Spec) {
	// The plan shows a new master's Node, and that of the master which it replaces, with the host.
	isInSetup := func(name string) bool {
		return spec.Setup != nil && slices.ContainsFunc(spec.Setup.Places, func(place runs.Place) bool {
			return (place.Blank || place.New.IsZero()) && (place.Old.Node == name || place.New.Node == name)
		})
	}
	for _, node := range spec.LateNodes {
		if !isInSetup(node.Name) {
			p.LateNodes = append(p.LateNodes, node.Name)
		}
	}
	for _, node := range spec.GoneNodes {
		if !slices.Contains(p.LateNodes, node.Name) && !isInSetup(node.Name) {
			p.GoneNodes = append(p.GoneNodes, node.Name)
		}
	}
}

// LeftOut lists the members that a run was planned without, and those that this command gives up.
func (j *Job) LeftOut(run *runs.Journal) []snapshot.Member {
	leftOut := slices.Clone(run.Spec.Excluded)
	for _, excluded := range j.Facts.Excluded {
		leftOut = append(leftOut, excluded.Member)
	}
	return leftOut
}

func (j *Job) previewUndo(e Execution) {
	j.Preview.Run = e.Journal.ID
	j.previewMasters(e)
	for _, phase := range slices.Backward(e.Plan) {
		step, pending := previewPhase(phase, func(id string) bool {
			record, began := e.Journal.Steps[id]
			return began && !record.Undone
		})
		if pending && phase.UndoTitle != "" {
			step.Title, step.Undo = phase.UndoTitle, true
			j.Preview.Steps = append(j.Preview.Steps, step)
		}
	}
}

func previewPhase(phase engine.Phase, isPending func(id string) bool) (step Step, pending bool) {
	step = Step{Name: phase.Name, Title: phase.Title, Nodes: []string{}}
	for _, s := range phase.Steps {
		if isPending(phase.ID(s)) {
			if pending = true; s.Node != "" {
				step.Nodes = append(step.Nodes, s.Node)
			}
		}
	}
	return step, pending
}

func (j *Job) previewMasters(e Execution) {
	p := &j.Preview
	p.Masters, p.Excluded = []MasterPlan{}, []string{}
	p.Member = e.Journal.Spec.Replace
	for _, m := range e.Masters {
		plan := MasterPlan{
			Name: m.Name, Address: m.Address, Stops: []string{}, KeepsRunning: []string{},
			RestartKubelet: m.Spec.RestartKubelet, OnlyIfStuck: m.Spec.OnlyIfStuck, Refuses: m.Spec.Refuses,
			DataDir: m.Spec.DataDir, WALDir: m.Spec.WALDir, Joins: m.Spec.Joins, PutBack: m.Spec.PutBack,
		}
		plan.Units = runs.UnitsOf(m.Master)
		for _, component := range j.Facts.Master(m.Name).Components() {
			if m.Has(component) {
				plan.Stops = append(plan.Stops, string(component))
			} else {
				plan.KeepsRunning = append(plan.KeepsRunning, string(component))
			}
		}
		plan.KeepsRunning = append(plan.KeepsRunning, m.OtherUnits...)
		for _, pod := range m.Others {
			plan.KeepsRunning = append(plan.KeepsRunning, pod.Name)
		}
		if m.Spec.HadData {
			plan.KeptIn = m.Spec.KeptIn(e.Journal.ID)
		}
		p.Masters = append(p.Masters, plan)
	}
	for _, excluded := range j.Facts.Excluded {
		p.Excluded = append(p.Excluded, cluster.Label(excluded.Member))
	}
}
