package ui

import (
	"cmp"
	"fmt"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/doctor"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
)

// Diagnosis shows the masters and members, and then the findings.
func Diagnosis(d doctor.Diagnosis) Text {
	var p Text
	rows := [][]string{{"MASTER", "ADDRESS", "MEMBER", "ETCD", "DATA", "API SERVER"}}
	for _, m := range d.Masters {
		name, data := m.Name, "-"
		if !m.Reached {
			name += "*"
		}
		if m.Size > 0 {
			data = size(m.Size)
		}
		rows = append(rows, []string{name, cmp.Or(m.Address, "-"), cmp.Or(m.Member, "-"), cmp.Or(m.Etcd, "-"), data, cmp.Or(m.API, "-")})
	}
	p.table(table{rows: rows})
	for _, m := range d.Masters {
		if !m.Reached {
			p.line("* not reached")
			break
		}
	}
	p.usage(d.Usage)
	distinct, nodes := groupFindings(d.Findings)
	faults := 0
	for _, f := range distinct {
		if f.Severity == checks.Fault {
			faults++
		}
	}
	p.line("")
	summary := fmt.Sprintf("%s and %s.", count(int64(faults), "fault"), count(int64(len(distinct)-faults), "warning"))
	if d.Healthy {
		p.labelled(good, "Healthy: ", summary)
	} else {
		p.labelled(bad, "NOT HEALTHY: ", summary)
	}
	// A symptom gives its cause's advice, which is shown once.
	shown := map[outcome.Hint]string{}
	for _, f := range distinct {
		p.line("")
		p.labelled(toneOf(f), string(f.Severity)+": ", subject(f, nodes[f]))
		p.hint(plain, "  ", f.Message)
		if first, repeated := shown[f.Hint]; repeated {
			p.labelled(plain, "  -> ", "the same step as for "+first+", above")
		} else if !f.Hint.IsZero() {
			shown[f.Hint] = subject(f, nodes[f])
			p.hint(plain, "  -> ", f.Hint)
		}
	}
	return p
}
