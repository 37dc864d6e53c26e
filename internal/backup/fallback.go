package backup

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/seal"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

// fallbacksAmong returns the backups that could be chosen and read, the best first.
func fallbacksAmong(entries []Entry, trust signature.Trust) (paths []store.Path) {
	for _, e := range choices(entries) {
		if e.Damage == "" && !e.OutOfReach() && trust.Admit(e.Signature) == nil {
			paths = append(paths, e.path)
		}
	}
	return paths
}

// offerNextValid is for a chosen backup that cannot be used. It adds a hint with the command that uses the next valid backup.
// It never uses that backup itself: only the operator may accept older data.
func (b *Backup) offerNextValid(ctx context.Context, err error, report progress.Reporter) error {
	failure := outcome.Of(err)
	o := b.options
	if b.mayHaveMoreFallbacks {
		in, _ := Locate(ctx, b.Store, o.Store) // It has been located before.
		if found, err := readStore(ctx, in, o.Trust); err == nil {
			b.fallbacks = fallbacksAmong(found.entries, o.Trust)
		}
	}
	o.Cluster = ""
	for _, path := range b.fallbacks {
		if b.stored.Same(path) || b.Location == path.String() {
			continue
		}
		next, err := check(ctx, path, o, report)
		if isDamage(err) || errors.Is(err, seal.ErrWrongKey) {
			continue
		}
		if err != nil {
			return failure.Hint("the next backup could not be checked: %v", err)
		}
		found := fmt.Sprintf("the next valid backup is from %s UTC", next.Time.UTC().Format(time.DateTime))
		if next.Replayed != nil {
			found = fmt.Sprintf("the next valid backup and the change log reach %s UTC", next.Time.UTC().Format(time.DateTime))
		}
		if o.CommandFor == nil {
			return failure.Hint("%s: %s", found, shell.Quote(next.Location))
		}
		offer := failure.Hint("%s; use it with: %s", found, outcome.Hint{Command: o.CommandFor(o.Location, next.Location)})
		if hasLog, _ := changelog.IsIn(ctx, path.Join("..")); hasLog && next.Replayed == nil {
			return offer.Hint("the store also has a change log: add --at latest to that command for the writes after that backup")
		}
		return offer
	}
	return failure.Hint("the store has no other valid backup that can be chosen automatically; check them all with: %s", outcome.Command("etcd-restore verify %s --all", shell.Quote(b.Store)))
}
