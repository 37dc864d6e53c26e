package ui

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/doctor"
)

// Diagnosis shows the masters and members, and then the findings.
func Diagnosis(d doctor.Diagnosis) string {
	var p page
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
	p.table(rows)
	for _, m := range d.Masters {
		if !m.Reached {
			p.line("* not reached")
			break
		}
	}
	faults := 0
	for _, f := range d.Findings {
		if f.Severity == checks.Fault {
			faults++
		}
	}
	p.line("")
	summary := fmt.Sprintf("%s and %s", count(int64(faults), "fault"), count(int64(len(d.Findings)-faults), "warning"))
	p.line("%s: %s.", map[bool]string{true: "Healthy", false: "NOT HEALTHY"}[d.Healthy], summary)
	distinct, nodes := groupFindings(d.Findings)
	// A symptom gives its cause's advice, which is shown once.
	shown := map[string]string{}
	for _, f := range distinct {
		p.line("")
		p.line("%s: %s", f.Severity, subject(f, nodes[f]))
		for line := range strings.Lines(f.Message) {
			p.prose("  ", line)
		}
		if first, repeated := shown[f.Hint]; repeated {
			p.line("  -> the same step as for %s, above", first)
		} else {
			shown[f.Hint] = subject(f, nodes[f])
			p.hint(f.Hint)
		}
	}
	return p.String()
}

// hint puts a closing command on a line of its own, to be copied whole.
func (p *page) hint(text string) {
	label := "  -> "
	for line := range strings.Lines(text) {
		advice, command, hasCommand := strings.Cut(strings.TrimSpace(line), ": etcd-restore ")
		switch {
		case hasCommand:
			p.prose(label, advice+":")
			p.line("     etcd-restore %s", command)
		case strings.HasPrefix(advice, "etcd-restore ") || strings.Contains(advice, ": "):
			p.line("%s%s", label, advice)
		default:
			p.prose(label, advice)
		}
		label = "     "
	}
}
