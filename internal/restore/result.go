package restore

import (
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/engine"
)

// Result is what a job came to. Scripts read it as JSON, so fields are only ever added.
type Result struct {
	Run string `json:"run,omitempty"`
	// State says in words what the cluster runs on, and where the other data is.
	State []string `json:"state,omitempty"`
	// ClusterID and Revision are those that the new data started with.
	ClusterID string `json:"clusterID,omitempty"`
	Revision  int64  `json:"revision,omitempty"`
	// OutageSeconds runs from the first stop until an API server was ready. It is missing where that was not seen.
	OutageSeconds float64    `json:"outageSeconds,omitempty"`
	Kept          []Kept     `json:"kept"`
	Deleted       []Kept     `json:"deleted"`
	Uncordoned    []string   `json:"uncordoned"`
	Cordoned      []Cordoned `json:"cordoned"`
	// Unreported are the kubelets that had not reported when the run ended. Only those of masters and cordoned nodes are waited for.
	Unreported       []string          `json:"unreported"`
	PendingCSRs      []CSR             `json:"pendingCSRs"`
	ApprovedCSRs     []CSR             `json:"approvedCSRs"`
	ClusterOperators []ClusterOperator `json:"clusterOperators,omitempty"`
	// Advice is what is left for a person to do.
	Advice   []string `json:"advice,omitempty"`
	Warnings []string `json:"warnings"`
	// NothingToDo is true if the command changed nothing, and Hints then says what else may have been meant.
	NothingToDo bool     `json:"nothingToDo,omitempty"`
	Hints       []string `json:"hints,omitempty"`
}

// Kept is a folder of data that a run set aside.
type Kept struct {
	Node string `json:"node"`
	Run  string `json:"run"`
	Path string `json:"path"`
	Size int64  `json:"size,omitempty"`
}

func (r *Result) describe(j journal) {
	r.Run, r.State, r.Kept = j.ID, j.describe(), r.Kept[:0]
	if j.Kind != kindReplace && j.Done(phaseAgree) && j.State != engine.Undone {
		r.ClusterID, r.Revision = j.spec.ClusterID, j.spec.Revision
	} else if !j.Began(phaseAdd) {
		return
	}
	r.Advice = j.advice()
	for _, m := range j.spec.Masters {
		if m.HadData && !j.Cleaned {
			r.Kept = append(r.Kept, Kept{Node: m.Name, Run: j.ID, Path: m.keptIn(j.ID)})
		}
	}
}

func (j journal) outage() time.Duration {
	stops := j.Records(phaseStop)
	starts := slices.DeleteFunc(j.Records(phaseAPI), func(r engine.Record) bool { return r.Ended.IsZero() })
	if len(stops) == 0 || len(starts) == 0 {
		return 0
	}
	return slices.MinFunc(starts, func(a, b engine.Record) int { return a.Ended.Compare(b.Ended) }).Ended.Sub(stops[0].Began)
}
