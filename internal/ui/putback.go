package ui

import (
	"fmt"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/backup"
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

// statuses are in the order of the totals, each with its word in a plan.
var statuses = []struct {
	putback.Status
	planned string
}{
	{putback.Created, "create"}, {putback.Unchecked, "unchecked"}, {putback.Overwritten, "overwrite"}, {putback.Reserved, "reserve"},
	{putback.Adopted, "adopt"}, {putback.Completed, "complete"}, {putback.Exists, "exists"}, {putback.Skipped, "skip"}, {putback.Failed, "FAIL"},
}

// Text has a line for each object that is meant to come back. The skipped ones share lines.
func (r PutBack) Text(now time.Time) Text {
	var p Text
	switch {
	case r.DryRun:
		p.toned(strong, "Plan: put-back")
	case r.Objects.Count(putback.Status.Changes) == 0:
		p.toned(strong, "Nothing was put back:")
	default:
		p.toned(strong, "Put back:")
	}
	p.exactField("Backup", r.Backup.Location)
	p.field("Taken", taken(r.Backup, now))
	p.exactField("API server", r.Server)
	p.line("")
	words := map[putback.Status]string{}
	var totals []string
	for _, s := range statuses {
		if words[s.Status] = string(s.Status); r.DryRun {
			words[s.Status] = s.planned
		}
		if n := r.Objects.Count(func(other putback.Status) bool { return other == s.Status }); n > 0 {
			totals = append(totals, fmt.Sprint(n, " ", strings.Replace(strings.ToLower(words[s.Status]), "exists", "there already", 1)))
		}
	}
	words[putback.Failed] = strings.ToUpper(words[putback.Failed])
	var skipped, unchecked []putback.Result
	for _, result := range r.Objects {
		if result.Status == putback.Skipped {
			skipped = append(skipped, result)
			continue
		}
		heading := paragraph{label: fmt.Sprintf("%-12s", words[result.Status]), text: result.String(), whole: true}
		if result.Status == putback.Failed {
			heading.tone = bad
		}
		p.add(heading)
		if result.Status == putback.Unchecked {
			unchecked = append(unchecked, result)
		} else if result.Reason != "" {
			// It may end in a command, which must be safe to copy.
			p.labelled(plain, strings.Repeat(" ", 14), strings.ReplaceAll(result.Reason, "; ", ";\n"))
		}
		for _, note := range result.Notes {
			p.labelled(plain, strings.Repeat(" ", 14), note)
		}
	}
	type alike struct{ Type, Reason string }
	kinds, names := group(skipped, func(r putback.Result) (alike, string) { return alike{r.Type, r.Reason}, r.Path() })
	for _, kind := range kinds {
		which := strings.Join(names[kind], ", ")
		// The operator needs the names of those that come back only if they are named.
		if n := len(names[kind]); n > 1 && !putback.AsksForName(kind.Reason) {
			which = fmt.Sprintf("(%d of them)", n)
		}
		p.labelled(plain, fmt.Sprintf("%-12s", words[putback.Skipped]), fmt.Sprintf("%s %s: %s", kind.Type, which, kind.Reason))
	}
	p.line("")
	p.line("In all: %s.", strings.Join(totals, ", "))
	if r.Objects.Count(putback.Status.Changes) == 0 && !r.Overwrite {
		p.line("What exists is left as it is, even if it has changed; --overwrite replaces it.")
	}
	if reasons, _ := group(unchecked, func(r putback.Result) (string, string) { return r.Reason, "" }); len(reasons) > 0 {
		p.line("An unchecked object will be created. The server cannot try that first, since:")
		for _, reason := range reasons {
			p.labelled(plain, "  ", reason)
		}
	}
	p.toDoIt(r.Command)
	return p
}
