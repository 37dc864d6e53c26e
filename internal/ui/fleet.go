package ui

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/backup"
)

// FleetLine is one cluster of one profile.
type FleetLine struct {
	Profile string `json:"profile"`
	backup.Health
}

// Fleet is a table with a line for each cluster.
func Fleet(lines []FleetLine, now time.Time) Text {
	since := func(t time.Time, otherwise string) string {
		if t.IsZero() {
			return otherwise
		}
		return strings.TrimSuffix(age(t, now), " ago")
	}
	rows := [][]string{{"PROFILE", "CLUSTER", "BACKUP AGE", "SIGNATURE", "LOG LAG", "DRILL AGE", "FAULT"}}
	for _, l := range lines {
		rows = append(rows, []string{
			l.Profile, cmp.Or(l.ClusterName, fmt.Sprintf("%.8s", l.ClusterID), "-"), since(l.Taken, "-"), cmp.Or(string(l.Signature.State), "-"),
			since(l.LogUntil, "-"), since(l.Drilled, "-"), strings.Join(l.Faults, "; "),
		})
	}
	var p Text
	p.table(table{rows: rows, spare: []string{"SIGNATURE"}, remarks: true})
	return p
}
