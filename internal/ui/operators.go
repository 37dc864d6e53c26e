package ui

import (
	"fmt"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/settle"
	"github.com/etcd-restore/etcd-restore/internal/shell"
)

// Requests lists the kubelets' certificate requests that a run approved, and those that still wait.
func Requests(r job.Result) Text {
	var p Text
	var approved []string
	for _, csr := range r.ApprovedCSRs {
		approved = append(approved, fmt.Sprintf("%s (%s)", csr.Name, csr.Node))
	}
	p.field("Approved CSRs", some(approved))
	approve := []string{"kubectl", "certificate", "approve", "--"} // A request's name can be any text, even that of a flag.
	for _, csr := range r.PendingCSRs {
		if csr.Mismatch == "" {
			approve = append(approve, csr.Name)
		}
	}
	verdicts, names := group(r.PendingCSRs, func(csr settle.CSR) (outcome.Hint, string) {
		verdict := outcome.Hintf("each matches its node; if they stay pending, approve them with: %s", outcome.Hint{Command: shell.Quote(approve...)})
		if csr.Mismatch != "" {
			verdict = outcome.Hintf("not approved, since %s", csr.Mismatch)
		}
		return verdict, fmt.Sprintf("%s (%s, %s)", csr.Name, csr.Node, csr.Kind)
	})
	for _, verdict := range verdicts {
		p.hint(plain, fieldLabel("Pending CSRs"), outcome.Hintf("%s: %s", some(names[verdict]), verdict))
	}
	return p
}

// clusterOperators also says how many statuses are stale, since a status from the restored data proves nothing.
func (p *Text) clusterOperators(operators []settle.Operator) {
	var fine, stale int
	for _, operator := range operators {
		problems := strings.Join(operator.Problems, "; ")
		switch {
		case problems != "" && operator.Stale:
			p.field("Operator", operator.Name+" is "+problems+", as in the restored data")
		case problems != "":
			p.field("Operator", operator.Name+" is "+problems)
		case operator.Stale:
			fine, stale = fine+1, stale+1
		default:
			fine++
		}
	}
	if len(operators) > 0 {
		p.hint(plain, fieldLabel("Operators"), outcome.Hintf("%d of %d report no problem; %d of those have not updated their status since the restore. Follow them with: %s", fine, len(operators), stale, outcome.Command("oc get clusteroperators")))
	}
}
