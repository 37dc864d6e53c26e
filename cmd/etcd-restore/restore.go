package main

import (
	"context"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/cleanup"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/rebuild"
	"github.com/etcd-restore/etcd-restore/internal/restore"
	"github.com/etcd-restore/etcd-restore/internal/resume"
	"github.com/etcd-restore/etcd-restore/internal/settle"
	"github.com/etcd-restore/etcd-restore/internal/status"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

var (
	withoutOption = option{name: "without", kind: list, usage: "leave out the master `NAME`, which is gone for good"}
	pauseOption   = option{name: "pause-before", usage: "stop before `controllers`, to look at the restored API first", check: oneOf("controllers")}
	changeOptions = []option{dryRunOption, {name: "yes", aliases: []string{"y"}, kind: toggle, usage: "show the plan, and go on without asking"}}
	timeoutOption = option{name: "timeout", usage: "give a pod `DURATION` to start, plus a second for each 10 MiB of data", standard: "3m", check: isDuration}
	runOptions    = []option{
		withoutOption, waiveOption, timeoutOption,
		{name: "kubelet-timeout", usage: "give the kubelets `DURATION` to report", standard: "45s", check: isDuration},
		{name: "rollout-timeout", usage: "on OpenShift, give up on a rollout that stands still for `DURATION`", standard: "15m", check: isDuration},
		{name: "approve-csrs", kind: toggle, usage: "approve the kubelets' certificate requests that match a known node"},
	}
	dataFromOption  = option{name: "data-from", usage: "if the masters have different clusters' data, take that of `NAME`"}
	noRestartOption = option{name: "no-kubelet-restart", kind: toggle, usage: "do not restart the masters' kubelets"}
	strategyOption  = option{name: "strategy", usage: "on OpenShift, restore `all|single`: every master, or the first --node, to which the operators add the rest",
		standard: platform.StrategyAll, check: oneOf(platform.StrategyAll, platform.StrategySingle)}
)

func restoreCommand() command {
	return command{
		name: "restore", summary: "restore every master from a backup", argument: "BACKUP",
		help: "Stages the backup on every master, stops etcd, the API server, the controller manager and the scheduler, " +
			"swaps the data and starts them again. Other static pods keep running, and the old data is kept. " +
			"On OpenShift it then has the four operators redeploy. It shows its plan and asks first.",
		examples: []string{
			"restore ./backups --node master-0 --dry-run",
			"restore ./backups --node master-0",
			`restore ./backups --node master-0 --at "2026-03-01 14:05"`,
			"restore snapshot.db --node admin@10.0.0.1 --without master-2 --yes",
			"restore ./backups --node master-0 --fresh-hosts",
			"restore ./assets/backup --node core@master-0 --strategy single",
		},
		options: slices.Concat(changeOptions, runOptions, accessOptions, readOptions, pointOptions, []option{
			strategyOption,
			{name: "fresh-hosts", kind: toggle, usage: "on kubeadm, first make masters of new hosts that have the old names and addresses"},
			{name: "uncordon", usage: "which cordoned nodes to uncordon: `all|masters|none`", standard: settle.UncordonAll,
				check: oneOf(settle.UncordonAll, settle.UncordonMasters, settle.UncordonNone)},
			{name: "keep-cordoned", kind: list, usage: "keep the node `NAME` cordoned"},
			pauseOption, noRestartOption,
		}),
		run: runJob(planRestore, "Stop the control plane and replace its data?"),
	}
}

func resumeCommand() command {
	return command{
		name: "resume", summary: "finish the latest restore or repair", argument: "[BACKUP]",
		help: "Goes on from wherever a restore, recover-quorum, replace-member or their rollback stopped. It works from any machine " +
			"with SSH access. BACKUP is needed only if staging did not finish and the backup has moved.",
		examples: []string{"resume --node master-0"},
		options:  slices.Concat(changeOptions, runOptions, accessOptions, readOptions, []option{pauseOption, dataFromOption}),
		run:      runJob(planResume, "Go on with the run?"),
	}
}

func rollbackCommand() command {
	return command{
		name: "rollback", summary: "undo the latest restore or repair, finished or not",
		help: "Brings back every write that was acknowledged before the restore. Writes made since then are set aside. " +
			"It needs no backup, and works from any machine with SSH access. A member that has been removed cannot be brought back.",
		examples: []string{"rollback --node master-0 --dry-run", "rollback --node master-0", "rollback --node master-0 --run 1-20260301T020000Z"},
		options: slices.Concat(changeOptions, runOptions, accessOptions, []option{
			noRestartOption, dataFromOption, {name: "run", usage: "go back to the data from before the run `ID`; status lists the runs that keep some"},
		}),
		run: runJob(planRollback, "Go back to how things were before the run?"),
	}
}

func cleanupCommand() command {
	return command{
		name: "cleanup", summary: "delete the data that earlier runs kept",
		help:     "Frees the room that the old data takes on the masters. No earlier run can be rolled back afterwards.",
		examples: []string{"cleanup --node master-0"},
		options:  slices.Concat(changeOptions, accessOptions, []option{withoutOption}),
		run:      runJob(planCleanup, "Delete the kept data for good?"),
	}
}

func statusCommand() command {
	return command{
		name: "status", summary: "show where the latest run stands",
		help:     "Reads the journals on the masters, looks at their pods, and lists the runs whose data is kept. It changes nothing, and works with the API down.",
		examples: []string{"status --node master-0"},
		options:  accessOptions,
		run: func(ctx context.Context, in *invocation) error {
			o, err := in.jobOptions(ctx)
			if err != nil {
				return err
			}
			found, err := status.Read(ctx, o, in.out)
			if err == nil {
				in.out.Result(found, ui.Status(found, time.Now()))
			}
			return err
		},
	}
}

func planRestore(ctx context.Context, in *invocation, common job.Options) (*job.Job, error) {
	source, err := in.openOptions(ctx)
	if err != nil {
		return nil, err
	}
	o := restore.Options{
		Options: common, RunOptions: in.runOptions(), Backup: source,
		Cordons: settle.CordonOptions{Uncordon: in.text("uncordon"), KeepCordoned: in.list("keep-cordoned")},
	}
	if in.on("fresh-hosts") {
		return rebuild.Rebuild(ctx, o, in.out)
	}
	return restore.Restore(ctx, o, in.out)
}

func planResume(ctx context.Context, in *invocation, common job.Options) (*job.Job, error) {
	source, err := in.openOptions(ctx)
	if err != nil {
		return nil, err
	}
	follow := restore.FollowOptions{RunOptions: in.runOptions(), Backup: source, DataFrom: in.text("data-from")}
	return resume.Resume(ctx, resume.Options{Options: common, FollowOptions: follow}, in.out)
}

func planRollback(ctx context.Context, in *invocation, common job.Options) (*job.Job, error) {
	follow := restore.FollowOptions{RunOptions: in.runOptions(), DataFrom: in.text("data-from")}
	return resume.Rollback(ctx, resume.Options{Options: common, FollowOptions: follow}, in.text("run"), in.out)
}

func planCleanup(ctx context.Context, in *invocation, common job.Options) (*job.Job, error) {
	return cleanup.Plan(ctx, common, in.out)
}
