package main

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

func getCommand() command {
	return command{
		name: "get", summary: "read Kubernetes objects from a backup, as kubectl would", argument: "BACKUP TYPE [NAME]",
		help: "Needs no cluster. TYPE is any name that kubectl takes, or a comma list. " +
			"An object that cannot be decoded or decrypted is still listed, and the exit code is then 3.",
		examples: []string{
			"get ./backups deploy -A",
			"get ./backups configmap settings -n shop -o yaml",
			"get snapshot.db secrets -n shop -l app=web -o json --show-secrets --encryption-config encryption.yaml",
		},
		options: slices.Concat(withDefault(queryOptions, "namespace", "default"), []option{
			{group: commonGroup, name: "output", aliases: []string{"o", "w"}, usage: "print the result as `FORMAT`: text, yaml, json or name", standard: "text", check: oneOf("text", "yaml", "json", "name")},
			showSecretsOption,
			{name: "show-managed-fields", kind: toggle, usage: "keep metadata.managedFields in YAML and JSON"},
		}, objectOptions),
		run: runGet,
	}
}

func runGet(ctx context.Context, in *invocation) error {
	q, err := in.query()
	if err != nil {
		return err
	}
	return in.withObjects(ctx, func(b *backup.Backup, snapshot *objects.Snapshot) error {
		types, err := snapshot.Types(ctx)
		if err != nil {
			return err
		}
		chosen, err := snapshot.Select(ctx, types, q)
		if err != nil {
			return err
		}
		listing := in.out.List(ui.ListOptions{
			Format: in.text("output"), Single: q.Name != "" && len(chosen.Entries) == 1, Namespaces: q.Namespace == "",
			SeveralTypes: len(chosen.Types) > 1, AsOf: cmp.Or(b.Time, time.Now()),
		})
		shown, err := snapshot.Show(ctx, chosen, objects.ShowOptions{
			Selector: q.Selector, Secrets: in.on("show-secrets"), ManagedFields: in.on("show-managed-fields"),
		}, listing.Add)
		if err = cmp.Or(err, listing.Close()); err != nil {
			return err
		}
		if shown.Objects == 0 {
			in.out.Note("The backup holds no such objects%s.", elsewhere(chosen))
		} else if format := in.text("output"); shown.HidSecrets && (format == "yaml" || format == "json") {
			in.out.Note("Secret values are hidden; --show-secrets prints them.")
		}
		return shown.Unread.Err()
	})
}

func elsewhere(chosen objects.Selection) string {
	if len(chosen.Entries) > 0 || len(chosen.Elsewhere) == 0 {
		return ""
	}
	return " in that namespace; try -A, or -n with another, such as " + strings.Join(chosen.Elsewhere, ", ")
}
