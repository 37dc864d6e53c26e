package main

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/repair"
	"github.com/etcd-restore/etcd-restore/internal/setup"
)

type replaceMemberOptions struct {
	job     jobOptions
	replace repair.ReplaceOptions
}

func replaceMemberCommand() command {
	o := &replaceMemberOptions{}
	return command{
		name: "replace-member", summary: "rebuild one member while the cluster keeps serving", argument: "NAME",
		help: "Stops the master, removes its member, moves its data aside, adds it as a learner and promotes it. NAME is a member's " +
			"name, address or ID. Also works for a master that is no longer a member, that has a new address, or that is a blank host after a reinstall. " +
			"Refuses a step that would lose the quorum. After the old member is removed, only resume can finish the run.",
		examples: []string{
			"replace-member master-2 --node master-0 --dry-run",
			"replace-member master-2 --node master-0,10.0.0.33 --address 10.0.0.33",
			"replace-member master-2 --node master-0 --with new-host",
			"replace-member etcd-bootstrap --node master-0 --remove-only",
		},
		flags: slices.Concat(o.job.change.flags(), []flag{
			&cli.BoolFlag{Name: "remove-only", Destination: &o.replace.RemoveOnly, Usage: "only remove a stale member from the member list, and change no machine"},
			addressFlag(&o.replace.Address),
			&parsedFlag[setup.Target]{
				Name: "with", Destination: &o.replace.With, Config: setup.ParseTarget,
				Usage: "on kubeadm, put the blank host `HOST[/IP]` in the place of a master that is gone",
			},
			waiveFlag(&o.job.waive), timeoutFlag(&o.replace.Timeout), noKubeletRestartFlag(&o.replace.NoKubeletRestart),
		}, o.job.masters.flags()),
		run: o.run,
	}
}

// parseAddress spells an IP address as the masters' lists do.
func parseAddress(value string) (string, error) {
	address, err := netip.ParseAddr(value)
	if err != nil || address.Zone() != "" || !address.IsGlobalUnicast() {
		return "", fmt.Errorf("%q is not an IP address that other machines can reach", value)
	}
	return address.Unmap().String(), nil
}

func (o *replaceMemberOptions) run(ctx context.Context, in *invocation) error {
	if o.replace.RemoveOnly && in.typed(flagAddress) {
		return in.misuse("--address is for a master that joins again, so it cannot be used with --remove-only")
	}
	if o.job.masters.also = o.replace.With.Login; o.job.masters.also != "" && (o.replace.RemoveOnly || in.typed(flagAddress)) {
		return in.misuse("--with cannot be used with --remove-only or --address; the new machine's address goes after its name, as in --with HOST/IP")
	}
	return o.job.run(ctx, in, "Change the cluster's members?", func(common job.Options) (*job.Job, error) {
		o.replace.Options, o.replace.Member = common, in.argument
		return repair.ReplaceMember(ctx, o.replace, in.out)
	})
}
