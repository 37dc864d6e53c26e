package restore

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
)

var update = flag.Bool("update", false, "write the golden files")

// TestGoldenPlans holds the plans that finish and that undo each journal fixture.
func TestGoldenPlans(t *testing.T) {
	fixtures, _ := filepath.Glob("testdata/journal-*.json")
	if len(fixtures) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, fixture := range fixtures {
		text, _ := os.ReadFile(fixture)
		parsed, _ := engine.ParseRun(text)
		journals, err := readJournals([]engine.Run{parsed})
		if err != nil {
			t.Fatal(err)
		}
		facts := &cluster.Facts{}
		for _, m := range journals[0].spec.Masters {
			facts.Masters = append(facts.Masters, &cluster.Master{Name: m.Name, Address: m.Name, Layout: cluster.Layout{APIURL: "https://" + m.Name}})
		}
		forward, back := newJob("resume", Options{}, nil), newJob("rollback", Options{}, nil)
		forward.facts, back.facts = facts, facts
		forward.newRun(journals[0]).previewForward()
		back.newRun(journals[0]).previewUndo()
		back.Preview.Run = journals[0].ID
		forward.result.describe(journals[0])
		got, _ := json.MarshalIndent(map[string]any{"finish": forward.Preview, "undo": back.Preview, "result": forward.result}, "", "  ")
		golden := strings.Replace(fixture, "journal-", "plan-", 1)
		if *update {
			_ = os.WriteFile(golden, append(got, '\n'), 0o644)
		}
		if want, _ := os.ReadFile(golden); string(want) != string(got)+"\n" {
			t.Errorf("%s no longer holds; the plans are now:\n%s", golden, got)
		}
	}
}
