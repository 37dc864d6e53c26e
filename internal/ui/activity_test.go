package ui

import (
	"fmt"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/timeline"
)

func TestABusyDayFitsOnTheScreen(t *testing.T) {
	var a backup.Activity
	add := func(manager, what, name string) {
		object := timeline.Object{ID: objects.ID{Type: "configmaps", Namespace: "shop", Name: name}, What: what}
		a.Bursts = append(a.Bursts, timeline.Burst{Manager: manager, Objects: []timeline.Object{object}, Command: "undo"})
	}
	add(timeline.Unknown, objects.Deleted, "lost-early")
	for i := range 500 {
		add("kubectl-edit", objects.Changed, fmt.Sprint("edit-", i))
		add("autoscaler", objects.Changed, "state")
	}
	timeline.MarkRoutine(a.Bursts)
	screen := Activity(a, ActivityOptions{Limit: 12}).String()
	for _, want := range []string{"DELETED  configmaps shop/lost-early", "shop/edit-499", "489 more bursts", "500 by autoscaler"} {
		if !strings.Contains(screen, want) || strings.Contains(screen, "shop/state") || strings.Count(screen, "\n") > 60 {
			t.Fatalf("want %q on a short screen; got\n%s", want, screen)
		}
	}
	if all := Activity(a, ActivityOptions{}).String(); strings.Count(all, "shop/") != len(a.Bursts) {
		t.Errorf("with no limit, %d of %d bursts are shown", strings.Count(all, "shop/"), len(a.Bursts))
	}
}
