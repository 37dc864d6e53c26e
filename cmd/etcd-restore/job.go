package main

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

// changeOptions are those of every command that changes a cluster.
type changeOptions struct{ dryRun, yes bool }

func (o *changeOptions) flags() []flag {
	return []flag{
		dryRunFlag(&o.dryRun),
		&cli.BoolFlag{Name: flagYes, Aliases: []string{"y"}, Destination: &o.yes, Usage: "show the plan, and continue without asking"},
	}
}

// asker asks before a change. clusterName may be "".
type asker func(clusterName, question string) error

// confirmation returns the way to ask before a change. It fails at once if there will be nobody to ask.
func (o *changeOptions) confirmation(ctx context.Context, in *invocation) (confirm asker, err error) {
	terminal := in.out.Terminal(in.readsStdin())
	if terminal == nil && !o.yes && !o.dryRun {
		return nil, outcome.New(outcome.Usage, "%s needs your confirmation, and there is no terminal to ask on", in.command.name).
			Hint("see the plan with --dry-run, then add --yes")
	}
	return func(clusterName, question string) error {
		// A backup's name for its cluster is not that of another cluster which gets its data.
		if slices.ContainsFunc(in.settings.only(flagWaive), waivesSameCluster) || in.isOn(flagAsCopy) {
			clusterName = ""
		}
		if o.yes || terminal.Confirm(ctx, in.subject(clusterName)+question) {
			return nil
		}
		return outcome.New(outcome.Failed, "the answer was not yes").Hint("to continue, run the command again and type the full word yes")
	}, nil
}

func waivesSameCluster(s *setting) bool {
	waived, _ := s.Get().([]string)
	return slices.Contains(waived, checks.SameCluster)
}

// jobOptions are those of every command that changes the masters.
type jobOptions struct {
	change  changeOptions
	masters accessOptions
	waive   []string
}

func (o *jobOptions) options(ctx context.Context, in *invocation) (job.Options, error) {
	access, err := o.masters.access(ctx, in)
	return job.Options{Access: access, Waive: o.waive, Typed: job.Typed{
		AccessFlags: o.masters.hintFlags(in, flagWithout, flagConfig, flagProfile), NodeFlags: o.masters.nodeFlags(in),
		BackupFlags: in.settings.group(storeGroup).except(flagTrust, flagRequireSignature).shellText(),
		TrustFlags:  in.settings.only(flagTrust, flagRequireSignature).shellText(),
		SameCommand: outcome.Hint{Command: in.commandAsTyped()}, Argument: in.argument,
	}}, err
}

// jobDocument is the JSON result of a command that changes a cluster: its plan, and what came of it.
type jobDocument struct {
	job.Preview
	DryRun bool        `json:"dryRun"`
	Result *job.Result `json:"result,omitempty"`
}

// run shows a plan, asks, and carries it out.
func (o *jobOptions) run(ctx context.Context, in *invocation, question string, plan func(job.Options) (*job.Job, error)) error {
	common, err := o.options(ctx, in)
	if err != nil {
		return err
	}
	confirm, err := o.change.confirmation(ctx, in)
	if err != nil {
		return err
	}
	planned, err := plan(common)
	if err != nil {
		return err
	}
	defer planned.Close()
	if o.change.dryRun {
		if !planned.Preview.Refused && !planned.Preview.Idle {
			planned.Preview.Command = in.sameCommand(planned.Preview.Backup)
		}
		in.out.Result(jobDocument{Preview: planned.Preview, DryRun: true}, ui.Plan(planned.Preview, time.Now()))
		return planned.Refusal()
	}
	in.out.Result(jobDocument{Preview: planned.Preview}, nil)
	if planned.Preview.Refused || !planned.Preview.Idle {
		in.out.Aside(ui.SetOff(ui.Plan(planned.Preview, time.Now())))
	}
	if planned.Preview.Refused {
		return planned.Refusal()
	}
	if !planned.Preview.Idle {
		if err := confirm(cmp.Or(planned.Preview.Backup, &backup.Brief{}).ClusterName, question); err != nil {
			return err
		}
	}
	in.beginActing()
	result, err := planned.Run(ctx)
	var summary ui.Text
	if err == nil {
		summary = ui.Outcome(in.command.name, result)
	} else if len(result.PendingCSRs) > 0 {
		in.out.Aside(ui.Requests(result))
	}
	in.out.Result(jobDocument{Preview: planned.Preview, Result: &result}, summary)
	return err
}
