package ui

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/restore"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Status shows the latest run, the masters, and what to do next.
func Status(s restore.Status, now time.Time) Text {
	var p Text
	if run := s.Current; run == nil {
		p.line("No run is on record.")
	} else {
		p.toned(strong, "The %s %s is %s.", run.Kind, run.ID, run.State)
		p.field("Began", fmt.Sprintf("%s (%s), by %s", moment(run.Created), age(run.Created, now), run.Operator))
		switch {
		case run.Member != nil:
			p.field("Member", run.Member.Name)
		case run.Source.Survivor != nil:
			p.field("From", "the data of "+run.Source.Master)
		default:
			p.exactField("From", cmp.Or(run.Source.Backup, "the data that run "+run.Source.KeptBy+" kept"))
		}
		p.field("Last step", run.Step)
		p.alert("Stopped by", run.Failure)
	}
	p.field("State", strings.Join(s.State, "\n"))
	if s.LockHolder != "" {
		p.field("At work now", s.LockHolder)
	}
	p.kept("On disk", s.Kept)
	p.line("")
	rows := [][]string{{"MASTER", "ETCD", "API SERVER", "CONTROLLER MANAGER", "SCHEDULER", "QUORUM"}}
	for _, m := range s.Masters {
		row := []string{m.Name}
		for _, component := range staticpods.Components() {
			row = append(row, cmp.Or(m.Pods[string(component)], "unknown"))
		}
		rows = append(rows, append(row, map[bool]string{true: "yes", false: "no"}[m.Quorum]))
	}
	p.table(table{rows: rows})
	for _, m := range s.Masters {
		if m.Error != "" {
			p.labelled(caution, "warning: ", m.Name+": "+m.Error)
		}
	}
	for _, hint := range s.Hints {
		p.labelled(strong, "hint: ", hint)
	}
	return p
}
