package backup

import (
	"context"
	"errors"
	"io/fs"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

// acceptance is the content of acceptedFile.
type acceptance struct {
	recordHead
	Reasons []string `json:"reasons"`
}

// Accept makes a suspect backup count as good, so that later ones are compared with it.
func Accept(ctx context.Context, path store.Path, keys Keys, dryRun bool) (Entry, error) {
	e, err := readNamed(ctx, path)
	switch {
	case err != nil:
		return e, err
	case e.Damage != "":
		return e, outcome.New(outcome.Refused, "%s is damaged: %s", path.Label(), e.Damage).Hint("take a new backup, and accept the new one")
	case len(e.Suspect) == 0:
		return e, nil
	}
	signer, err := e.signerAmong(ctx, keys)
	if err == nil && !dryRun {
		err = e.writeRecord(ctx, acceptedRecord, acceptance{e.newRecordHead(), e.Suspect}, signer)
	}
	if err == nil {
		e.Accepted, e.Suspect = e.Suspect, []string{}
	}
	return e, err
}

// readNamed reads the one backup that a record is meant for.
func readNamed(ctx context.Context, path store.Path) (Entry, error) {
	e, err := readEntry(ctx, path, signature.Trust{})
	switch {
	case err == nil || errors.Is(err, store.ErrUnavailable):
		return e, err
	case errors.Is(err, fs.ErrNotExist):
		return e, outcome.New(outcome.Refused, "%s is not a single backup", path.Label()).Hint("name one backup in the store; list the backups with: %s", outcome.Command("etcd-restore list %s", shell.Quote(path.String())))
	}
	return e, &outcome.Error{Code: outcome.Refused, Err: err}
}
