package main

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/restore"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

type planner func(context.Context, *invocation, job.Options) (*job.Job, error)

// jobDocument is the JSON result of a command that changes a cluster: its plan, and what came of it.
type jobDocument struct {
	job.Preview
	DryRun bool        `json:"dryRun"`
	Result *job.Result `json:"result,omitempty"`
}

// runJob shows a plan, asks, and carries it out.
func runJob(plan planner, question string) func(context.Context, *invocation) error {
	return func(ctx context.Context, in *invocation) error {
		o, err := in.jobOptions(ctx)
		if err != nil {
			return err
		}
		confirm, err := in.confirmation(ctx)
		if err != nil {
			return err
		}
		planned, err := plan(ctx, in, o)
		if err != nil {
			return err
		}
		defer planned.Close()
		if in.on("dry-run") {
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
			if err := confirm(question); err != nil {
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
}

// confirmation returns the way to ask before a change. It fails at once if there will be nobody to ask.
func (in *invocation) confirmation(ctx context.Context) (confirm func(question string) error, err error) {
	terminal := in.out.Terminal(in.readsStdin())
	if terminal == nil && !in.on("yes") && !in.on("dry-run") {
		return nil, outcome.New(outcome.Usage, "%s asks before it acts, and there is no terminal to ask on", in.command.name).
			Hint("see the plan with --dry-run, then add --yes")
	}
	return func(question string) error {
		if in.on("yes") || terminal.Confirm(ctx, question) {
			return nil
		}
		return outcome.New(outcome.Failed, "the answer was not yes").Hint("to go on, run it again and type the whole word yes")
	}, nil
}

func (in *invocation) jobOptions(ctx context.Context) (job.Options, error) {
	access, err := in.access(ctx)
	return job.Options{Access: access, Waive: in.list("waive"), Typed: job.Typed{
		AccessFlags: in.accessFlags(), NodeFlags: in.retype(accessOptions[:2]), BackupFlags: in.retype(readOptions),
		SameCommand: in.commandAsTyped(), Argument: in.argument,
	}}, err
}

func (in *invocation) runOptions() restore.RunOptions {
	return restore.RunOptions{
		Timeout: in.duration("timeout"), KubeletTimeout: in.duration("kubelet-timeout"), RolloutTimeout: in.duration("rollout-timeout"),
		ApproveCSRs: in.on("approve-csrs"), NoKubeletRestart: in.on("no-kubelet-restart"), Strategy: in.text("strategy"),
		// A setting in a file that restore and resume share must not pause the run for ever.
		Pause: in.has("pause-before"), PauseAgain: in.typed["pause-before"],
	}
}

// sameCommand names the backup and the revision that a dry run chose, if any, since a store and the clock move on.
func (in *invocation) sameCommand(chosen *backup.Brief) string {
	argument := in.argument
	if chosen != nil {
		argument = chosen.Location
	}
	words := in.commandWords(argument)
	if chosen != nil && chosen.Replayed != nil {
		words = append(words, "--revision", strconv.FormatInt(chosen.Revision, 10))
	}
	words = append(words, in.retype(in.command.allOptions(), "dry-run", "yes", "output", "at", "revision"))
	return strings.TrimSpace(strings.Join(words, " "))
}

// commandAsTyped is for hints. It has no --yes, so that whoever follows one sees the new plan and is asked.
func (in *invocation) commandAsTyped() string {
	words := append(in.commandWords(in.argument), in.retype(in.command.allOptions(), "dry-run", "yes", "output"))
	return strings.TrimSpace(strings.Join(words, " "))
}

// commandWords is the start of a command line, up to its flags.
func (in *invocation) commandWords(argument string) []string {
	words := []string{"etcd-restore", in.command.name}
	if strings.HasPrefix(argument, "-") && argument != "-" {
		argument = "./" + argument
	}
	if argument != "" {
		words = append(words, shell.Quote(argument))
	}
	for _, more := range in.more {
		words = append(words, shell.Quote(more))
	}
	return words
}
