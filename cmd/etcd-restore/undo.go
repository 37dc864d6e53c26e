package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/putback"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/internal/timeline"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

type undoOptions struct {
	window           windowOptions
	query            queryOptions
	choice           timeline.Choice
	undo             putback.UndoOptions
	change           changeOptions
	waive            []string
	encryptionConfig string
	read             readOptions
	kubeconfig       kubeconfigOptions
	masters          accessOptions
}

func undoCommand() command {
	o := &undoOptions{}
	return command{
		name: "undo", summary: "take back the changes of some revisions, or between two backups", argument: "STORE [TYPE [NAME...]]",
		help: "Works through the API, with no outage. What was deleted is put back. What was changed is changed back field by field, so later edits stay. " +
			"A field that has been changed again since is a conflict, and is left. What controllers did is left to them. " +
			"Without --revisions or --since, give two backups in place of STORE: one from before the mistake, and one from after it. " +
			"The command shows its plan and asks first, and is safe to repeat.",
		examples: []string{
			"undo ./backups --revisions 48210..48262 --node master-0",
			"undo ./backups --since 20m -n shop --by helm --delete-created --kubeconfig admin.conf",
			"undo monday.db tuesday.db deploy,cm --node master-0 --dry-run",
		},
		flags: slices.Concat(o.window.flags(), o.query.flags(), []flag{
			&cli.StringSliceFlag{Name: flagBy, Destination: &o.choice.Managers, Usage: "only the bursts that history shows as made by the field manager `NAME`"},
			&cli.BoolFlag{Name: flagFirstBurst, Destination: &o.choice.FirstBurst, Usage: "only the burst that begins first, where several overlap"},
			&cli.BoolFlag{Name: flagDeleteCreated, Destination: &o.undo.DeleteCreated, Usage: "also delete what was created, if it is unchanged and holds no data"},
			&cli.BoolFlag{Name: "overwrite", Destination: &o.undo.Overwrite, Usage: "also take back what has been changed again since"},
			showSecretsFlag(&o.undo.ShowSecrets), encryptionConfigFlag(&o.encryptionConfig), waiveFlag(&o.waive),
		}, o.change.flags(), o.kubeconfig.flags(), o.read.flags(), o.masters.flags()),
		readsObjects: true,
		run:          o.run,
	}
}

func (o *undoOptions) run(ctx context.Context, in *invocation) error {
	window, err := o.window.window(in)
	if err != nil {
		return err
	}
	// A window from a variable or a file must not turn a second backup into a type.
	words, isLogged := in.more, in.typed(flagRevisions, flagSince)
	switch {
	case isLogged:
	case len(words) == 0 || in.typed(flagUntil, flagLineage):
		return outcome.New(outcome.Usage, "say what to undo: --revisions, --since, or the difference to a second BACKUP").
			Hint("this lists what has happened, with a command for each change: %s", outcome.Hint{Command: in.otherCommand("history", "--since 6h")})
	case len(o.choice.Managers) > 0 || o.choice.FirstBurst:
		return in.misuse("--by and --first-burst need a change log, since a backup does not show who deleted or removed something")
	case in.argument == "-" && words[0] == "-":
		return in.misuse("only one BACKUP can come from standard input")
	default:
		words = words[1:]
	}
	read := backup.ActivityOptions{Window: window, Options: timeline.Options{Overwrite: o.undo.Overwrite}}
	if read.Query, err = o.query.query(in, words, ""); err != nil {
		return err
	}
	if read.Keys, err = in.keyring(o.encryptionConfig); err != nil {
		return err
	}
	confirm, err := o.change.confirmation(ctx, in)
	if err != nil {
		return err
	}
	connect, err := o.kubeconfig.orMasters(ctx, in, &o.masters)
	if err != nil {
		return err
	}
	open, err := o.read.openOptions(ctx, in, o.waive)
	if err != nil {
		return err
	}
	use := func(m backup.Mistake) error { return o.takeBack(ctx, in, m, connect, confirm) }
	if isLogged {
		return backup.WithLoggedMistake(ctx, open, read, o.choice, in.out, use)
	}
	second := open
	second.Location = in.more[0]
	return backup.WithDifference(ctx, open, second, read, in.out, use)
}

func (o *undoOptions) takeBack(ctx context.Context, in *invocation, m backup.Mistake, connect connector, confirm asker) error {
	o.undo.Command = putBackFrom(in, m)
	job, err := putback.ChooseUndo(ctx, m.Before, m.Changes, o.undo, in.out)
	if err != nil {
		return err
	}
	if job.IsEmpty() {
		return outcome.New(outcome.Failed, "nothing that a person or a tool changed matches").
			Hint("what controllers write is left to them; check the revisions and the filters against what history or diff lists")
	}
	client, err := connect()
	if err == nil && !slices.Contains(o.waive, checks.SameCluster) {
		err = job.CheckCluster(ctx, client, m.Cluster)
	}
	if err != nil {
		return err
	}
	report := ui.Undo{Mistake: m, Server: client.Server(), DryRun: true, Overwrite: o.undo.Overwrite}
	if report.Objects, err = job.DryRun(ctx, client); err != nil {
		return err
	}
	if changes := report.Objects.Count(putback.Status.Changes); o.change.dryRun || changes == 0 {
		if report.DryRun = o.change.dryRun; changes > 0 {
			report.Command = sameUndo(in, m)
		}
		in.out.Result(report, report.Text(time.Now()))
		return report.Objects.UndoErr()
	}
	in.out.Aside(ui.SetOff(report.Text(time.Now())))
	if err := confirm(m.ClusterName, "Undo these changes?"); err != nil {
		return err
	}
	in.beginActing()
	report.Objects, err = job.Run(ctx, client)
	report.DryRun = false
	in.out.Result(report, report.Text(time.Now()))
	return err
}

func revisionsFlag(first, last int64) string {
	if first == last {
		return fmt.Sprint(dashed(flagRevisions), " ", first)
	}
	return fmt.Sprintf("%s %d..%d", dashed(flagRevisions), first, last)
}

// sameUndo names the revisions or the backups that a dry run chose, since a store and the clock move on.
func sameUndo(in *invocation, m backup.Mistake) string {
	flags := in.settings.except(flagDryRun, flagYes, flagOutput, flagSince, flagUntil, flagRevisions).shellText()
	if len(m.Backups) > 0 {
		return in.commandLine(append([]string{m.Backups[0].Location, m.Backups[1].Location}, in.more[1:]...), flags)
	}
	return in.commandLine(in.arguments(), revisionsFlag(m.FirstRevision, m.LastRevision), flags)
}

// putBackFrom is put-back on the data from before a mistake, for an object that comes back only if it is named.
func putBackFrom(in *invocation, m backup.Mistake) string {
	words := []string{"etcd-restore put-back", shell.Quote(in.argument), dashed(flagRevision), strconv.FormatInt(m.FirstRevision-1, 10)}
	if len(m.Backups) > 0 {
		words = []string{words[0], shell.Quote(m.Backups[0].Location)}
	}
	flags := slices.Concat(in.settings.group(storeGroup), in.settings.group(sshGroup), in.settings.only(flagLineage, flagKubeconfig, flagContext, flagEncryptionConfig, flagConfig, flagProfile))
	return strings.TrimSpace(strings.Join(append(words, flags.shellText()), " "))
}
