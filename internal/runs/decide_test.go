package runs

import (
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/engine"
)

// run makes a journal whose phases began up to the given one, on one master.
func run(id, kind string, state engine.State, upTo string) Journal {
	j := Journal{Run: engine.Run{ID: id, Kind: kind, State: state, Steps: map[string]engine.Record{}}}
	j.Spec.Masters = []Master{{Name: "master-0", HadData: true}}
	phases := []string{Stage, Stop, Swap, StartEtcd, StartAPI, Verify}
	if kind == KindReplace {
		phases = []string{Stop, Remove, SetAside, Verify}
	}
	for _, phase := range phases {
		j.Steps[phase+"/master-0"] = engine.Record{Undone: state == engine.Undone}
		if phase == upTo {
			break
		}
	}
	return j
}

// from makes a run start from another's kept data, while current is the current run.
func (j Journal) from(keeper, current string) Journal {
	j.Spec.Source.KeptBy, j.Spec.Supersedes = keeper, current
	return j
}

func (d Decision) String() string {
	words := []string{string(d.Action)}
	if d.Current != nil {
		words = append(words, d.Current.ID)
	}
	if d.Action == Return || d.Action == ReturnToNamed {
		words = append(words, "as a", d.Kind, "from", d.Keeper.ID)
	}
	if d.Then != nil {
		words = append(words, "then", d.Then.ID)
	}
	return strings.Join(words, " ")
}

func TestDecide(t *testing.T) {
	const open, finished, undoing, undone = engine.Unfinished, engine.Finished, engine.Undoing, engine.Undone
	restored := run("1", KindRestore, finished, Verify)
	halfRestored := run("1", KindRestore, open, StartEtcd)
	missed := run("1", KindRestore, undone, Swap)
	missed.Steps[Stage+"/master-0"] = engine.Record{}
	ofRecovery := run("2", KindRollback, open, StartEtcd).from("1", "1")
	ofRecovery.Spec.Undoes = KindRecover

	for _, c := range []struct {
		situation        string
		journals         Journals
		resume, rollback string
	}{
		{"no run", nil, "no run", "no run"},

		{"a restore has started no etcd", Journals{run("1", KindRestore, open, Swap)}, "continue 1", "undo 1"},
		{"a restore has started etcd", Journals{halfRestored}, "continue 1", "return 1 as a rollback from 1"},
		{"a restore is finished", Journals{restored}, "nothing 1", "return 1 as a rollback from 1"},
		{"a restore is partly undone", Journals{run("1", KindRestore, undoing, StartEtcd)}, "continue 1", "undo 1"},
		{"a restore is undone", Journals{run("1", KindRestore, undone, Swap)}, "rolled back 1", "nothing 1"},
		{"a restore was undone without a master that is back", Journals{missed}, "rolled back 1", "undo 1"},
		{"a second restore is undone", Journals{restored, run("2", KindRestore, undone, Stage)}, "rolled back 2", "nothing 2"},
		{"a restore over an unfinished one is undone", Journals{halfRestored, run("2", KindRestore, undone, Stage).from("", "1")}, "continue 1", "return 1 as a rollback from 1"},

		{"a rollback has started no etcd", Journals{restored, run("2", KindRollback, open, Swap).from("1", "1")}, "undo 2", "continue 2"},
		{"the same, of an unfinished restore", Journals{halfRestored, run("2", KindRollback, open, Swap).from("1", "1")}, "undo 2 then 1", "continue 2"},
		{"a rollback has started etcd", Journals{restored, run("2", KindRollback, open, StartEtcd).from("1", "1")}, "return 2 as a restore from 2", "continue 2"},
		{"the same, of a recovery", Journals{run("1", KindRecover, finished, Verify), ofRecovery}, "return 2 as a recover-quorum from 2", "continue 2"},
		{"a rollback is finished", Journals{restored, run("2", KindRollback, finished, Verify).from("1", "1")}, "rolled back 2", "nothing 2"},
		{"a rollback is undone", Journals{restored, run("2", KindRollback, undone, Stage).from("1", "1")}, "nothing 1", "return 1 as a rollback from 1"},
		{"a rollback to an old, unfinished run has started no etcd",
			Journals{halfRestored, run("2", KindRestore, finished, Verify), run("3", KindRollback, open, Swap).from("1", "2")}, "undo 3", "continue 3"},

		{"a replacement has stopped the master", Journals{run("1", KindReplace, open, Stop)}, "continue 1", "undo 1"},
		{"a replacement may have removed the member", Journals{run("1", KindReplace, open, Remove)}, "continue 1", "undo if still a member 1"},
		{"a replacement has set the data aside", Journals{run("1", KindReplace, open, SetAside)}, "continue 1", "member removed 1"},
		{"a replacement is finished", Journals{run("1", KindReplace, finished, Verify)}, "nothing 1", "member removed 1"},
		{"a replacement is undone", Journals{run("1", KindReplace, undone, Stop)}, "rolled back 1", "nothing 1"},
	} {
		reached := []string{"master-0"}
		if got := Decide(c.journals, Request{Reached: reached}).String(); got != c.resume {
			t.Errorf("%s: resume does %q, want %q", c.situation, got, c.resume)
		}
		if got := Decide(c.journals, Request{Back: true, Reached: reached}).String(); got != c.rollback {
			t.Errorf("%s: rollback does %q, want %q", c.situation, got, c.rollback)
		}
	}

	second := run("2", KindRestore, finished, Verify)
	for _, c := range []struct {
		situation string
		journals  Journals
		id, want  string
	}{
		{"the latest", Journals{restored, second}, "2", "return 2 as a rollback from 2"},
		{"an earlier one", Journals{restored, second}, "1", "return to the named run 2 as a rollback from 1"},
		{"one before a replacement", Journals{restored, run("2", KindReplace, finished, Verify)}, "1", "return to the named run 2 as a rollback from 1"},
		{"the same again", Journals{restored, second, run("3", KindRollback, finished, Verify).from("1", "2")}, "1", "nothing 3"},
		{"a rollback", Journals{restored, run("2", KindRollback, finished, Verify).from("1", "1")}, "2", "return to the named run 2 as a rollback from 2"},
		{"none on record", Journals{restored}, "9", "unknown run 1"},
		{"one that was undone", Journals{run("1", KindRestore, undone, Swap), second}, "1", "nothing kept 2"},
		{"an earlier one, in mid-run", Journals{restored, run("2", KindRestore, open, Stop)}, "1", "another run is open 2"},
	} {
		if got := Decide(c.journals, Request{Back: true, RunID: c.id}).String(); got != c.want {
			t.Errorf("rollback --run with %s does %q, want %q", c.situation, got, c.want)
		}
	}
}
