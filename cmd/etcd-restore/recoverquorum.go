package main

import (
	"context"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/repair"
)

type recoverQuorumOptions struct {
	runOptions
	dataFrom string
}

func recoverQuorumCommand() command {
	o := &recoverQuorumOptions{}
	return command{
		name: "recover-quorum", summary: "rebuild every master from the member with the newest data",
		help: "Copies each member's WAL (write-ahead log), applies the one with the newest entries, and restores the masters from the result. " +
			"That member's etcd does not have to be running. The old data is kept. The command refuses while the cluster has a quorum. " +
			"Before you leave masters out with --without, power them off and keep them off: a majority of them would form a second cluster.",
		examples: []string{
			"recover-quorum --node master-0 --dry-run",
			"recover-quorum --node master-0 --without master-1,master-2",
		},
		flags: slices.Concat(o.flags(), o.fileFlags(), []flag{dataFromFlag(&o.dataFrom), o.strategyFlag(), o.pauseFlag(), noKubeletRestartFlag(&o.steps.NoKubeletRestart)}),
		run:   o.run,
	}
}

func (o *recoverQuorumOptions) run(ctx context.Context, in *invocation) error {
	return o.job.run(ctx, in, "Stop the control plane and rebuild it from that member?", func(common job.Options) (*job.Job, error) {
		return repair.RecoverQuorum(ctx, repair.RecoverOptions{Options: common, RunOptions: o.options(in), DataFrom: o.dataFrom}, in.out)
	})
}
