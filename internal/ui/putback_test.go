package ui

import (
	"strings"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/putback"
)

func TestPutBackCountsWhatIsLeftOutApart(t *testing.T) {
	id := func(typeName, name string) objects.ID {
		return objects.ID{Type: typeName, Namespace: "shop", Name: name}
	}
	const command = "etcd-restore put-back b exports.example.com/may -n shop"
	text := PutBack{DryRun: true, Objects: putback.Results{
		{ID: id("secrets", "a"), Status: putback.NotValidated, Reason: outcome.Hintf("the Namespace shop does not exist yet")},
		{ID: id("pods", "a"), Status: putback.Skipped, Reason: outcome.Hintf("re-created")},
		{ID: id("pods", "b"), Status: putback.Skipped, Reason: outcome.Hintf("re-created")},
		{ID: id("pods", "c"), Status: putback.Skipped, Reason: outcome.Hintf("re-created")},
		{ID: id("exports.example.com", "may"), Status: putback.Skipped, Reason: outcome.Hintf("finished"), LeftOut: true, Command: command},
		{ID: id("exports.example.com", "june"), Status: putback.Skipped, Reason: outcome.Hintf("finished"), LeftOut: true, Command: "another"},
	}}.Text(time.Now()).String()
	t.Log("\n" + text)
	for _, part := range []string{"1 will be created (not validated)", "2 left out", "3 skipped", "shop/may, shop/june", " " + command + "\n"} {
		if !strings.Contains(text, part) {
			t.Errorf("the plan lacks %q", part)
		}
	}
}
