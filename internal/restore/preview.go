package restore

import (
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/objects"
)

// Preview is what a job would do. Scripts read it as JSON, so fields are only ever added.
type Preview struct {
	// Action is the command's name.
	Action   string          `json:"action"`
	Refused  bool            `json:"refused"`
	Findings checks.Findings `json:"findings"`
	// Run is the run that is planned or continued. State says where an earlier one stands.
	Run    string        `json:"run,omitempty"`
	State  []string      `json:"state,omitempty"`
	Backup *backup.Brief `json:"backup,omitempty"`
	From   *KeptSource   `json:"from,omitempty"`
	// Source is set when a run is continued, and is where its data came from.
	Source *Source `json:"source,omitempty"`
	// Survivor is set for a recovery, and Member for a replacement.
	Survivor *SurvivorPlan `json:"survivor,omitempty"`
	Member   *Replacement  `json:"member,omitempty"`
	// FreshHosts are made masters first, and are among Masters too.
	FreshHosts []FreshHost `json:"freshHosts,omitempty"`
	// Changes are what has happened to an OpenShift cluster since its data was current, and makes the run put static pod resources back.
	Changes []string `json:"changes,omitempty"`
	// RevisionsLost is null if the live data cannot be read, or does not descend from the backup.
	RevisionsLost *int64 `json:"revisionsLost"`
	// Objects is what the restore would change. It is missing if the live data cannot be read.
	Objects *objects.Diff `json:"objects,omitempty"`
	// Revision is where the new data starts.
	Revision int64        `json:"revision,omitempty"`
	Masters  []MasterPlan `json:"masters"`
	Excluded []string     `json:"excluded"`
	Steps    []Step       `json:"steps"`
	// PauseBefore names the step that the run stops ahead of.
	PauseBefore string     `json:"pauseBefore,omitempty"`
	Uncordon    []string   `json:"uncordon"`
	Cordoned    []Cordoned `json:"cordoned"`
	Deletes     []Kept     `json:"deletes,omitempty"`
	// Advice is what will be left for a person to do.
	Advice []string `json:"advice,omitempty"`
	// Hints say what else may have been meant, if there is nothing to do.
	Hints []string `json:"hints,omitempty"`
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
	Survivor
	Revision int64 `json:"revision"`
	Keys     int64 `json:"keys"`
	// LastSeen is the newest renewal of a lease in the data.
	LastSeen time.Time `json:"lastSeen,omitzero"`
}

// MasterPlan is what happens to one master.
type MasterPlan struct {
	Name           string   `json:"name"`
	Address        string   `json:"address"`
	Stops          []string `json:"stops"`
	KeepsRunning   []string `json:"keepsRunning"`
	RestartKubelet bool     `json:"restartKubelet"`
	// OnlyIfStuck puts the restart off until a pod fails to come back.
	OnlyIfStuck bool   `json:"onlyIfStuck,omitempty"`
	DataDir     string `json:"dataDir"`
	WALDir      string `json:"walDir,omitempty"`
	// KeptIn is empty if the master has no data to keep.
	KeptIn string `json:"keptIn,omitempty"`
	// Joins is true if it is emptied and left to OpenShift's operators. PutBack lists the revisions that start in place of its own.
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
	return Preview{Action: action, Masters: []MasterPlan{}, Excluded: []string{}, Steps: []Step{}, Uncordon: []string{}, Cordoned: []Cordoned{}}
}

func (r *run) previewForward() {
	p := &r.Preview
	if p.Run, p.Revision = r.ID, r.spec.Revision; !r.Paused {
		p.PauseBefore = r.PauseBefore
	}
	if s := r.spec.OpenShift; s != nil {
		p.Changes, p.Advice = s.Changes, r.networkAdvice()
	} else {
		p.Advice = r.advice()
	}
	r.keepOff = r.adviseOnLeftOut()
	p.Advice = append(p.Advice, r.keepOff...)
	r.previewMasters()
	for _, phase := range r.plan() {
		step, pending := previewPhase(phase, func(id string) bool { return r.State != engine.Unfinished || !r.Done(id) })
		if phase.Name == phaseRemove {
			step.Irreversible = "etcd never takes a removed member back; from there on, only resume finishes the run"
		} else if phase.Name == phaseControllers && r.Kind != kindReplace && r.Kind != kindRecover {
			step.Irreversible = "controllers may rerun Jobs, and autoscalers remove machines"
		}
		if pending {
			p.Steps = append(p.Steps, step)
		}
		if pending && phase.Name == phaseUncordon {
			p.Uncordon = append(p.Uncordon, r.spec.Uncordon...)
		}
	}
}

func (r *run) previewUndo() {
	r.previewMasters()
	for _, phase := range slices.Backward(r.plan()) {
		step, pending := previewPhase(phase, func(id string) bool {
			record, began := r.Steps[id]
			return began && !record.Undone
		})
		if step.Title, step.Undo = phase.UndoTitle, true; pending && step.Title != "" {
			r.Preview.Steps = append(r.Preview.Steps, step)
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

func (r *run) previewMasters() {
	p := &r.Preview
	p.Masters, p.Excluded, p.Member = p.Masters[:0], p.Excluded[:0], r.spec.Replace
	for _, m := range r.changed() {
		plan := MasterPlan{
			Name: m.Name, Address: m.Address, Stops: []string{}, KeepsRunning: []string{},
			RestartKubelet: m.spec.RestartKubelet, OnlyIfStuck: m.spec.OnlyIfStuck,
			DataDir: m.spec.DataDir, WALDir: m.spec.WALDir, Joins: m.spec.Joins, PutBack: m.spec.PutBack,
		}
		for _, pod := range m.ControlPlane() {
			plan.Stops = append(plan.Stops, string(pod.Component))
		}
		for _, pod := range r.facts.Master(m.Name).ControlPlane() {
			if _, stopped := m.Pods[pod.Component]; !stopped {
				plan.KeepsRunning = append(plan.KeepsRunning, string(pod.Component))
			}
		}
		for _, pod := range m.Others {
			plan.KeepsRunning = append(plan.KeepsRunning, pod.Name)
		}
		if m.spec.HadData {
			plan.KeptIn = m.spec.keptIn(r.ID)
		}
		p.Masters = append(p.Masters, plan)
	}
	for _, excluded := range r.facts.Excluded {
		p.Excluded = append(p.Excluded, cluster.Label(excluded.Member))
	}
}
