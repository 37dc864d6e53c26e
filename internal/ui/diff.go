package ui

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/objects"
)

// Comparison shows the details first and the totals last, where they stay on the screen.
func Comparison(c backup.Comparison, now time.Time) Text {
	var p Text
	p.sides(c.Backup, c.Live, c.Second, now)
	if len(c.Groups) > 0 {
		rows := [][]string{{"NAMESPACE", "TYPE", "DELETED", "RE-CREATED", "CHANGED BACK"}}
		for _, g := range c.Groups {
			rows = append(rows, []string{cmp.Or(g.Namespace, "(cluster)"), g.Type, number(g.Deleted), number(g.Recreated), number(g.ChangedBack)})
		}
		p.line("")
		p.table(table{rows: rows})
	}
	p.changes(c.Changes)
	p.line("")
	if c.Total() == 0 {
		p.line("No object would change.")
	} else {
		p.line("In all: %s.", effects(c.Counts))
	}
	p.critical(c.Critical)
	p.leftOut(c.Diff)
	if c.Total() > 0 && len(c.Changes) == 0 {
		p.field("More", "--objects lists the objects, and --fields shows which fields are changed back")
	}
	return p
}

// sides says what is compared. Either live or second is nil.
func (p *Text) sides(first backup.Brief, live *backup.LiveSide, second *backup.Brief, now time.Time) {
	p.toned(strong, "If this were restored:")
	p.exactField("Backup", first.Location)
	p.field("Taken", taken(first, now))
	if live != nil {
		p.field("In place of", fmt.Sprintf("the live cluster, as %s has it at revision %d", live.Member, live.Revision))
	} else {
		p.exactField("In place of", second.Location)
		p.field("Taken", taken(*second, now))
	}
}

func number(n int) string {
	if n == 0 {
		return "-"
	}
	return humanize.Comma(int64(n))
}

// effectWords are shown in text. JSON keeps each effect's own name.
var effectWords = map[objects.Effect]string{objects.EffectDeleted: "deleted", objects.EffectRecreated: "re-created", objects.EffectChangedBack: "changed back"}

func effects(c objects.Counts) string { return effectsOn("object", c) }

func effectsOn(noun string, c objects.Counts) string {
	return fmt.Sprintf("%s deleted, %s re-created, %s changed back", count(int64(c.Deleted), noun), humanize.Comma(int64(c.Recreated)), humanize.Comma(int64(c.ChangedBack)))
}

func (p *Text) changes(changes []objects.Change) {
	for i, change := range changes {
		if i == 0 {
			p.line("")
		}
		p.exact("%-12s  %s", effectWords[change.Effect], change.ID)
		if change.Unread != "" {
			p.labelled(plain, "    ", "the fields cannot be compared: "+change.Unread)
		}
		p.fields("    ", change.Fields, "now", "then")
	}
}

// fields puts the two values on lines of their own, under the given words, if they do not fit beside the path.
func (p *Text) fields(indent string, fields []objects.Field, fromWord, toWord string) {
	for _, field := range fields {
		from, to := fieldValues(field)
		if line := fmt.Sprintf("%s%s: %s -> %s", indent, field.Path, from, to); len(line) <= 80 {
			p.exact("%s", line)
		} else {
			p.exact("%s%s:", indent, field.Path)
			p.exact("%s  %-6s%s", indent, fromWord, from)
			p.exact("%s  %-6s%s", indent, toWord, to)
		}
	}
}

// fieldValues cuts long values down to where they start to differ. JSON has them whole.
func fieldValues(f objects.Field) (from, to string) {
	const width, lead = 68, 16
	spell := func(value any) []rune {
		switch value {
		case nil:
			return []rune("(unset)")
		case objects.Hidden:
			return []rune(objects.Hidden)
		}
		var text strings.Builder
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(value) // It was decoded from JSON, or the like.
		return []rune(strings.TrimSpace(text.String()))
	}
	a, b := spell(f.From), spell(f.To)
	same := 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	if max(len(a), len(b)) > width && same > 2*lead {
		return shorten("..."+string(a[same-lead:]), width), shorten("..."+string(b[same-lead:]), width)
	}
	return shorten(string(a), width), shorten(string(b), width)
}

func shorten(text string, width int) string {
	if runes := []rune(text); len(runes) > width {
		return string(runes[:width-3]) + "..."
	}
	return text
}

// harm says what to expect when an object of a critical type is deleted or re-created.
var harm = []struct {
	typeName, noun string
	ifGone, ifBack string
}{
	{objects.Nodes, "Node", "a restore adds it again, with its labels and taints", "a restore deletes it again, unless its kubelet reports"},
	{objects.Volumes, "PersistentVolume", "the disk stays, with nothing to track it", "the disk may be gone, or used by something else"},
	{objects.Namespaces, "namespace", "with everything in it", "with everything in it"},
	{objects.Definitions, "CRD", "with every object of that type", "its operator may be gone"},
}

func (p *Text) critical(changes []objects.Change) {
	for _, effect := range []objects.Effect{objects.EffectDeleted, objects.EffectRecreated} {
		label := strings.ToUpper(effectWords[effect])
		for _, h := range harm {
			var names []string
			for _, change := range changes {
				if change.Effect == effect && change.Type == h.typeName {
					names = append(names, change.Name)
				}
			}
			consequence := h.ifGone
			if effect == objects.EffectRecreated {
				consequence = h.ifBack
			}
			if len(names) > 0 {
				p.alert(label, fmt.Sprintf("%s %s: %s", h.noun, some(names), consequence))
			}
		}
	}
}

func (p *Text) leftOut(d *objects.Diff) {
	if churn := d.Hidden; churn != (objects.Churn{}) {
		p.field("Not counted", fmt.Sprintf("%s, %s and %s; see --show-churn",
			count(int64(churn.Leases), "lease"), count(int64(churn.Events), "event"), count(int64(churn.StatusOnly), "status change")))
	}
	if d.OtherKeys > 0 {
		p.field("Other keys", count(int64(d.OtherKeys), "key")+" outside Kubernetes' objects would change")
	}
	if d.Unread > 0 {
		p.field("Unread", count(int64(d.Unread), "object")+" could not be decoded or decrypted, and count as changed back because their bytes differ")
	}
}

// planObjects is a restore plan's part of a comparison: the namespaces that change most, and the critical objects.
func (p *Text) planObjects(d *objects.Diff) {
	if d == nil {
		return
	}
	groups, totals := slices.Clone(d.Groups), map[string]int{}
	slices.SortStableFunc(groups, func(a, b objects.Group) int { return b.Total() - a.Total() })
	namespaces, types := group(groups, func(g objects.Group) (string, string) {
		totals[g.Namespace] += g.Total()
		return g.Namespace, objects.Plural(g.Type)
	})
	slices.SortStableFunc(namespaces, func(a, b string) int { return totals[b] - totals[a] })
	const most = 8
	for _, namespace := range namespaces[:min(len(namespaces), most)] {
		where := "in " + namespace
		if namespace == "" {
			where = "cluster-wide"
		}
		line := fmt.Sprintf("%s %s: %s", number(totals[namespace]), where, strings.Join(types[namespace], ", "))
		if cut := strings.LastIndex(line[:min(len(line), fieldWidth-3)], ", "); len(line) > fieldWidth && cut > 0 {
			line = line[:cut] + ", ..."
		}
		p.field("", line)
	}
	if len(namespaces) > most {
		p.field("", fmt.Sprintf("and some in %s; --output json counts them all", count(int64(len(namespaces)-most), "more namespace")))
	}
	// The plan says further down what becomes of the Nodes.
	p.critical(slices.DeleteFunc(slices.Clone(d.Critical), func(c objects.Change) bool { return c.Type == objects.Nodes }))
}
