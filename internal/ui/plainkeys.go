package ui

import (
	"fmt"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/plainkeys"
)

// KeyNames has one key to a line.
func KeyNames(keys []plainkeys.Key) (p Text) {
	for _, k := range keys {
		p.exact("%s", k.Name)
	}
	return p
}

// Keys is a table of plain keys.
func Keys(keys []plainkeys.Key) (p Text) {
	rows := [][]string{{"KEY", "REVISION", "LEASE", "SIZE", "VALUE"}}
	for _, k := range keys {
		rows = append(rows, []string{k.Name.String(), fmt.Sprint(k.Revision), leaseCell(k.Leased), size(int64(k.Size)), valueOf(k.Version)})
	}
	p.table(table{rows: rows})
	return p
}

func leaseCell(leased bool) string {
	if leased {
		return "yes"
	}
	return "-"
}

func valueOf(v plainkeys.Version) string {
	if v.Value == nil {
		return objects.Hidden
	}
	return v.Value.String()
}

func (p *Text) census(counts []plainkeys.Count) {
	if len(counts) == 0 {
		return
	}
	rows := [][]string{{"KEYS", "PREFIX"}}
	for _, c := range counts {
		rows = append(rows, []string{fmt.Sprint(c.Keys), shorten(c.Prefix.String(), 70)})
	}
	p.line("")
	p.table(table{rows: rows})
}

// KeyComparison lists each key that differs, and the totals last.
func KeyComparison(c backup.KeyComparison, now time.Time) Text {
	var p Text
	p.sides(c.Backup, c.Live, c.Second, now)
	p.exactField("Prefix", c.Prefix.String())
	p.line("")
	for _, change := range c.Changes {
		var remark string
		if change.Then != nil && change.Then.Leased || change.Now != nil && change.Now.Leased {
			remark = "  (lease)"
		}
		p.exact("%-12s  %s%s", effectWords[change.Effect], change.Key, remark)
		p.keyValue("now ", change.Now)
		p.keyValue("then", change.Then)
	}
	if c.Total() == 0 {
		p.line("No key would change.")
		return p
	}
	p.line("")
	p.line("In all: %s.", effectsOn("key", c.Counts))
	return p
}

func (p *Text) keyValue(side string, v *plainkeys.Version) {
	if v != nil && v.Value != nil {
		p.exact("      %s  %s", side, v.Value)
	}
}

// KeyTimeline lists the writes under a prefix.
func KeyTimeline(t backup.KeyTimeline) Text {
	var p Text
	if len(t.Events) == 0 {
		p.line("The change log has no write to a key that starts with %s.", t.Prefix)
		if !t.Since.IsZero() {
			p.field("Read since", changelog.Time(t.Since))
		}
		return append(p, Ranges(t.Ranges)...)
	}
	rows := [][]string{{"TIME", "REVISION", "EVENT", "KEY", "DETAIL"}}
	severalLineages := t.Events[0].Lineage != t.Events[len(t.Events)-1].Lineage
	for i, e := range t.Events {
		detail := timeRemarks(e.Time, e.Earliest, e.Lineage, severalLineages && (i == 0 || e.Lineage != t.Events[i-1].Lineage))
		if e.What != objects.Deleted {
			detail = append(detail, size(int64(e.Size)))
		}
		if e.Leased {
			detail = append(detail, "(lease)")
		}
		rows = append(rows, []string{changelog.TimeAfter(e.Time), fmt.Sprint(e.Revision), e.What, e.Key.String(), strings.Join(detail, " ")})
	}
	p.table(table{rows: rows, remarks: true})
	p.gapsAfter(t.Events[0].Time, t.Ranges)
	p.line("")
	p.line("For the keys as they were just before a write, subtract 1 from its revision, and give that to --revision.")
	return p
}

// KeyPutBack is the plan or the result of a put-back of plain keys. Scripts read it as JSON, so fields are only ever added.
type KeyPutBack struct {
	Backup    backup.Brief      `json:"backup"`
	Endpoint  string            `json:"endpoint"`
	Prefix    plainkeys.Bytes   `json:"prefix"`
	DryRun    bool              `json:"dryRun"`
	Keys      plainkeys.Results `json:"keys"`
	Overwrite bool              `json:"overwrite"`
	// Command carries out a dry run.
	Command string `json:"command,omitempty"`
}

// keyWordings are in the order of the totals. Keys that are as in the backup have no label, and are only counted.
var keyWordings = []struct {
	status               plainkeys.Status
	tone                 tone
	planLabel, doneLabel string
	planTotal, doneTotal string
}{
	{plainkeys.Created, plain, "create", "created", "will be created", "created"},
	{plainkeys.Overwritten, plain, "overwrite", "overwritten", "will be overwritten", "overwritten"},
	{plainkeys.Exists, plain, "", "", "already there", "already there"},
	{plainkeys.Differs, plain, "differs", "differs", "changed and kept", "changed and kept"},
	{plainkeys.LeftOut, caution, "LEFT OUT", "LEFT OUT", "left out", "left out"},
	{plainkeys.Failed, bad, "FAIL", "FAILED", "would fail", "failed"},
}

// Text has a line for each key that is not as in the backup.
func (r KeyPutBack) Text(now time.Time) Text {
	var p Text
	p.putBackHeading(r.DryRun, r.Keys.Count(plainkeys.Created, plainkeys.Overwritten), r.Backup, now)
	p.exactField("etcd", r.Endpoint)
	p.exactField("Prefix", r.Prefix.String())
	p.line("")
	var totals []string
	for _, w := range keyWordings {
		label, total := w.doneLabel, w.doneTotal
		if r.DryRun {
			label, total = w.planLabel, w.planTotal
		}
		if n := r.Keys.Count(w.status); n > 0 {
			totals = append(totals, fmt.Sprint(n, " ", total))
		}
		reasons, names := group(r.Keys, func(result plainkeys.Result) (string, string) {
			if result.Status != w.status || label == "" {
				return "", ""
			}
			return result.Reason, result.Name.String()
		})
		for _, reason := range reasons {
			for _, name := range names[reason] {
				p.add(paragraph{label: resultLabel(label), text: name, tone: w.tone, exact: true})
			}
			if reason != "" {
				p.labelled(plain, detailIndent, reason)
			}
		}
	}
	if r.Keys.Count(plainkeys.Exists) < len(r.Keys) {
		p.line("")
	}
	p.line("In all: %s.", strings.Join(totals, ", "))
	if r.Keys.Count(plainkeys.Differs) > 0 {
		p.line("Keys that exist are not changed, even if they differ from the backup. To replace them, add --overwrite.")
	}
	p.toDoIt(r.Command)
	return p
}
