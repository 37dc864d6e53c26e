package ui

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/signature"
)

// StoreCheck gives the result for each backup of a store.
func StoreCheck(s backup.StoreCheck, now time.Time) Text {
	var p Text
	rows := [][]string{{"BACKUP", "AGE", "RESULT", "NOTE"}}
	for _, c := range s.Backups {
		var notes []string
		if c.Problem != "" {
			notes = append(notes, c.Problem)
		}
		if len(c.Suspect) > 0 {
			notes = append(notes, "suspect: "+c.Suspect[0])
		}
		if c.Result == backup.Valid && c.Signature.State != signature.Trusted {
			notes = append(notes, "signature: "+string(cmp.Or(c.Signature.State, signature.Unsigned)))
		}
		if c.DigestsOnly {
			notes = append(notes, "encrypted, so only its digests were checked")
		}
		old := "unknown"
		if !c.Time.IsZero() {
			old = strings.TrimSuffix(age(c.Time, now), " ago")
		}
		rows = append(rows, []string{c.Location, old, c.Result, strings.Join(notes, "; ")})
	}
	p.table(table{rows: rows, spare: []string{"AGE"}, remarks: true})
	var totals []string
	for _, result := range []string{backup.Valid, backup.Damaged, backup.Untrusted, backup.Unreadable, backup.Archived} {
		if n := s.Count(result); n > 0 || result == backup.Valid {
			totals = append(totals, fmt.Sprintf("%d %s", n, result))
		}
	}
	p.line("%s: %s.", count(int64(len(s.Backups)), "backup"), strings.Join(totals, ", "))
	return append(p, LogCheck(s.Log)...)
}
