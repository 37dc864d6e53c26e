package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/etcd-restore/etcd-restore/internal/defrag"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

const flagCompact = "compact"

type defragOptions struct {
	change changeOptions
	etcd   etcdOptions
	defrag defrag.Options
}

func defragCommand() command {
	o := &defragOptions{}
	return command{
		name: "defrag", summary: "shrink etcd's database, and clear a NOSPACE alarm",
		help: "Defragments every member of the cluster, one at a time, and the leader last, after it has handed over. " +
			"Checks health and disk space before each member, and stops at the first doubt. Clears a NOSPACE alarm only if every member " +
			"then has space under its quota. Disk space is known only for the hosts that --node or --local reaches.",
		examples: []string{
			"defrag --node master-0 --compact",
			"defrag --local --if-fragmented 50 --yes",
			"defrag --endpoints https://10.0.0.1:2379 --cacert ca.crt --cert client.crt --key client.key --dry-run",
		},
		flags: slices.Concat([]flag{
			&cli.BoolFlag{Name: flagCompact, Destination: &o.defrag.Compact, Usage: "first drop every old revision; the current values stay"},
			&parsedFlag[int]{
				Name: "if-fragmented", Destination: &o.defrag.IfFragmented, Config: parsePercent,
				Usage: "defragment only the members whose database is at least `PERCENT` free pages",
			},
			&durationFlag{
				Name: "member-timeout", Destination: &o.defrag.Timeout, Value: 10 * time.Minute, Config: parseDuration,
				Usage: "wait up to `DURATION` for one member to compact, to be defragmented or to catch up",
			},
			waiveFlag(&o.defrag.Waive),
		}, o.change.flags(), o.etcd.flags()),
		run: o.run,
	}
}

// parsePercent takes no fraction, since 0.5 is more likely to mean a half than half a percent.
func parsePercent(value string) (int, error) {
	percent, err := strconv.Atoi(strings.TrimSuffix(value, "%"))
	if err != nil || percent < 0 || percent > 99 {
		return 0, fmt.Errorf("%q is not a whole percentage from 0 to 99, such as 50", value)
	}
	return percent, nil
}

// defragDocument is the JSON result: the plan, and what came of it.
type defragDocument struct {
	defrag.Preview
	DryRun bool           `json:"dryRun"`
	Result *defrag.Result `json:"result,omitempty"`
}

func (o *defragOptions) options(ctx context.Context, in *invocation) (options defrag.Options, err error) {
	options = o.defrag
	options.Access, options.Endpoints, err = o.etcd.mastersOrEndpoints(ctx, in, "")
	options.Access.ProbeTimeout = o.etcd.masters.ssh.Timeout
	again := in.settings.except(flagDryRun, flagYes, flagOutput)
	options.Same = outcome.Hint{Command: in.commandLine(nil, again.shellText())}
	options.Compacting = outcome.Hint{Command: in.commandLine(nil, dashed(flagCompact), again.except(flagCompact).shellText())}
	options.Doctor = outcome.Command("etcd-restore doctor %s", in.etcdFlags())
	return options, err
}

func (o *defragOptions) run(ctx context.Context, in *invocation) error {
	options, err := o.options(ctx, in)
	if err != nil {
		return err
	}
	confirm, err := o.change.confirmation(ctx, in)
	if err != nil {
		return err
	}
	planned, err := defrag.Plan(ctx, options, in.out)
	if err != nil {
		return err
	}
	defer planned.Close()
	plan := planned.Preview
	if o.change.dryRun {
		if !plan.Refused && !plan.Idle {
			plan.Command = options.Same.Command
		}
		in.out.Result(defragDocument{Preview: plan, DryRun: true}, ui.DefragPlan(plan))
		return planned.Refusal()
	}
	in.out.Result(defragDocument{Preview: plan}, nil)
	in.out.Aside(ui.SetOff(ui.DefragPlan(plan)))
	if plan.Refused {
		return planned.Refusal()
	}
	if !plan.Idle {
		if err := confirm("", "Defragment etcd as this plan says?"); err != nil {
			return err
		}
	}
	in.beginActing()
	result, err := planned.Run(ctx)
	var summary ui.Text
	if err == nil {
		summary = ui.DefragOutcome(result)
	}
	in.out.Result(defragDocument{Preview: plan, Result: &result}, summary)
	return err
}
