package main

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/doctor"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/repair"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

func doctorCommand() command {
	return command{
		name: "doctor", summary: "find what is wrong, and the least harmful way out",
		help: "Prints the masters and members, and then each finding with its evidence and the next command. It changes nothing, " +
			"works with etcd and the API down, and exits 3 if it finds a fault. Anything that it asks has --ssh-timeout to answer; " +
			"raise that on a slow link. With --endpoints alone it checks only what etcd itself can tell.",
		examples: []string{
			"doctor --node master-0",
			"doctor --endpoints https://10.0.0.1:2379,https://10.0.0.2:2379 --cacert ca.crt --cert client.crt --key client.key",
		},
		// A diagnosis then ends within 15 seconds, even with a master that does not answer.
		options: slices.Concat(withDefault(accessOptions, "ssh-timeout", "3s"), endpointOptions),
		run:     runDoctor,
	}
}

func runDoctor(ctx context.Context, in *invocation) (err error) {
	o := doctor.Options{}
	if o.Access, o.Endpoints, err = in.mastersOrEndpoints(ctx, ""); err != nil {
		return err
	}
	o.Access.Patience = in.duration("ssh-timeout")
	diagnosis, err := doctor.Diagnose(ctx, o, in.out)
	if err != nil {
		return err
	}
	in.out.Result(diagnosis, ui.Diagnosis(diagnosis))
	return diagnosis.Verdict()
}

func recoverQuorumCommand() command {
	return command{
		name: "recover-quorum", summary: "rebuild every master from the most advanced surviving member",
		help: "Copies the members' logs, takes the one that goes furthest, applies all of it, and restores the masters from that. " +
			"The survivor's etcd need not be running. The old data is kept. It refuses while the cluster has a quorum. " +
			"Before you leave masters out with --without, power them off and keep them off: a majority of them would form a second cluster.",
		examples: []string{
			"recover-quorum --node master-0 --dry-run",
			"recover-quorum --node master-0 --without master-1,master-2",
		},
		options: slices.Concat(changeOptions, runOptions, accessOptions, []option{dataFromOption, strategyOption, pauseOption, noRestartOption}),
		run:     runJob(planRecoverQuorum, "Stop the control plane and rebuild it from that member?"),
	}
}

func replaceMemberCommand() command {
	replace := runJob(planReplaceMember, "Change the cluster's members?")
	return command{
		name: "replace-member", summary: "rebuild one member while the cluster keeps serving", argument: "NAME",
		help: "Stops the master, removes its member, sets its data aside, adds it as a learner and promotes it. NAME is a member's " +
			"name, address or ID. It also brings back a master that is no member, or that has a new address. " +
			"It refuses a step that would cost the quorum. Once the old member is removed, only resume finishes the run.",
		examples: []string{
			"replace-member master-2 --node master-0 --dry-run",
			"replace-member master-2 --node master-0,10.0.0.33 --address 10.0.0.33",
			"replace-member etcd-bootstrap --node master-0 --remove-only",
		},
		options: slices.Concat(changeOptions, []option{
			{name: "remove-only", kind: toggle, usage: "drop a stale member from the list, and touch no machine"},
			{name: "address", usage: "on kubeadm, the master's new `IP`, if it is not the one that its routes give", check: isAddress},
			waiveOption, timeoutOption, noRestartOption,
		}, accessOptions),
		run: func(ctx context.Context, in *invocation) error {
			if in.on("remove-only") && in.typed["address"] {
				return in.misuse("--address is for a master that comes back, so it does not go with --remove-only")
			}
			return replace(ctx, in)
		},
	}
}

func isAddress(value string) error {
	if address, err := netip.ParseAddr(value); err != nil || address.Zone() != "" || !address.IsGlobalUnicast() {
		return fmt.Errorf("%q is not an IP address that other machines can reach", value)
	}
	return nil
}

// canonical spells an IP address as the masters' lists do.
func canonical(value string) string {
	if address, err := netip.ParseAddr(value); err == nil {
		return address.Unmap().String()
	}
	return value
}

func planRecoverQuorum(ctx context.Context, in *invocation, common job.Options) (*job.Job, error) {
	return repair.RecoverQuorum(ctx, repair.RecoverOptions{Options: common, RunOptions: in.runOptions(), DataFrom: in.text("data-from")}, in.out)
}

func planReplaceMember(ctx context.Context, in *invocation, common job.Options) (*job.Job, error) {
	return repair.ReplaceMember(ctx, repair.ReplaceOptions{
		Options: common, Member: in.argument, Address: canonical(in.text("address")), RemoveOnly: in.on("remove-only"),
		NoKubeletRestart: in.on("no-kubelet-restart"), Timeout: in.duration("timeout"),
	}, in.out)
}
