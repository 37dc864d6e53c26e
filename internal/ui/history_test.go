package ui

import (
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/objects"
)

func TestHistoryNamesTheRevisionBeforeTheMistake(t *testing.T) {
	// The events have the revisions 11, 12 and so on. "going" is a change while the object is being deleted.
	for events, want := range map[string]string{
		"created changed status":                       "last changed: --revision 11",
		"created deleting going deleted":               "last deleted: --revision 11",
		"changed deleted created changed":              "last deleted: --revision 11",
		"deleting deleted created deleting going":      "last deleted: --revision 13",
		"created status status status changed":         "before 15 cannot be restored",
		"going deleted":                                "began before the part of the change log",
		"deleting going deleted created status status": "last deleted: --revision 10",
	} {
		timeline := backup.Timeline{Ranges: []changelog.Range{{To: changelog.Point{Revision: 13}}}}
		for i, what := range strings.Fields(events) {
			e := objects.Event{Revision: int64(11 + i), What: what, Terminating: what == "going" || what == objects.Deleting}
			if what == "going" || what == "status" {
				e.What, e.Fields = objects.Changed, []string{"status"}
			}
			timeline.Events = append(timeline.Events, e)
		}
		if got := Timeline(timeline).String(); !strings.Contains(got, want) {
			t.Errorf("%s: want %q; got\n%s", events, want, got)
		}
	}
}
