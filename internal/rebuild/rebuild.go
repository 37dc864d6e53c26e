// Package rebuild plans restore --fresh-hosts: it chooses the machines that become masters, and then plans the restore of those and of any that exist.
package rebuild

import (
	"context"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/google/uuid"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/restore"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/setup"
	"github.com/etcd-restore/etcd-restore/internal/shell"
)

// Options are the operator's choices.
type Options struct {
	restore.Options
	// Map has every machine of the new cluster. Without it, the masters are looked for where they were.
	Map []Mapping
	// APIAddress is the API's new HOST:PORT, or "".
	APIAddress string
	AsCopy     bool
}

// Rebuild plans the set-up and the restore as one run.
func Rebuild(ctx context.Context, o Options, report progress.Reporter) (*job.Job, error) {
	o.Pause = o.Pause || o.AsCopy
	return job.Plan(runs.KindRestore, o.Options.Options, report, func(j *job.Job) error {
		b, err := restore.OpenWithAnchors(ctx, j, &o.Options)
		if b == nil {
			return err // Without the backup, nothing says which hosts to look for.
		}
		j.Preview.Backup = new(b.Brief())
		request, err := chooseHosts(ctx, j, o, b)
		if err != nil || j.Refused() {
			return err
		}
		spec, err := planFiles(ctx, j, o, request)
		if err != nil || !setup.IsComplete(request.Hosts) && spec.Setup != nil || len(request.Hosts) == 0 {
			return err
		}
		spec.Choices = o.choices()
		if err := restore.Plan(ctx, j, o.Options, b, spec); err != nil || spec.Setup == nil {
			return err
		}
		checkOldCluster(ctx, j, spec)
		return context.Cause(ctx)
	})
}

func chooseHosts(ctx context.Context, j *job.Job, o Options, b *backup.Backup) (r setup.Request, err error) {
	r = setup.Request{APIAddress: o.APIAddress, Setup: runs.Setup{RenewCertificates: o.Files.RenewCertificates}}
	if r.Blueprint, err = b.Blueprint(); err != nil {
		return r, err
	}
	maker, err := setup.Maker(j, r.Blueprint)
	if maker == nil {
		return r, err
	}
	machines := maker.Machines()
	if len(machines) == 0 {
		j.Findings.Fault(checks.FreshHosts, "", outcome.Hintf("use a backup that was taken with --node or --local"), "the backup names no master")
		return r, nil
	}
	if o.AsCopy {
		r.Setup.Copy = uuid.NewString()
	}
	err = progress.Do(j.Report, "Examining the blank hosts", 0, func(io.Writer) (err error) {
		if len(o.Map) > 0 {
			r.Hosts, r.Setup.Places, err = findMapped(ctx, j, o, machines)
		} else {
			for _, machine := range machines {
				r.Setup.Places = append(r.Setup.Places, runs.Place{Old: machine, New: machine})
			}
			r.Hosts, err = findInPlace(ctx, j, o, r.Setup.Places)
		}
		if err != nil {
			return err
		}
		return checkHosts(ctx, j, o, r.Hosts)
	})
	return r, err
}

// checkHosts looks for an unfinished run first, since its half-made masters would explain every other fault.
func checkHosts(ctx context.Context, j *job.Job, o Options, hosts []*platform.Host) error {
	var stored []engine.Run
	keepers := map[string][]string{}
	for _, h := range hosts {
		more, err := engine.ReadRuns(ctx, h.Node)
		if err != nil {
			return nil // The survey reports that.
		}
		stored = append(stored, more...)
		for _, run := range more {
			keepers[run.ID] = append(keepers[run.ID], h.Node.Address())
		}
	}
	j.Journals, _ = runs.Read(engine.Merge(stored)) // So it does this.
	if open := j.Journals.Open(); open != nil && open.Spec.Setup != nil && !slices.Contains(o.Waive, checks.UnfinishedRun) {
		// A blank host that the journal never reached knows of no other host, so a resume could not start from there.
		if len(keepers[open.ID]) < len(hosts) {
			j.NameInHints(keepers[open.ID][0])
		}
		j.CheckNoOpenRun()
		return nil
	}
	for _, h := range hosts {
		switch {
		case h.Place.Blank:
		case len(o.Map) > 0:
			j.Findings.Fault(checks.FreshHosts, h.Node.Address(), outcome.Hintf("to restore the cluster that it is in, use --node and no --map; to replace one master of a working cluster, use replace-member --with"),
				"this machine is a master already, and --map takes only blank hosts")
		case o.APIAddress != "":
			j.Findings.Fault(checks.FreshHosts, h.Place.New.Name, outcome.Hintf("remove --api-address"), "this machine is a master already, and --api-address needs every master to be a blank host")
		}
	}
	return nil
}

// planFiles returns a spec with no Setup if every host is a master already.
func planFiles(ctx context.Context, j *job.Job, o Options, r setup.Request) (runs.Spec, error) {
	if !slices.ContainsFunc(r.Hosts, func(h *platform.Host) bool { return h.Place.Blank }) {
		// The host that the operator named may be left out, and the survey could not find the others again.
		for _, h := range r.Hosts {
			j.Access.Connected = append(j.Access.Connected, cluster.Connected{Node: h.Node})
		}
		return runs.Spec{}, nil
	}
	spec, err := setup.Plan(ctx, j, r)
	for i, finding := range j.Findings {
		if finding.Check == checks.FreshHosts && finding.Severity == checks.Fault && finding.Hint.IsZero() {
			j.Findings[i].Hint = leaveOutHint(j, finding.Node, r.Hosts, o)
		}
	}
	return spec, err
}

// leaveOutHint is for a host that cannot be made a master. The command keeps --fresh-hosts, which is needed to find
// the other masters from a blank host.
func leaveOutHint(j *job.Job, name string, hosts []*platform.Host, o Options) outcome.Hint {
	otherBackup := outcome.Hintf("use a backup for which inspect shows no gap")
	if o.AsCopy || !slices.ContainsFunc(hosts, func(h *platform.Host) bool { return h.Place.New.Name != name && (h.Change != nil || !h.Place.Blank) }) {
		return otherBackup
	}
	without := name
	if i := slices.IndexFunc(hosts, func(h *platform.Host) bool { return h.Place.New.Name == name }); i >= 0 && len(o.Map) > 0 {
		without = hosts[i].Node.Address()
	}
	return outcome.Hintf("%s\nor restore without %s, and bring it back afterwards: %s", otherBackup, name, outcome.Command("%s --without %s", j.Typed.SameCommand, shell.Quote(without)))
}

// choices are the flags that a hint must keep if it starts the restore again.
func (o Options) choices() []string {
	words := []string{"--fresh-hosts"}
	for _, mapping := range o.Map {
		words = append(words, "--map", mapping.String())
	}
	if o.APIAddress != "" {
		words = append(words, "--api-address", o.APIAddress)
	}
	if o.AsCopy {
		words = append(words, "--as-copy")
	}
	return words
}

// checkOldCluster looks for signs that the backup's cluster is still alive.
func checkOldCluster(ctx context.Context, j *job.Job, spec runs.Spec) {
	if groups := cluster.Groups(j.Facts.Masters); len(groups) > 0 && groups[0].HasQuorum() && !groups[0][0].Emptied {
		j.Findings.Advise(checks.Quorum, "", outcome.Hintf("to bring back only the blank hosts, and lose nothing, see: %s", j.Command("doctor")),
			"the cluster still has a quorum on %s, and this restore replaces the data there too", strings.Join(groups[0].Names(), ", "))
	}
	if spec.Setup.IsCopy() || len(j.Facts.Existing().Masters) > 0 {
		return
	}
	var probed, asked checks.Findings
	var both sync.WaitGroup
	both.Go(func() { probed = setup.CheckReplacedAreOff(ctx, j.Facts, spec) })
	both.Go(func() { asked = askOldAPI(ctx, j.Facts, spec) })
	both.Wait()
	if len(probed) == 0 {
		probed = asked
	}
	j.Findings = append(j.Findings, probed...)
}
