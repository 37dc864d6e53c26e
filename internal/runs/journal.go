package runs

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/engine"
)

// The kinds of run, named after their commands. A rollback returns to the data from before another run.
const (
	KindRestore  = "restore"
	KindRecover  = "recover-quorum"
	KindReplace  = "replace-member"
	KindRollback = "rollback"
)

// The names of the phases. Journals store them, so they never change.
const (
	PrepareHosts     = "prepare-hosts"
	AddNode          = "add-node"
	Stage            = "stage"
	Stop             = "stop"
	Confirm          = "confirm"
	Swap             = "swap"
	Remove           = "remove"
	SetAside         = "set-aside"
	Readdress        = "readdress"
	AddLearner       = "add-learner"
	StartEtcd        = "start-etcd"
	Promote          = "promote"
	Agree            = "agree"
	StartAPI         = "start-api"
	ReleaseLeases    = "release-leases"
	StartControllers = "start-controllers"
	StartOthers      = "start-others"
	DeleteNode       = "delete-node"
	Uncordon         = "uncordon"
	GuardOff         = "guard-off"
	Redeploy         = "redeploy-" // and the operator's kind
	GuardBack        = "guard-back"
	Verify           = "verify"
)

// phaseOrder is the order that every plan keeps to.
var phaseOrder = []string{
	PrepareHosts, AddNode, Stage, Stop, Confirm, Swap, Remove, SetAside, Readdress, AddLearner, StartEtcd, Promote, Agree,
	StartAPI, ReleaseLeases, StartControllers, StartOthers, DeleteNode, Uncordon,
	GuardOff, Redeploy + "etcd", GuardBack, Redeploy + "kubeapiserver", Redeploy + "kubecontrollermanager", Redeploy + "kubescheduler", Verify,
}

// Journal is a run with its parsed spec.
type Journal struct {
	engine.Run
	Spec Spec
}

// Journals are a cluster's runs, oldest first.
type Journals []Journal

// New returns the journal of a run that follows the earlier ones.
func New(kind string, spec Spec, earlier []engine.Run, now time.Time) *Journal {
	var on []engine.Node
	for _, m := range spec.Masters {
		on = append(on, engine.Node{Name: m.Name, URLs: m.Member().PeerURLs})
	}
	return &Journal{Run: engine.NewRun(kind, earlier, now, on), Spec: spec}
}

// Read reads the specs of the runs that the masters have on record.
func Read(stored []engine.Run) (Journals, error) {
	journals := make(Journals, len(stored))
	for i, run := range stored {
		if !slices.Contains([]string{KindRestore, KindRecover, KindReplace, KindRollback}, run.Kind) {
			return nil, fmt.Errorf("run %s is a %s, which this version of etcd-restore does not know; use a newer version", run.ID, run.Kind)
		}
		var spec Spec
		err := json.Unmarshal(run.Spec, &spec)
		replaces := run.Kind == KindReplace
		if err != nil || len(spec.Masters) == 0 || replaces != (spec.Replace != nil) {
			return nil, fmt.Errorf("the journal of run %s is damaged; move it out of %s/runs on each master", run.ID, engine.StateDir)
		}
		journals[i] = Journal{Run: run, Spec: spec}
	}
	return journals, nil
}

// Copy returns a journal whose steps can change while this one stays as it was read.
func (j *Journal) Copy() *Journal {
	copied := *j
	copied.Steps = maps.Clone(j.Steps)
	return &copied
}

// StoreSpec puts the spec into what the engine saves.
func (j *Journal) StoreSpec() (err error) {
	j.Format = j.Spec.format()
	j.Run.Spec, err = json.Marshal(j.Spec)
	return err
}

// IsForward is true of the runs that resume finishes and rollback undoes.
func (j *Journal) IsForward() bool { return j.Kind != KindRollback }

// Origin is the run's kind, or for a rollback that of the run that it goes back from.
func (j *Journal) Origin() string {
	if j.IsForward() {
		return j.Kind
	}
	return cmp.Or(j.Spec.Undoes, KindRestore)
}

// KeepsData reports whether the run has set data aside that is still there, as far as the journal can tell.
func (j *Journal) KeepsData() bool {
	hadData := slices.ContainsFunc(j.Spec.Masters, func(m Master) bool { return m.HadData })
	return hadData && (j.Began(Swap) || j.Began(SetAside)) && j.State != engine.Undone && !j.Cleaned
}

// LastPhase is the last phase that began, or "".
func (j *Journal) LastPhase() string {
	for _, phase := range slices.Backward(phaseOrder) {
		if j.Began(phase) {
			return phase
		}
	}
	return ""
}

// ServesFrom is the phase from which clients may use the run's data.
func (j *Journal) ServesFrom() string {
	if j.Spec.NoKubernetes {
		return StartEtcd
	}
	return StartAPI
}

// IsUp reports whether the run is past the steps that bring the cluster up, so that a failure is no reason to go back by itself.
func (j *Journal) IsUp() bool { return j.Began(StartAPI) || j.Began(Verify) }

// Outage is the time from the first stop until one API server was ready, or without Kubernetes until the members agreed.
// It is 0 if either is not on record.
func (j *Journal) Outage() time.Duration {
	stops, ends := j.Records(Stop), j.Records(StartAPI)
	if j.Spec.NoKubernetes {
		ends = j.Records(Agree)
	}
	starts := slices.DeleteFunc(ends, func(r engine.Record) bool { return r.Ended.IsZero() })
	if len(stops) == 0 || len(starts) == 0 {
		return 0
	}
	first := slices.MinFunc(starts, func(a, b engine.Record) int { return a.Ended.Compare(b.Ended) })
	return first.Ended.Sub(stops[0].Began)
}

// Current returns the run that resume and rollback act on, or nil. Once a run is undone, the run that it superseded is
// current again.
func (js Journals) Current() *Journal {
	if len(js) == 0 {
		return nil
	}
	current := &js[len(js)-1]
	for i := len(js) - 2; i >= 0; i-- {
		if current.State == engine.Undone && current.Spec.Supersedes == js[i].ID {
			current = &js[i]
		}
	}
	return current
}

// Open returns the current run if it is unfinished, and otherwise nil.
func (js Journals) Open() *Journal {
	if current := js.Current(); current != nil && current.Open() {
		return current
	}
	return nil
}

// Find returns nil if there is no such run.
func (js Journals) Find(id string) *Journal {
	if i := slices.IndexFunc(js, func(j Journal) bool { return j.ID == id }); i >= 0 {
		return &js[i]
	}
	return nil
}

// TurnedBackFrom returns the run that a run with this spec directly reverses, or nil. A run that goes back to an older
// run's data reverses none, even if that older run never finished.
func (js Journals) TurnedBackFrom(spec Spec) *Journal {
	if spec.Source.KeptBy != spec.Supersedes {
		return nil
	}
	return js.Find(spec.Source.KeptBy)
}

// Keepers lists the runs that may hold the data from before a run, earliest first. A restore over an
// unfinished run sets aside that run's staged data; the cluster's own is in what that run kept.
func (js Journals) Keepers(run *Journal) []string {
	ids := []string{run.ID}
	for run.Spec.Source.KeptBy != run.Spec.Supersedes {
		earlier := js.Find(run.Spec.Supersedes)
		if earlier == nil || earlier.Number >= run.Number || earlier.Began(earlier.ServesFrom()) || earlier.Kind == KindReplace {
			break
		}
		ids = slices.Insert(ids, 0, earlier.ID)
		run = earlier
	}
	return ids
}

// FirstUnsettled returns the earliest of the latest runs that swapped the data, and never got to bring its Nodes in line
// with the machines. The data that it keeps is the last to show which machines exist. It is nil if the live data shows that.
func (js Journals) FirstUnsettled() (first *Journal) {
	for i, run := range slices.Backward(js) {
		switch {
		case run.Kind == KindReplace || run.Spec.NoKubernetes || run.State == engine.Undone || !run.Began(Swap):
		case run.Done(Uncordon):
			return first
		default:
			first = &js[i]
		}
	}
	return first
}
