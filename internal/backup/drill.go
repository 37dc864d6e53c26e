package backup

import (
	"context"
	"errors"

	"github.com/etcd-restore/etcd-restore/internal/drill"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
)

// Drill starts etcd on the backup. Another tool's snapshot or a replayed one has no manifest, so the expected values
// come from the file.
func (b *Backup) Drill(ctx context.Context, report progress.Reporter) (drill.Result, error) {
	want := drill.Expected{Keys: b.File.Info().Keys, Revision: b.File.Info().Revision}
	if b.Manifest != nil && b.Replayed == nil {
		want = drill.Expected{Keys: b.Manifest.Etcd.Keys, Revision: b.Manifest.Etcd.Revision}
	}
	result, err := drill.Run(ctx, b.File, want, report)
	return result, adviseOnDrill(err)
}

func adviseOnDrill(err error) error {
	switch {
	case errors.Is(err, drill.ErrFailed):
		return (&outcome.Error{Code: outcome.Refused, Err: err}).Hint("do not rely on this backup; take a new backup, and run the drill on the new one")
	case err != nil:
		return outcome.New(outcome.Failed, "the drill could not run: %w", err).Hint("a drill needs disk space for two databases and 200 MB under TMPDIR")
	}
	return nil
}
