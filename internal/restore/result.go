package restore

import (
	"fmt"
	"path"
	"slices"
	"strings"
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
	// OutageSeconds runs from the first stop until an API server was ready.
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
	if !j.Done(phaseAgree) || j.State == engine.Undone {
		return
	}
	r.ClusterID, r.Revision, r.OutageSeconds = j.spec.ClusterID, j.spec.Revision, j.outage().Round(time.Millisecond).Seconds()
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

// describe says, going by the journal, what state the cluster is in and where the data from before the run is.
func (j journal) describe() []string {
	data := "the backup's data"
	if j.Kind == kindRollback {
		data = "the data from before the restore"
	}
	inPlace, kept := j.where(func(m masterSpec) string { return path.Join(m.DataDir, "member") }), j.where(func(m masterSpec) string { return m.keptIn(j.ID) })
	cluster, old := "", "is kept in "+kept
	switch {
	case j.State == engine.Finished:
		cluster = "the cluster runs on " + data
	case j.State == engine.Undone:
		cluster, old = fmt.Sprintf("the %s is undone", j.Kind), "is in place, in "+inPlace
	case !j.Began(phaseStop):
		cluster, old = fmt.Sprintf("the %s has stopped nothing so far", j.Kind), "is in place, in "+inPlace
	case j.State == engine.Undoing:
		cluster, old = fmt.Sprintf("the %s is partly undone, and the control plane may be down", j.Kind), "is in "+inPlace+", or else in "+kept
	case !j.Began(phaseSwap):
		cluster, old = "the control plane is stopped on "+j.count(phaseStop)+", and may be on the rest", "is in place, in "+inPlace
	case !j.Began(phaseEtcd):
		cluster, old = "the control plane is stopped on every master", "is in "+inPlace+", or once swapped in "+kept
	case !j.Began(phaseAPI):
		cluster = "the API is down, and etcd may have started on " + data
	case !j.Began(phaseControllers):
		cluster = "etcd runs on " + data + ", and the API has started on " + j.count(phaseAPI) + "; the controller managers and schedulers are stopped"
	case j.Began(phaseGuardOff) && !j.Done(phaseGuardBack):
		cluster = "etcd and the API run on " + data + "; the finishing steps are not done, and the quorum guard is off until etcd is redeployed"
	default:
		cluster = "etcd and the API run on " + data + "; the finishing steps are not done"
	}
	cluster = strings.Replace(cluster, fmt.Sprintf("%d of %[1]d masters, and may be on the rest", len(j.spec.Masters)), "every master", 1)
	which := "the old data "
	if j.Kind == kindRollback {
		which = "the restored data "
	}
	switch {
	case kept == "":
		return []string{cluster, "the masters had no data before the run"}
	case j.Cleaned && j.State == engine.Finished:
		return []string{cluster, which + "was deleted by cleanup"}
	}
	return []string{cluster, which + old}
}

func (j journal) count(phase string) string {
	done := 0
	for _, m := range j.spec.Masters {
		if j.Done(phase + "/" + m.Name) {
			done++
		}
	}
	return fmt.Sprintf("%d of %d masters", done, len(j.spec.Masters))
}

// where names a folder on the masters that had data, once for all that share it.
func (j journal) where(folder func(masterSpec) string) string {
	var places []string
	on := map[string][]string{}
	for _, m := range j.spec.Masters {
		if m.HadData {
			if on[folder(m)] == nil {
				places = append(places, folder(m))
			}
			on[folder(m)] = append(on[folder(m)], m.Name)
		}
	}
	for i, place := range places {
		if len(on[place]) == len(j.spec.Masters)+len(j.spec.Excluded) {
			return place + " on each master"
		}
		places[i] += " on " + strings.Join(on[place], ", ")
	}
	return strings.Join(places, " and ")
}
