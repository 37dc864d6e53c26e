package job

import (
	"github.com/etcd-restore/etcd-restore/internal/datadir"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/settle"
)

// Result is the outcome of a job. Scripts read it as JSON, so fields are only ever added.
type Result struct {
	Run string `json:"run,omitempty"`
	// State says in words what the cluster runs on, and where the other data is.
	State []string `json:"state,omitempty"`
	// ClusterID and Revision are those that the new data started with.
	ClusterID string `json:"clusterID,omitempty"`
	Revision  int64  `json:"revision,omitempty"`
	// OutageSeconds runs from the first stop until an API server was ready, or with NoKubernetes until the members
	// agreed. It is missing where that was not seen.
	OutageSeconds float64        `json:"outageSeconds,omitempty"`
	NoKubernetes  bool           `json:"noKubernetes,omitempty"`
	Kept          []datadir.Kept `json:"kept"`
	Deleted       []datadir.Kept `json:"deleted"`
	settle.Outcome
	// Advice is what is left for a person to do.
	Advice   []outcome.Hint `json:"advice,omitempty"`
	Warnings []outcome.Hint `json:"warnings"`
	// NothingToDo is true if the command changed nothing. Hints then suggests what the operator may have meant.
	NothingToDo bool           `json:"nothingToDo,omitempty"`
	Hints       []outcome.Hint `json:"hints,omitempty"`
}

func newResult() Result {
	return Result{Kept: []datadir.Kept{}, Deleted: []datadir.Kept{}, Outcome: settle.NewOutcome(), Warnings: []outcome.Hint{}}
}

// Describe puts a run's state into the result.
func (j *Job) Describe(run *runs.Journal, extension platform.Extension) {
	r := &j.Result
	r.Run, r.State = run.ID, run.Describe()
	r.Kept, r.NoKubernetes = []datadir.Kept{}, run.Spec.NoKubernetes
	if run.Kind != runs.KindReplace && run.Done(runs.Agree) && run.State != engine.Undone {
		r.ClusterID, r.Revision = run.Spec.ClusterID, run.Spec.Revision
	} else if !run.Began(runs.AddLearner) {
		return
	}
	_, r.Advice = explain(run, extension, true)
	for _, m := range run.Spec.Masters {
		if m.HadData && !run.Cleaned {
			r.Kept = append(r.Kept, datadir.Kept{Node: m.Name, Run: run.ID, Path: m.KeptIn(run.ID)})
		}
	}
}

// explain says why the masters' own files are replaced, and what the operator has to do by hand after a run.
func explain(run *runs.Journal, extension platform.Extension, started bool) (changes []string, advice []outcome.Hint) {
	if replace := run.Spec.Replace; replace != nil && replace.Move != nil {
		const where = "Put %s in place of %s wherever other machines use that address: the load balancer, DNS, and with external etcd the API servers' --etcd-servers."
		return nil, []outcome.Hint{outcome.Hintf(where, replace.Move.To, replace.Move.From)}
	}
	changes, advice = extension.Explain(run, started)
	return changes, append(adviseOnSetup(run), advice...)
}
