package scenarios

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
)

func TestTheResultOfAnAutomaticRollbackIsThatOfTheRollback(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	s.fixWhenParked(failOnce(s.steps(), "start-etcd", s.Nodes[1]))
	var got struct {
		Action, Run string
		Result      struct {
			Run      string
			Revision int64
			State    []string
			Kept     []struct{ Node, Run, Path string }
		}
		Error struct {
			ExitCode     int
			State, Hints []string
		}
	}
	s.check(json.Unmarshal([]byte(s.restore(1, "-o", "json").Stdout), &got))
	s.wantData(s.original)

	var status struct {
		Current struct {
			ID, Kind string
			Revision int64
		}
	}
	s.check(json.Unmarshal([]byte(s.run(0, "status", "--node", "master-0", "-o", "json").Stdout), &status))
	rollback, result := status.Current, got.Result
	if got.Action != "restore" || got.Run == rollback.ID || rollback.Kind != "rollback" || result.Run != rollback.ID || result.Revision != rollback.Revision {
		t.Errorf("want the restore's plan, and the result of %+v; got %+v", rollback, got)
	}
	if got.Error.ExitCode != 1 || len(result.State) == 0 || !slices.Equal(got.Error.State, result.State) {
		t.Errorf("want exit code 1 with the result's state; got %+v", got)
	}
	s.wantText(strings.Join(got.Error.Hints, "\n"), "again: etcd-restore restore ")
	if len(result.Kept) != len(s.Nodes) {
		t.Fatalf("want kept data on each master; got %+v", result.Kept)
	}
	for i, kept := range result.Kept {
		if kept.Node != s.Nodes[i].Name || len(s.glob(s.Nodes[i], kept.Path)) != 1 {
			t.Errorf("there is no such kept data: %+v", kept)
		}
	}
}

func TestRollbackToANamedRunAnnouncesOneSurvey(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	s.restore(0)
	progress := s.run(0, "rollback", "--node", "master-0", "--run", s.runsWithData()[0], "--dry-run").Stderr
	if n := strings.Count(progress, "Surveying the masters\n"); n != 1 {
		t.Errorf("the survey is announced %d times:\n%s", n, progress)
	}
}
