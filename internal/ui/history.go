package ui

import (
	"fmt"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/history"
	"github.com/etcd-restore/etcd-restore/internal/objects"
)

// Ranges lists what a change log can restore, newest first as the backups are.
func Ranges(ranges []history.Range) string {
	var p page
	for _, r := range slices.Backward(ranges) {
		p.line("")
		p.line("Change log, lineage %s (%s, %s):", r.Lineage, count(int64(r.Segments), "segment"), size(r.Size))
		p.field("From", fmt.Sprintf("%s, revision %d", r.FirstTime(), r.From.Revision))
		p.field("To", fmt.Sprintf("%s, revision %d", history.Time(r.To.Time), r.To.Revision))
		p.wrapped("Gap before", r.Gap)
		if r.Suspect {
			p.field("Suspect", "so are all its backups")
		}
	}
	return p.String()
}

// LogCheck is what verify found in a change log, which may be nil.
func LogCheck(c *history.Check) string {
	if c == nil {
		return ""
	}
	var p page
	p.line("")
	switch segments := count(int64(c.Segments), "segment"); {
	case len(c.Faults) > 0:
		p.line("The change log has %s, and %s:", segments, count(int64(len(c.Faults)), "fault"))
	case c.Sealed > 0:
		p.line("The change log's %s have their checksums, and form a chain. --identity reads them too.", segments)
	default:
		p.line("The change log is sound: its %s decode, and form a chain.", segments)
	}
	for _, fault := range c.Faults {
		p.line("  %s", fault)
	}
	return p.String() + Ranges(c.Ranges)
}

// Followed is how a follower ended.
func Followed(s history.Status) string {
	return fmt.Sprintf("The log is complete up to %s, at revision %d.\n", history.Time(s.Complete), s.Revision)
}

// Timeline ends with the revision before the last deletion or change, which is most often the one that is wanted.
func Timeline(t backup.Timeline) string {
	var p page
	if len(t.Events) == 0 {
		p.line("The change log has no write to that object.")
		p.field("But see -n", some(t.Elsewhere))
		return p.String() + Ranges(t.Ranges)
	}
	differs := func(of func(objects.Event) string) bool {
		return slices.ContainsFunc(t.Events, func(e objects.Event) bool { return of(e) != of(t.Events[0]) })
	}
	severalObjects, severalLineages := differs(func(e objects.Event) string { return e.ID.String() }), differs(func(e objects.Event) string { return e.Lineage })
	rows := [][]string{{"TIME", "REVISION", "EVENT", "DETAIL"}}
	var mistake *objects.Event
	for i, e := range t.Events {
		var detail []string
		if severalLineages && (i == 0 || e.Lineage != t.Events[i-1].Lineage) {
			detail = append(detail, "(lineage "+e.Lineage+")")
		}
		if severalObjects {
			detail = append(detail, e.ID.String())
		}
		rows = append(rows, []string{history.Time(e.Time), fmt.Sprint(e.Revision), e.What, strings.Join(append(detail, shorten(strings.Join(e.Fields, ", "), 60)), " ")})
		// All that follows a request to delete is part of it.
		switch going := mistake != nil && mistake.What == objects.Deleting && mistake.Lineage == e.Lineage; {
		case e.What == objects.Created && going:
			gone := *mistake
			gone.What, mistake = objects.Deleted, &gone
		case e.What != objects.Created && !going && !slices.Equal(e.Fields, []string{"status"}):
			mistake = &t.Events[i]
		}
	}
	p.table(rows)
	if mistake == nil || severalObjects {
		return p.String()
	}
	p.line("")
	p.line("Just before it was last %s: --revision %d", map[bool]string{true: "changed", false: "deleted"}[mistake.What == objects.Changed], mistake.Revision-1)
	if mistake.What != objects.Changed && mistake.Namespace != "" {
		p.line("If its namespace was deleted, go by the history of that.")
	}
	return p.String()
}
