package ui

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/putback"
)

// Undo is an undo's plan or result. Scripts read it as JSON, so fields are only ever added.
type Undo struct {
	backup.Mistake
	Server    string          `json:"server"`
	DryRun    bool            `json:"dryRun"`
	Overwrite bool            `json:"overwrite"`
	Objects   putback.Results `json:"objects"`
	// Command carries out a dry run.
	Command string `json:"command,omitempty"`
}

// Text has each object with its fields. The result of a run repeats only the conflicts, since the plan was just shown.
func (r Undo) Text(now time.Time) Text {
	var p Text
	switch changes := r.Objects.Count(putback.Status.Changes); {
	case r.DryRun:
		p.toned(strong, "Plan: undo")
	case changes == 0:
		p.toned(strong, "Nothing was changed:")
	default:
		p.toned(strong, "Undone:")
	}
	if len(r.Backups) == 2 {
		p.exactField("Back to", r.Backups[0].Location)
		p.field("", taken(r.Backups[0], now))
		p.exactField("From", r.Backups[1].Location)
		p.field("", taken(r.Backups[1], now))
	} else {
		p.field("Changes of", revisions(r.FirstRevision, r.LastRevision))
	}
	p.field("Cluster", r.ClusterName)
	p.signature(r.Signature)
	p.exactField("API server", r.Server)
	p.line("")
	totals := p.results(r.Objects, r.DryRun, func(result putback.Result) {
		if r.DryRun && result.Status != putback.Skipped {
			p.fields(detailIndent, result.Fields, "now", "to")
		}
		p.conflicts(result.Conflicts, r.Overwrite)
	})
	p.line("")
	p.line("In all: %s.", strings.Join(totals, ", "))
	if slices.ContainsFunc(r.Objects, func(o putback.Result) bool { return len(o.Conflicts) > 0 }) && !r.Overwrite {
		p.toned(caution, "A field with a conflict keeps its present value. To take that back too, add --overwrite.")
	}
	p.notValidated(r.Objects)
	p.toDoIt(r.Command)
	return p
}

func (p *Text) conflicts(conflicts []objects.Conflict, overwrite bool) {
	for _, c := range conflicts {
		fate := "is left"
		if overwrite {
			fate = "is overwritten"
		}
		p.labelled(caution, fmt.Sprintf("%-14s", "  CONFLICT"), fmt.Sprintf("%s has been changed again since, and %s", c.Path, fate))
		now, before := fieldValues(c.Field)
		_, set := fieldValues(objects.Field{From: c.From, To: c.Set})
		for _, row := range [][2]string{{"before", before}, {"set to", set}, {"now", now}} {
			p.exact("%s  %-7s %s", detailIndent, row[0], row[1])
		}
	}
}
