package ui

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/timeline"
)

// ActivityOptions say how much of a timeline to show.
type ActivityOptions struct {
	// Objects lists each burst's objects, and Fields their fields too.
	Objects, Fields bool
	// Limit is the most bursts to show, or 0 for all.
	Limit int
	// NeedsAccess is true if the commands do not say how to reach the API.
	NeedsAccess bool
}

// Activity shows the bursts oldest first, so that the latest is still on the screen.
func Activity(a backup.Activity, o ActivityOptions) Text {
	var p Text
	listed := slices.DeleteFunc(slices.Clone(a.Bursts), func(b timeline.Burst) bool { return b.Routine && o.Limit > 0 })
	shown := mostTelling(listed, o.Limit)
	if len(listed) == 0 {
		p.line("The change log shows no change by a person or a tool in that time.")
		p.line("")
	}
	for _, b := range shown {
		p.burst(b, o)
		p.line("")
	}
	if hidden := len(listed) - len(shown); hidden > 0 {
		p.alert("Not shown", count(int64(hidden), "more burst")+"; narrow the time or the namespaces, or add --limit 0")
	}
	if o.Limit > 0 {
		p.field("Routine", routine(a.Bursts))
	}
	p.field("Only counted", noise(a.Hidden))
	for i, r := range a.Ranges {
		switch {
		case !r.From.Time.After(a.Since) || !a.Until.IsZero() && i > 0 && a.Ranges[i-1].To.Time.After(a.Until):
		case i == 0:
			p.field("Log starts", moment(r.From.Time))
		default:
			p.alert("Gap", fmt.Sprintf("changes from %s to %s are not listed: %s", moment(a.Ranges[i-1].To.Time), moment(r.From.Time), cmp.Or(r.Gap, "another lineage starts")))
		}
	}
	if len(a.Ranges) > 0 {
		if end := a.Ranges[len(a.Ranges)-1].To.Time; a.Until.IsZero() || end.Before(a.Until) {
			p.field("Log ends", moment(end))
		}
	}
	if o.NeedsAccess && len(shown) > 0 {
		p.line("To run an undo command, add --node HOST or --kubeconfig FILE. It shows its plan and asks first.")
	}
	return p
}

// mostTelling keeps the latest bursts. Up to half of the places go to earlier ones that deleted something, the largest first.
func mostTelling(bursts []timeline.Burst, limit int) []timeline.Burst {
	if limit == 0 || len(bursts) <= limit {
		return bursts
	}
	var deleting []int
	for i, b := range slices.Backward(bursts) {
		if b.Losses() > 0 {
			deleting = append(deleting, i)
		}
	}
	slices.SortStableFunc(deleting, func(a, b int) int { return bursts[b].Losses() - bursts[a].Losses() })
	kept := deleting[:min(len(deleting), limit/2)]
	for i := len(bursts) - 1; len(kept) < limit; i-- {
		if !slices.Contains(kept, i) {
			kept = append(kept, i)
		}
	}
	var shown []timeline.Burst
	for _, i := range slices.Sorted(slices.Values(kept)) {
		shown = append(shown, bursts[i])
	}
	return shown
}

func burstLabel(word string) string { return fmt.Sprintf("  %-9s", word) }

func revisions(first, last int64) string {
	if first == last {
		return fmt.Sprint("revision ", first)
	}
	return fmt.Sprintf("revisions %d..%d", first, last)
}

// burstLines are in the order of their harm. special is for the objects that are Cascaded or Replaced.
var burstLines = []struct {
	what, label string
	special     bool
	tone        tone
}{
	{objects.Deleted, "DELETED", false, bad}, {objects.Deleted, "with it", true, bad}, {objects.Changed, "REPLACED", true, bad},
	{objects.Changed, "changed", false, plain}, {objects.Created, "created", false, plain},
}

func (p *Text) burst(b timeline.Burst, o ActivityOptions) {
	heading := append([]string{moment(b.From)}, timeRemarks(b.From, b.Earliest, "", false)...)
	if heading = append(heading, " "+revisions(b.FirstRevision, b.LastRevision)); b.Manager != timeline.Unknown {
		heading = append(heading, " by "+b.Manager)
	}
	p.toned(strong, "%s", strings.Join(heading, " "))
	for _, kind := range burstLines {
		own := slices.DeleteFunc(slices.Clone(b.Objects), func(o timeline.Object) bool { return o.What != kind.what || (o.Cascaded || o.Replaced) != kind.special })
		if len(own) > 0 && !o.Objects && !o.Fields {
			p.labelled(kind.tone, burstLabel(kind.label), summarize(own))
			continue
		}
		for _, object := range own {
			p.add(paragraph{label: burstLabel(kind.label), text: object.String(), tone: kind.tone, exact: true})
			if o.Fields && object.Unread != "" {
				p.labelled(plain, burstLabel(""), "the fields cannot be compared: "+object.Unread)
			} else if o.Fields {
				p.fields(burstLabel("")+"  ", object.Fields, "from", "to")
			}
		}
	}
	if len(b.Consequences) > 0 {
		p.labelled(plain, burstLabel("then"), "controllers' writes: "+tally(b.Consequences))
	}
	p.add(paragraph{label: burstLabel("undo"), command: b.Command})
}

// summarize names a few objects, and counts more.
func summarize(all []timeline.Object) string {
	const mostNamed = 3
	var names []string
	types, namespaces := map[string]int{}, map[string]int{}
	for _, o := range all {
		// The loss of one of these is the likeliest reason to look.
		if len(all) <= mostNamed || len(names) < mostNamed && (o.Type == objects.Namespaces || o.Type == objects.Definitions) {
			names = append(names, o.String())
		} else if types[o.Type]++; o.Namespace != "" {
			namespaces[o.Namespace]++
		}
	}
	if len(types) > 0 {
		names = append(names, tally(types))
	}
	text := strings.Join(names, ", ")
	if where := mostFirst(namespaces); len(where) > mostCounted {
		text += fmt.Sprintf(" in %s and %d more namespaces", strings.Join(where[:mostCounted-1], ", "), len(where)-mostCounted+1)
	} else if len(where) > 0 {
		text += " in " + strings.Join(where, ", ")
	}
	return text
}

const mostCounted = 5

func mostFirst(counts map[string]int) []string {
	return slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], strings.Compare(a, b)) })
}

// tally writes the largest counts, as in "6 deployments, 4 configmaps".
func tally(counts map[string]int) string {
	var parts []string
	others := 0
	for i, name := range mostFirst(counts) {
		if i < mostCounted {
			parts = append(parts, humanize.Comma(int64(counts[name]))+" "+name)
		} else {
			others += counts[name]
		}
	}
	if others > 0 {
		parts = append(parts, count(int64(others), "other"))
	}
	return strings.Join(parts, ", ")
}

func routine(bursts []timeline.Burst) string {
	counts := map[string]int{}
	for _, b := range bursts {
		if b.Routine {
			counts["by "+b.Manager]++
		}
	}
	if len(counts) == 0 {
		return ""
	}
	return "bursts that write the same objects again and again: " + tally(counts) + "; --limit 0 lists them"
}

func noise(n timeline.Noise) string {
	counts := map[string]int{"to leases": n.Leases, "to events": n.Events, "to status": n.StatusOnly, "by controllers": n.Controllers, "to other keys": n.OtherKeys}
	if maps.DeleteFunc(counts, func(_ string, n int) bool { return n == 0 }); len(counts) == 0 {
		return ""
	}
	return "writes: " + tally(counts)
}
