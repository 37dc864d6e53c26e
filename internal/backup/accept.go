package backup

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

// acceptance is the content of acceptedFile. Readers check only that the file exists.
// It is a separate file because the manifest may be under an object lock, and is never rewritten.
type acceptance struct {
	Format  int       `json:"format"`
	Time    time.Time `json:"time"`
	Reasons []string  `json:"reasons"`
}

// Accept makes a suspect backup count as good, so that later ones are compared with it.
func Accept(ctx context.Context, path store.Path, dryRun bool) (Entry, error) {
	e, err := readEntry(ctx, path)
	switch {
	case errors.Is(err, store.ErrUnavailable):
		return e, err
	case errors.Is(err, fs.ErrNotExist):
		return e, outcome.New(outcome.Refused, "%s is not a single backup", path.Label()).Hint("name one backup in the store; list the backups with: %s", outcome.Command("etcd-restore list %s", shell.Quote(path.String())))
	case err != nil:
		return e, &outcome.Error{Code: outcome.Refused, Err: err}
	case e.Damage != "":
		return e, outcome.New(outcome.Refused, "%s is damaged: %s", path.Label(), e.Damage).Hint("take a new backup, and accept the new one")
	case len(e.Suspect) == 0:
		return e, nil
	}
	text, err := json.MarshalIndent(acceptance{Format: 1, Time: time.Now().UTC().Truncate(time.Second), Reasons: e.Suspect}, "", "  ")
	if err == nil && !dryRun {
		err = path.Join(acceptedFile).WriteBytes(ctx, append(text, '\n'))
	}
	if err == nil {
		e.Accepted, e.Suspect = e.Suspect, []string{}
	}
	return e, err
}
