package main

import (
	"context"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/ui"
)

type inspectOptions struct{ source sourceOptions }

func inspectCommand() command {
	o := &inspectOptions{}
	return command{
		name: "inspect", summary: "show what a backup holds", argument: "BACKUP",
		help:     "Verifies the backup, and shows its time, revision, versions, members, nodes and objects by type.",
		examples: []string{"inspect ./backups", "inspect snapshot.db -o json"},
		flags:    o.source.flags(),
		run:      o.run,
	}
}

func (o *inspectOptions) run(ctx context.Context, in *invocation) error {
	b, err := o.source.open(ctx, in)
	if err != nil {
		return err
	}
	defer b.Close()
	in.out.Result(b.Describe(), ui.Description(b.Describe(), time.Now()))
	return nil
}
