package main

import (
	"cmp"
	"slices"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/restore"
)

// runOptions are those of the commands that replace every master's data, or continue such a run.
type runOptions struct {
	job         jobOptions
	steps       restore.RunOptions
	pauseBefore string
}

func (o *runOptions) flags() []flag {
	return slices.Concat(o.job.change.flags(), []flag{
		o.job.masters.withoutFlag(), waiveFlag(&o.job.waive), timeoutFlag(&o.steps.Timeout),
		&durationFlag{
			Name: "kubelet-timeout", Destination: &o.steps.KubeletTimeout, Value: 45 * time.Second, Config: parseDuration,
			Usage: "wait up to `DURATION` for the kubelets to report",
		},
		&durationFlag{
			Name: "rollout-timeout", Destination: &o.steps.RolloutTimeout, Value: 15 * time.Minute, Config: parseDuration,
			Usage: "on OpenShift, fail if a rollout makes no progress for `DURATION`",
		},
		&cli.BoolFlag{Name: "approve-csrs", Destination: &o.steps.ApproveCSRs, Usage: "approve the kubelets' certificate signing requests that match a known node"},
	}, o.job.masters.flags())
}

func (o *runOptions) pauseFlag() flag {
	return &cli.StringFlag{
		Name: flagPauseBefore, Destination: &o.pauseBefore, Validator: oneOf("controllers"),
		Usage: "pause before the `controllers` start, so that you can check the restored API first",
	}
}

// fileFlags are for a new run, which may first write files on masters that exist.
func (o *runOptions) fileFlags() []flag {
	return []flag{
		&cli.BoolFlag{Name: "renew-certificates", Destination: &o.steps.Files.RenewCertificates, Usage: "on kubeadm, first renew the masters' certificates, the kubelet's too, from the cluster's CAs"},
		addressFlag(&o.steps.Files.Address),
	}
}

func (o *runOptions) strategyFlag() flag {
	return &cli.StringFlag{
		Name: "strategy", Destination: &o.steps.Strategy, Value: platform.StrategyAll, Validator: oneOf(platform.StrategyAll, platform.StrategySingle),
		Usage: "on OpenShift, restore `all|single`: every master, or only the first --node, to which the operators add the others",
	}
}

func (o *runOptions) options(in *invocation) restore.RunOptions {
	run := o.steps
	run.Strategy = cmp.Or(run.Strategy, platform.StrategyAll)
	run.Pause = o.pauseBefore != ""
	// A setting in a file that restore and resume share must not pause the run forever.
	run.PauseAgain = in.typed(flagPauseBefore)
	return run
}

func addressFlag(address *string) flag {
	return &parsedFlag[string]{Name: flagAddress, Destination: address, Config: parseAddress, Usage: "on kubeadm, the master's new `IP`, if it is not the one that its routes give"}
}

func timeoutFlag(timeout *time.Duration) flag {
	return &durationFlag{
		Name: "timeout", Destination: timeout, Value: 3 * time.Minute, Config: parseDuration,
		Usage: "wait up to `DURATION` for a pod to start, plus a second for each 10 MiB of data",
	}
}

func noKubeletRestartFlag(never *bool) flag {
	return &cli.BoolFlag{Name: "no-kubelet-restart", Destination: never, Usage: "do not restart the masters' kubelets, or reject their connections while the API is down"}
}

func dataFromFlag(master *string) flag {
	return &cli.StringFlag{Name: "data-from", Destination: master, Usage: "if the masters hold data of different clusters, use the data on the master `NAME`"}
}
