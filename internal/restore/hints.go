package restore

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/shell"
)

// command spells a command that reaches the same masters. verb may have arguments and flags after it.
func (o Options) command(verb string) string {
	flags := o.Access.Flags
	switch name, _, _ := strings.Cut(verb, " "); name {
	case kindRollback, kindRecover, "cleanup":
		flags = o.AccessFlags
	case kindRestore, "resume":
		flags = o.AccessFlags + " " + o.BackupFlags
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
		hints = append(hints, "if "+names+" cannot be fixed now, power it off, keep it off, and "+j.startingElsewhere(way, failed))
	}
	return hints
}

// startingElsewhere rewrites a command that would start from masters which are to be powered off, so that it starts from one that is left.
func (j *Job) startingElsewhere(command string, failed []string) string {
	stays := func(name string) bool { return !slices.Contains(failed, name) }
	i := slices.IndexFunc(j.facts.Masters, func(m *cluster.Master) bool { return stays(m.Name) })
	if i < 0 || !slices.ContainsFunc(j.facts.Named, func(name string) bool { return !stays(name) }) {
		return command
	}
	address := j.facts.Masters[i].Address
	// The others were reached as the user of the first.
	if user, _, found := strings.Cut(cmp.Or(j.options.Access.Addresses...), "@"); found && !strings.Contains(address, "@") {
		address = user + "@" + address
	}
	if j.options.NodeFlags != "" {
		command = strings.Replace(command, " "+j.options.NodeFlags, "", 1)
	}
	return command + " --node " + shell.Quote(address)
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
	// The run's data was built for members that would have no quorum, so only a new run can go on.
	if open.origin() == kindRecover {
		return []string{"recover the masters that are left from their own data with: " + j.options.command(kindRecover+without+" --waive unfinished-run")}
	}
	return []string{"restore the backup on the masters that are left with: " + j.restoreCommand(open) + without + " --waive unfinished-run"}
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
	if len(run.spec.Choices) > 0 {
		words += " " + shell.Quote(run.spec.Choices...)
	}
	return j.options.command(words)
}

// choices are the flags that hold a restore back. A hint that starts it again must keep them.
func (o Options) choices() []string {
	var words []string
	if o.PauseBeforeControllers {
		words = append(words, "--pause-before", "controllers")
	}
	if o.Uncordon != UncordonAll {
		words = append(words, "--uncordon", o.Uncordon)
	}
	if len(o.KeepCordoned) > 0 {
		words = append(words, "--keep-cordoned", strings.Join(o.KeepCordoned, ","))
	}
	if o.NoKubeletRestart {
		words = append(words, "--no-kubelet-restart")
	}
	if o.Strategy == StrategySingle {
		words = append(words, "--strategy", o.Strategy)
	}
	return words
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
	case j.Preview.Action != kindReplace:
		return hint + leaveOut + "leave it out: " + j.startingElsewhere(j.options.SameCommand+" --without "+shell.Quote(strings.Join(failed, ",")), failed)
	// Powering off any other master than the one that is being replaced could cost the quorum.
	case slices.Equal(failed, []string{j.options.Member}):
		return hint + leaveOut + "take its member out with: " + j.startingElsewhere(j.options.command("replace-member "+shell.Quote(failed[0])+" --remove-only"), failed)
	}
	return hint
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
