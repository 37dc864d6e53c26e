package ui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/status"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Status shows the latest run, the masters, and what to do next.
func Status(s status.Status, now time.Time) Text {
	var p Text
	if run := s.Current; run == nil {
		p.line("No run is on record.")
	} else {
		p.toned(strong, "The %s %s is %s.", run.Kind, run.ID, strings.Replace(string(run.State), string(engine.Undoing), "partly undone", 1))
		p.field("Began", fmt.Sprintf("%s (%s), by %s", moment(run.Created), age(run.Created, now), run.Operator))
		if run.Member != nil {
			p.field("Member", run.Member.Name)
		} else {
			p.source(run.Source)
		}
		p.field("Last step", run.Step)
		p.storedFailure(run.Failure)
	}
	p.field("State", strings.Join(s.State, "\n"))
	if s.LockHolder != "" {
		p.field("Running now", s.LockHolder+"; if that was just killed, look again in 5 seconds")
	}
	p.kept("On disk", s.Kept)
	p.line("")
	rows := [][]string{{"MASTER", "ETCD", "API SERVER", "CONTROLLER MANAGER", "SCHEDULER", "QUORUM"}}
	for _, m := range s.Masters {
		row, absent := []string{m.Name}, "-"
		if !m.Error.IsZero() {
			absent = "unknown"
		}
		for _, component := range staticpods.Components() {
			row = append(row, cmp.Or(m.Pods[string(component)], absent))
		}
		quorum := "no"
		if m.Quorum {
			quorum = "yes"
		}
		rows = append(rows, append(row, quorum))
	}
	p.table(table{rows: rows})
	if slices.ContainsFunc(s.Masters, hasParkedPod) {
		p.line("What is parked cannot start: a pod's manifest has been moved away, and a unit has a drop-in.")
	}
	for _, m := range s.Masters {
		if !m.Error.IsZero() {
			p.hint(caution, "warning: ", outcome.Hintf("%s: %s", m.Name, m.Error))
		}
	}
	p.runsWithData(s.Runs)
	p.hints(s.Hints)
	return p
}

// storedFailure wraps no line. A journal holds only text, so a command in it is safe to copy only if the line is whole.
func (p *Text) storedFailure(failure string) {
	name := "Stopped by"
	for line := range strings.Lines(failure) {
		p.add(paragraph{label: fieldLabel(name), text: strings.TrimSuffix(line, "\n"), tone: caution, exact: true})
		name = ""
	}
}

func hasParkedPod(m status.MasterStatus) bool {
	for _, state := range m.Pods {
		if strings.HasPrefix(state, "parked") {
			return true
		}
	}
	return false
}

// runsWithData lists the runs that rollback --run can go back to.
func (p *Text) runsWithData(runs []status.RunStatus) {
	rows := [][]string{{"RUN", "KIND", "CAN ROLL BACK TO"}}
	for _, run := range runs {
		if run.KeepsData && run.Member != nil {
			rows = append(rows, []string{run.ID, run.Kind, "the old data of " + run.Member.Name + ", of unknown age"})
		} else if run.KeepsData {
			rows = append(rows, []string{run.ID, run.Kind, moment(run.Created)})
		}
	}
	if len(rows) > 1 {
		p.line("")
		p.table(table{rows: rows})
	}
}

func (p *Text) source(s runs.Source) {
	if s.Survivor != nil {
		p.field("From", "the data of "+s.Master)
	} else {
		p.exactField("From", cmp.Or(s.Backup, "the data that run "+s.KeptBy+" kept"))
	}
	if s.Replayed != nil {
		p.replayedTo(*s.Replayed)
	}
}
