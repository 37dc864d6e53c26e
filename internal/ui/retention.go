package ui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

// Pruning gives the reason for each backup.
func Pruning(pruning backup.Pruning) Text {
	var p Text
	rows := [][]string{{"BACKUP", "CLUSTER", "ACTION", "REASON"}}
	for _, v := range slices.Concat(pruning.Backups, pruning.Unfinished) {
		action := "delete"
		if v.Keep {
			action = "keep"
		}
		cluster := cmp.Or(v.ClusterName, fmt.Sprintf("%.8s", v.Cluster), "(unfinished)")
		rows = append(rows, []string{store.Base(v.Location), cluster, action, strings.Join(v.Reasons, ", ")})
	}
	p.table(table{rows: rows, remarks: true})
	p.pruned(pruning)
	return p
}

func (p *Text) pruned(pruning backup.Pruning) {
	deleted := func(verdicts []backup.Verdict) (n int64) {
		for _, v := range verdicts {
			if !v.Keep {
				n++
			}
		}
		return n
	}
	text := fmt.Sprintf("%d of %s in %s", deleted(pruning.Backups), count(int64(len(pruning.Backups)), "backup"), store.Label(pruning.Store))
	if n := deleted(pruning.Unfinished); n > 0 {
		text += ", and " + count(n, "abandoned upload")
	}
	if pruning.Segments > 0 {
		text += ", and " + count(int64(pruning.Segments), "segment") + " of the change log"
	}
	if pruning.DryRun {
		p.line("This was a dry run. A real run would delete %s.", text)
	} else {
		p.line("Deleted %s.", text)
	}
}

// Aftermath shows the signer, and the drill and the pruning that followed a backup.
func Aftermath(t backup.Taken) Text {
	var p Text
	p.anchor(t.Signature)
	if d := t.Drill; d != nil {
		p.line("The drill passed in %.1f s: etcd served %s, and %s could be read.", d.Seconds, count(d.Keys, "key"), count(int64(d.Objects), "object"))
	}
	for _, pruning := range t.Pruned {
		p.pruned(pruning)
	}
	return p
}

// Accepted says what accept did.
func Accepted(e backup.Entry, dryRun bool) Text {
	var p Text
	switch {
	case len(e.Accepted) == 0:
		p.line("%s is not suspect, so there is nothing to accept.", e.Location)
	case dryRun:
		p.line("This was a dry run. A real run would let %s count as good.", e.Location)
	default:
		p.line("%s counts as good, and later backups are compared with it.", e.Location)
	}
	for _, reason := range e.Accepted {
		p.field("Was suspect", "because "+reason)
	}
	return p
}

// Pin is what pin did.
type Pin struct {
	backup.Entry
	DryRun    bool `json:"dryRun"`
	Remove    bool `json:"-"`
	WasPinned bool `json:"-"`
}

// Text is one line.
func (r Pin) Text() Text {
	var p Text
	switch {
	case r.Remove && !r.WasPinned:
		p.line("%s is not pinned, so there is nothing to remove.", r.Location)
	case r.Remove && r.DryRun:
		p.line("This was a dry run. A real run would remove the pin from %s.", r.Location)
	case r.Remove:
		p.line("%s is no longer pinned, so the next prune may delete it.", r.Location)
	case !r.Pinned:
		p.line("This was a dry run. A real run would pin %s.", r.Location)
	default:
		p.line("%s is pinned, so no prune deletes it.", r.Location)
	}
	return p
}
