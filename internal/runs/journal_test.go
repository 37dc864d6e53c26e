package runs

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/engine"
)

// The fixtures are journals as their formats wrote them. They must never be edited.
func TestAJournalSurvivesBeingWrittenAgain(t *testing.T) {
	fixtures, _ := filepath.Glob("testdata/journal-format-*.json")
	if len(fixtures) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, fixture := range fixtures {
		text, _ := os.ReadFile(fixture)
		parsed, parseErr := engine.ParseRun(text)
		journals, err := Read([]engine.Run{parsed})
		if err := errors.Join(parseErr, err); err != nil {
			t.Fatal(err)
		}
		if err := journals[0].StoreSpec(); err != nil {
			t.Fatal(err)
		}
		again, _ := json.Marshal(journals[0].Run)
		var was, is any
		if _, _ = json.Unmarshal(text, &was), json.Unmarshal(again, &is); !reflect.DeepEqual(was, is) {
			t.Errorf("%s came back as %s", fixture, again)
		}
	}
}

func TestUnknownKindOfRunIsRefused(t *testing.T) {
	if _, err := Read([]engine.Run{{Kind: "reshard"}}); err == nil || !strings.Contains(err.Error(), "newer") {
		t.Errorf("got %v", err)
	}
}

func TestCurrentRun(t *testing.T) {
	run := func(id string, state engine.State, supersedes string) Journal {
		return Journal{Run: engine.Run{ID: id, State: state}, Spec: Spec{Supersedes: supersedes}}
	}
	for want, journals := range map[string]Journals{
		"b": {run("a", engine.Finished, ""), run("b", engine.Undone, "")},
		"c": {run("c", engine.Unfinished, ""), run("d", engine.Undone, "c"), run("e", engine.Undone, "c")},
		"g": {run("f", engine.Unfinished, ""), run("g", engine.Finished, "f")},
		"h": {run("h", engine.Finished, ""), run("i", engine.Undone, "h"), run("j", engine.Undone, "i")},
	} {
		if got := journals.Current().ID; got != want {
			t.Errorf("run %s is current, want %s", got, want)
		}
	}
}
