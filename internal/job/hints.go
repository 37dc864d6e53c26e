package job

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/shell"
)

// Typed is the operator's command line, in the parts that hints need.
type Typed struct {
	// AccessFlags reach the same masters and leave the same ones out. NodeFlags are those of them that name the masters to start from.
	AccessFlags, NodeFlags string
	// BackupFlags open the backup, which resume may have to do again.
	BackupFlags string
	// TrustFlags say whose signatures count in a new restore. resume takes the signers from the journal.
	TrustFlags string
	// SameCommand is the whole command, without --yes and --dry-run, and Argument is its argument.
	SameCommand outcome.Hint
	Argument    string
}

// Command returns a command line that reaches the same masters. verb may have arguments and flags after it.
func (o Options) Command(verb string) outcome.Hint {
	flags := o.Access.Flags
	switch name, _, _ := strings.Cut(verb, " "); name {
	case runs.KindRollback, runs.KindRecover, "cleanup":
		flags = o.Typed.AccessFlags
	case runs.KindRestore:
		flags = strings.TrimSpace(o.Typed.AccessFlags+" "+o.Typed.BackupFlags) + " " + o.Typed.TrustFlags
	case "resume":
		flags = o.Typed.AccessFlags + " " + o.Typed.BackupFlags
	}
	return outcome.Hint{Command: strings.TrimSpace("etcd-restore " + verb + " " + flags)}
}

// NextSteps lists the commands that can follow an open run. failed names the masters that block it, if any do.
func (j *Job) NextSteps(open *runs.Journal, failed []string) []outcome.Hint {
	if len(failed) == 0 {
		return j.nextCommands(open, "")
	}
	names := strings.Join(failed, ", ")
	var hints []outcome.Hint
	for _, way := range j.nextCommands(open, "") {
		hints = append(hints, outcome.Hintf("once %s is fixed, %s", names, way))
	}
	for _, way := range j.nextCommandsWithout(open, failed) {
		hints = append(hints, outcome.Hintf("if %s cannot be fixed now, power it off, keep it off, and %s", names, j.startingElsewhere(way, failed)))
	}
	return hints
}

// startingElsewhere changes a hint whose command would start from masters which are to be powered off, so that it starts from one that is left.
func (j *Job) startingElsewhere(hint outcome.Hint, failed []string) outcome.Hint {
	stays := func(name string) bool { return !slices.Contains(failed, name) }
	i := slices.IndexFunc(j.Facts.Masters, func(m *cluster.Master) bool { return stays(m.Name) })
	if i < 0 || !slices.ContainsFunc(j.Facts.Named, func(name string) bool { return !stays(name) }) {
		return hint
	}
	if j.Typed.NodeFlags != "" {
		hint.Command = strings.Replace(hint.Command, " "+j.Typed.NodeFlags, "", 1)
	}
	hint.Command += " " + j.nodeFlag(j.Facts.Masters[i].Address)
	return hint
}

func (j *Job) isLocal(address string) bool { return j.Access.Local && address == "local" }

// nodeFlag is how a hint names a machine that was reached at an address.
func (j *Job) nodeFlag(address string) string {
	if j.isLocal(address) {
		return "--local"
	}
	// The others were reached as the user of the first.
	if user, _, found := strings.Cut(cmp.Or(j.Access.Addresses...), "@"); found && !strings.Contains(address, "@") {
		address = user + "@" + address
	}
	return "--node " + shell.Quote(address)
}

// NameInHints makes the hints for resume and rollback name one more machine to start from.
func (j *Job) NameInHints(address string) {
	if !slices.Contains(j.Access.Addresses, address) && !j.isLocal(address) {
		j.Typed.AccessFlags = strings.TrimSpace(j.Typed.AccessFlags + " " + j.nodeFlag(address))
	}
}

// nextCommands gives resume and rollback with more flags. The one that continues in the run's direction comes first.
func (j *Job) nextCommands(open *runs.Journal, flags string) []outcome.Hint {
	resume, rollback := j.Command("resume"+flags), j.Command("rollback"+flags)
	if open.Kind == runs.KindReplace {
		ways := []outcome.Hint{outcome.Hintf("finish the replacement with: %s", resume)}
		if !open.Began(runs.SetAside) {
			ways = append(ways, outcome.Hintf("undo the replacement, while the old member is still listed, with: %s", rollback))
		}
		return ways
	}
	ways := []outcome.Hint{outcome.Hintf("continue to %s with: %s", open.Goal(), resume), outcome.Hintf("go back to the data from before the run with: %s", rollback)}
	if len(open.Spec.Setup.Written()) > 0 && !slices.ContainsFunc(open.Spec.Masters, func(m runs.Master) bool { return m.HadData }) {
		if open.Began(runs.StartAPI) {
			return ways[:1] // There is no older data to go back to.
		}
		ways[1] = outcome.Hintf("undo the run with: %s", rollback)
	}
	goesBack := open.Kind == runs.KindRollback
	if open.State == engine.Undoing {
		goesBack = !goesBack
	}
	if goesBack {
		slices.Reverse(ways)
	}
	return ways
}

// nextCommandsWithout gives the commands that leave some masters out. There are none if nothing would be left to run the cluster.
func (j *Job) nextCommandsWithout(open *runs.Journal, failed []string) []outcome.Hint {
	if open.Kind == runs.KindReplace {
		if !slices.Equal(failed, []string{open.Spec.Replace.Name}) {
			return nil
		}
		return []outcome.Hint{outcome.Hintf("remove its member with: %s", j.Command("replace-member "+shell.Quote(failed[0])+" --remove-only --waive unfinished-run"))}
	}
	var members, initial, apiHosts, apiHostsLeft int
	for _, m := range open.Spec.Masters {
		isLeft := !slices.Contains(failed, m.Name) && !j.Facts.Excludes(m.Name)
		if !m.HasEtcd() {
			apiHosts++
		}
		switch {
		case !isLeft:
		case !m.HasEtcd():
			apiHostsLeft++
		case m.Joins:
			members++
		default:
			members++
			initial++
		}
	}
	without := " --without " + shell.Quote(strings.Join(failed, ","))
	switch {
	case members == 0 || apiHosts > 0 && apiHostsLeft == 0:
		return nil
	case 2*initial > len(open.Spec.InitialMembers()):
		return j.nextCommands(open, without)
	}
	// The remaining members would have no quorum with the data that this run built, so a new run is needed.
	if open.Origin() == runs.KindRecover {
		return []outcome.Hint{outcome.Hintf("recover the masters that are left from their own data with: %s", j.Command(runs.KindRecover+without+" --waive unfinished-run"))}
	}
	return []outcome.Hint{outcome.Hintf("restore the backup on the masters that are left with: %s", outcome.Command("%s%s --waive unfinished-run", j.restoreCommand(open), without))}
}

// startAgain is the command that repeats a run which was undone.
func (j *Job) startAgain(run *runs.Journal) outcome.Hint {
	switch {
	case j.Preview.Action == run.Kind:
		return j.Typed.SameCommand
	case run.Kind == runs.KindReplace && run.Spec.Replace.RemoveOnly:
		return j.Command("replace-member " + shell.Quote(run.Spec.Replace.Name) + " --remove-only")
	case run.Kind == runs.KindReplace && len(run.Spec.Choices) > 0:
		return j.Command("replace-member " + shell.Quote(run.Spec.Choices...))
	case run.Kind == runs.KindReplace:
		return j.Command("replace-member " + shell.Quote(run.Spec.Replace.Name))
	case run.Origin() == runs.KindRecover:
		return j.Command(runs.KindRecover)
	}
	return j.restoreCommand(run)
}

// restoreCommand returns the command that restores the run's backup. For a rollback, that is the backup of the run
// that it rolled back.
func (j *Job) restoreCommand(run *runs.Journal) outcome.Hint {
	for range j.Journals {
		if earlier := j.Journals.TurnedBackFrom(run.Spec); earlier != nil {
			run = earlier
		}
	}
	source, words := run.Spec.Source, "restore BACKUP"
	if source.Backup != "" && source.Backup != "-" {
		words = "restore " + shell.Quote(source.Backup)
	}
	if source.Replayed != nil {
		words += fmt.Sprint(" --revision ", source.Revision)
	}
	if len(run.Spec.Choices) > 0 {
		words += " " + shell.Quote(run.Spec.Choices...)
	}
	return j.Command(words)
}

// withoutHint is the advice for masters on which nothing can be written.
func (j *Job) withoutHint(failed []string) outcome.Hint {
	if open := j.Journals.Open(); open != nil {
		return outcome.Join(j.NextSteps(open, failed)...)
	}
	names := strings.Join(failed, ", ")
	hint := outcome.Hintf("once %s is fixed, run the command again: %s", names, j.Typed.SameCommand)
	leaveOut := "\nif " + names + " cannot be fixed now, power it off, keep it off, and "
	switch {
	case len(failed) >= len(j.Facts.Masters)+len(j.Facts.Missing) || j.Preview.Action == "cleanup":
		return hint
	case j.Preview.Action != runs.KindReplace:
		return outcome.Hintf("%s%sleave it out: %s", hint, leaveOut, j.startingElsewhere(outcome.Command("%s --without %s", j.Typed.SameCommand, shell.Quote(strings.Join(failed, ","))), failed))
	// Powering off any other master than the one that is being replaced could cost the quorum.
	case slices.Equal(failed, []string{j.Typed.Argument}):
		return outcome.Hintf("%s%sremove its member with: %s", hint, leaveOut, j.startingElsewhere(j.Command("replace-member "+shell.Quote(failed[0])+" --remove-only"), failed))
	}
	return hint
}

// UnusableMasters names the masters that cannot be reached or written to.
func (j *Job) UnusableMasters() []string {
	var names []string
	for _, absent := range j.Facts.Missing {
		if absent.Member.PeerURLs != nil {
			names = append(names, cluster.Label(absent.Member))
		}
	}
	for _, m := range j.Facts.Masters {
		if len(m.ReadOnly) > 0 {
			names = append(names, m.Name)
		}
	}
	return names
}

// EarlierRunHints says how to return to the data that each recent run has kept, newest first. It leaves out what a
// replacement kept, which is only one member's data and is rarely wanted.
func (j *Job) EarlierRunHints() []outcome.Hint {
	const most = 3
	var hints []outcome.Hint
	for _, run := range slices.Backward(j.Journals) {
		if run.KeepsData() && run.Kind != runs.KindReplace && !j.Journals.Current().IsUndoneBy(run.ID) && len(hints) < most {
			hints = append(hints, outcome.Hintf("to go back to the data from before the %s %s: %s", runs.Noun(run.Kind), run.ID, j.Command("rollback --run "+run.ID)))
		}
	}
	return hints
}
