package restore

import (
	"fmt"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/shell"
)

// command spells a command that reaches the same masters. verb may have arguments and flags after it.
func (o Options) command(verb string) string {
	flags := o.AccessFlags
	switch name, _, _ := strings.Cut(verb, " "); name {
	case "doctor", "status", kindReplace: // These take no --without.
		flags = o.Access.Flags
	case "resume":
		flags += " " + o.BackupFlags
	}
	return strings.TrimSpace("etcd-restore " + verb + " " + flags)
}

// nextSteps lists the ways on from an open run. failed names the masters that stand in its way, if any do.
func (j *Job) nextSteps(open *journal, failed []string) []string {
	if len(failed) == 0 {
		return j.waysOn(open, "")
	}
	names := strings.Join(failed, ", ")
	var hints []string
	for _, way := range j.waysOn(open, "") {
		hints = append(hints, "once "+names+" is fixed, "+way)
	}
	for _, way := range j.waysOnWithout(open, failed) {
		hints = append(hints, "if "+names+" cannot be fixed now, power it off, keep it off, and "+way)
	}
	return hints
}

// waysOn gives resume and rollback with more flags. The one that goes on in the run's direction comes first.
func (j *Job) waysOn(open *journal, flags string) []string {
	resume, rollback := j.options.command("resume"+flags), j.options.command("rollback"+flags)
	if open.Kind == kindReplace {
		ways := []string{"finish the replacement with: " + resume}
		if !open.Began(phaseSetAside) {
			ways = append(ways, "undo the replacement, while the old member is still listed, with: "+rollback)
		}
		return ways
	}
	ways := []string{"go on to " + open.goal() + " with: " + resume, "go back to the data from before with: " + rollback}
	goesBack := open.Kind == kindRollback
	if open.State == engine.Undoing {
		goesBack = !goesBack
	}
	if goesBack {
		slices.Reverse(ways)
	}
	return ways
}

// waysOnWithout gives the ways on that leave some masters out. There are none if nothing would be left to run the cluster.
func (j *Job) waysOnWithout(open *journal, failed []string) []string {
	if open.Kind == kindReplace {
		if !slices.Equal(failed, []string{open.spec.Replace.Name}) {
			return nil
		}
		return []string{"take its member out with: " + j.options.command("replace-member "+shell.Quote(failed[0])+" --remove-only --waive unfinished-run")}
	}
	var members, founders, apiHosts, apiHostsLeft int
	for _, m := range open.spec.Masters {
		isLeft := !slices.Contains(failed, m.Name) && !slices.ContainsFunc(j.facts.Excluded, func(e cluster.Excluded) bool { return e.Member.Name == m.Name })
		if !m.hasEtcd() {
			apiHosts++
		}
		switch {
		case !isLeft:
		case !m.hasEtcd():
			apiHostsLeft++
		case m.Joins:
			members++
		default:
			members++
			founders++
		}
	}
	without := " --without " + shell.Quote(strings.Join(failed, ","))
	switch {
	case members == 0 || apiHosts > 0 && apiHostsLeft == 0:
		return nil
	case 2*founders > len(open.spec.founders()):
		return j.waysOn(open, without)
	}
	return []string{"start anew on the masters that are left with: " + j.startAnew(open) + without}
}

// startAnew is the command that gives an open run up for a new one, whose data is built for the masters that are left.
func (j *Job) startAnew(open *journal) string {
	if open.origin() == kindRecover {
		return j.options.command(kindRecover) + " --waive unfinished-run"
	}
	return j.restoreCommand(open) + " --waive unfinished-run"
}

// startAgain is the command that repeats a run which was undone.
func (j *Job) startAgain(run *journal) string {
	switch {
	case j.Preview.Action == run.Kind:
		return j.options.SameCommand
	case run.Kind == kindReplace && run.spec.Replace.RemoveOnly:
		return j.options.command("replace-member " + shell.Quote(run.spec.Replace.Name) + " --remove-only")
	case run.Kind == kindReplace:
		return j.options.command("replace-member " + shell.Quote(run.spec.Replace.Name))
	case run.origin() == kindRecover:
		return j.options.command(kindRecover)
	}
	return j.restoreCommand(run)
}

// restoreCommand restores the backup that a run began with, or that of the run which it turned back from.
func (j *Job) restoreCommand(run *journal) string {
	for range j.journals {
		if earlier := turnedBackFrom(j.journals, run); earlier != nil {
			run = earlier
		}
	}
	source, words := run.spec.Source, "restore BACKUP"
	if source.Backup != "" && source.Backup != "-" {
		words = "restore " + shell.Quote(source.Backup)
	}
	if source.Replayed != nil {
		words += fmt.Sprint(" --revision ", source.Revision)
	}
	return j.options.command(words)
}

// withoutHint is the advice for masters on which nothing can be written.
func (j *Job) withoutHint(failed []string) string {
	if current := standing(j.journals); current != nil && current.Open() {
		return strings.Join(j.nextSteps(current, failed), "\n")
	}
	names := strings.Join(failed, ", ")
	hint := "once " + names + " is fixed, run the command again: " + j.options.SameCommand
	leaveOut := "\nif " + names + " cannot be fixed now, power it off, keep it off, and "
	switch {
	case len(failed) >= len(j.facts.Masters)+len(j.facts.Missing) || j.Preview.Action == "cleanup":
		return hint
	case j.Preview.Action == kindReplace:
		return hint + leaveOut + "take its member out with: " + j.options.command("replace-member "+shell.Quote(failed[0])+" --remove-only")
	}
	return hint + leaveOut + "leave it out: " + j.options.SameCommand + " --without " + shell.Quote(strings.Join(failed, ","))
}

// unusableMasters names the masters that cannot be reached or written to.
func (j *Job) unusableMasters() []string {
	var names []string
	for _, absent := range j.facts.Missing {
		if absent.Member.PeerURLs != nil {
			names = append(names, cluster.Label(absent.Member))
		}
	}
	for _, m := range j.facts.Masters {
		if len(m.ReadOnly) > 0 {
			names = append(names, m.Name)
		}
	}
	return names
}
