package runs

import (
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/engine"
)

// Request is what the operator asks for.
type Request struct {
	// Back is true for rollback, and false for resume.
	Back bool
	// RunID is the run whose kept data a rollback is to go back to, if one was named.
	RunID string
	// Reached names the masters that can be worked on.
	Reached []string
}

// Action is what must be done for a request.
type Action string

// The actions.
const (
	// Nothing means that the current run is already in the requested state.
	Nothing Action = "nothing"
	// Continue carries the current run on to its end.
	Continue Action = "continue"
	// Undo undoes the current run's steps, which renames the old data back into place.
	Undo Action = "undo"
	// UndoIfStillMember is Undo for a replacement whose removal may have been refused. Only the cluster can tell.
	UndoIfStillMember Action = "undo if still a member"
	// Return starts a new run from the data that the current one kept, above the revisions that clients may have seen.
	Return Action = "return"
	// ReturnToNamed is Return for the data of the run that the request names.
	ReturnToNamed Action = "return to the named run"

	// The rest are refusals.
	NoRun         Action = "no run"
	UnknownRun    Action = "unknown run"
	OtherRunOpen  Action = "another run is open"
	NothingKept   Action = "nothing kept"
	RolledBack    Action = "rolled back"
	MemberRemoved Action = "member removed"
)

// Decision is an action, and the runs that it is about.
type Decision struct {
	Action  Action
	Current *Journal
	// Keeper is the run that kept the data for a new run. Kind is the new run's kind.
	Keeper *Journal
	Kind   string
	// Then is the run to continue once the current one is undone, or nil.
	Then *Journal
}

// Decide says what resume or rollback does next. Its test is the specification.
func Decide(journals Journals, request Request) Decision {
	current := journals.Current()
	switch {
	case current == nil:
		return Decision{Action: NoRun}
	case request.RunID != "" && !current.IsUndoneBy(request.RunID):
		return decideNamed(current, journals.Find(request.RunID))
	case current.Kind == KindReplace:
		return Decision{Action: decideReplacement(current, request.Back), Current: current}
	}
	// Resume continues a restore or a recovery, and rollback continues a rollback.
	withTheRun := current.IsForward() != request.Back
	if !current.Open() {
		hasArrived := current.State == engine.Finished
		if !withTheRun {
			hasArrived = current.State == engine.Undone
		}
		if hasArrived && !current.missedByUndo(request.Reached) {
			return Decision{Action: Nothing, Current: current}
		}
		if !request.Back {
			return Decision{Action: RolledBack, Current: current}
		}
	}
	if withTheRun {
		return Decision{Action: Continue, Current: current}
	}
	// Renaming is enough only while no new etcd has started, since some clients reach etcd directly.
	if !current.Began(StartEtcd) || current.State == engine.Undoing || current.State == engine.Undone {
		undo := Decision{Action: Undo, Current: current}
		if earlier := journals.TurnedBackFrom(current.Spec); earlier != nil && earlier.Open() {
			undo.Then = earlier
		}
		return undo
	}
	if request.Back {
		return Decision{Action: Return, Current: current, Keeper: current, Kind: KindRollback}
	}
	return Decision{Action: Return, Current: current, Keeper: current, Kind: current.Origin()}
}

func decideNamed(current, keeper *Journal) Decision {
	decision := Decision{Action: ReturnToNamed, Current: current, Keeper: keeper, Kind: KindRollback}
	switch {
	case keeper == nil:
		decision.Action = UnknownRun
	case current.Open():
		decision.Action = OtherRunOpen
	case !keeper.KeepsData() && !keeper.Cleaned:
		decision.Action = NothingKept
	}
	return decision
}

func decideReplacement(current *Journal, back bool) Action {
	switch {
	case !back && current.State == engine.Finished, back && current.State == engine.Undone:
		return Nothing
	case current.State == engine.Undone:
		return RolledBack
	case !back:
		return Continue
	case current.State == engine.Finished || current.Began(SetAside):
		return MemberRemoved
	case current.Began(Remove):
		return UndoIfStillMember
	}
	return Undo
}

// IsUndoneBy reports whether "rollback --run id" means the same as a plain rollback, while this run is the current one.
func (j *Journal) IsUndoneBy(id string) bool {
	switch j.Kind {
	case KindRollback:
		return j.Spec.Source.KeptBy == id
	case KindReplace:
		return j.ID == id && j.State != engine.Finished
	}
	return j.ID == id
}

// missedByUndo is true if the run was undone while a master was unreachable, and that master is reachable now.
func (j *Journal) missedByUndo(reached []string) bool {
	return j.State == engine.Undone && slices.ContainsFunc(reached, func(name string) bool {
		record, began := j.Steps[Stage+"/"+name]
		return began && !record.Undone
	})
}
