package scenarios

import (
	"encoding/json"
	"flag"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
)

var update = flag.Bool("update", false, "write the golden files")

var runID = regexp.MustCompile(`\b(\d+)-\d{8}T\d{6}Z`)

// shape keeps a document's fields and its decisions. It drops the prose, and the values that differ from run to run.
func shape(key string, value any) any {
	switch value := value.(type) {
	case map[string]any:
		for name, inner := range value {
			value[name] = shape(name, inner)
		}
	case []any:
		for i, inner := range value {
			value[i] = shape(key, inner)
		}
		if key == "through" { // Its order depends on which member is furthest ahead.
			slices.SortFunc(value, func(a, b any) int { return strings.Compare(a.(string), b.(string)) })
		}
	case float64:
		return "number"
	case string:
		decisions := " action check severity node name nodes stops keepsRunning dataDir keptIn run excluded through kind step path "
		if !strings.Contains(decisions, " "+key+" ") {
			return "text"
		}
		return runID.ReplaceAllString(value, "run-$1")
	}
	return value
}

// stopEveryMember returns once no etcd runs.
func (s *scene) stopEveryMember() {
	for _, n := range s.Nodes {
		n.SetFault(sandbox.Etcd, sandbox.WontStart)
		n.Kill(sandbox.Etcd)
	}
}

// TestGoldenPlans holds the JSON of each command that plans, on three masters.
func TestGoldenPlans(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	documents := map[string]any{}
	record := func(name string, args ...string) {
		var document map[string]any
		s.check(json.Unmarshal([]byte(s.run(0, append(args, "--node", "master-0", "-o", "json")...).Stdout), &document))
		// These depend on which member is furthest ahead, and on what the stand-in controllers have written.
		for _, field := range []string{"backup", "objects", "survivor", "from"} {
			if document[field] != nil {
				document[field] = "present"
			}
		}
		documents[name] = shape("", document)
	}
	record("restore", "restore", s.backup, "--dry-run")
	record("replace-member", "replace-member", "master-2", "--dry-run")
	s.crashRestore(after, "swap")
	record("resume after the swap", "resume", "--dry-run")
	record("rollback after the swap", "rollback", "--dry-run")
	s.recoverBy("resume", "master-0")
	record("rollback after the end", "rollback", "--dry-run")
	record("cleanup", "cleanup", "--dry-run")
	record("status", "status")
	// With the data at rest, the findings cannot depend on a member that writes while it is read.
	s.stopEveryMember()
	record("recover-quorum", "recover-quorum", "--dry-run")
	s.takeDown(s.Nodes[1:]...)
	record("recover-quorum from one member", "recover-quorum", "--dry-run")

	const golden = "testdata/plans.json"
	got, err := json.MarshalIndent(documents, "", " ")
	s.check(err)
	if *update {
		s.check(os.WriteFile(golden, append(got, '\n'), 0o644))
	}
	if want, _ := os.ReadFile(golden); string(want) != string(got)+"\n" {
		t.Errorf("%s no longer holds; run the test with -update to accept this:\n%s", golden, got)
	}
}
