package ui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/objects"
)

// Ranges lists what a change log can restore, newest first as the backups are.
func Ranges(ranges []changelog.Range) Text {
	var p Text
	for _, r := range slices.Backward(ranges) {
		p.line("")
		p.toned(strong, "Change log, lineage %s (%s):", r.Lineage, size(r.Size))
		p.field("From", fmt.Sprintf("%s, revision %d", changelog.TimeAfter(r.From.Time), r.From.Revision))
		p.field("To", fmt.Sprintf("%s, revision %d", changelog.Time(r.To.Time), r.To.Revision))
		p.alert("Gap before", r.Gap)
		if r.Suspect {
			p.alert("Suspect", "all base backups of this range are suspect, so they may lack data")
		}
		if r.Unsigned > 0 {
			p.alert("Unsigned", fmt.Sprintf("%d of this range's %s", r.Unsigned, count(int64(r.Segments), "segment")))
		}
		if r.Archived > 0 {
			p.alert("Archived", fmt.Sprintf("%d of this range's backups and segments; retrieve those first to restore a point that needs them", r.Archived))
		}
	}
	if len(ranges) > 0 {
		p.line("A lineage is one unbroken part of the change log.")
	}
	return p
}

// LogCheck is what verify found in a change log, which may be nil.
func LogCheck(c *changelog.Check) Text {
	if c == nil {
		return nil
	}
	var p Text
	p.line("")
	switch segments := count(int64(c.Segments), "segment"); {
	case len(c.Faults) > 0:
		p.toned(bad, "The change log has %s, and %s:", segments, count(int64(len(c.Faults)), "fault"))
	case c.Archived > 0:
		p.line("The change log is only partly checked: %s had no fault, and an archive tier holds %d more.", segments, c.Archived)
	case c.Sealed > 0:
		p.line("The change log's %s have correct checksums, and form a chain. Add --identity to check their content too.", segments)
	default:
		p.toned(good, "The change log is valid: its %s decode, and form a chain.", segments)
	}
	p.signature(c.Signature)
	for _, fault := range c.Faults {
		p.labelled(plain, "  ", fault)
	}
	return append(p, Ranges(c.Ranges)...)
}

// Followed is how a follower ended.
func Followed(s changelog.Status) Text {
	var p Text
	if s.Complete.IsZero() {
		p.line("The follower was stopped before it had recorded anything.")
		return p
	}
	p.line("The change log is complete up to %s, at revision %d.", changelog.Time(s.Complete), s.Revision)
	return p
}

// Timeline shows an object's events, and ends with the revision just before the most likely mistake.
func Timeline(t backup.Timeline) Text {
	var p Text
	if len(t.Events) == 0 {
		p.line("The change log has no write to that object.")
		if !t.Since.IsZero() {
			p.field("Read since", changelog.Time(t.Since))
		}
		p.field("Found with -n", some(t.Elsewhere))
		return append(p, Ranges(t.Ranges)...)
	}
	differs := func(of func(objects.Event) string) bool {
		return slices.ContainsFunc(t.Events, func(e objects.Event) bool { return of(e) != of(t.Events[0]) })
	}
	severalObjects, severalLineages := differs(func(e objects.Event) string { return e.String() }), differs(func(e objects.Event) string { return e.Lineage })
	rows := [][]string{{"TIME", "REVISION", "EVENT", "DETAIL"}}
	for i, e := range t.Events {
		detail := timeRemarks(e.Time, e.Earliest, e.Lineage, severalLineages && (i == 0 || e.Lineage != t.Events[i-1].Lineage))
		if severalObjects {
			detail = append(detail, e.String())
		}
		if len(e.Fields) > 0 {
			detail = append(detail, shorten(strings.Join(e.Fields, ", "), 60))
		}
		if e.Manager != "" {
			detail = append(detail, "(by "+e.Manager+")")
		}
		rows = append(rows, []string{changelog.TimeAfter(e.Time), fmt.Sprint(e.Revision), e.What, cmp.Or(strings.Join(detail, " "), "-")})
	}
	p.table(table{rows: rows, remarks: true})
	p.gapsAfter(t.Events[0].Time, t.Ranges)
	mistake, found := lastMistake(t.Events)
	if !found || severalObjects {
		return p
	}
	p.line("")
	switch {
	case mistake.What == objects.Changed && mistake.Terminating:
		p.line("The object's deletion began before the part of the change log that was read.")
	case !slices.ContainsFunc(t.Ranges, func(r changelog.Range) bool {
		return r.From.Revision < mistake.Revision && mistake.Revision <= r.To.Revision+1
	}):
		p.line("The revision before %d cannot be restored; list shows the revisions that can.", mistake.Revision)
	case mistake.What == objects.Changed:
		p.line("Just before it was last changed: --revision %d", mistake.Revision-1)
	default:
		p.line("Just before it was last deleted: --revision %d", mistake.Revision-1)
		if mistake.Namespace != "" {
			p.line("If the object's namespace was deleted, use the revision from the namespace's history instead.")
		}
	}
	return p
}

// timeRemarks names a write's lineage if that is a new one, and says if its time is in doubt.
func timeRemarks(seen, earliest time.Time, lineage string, isNewLineage bool) (remarks []string) {
	if isNewLineage {
		remarks = append(remarks, "(lineage "+lineage+")")
	}
	if doubt := seen.Sub(earliest); doubt > changelog.MuchDoubt {
		remarks = append(remarks, fmt.Sprintf("(or up to %s earlier)", doubt.Round(time.Second)))
	}
	return remarks
}

func (p *Text) gapsAfter(t time.Time, ranges []changelog.Range) {
	for _, r := range ranges {
		if r.Gap != "" && r.From.Time.After(t) {
			p.line("What changed in the gap before %s is not listed: %s.", changelog.TimeAfter(r.From.Time), r.Gap)
		}
	}
}

// lastMistake is the last deletion, or else the last change that is not a controller's. A deletion starts with the request, and includes every write after that.
func lastMistake(events []objects.Event) (mistake objects.Event, found bool) {
	var deleted, going bool
	for _, e := range events {
		switch goes := e.Terminating || e.What == objects.Deleted; {
		case goes && !going || e.What == objects.Deleting:
			mistake, found, deleted = e, true, true
		case e.What == objects.Changed && !goes && !deleted && !e.ByController && !slices.Equal(e.Fields, []string{"status"}):
			mistake, found = e, true
		}
		going = e.Terminating
	}
	return mistake, found
}
