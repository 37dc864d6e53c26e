package ui

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/putback"
)

// PutBack is a put-back's plan or result. Scripts read it as JSON, so fields are only ever added.
type PutBack struct {
	Backup    backup.Brief    `json:"backup"`
	Server    string          `json:"server"`
	DryRun    bool            `json:"dryRun"`
	Objects   putback.Results `json:"objects"`
	Overwrite bool            `json:"overwrite"`
	// Command carries out a dry run.
	Command string `json:"command,omitempty"`
}

// putBackWording is how one status is written. The totals follow their number.
type putBackWording struct {
	status               putback.Status
	planLabel, doneLabel string
	planTotal, doneTotal string
}

// putBackWordings are in the order of the totals. Skipped objects are counted apart.
var putBackWordings = []putBackWording{
	{putback.Created, "create", "created", "will be created", "created"},
	{putback.NotValidated, "create", "", "will be created (not validated)", ""},
	{putback.Overwritten, "overwrite", "overwritten", "will be overwritten", "overwritten"},
	{putback.Reserved, "reserve", "reserved", "will be reserved for a PVC", "reserved for a PVC"},
	{putback.Adopted, "set owner", "owner set", "will get an owner", "got an owner"},
	{putback.Completed, "complete", "completed", "will be completed", "completed"},
	{putback.ChangedBack, "change", "changed", "will be changed back", "changed back"},
	{putback.Deleted, "DELETE", "DELETED", "will be deleted", "deleted"},
	{putback.InConflict, "leave", "left", "left with a conflict", "left with a conflict"},
	{putback.Unchanged, "as before", "as before", "already as before", "already as before"},
	{putback.Exists, "exists", "exists", "already there", "already there"},
	{putback.Failed, "FAIL", "FAILED", "would fail", "failed"},
}

// detailIndent is for the lines under an object.
var detailIndent = strings.Repeat(" ", 14)

func resultLabel(word string) string { return fmt.Sprintf("%-12s", word) }

// Text has a line for each object that is to be put back. The skipped ones share lines.
func (r PutBack) Text(now time.Time) Text {
	var p Text
	changes := r.Objects.Count(putback.Status.Changes)
	p.putBackHeading(r.DryRun, changes, r.Backup, now)
	p.exactField("API server", r.Server)
	p.line("")

	totals := p.results(r.Objects, r.DryRun, func(putback.Result) {})
	p.line("")
	p.line("In all: %s.", strings.Join(totals, ", "))
	if changes == 0 && !r.Overwrite {
		p.line("Objects that exist are not changed, even if they differ from the backup. To replace them, add --overwrite.")
	}
	p.notValidated(r.Objects)
	p.toDoIt(r.Command)
	return p
}

// results lists the objects, and returns their totals. detail may add lines under an object that has its own.
func (p *Text) results(results putback.Results, dryRun bool, detail func(putback.Result)) (totals []string) {
	labels, totals := labelsAndTotals(results, dryRun)
	var notNeeded, leftOut []putback.Result
	for _, result := range results {
		switch {
		case result.LeftOut:
			leftOut = append(leftOut, result)
		case result.Status == putback.Skipped:
			notNeeded = append(notNeeded, result)
		default:
			p.putBackObject(labels[result.Status], result)
			detail(result)
		}
	}
	p.putBackNotNeeded(notNeeded)
	p.putBackLeftOut(leftOut)
	if len(leftOut) > 0 {
		totals = append(totals, fmt.Sprintf("%d left out (see above)", len(leftOut)))
	}
	if len(notNeeded) > 0 {
		totals = append(totals, fmt.Sprintf("%d skipped (not needed)", len(notNeeded)))
	}
	return totals
}

func (p *Text) notValidated(results putback.Results) {
	unchecked := slices.DeleteFunc(slices.Clone(results), func(r putback.Result) bool { return r.Status != putback.NotValidated })
	if reasons, _ := group(unchecked, func(r putback.Result) (outcome.Hint, string) { return r.Reason, "" }); len(reasons) > 0 {
		p.line("The API server cannot validate some objects in advance, because:")
		for _, reason := range reasons {
			p.hint(plain, "  ", reason)
		}
	}
}

func (p *Text) putBackHeading(dryRun bool, changes int, from backup.Brief, now time.Time) {
	switch {
	case dryRun:
		p.toned(strong, "Plan: put-back")
	case changes == 0:
		p.toned(strong, "Nothing was put back:")
	default:
		p.toned(strong, "Put back:")
	}
	p.origin(from, now)
}

func labelsAndTotals(results putback.Results, dryRun bool) (labels map[putback.Status]string, totals []string) {
	labels = map[putback.Status]string{}
	for _, w := range putBackWordings {
		label, total := w.doneLabel, w.doneTotal
		if dryRun || w.status == putback.NotValidated {
			label, total = w.planLabel, w.planTotal
		}
		labels[w.status] = label
		if n := results.Count(func(s putback.Status) bool { return s == w.status }); n > 0 {
			totals = append(totals, fmt.Sprint(n, " ", total))
		}
	}
	return labels, totals
}

func (p *Text) putBackObject(label string, result putback.Result) {
	heading := paragraph{label: resultLabel(label), text: result.String(), exact: true}
	switch result.Status {
	case putback.Failed, putback.Deleted:
		heading.tone = bad
	case putback.NotValidated:
		heading.text += " (not validated)"
	}
	p.add(heading)
	if result.Status == putback.Failed {
		p.putBackReason(result.Reason)
	}
	for _, note := range result.Notes {
		p.hint(plain, detailIndent, note)
	}
}

// putBackReason gives each clause a line, since the last may be a command that must be safe to copy.
func (p *Text) putBackReason(reason outcome.Hint) {
	for _, line := range reason.Lines() {
		p.hint(plain, detailIndent, outcome.Hintf("%s%s", strings.ReplaceAll(line.Text, "; ", ";\n"), outcome.Hint{Command: line.Command}))
	}
}

// skipGroup is the skipped objects that share a line.
type skipGroup struct {
	typeName string
	reason   outcome.Hint
}

func skipGroupOf(r putback.Result) skipGroup { return skipGroup{r.Type, r.Reason} }

func (p *Text) putBackNotNeeded(results []putback.Result) {
	groups, names := group(results, func(r putback.Result) (skipGroup, string) { return skipGroupOf(r), r.Path() })
	for _, g := range groups {
		which := strings.Join(names[g], ", ")
		if len(names[g]) > 1 {
			which = fmt.Sprintf("(%d of them)", len(names[g]))
		}
		p.labelled(plain, resultLabel("not needed"), fmt.Sprintf("%s %s: %s", g.typeName, which, g.reason))
	}
}

// putBackLeftOut names every object, and gives the command for the first of each group.
func (p *Text) putBackLeftOut(results []putback.Result) {
	groups, names := group(results, func(r putback.Result) (skipGroup, string) { return skipGroupOf(r), r.Path() })
	_, commands := group(results, func(r putback.Result) (skipGroup, string) { return skipGroupOf(r), r.Command })
	for _, g := range groups {
		p.labelled(caution, resultLabel("LEFT OUT"), g.typeName+" "+strings.Join(names[g], ", "))
		p.putBackReason(g.reason)
		switch len(commands[g]) {
		case 0:
			continue
		case 1:
			p.labelled(plain, detailIndent, "only if you want it back anyway, run:")
		default:
			p.labelled(plain, detailIndent, "only if you want one back anyway, name it as in:")
		}
		p.add(paragraph{label: detailIndent, command: commands[g][0]})
	}
}
