package memberdata

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
)

// Rescued says how much of a damaged WAL was of use.
type Rescued struct {
	// Position is that of the last record that can be read, even beyond the damage.
	Position
	// Reached is the last entry that the result has.
	Reached uint64
	// Uncommitted counts the entries in the result that were not known to be committed.
	Uncommitted uint64
}

// Rescue is Replay for a member whose WAL is damaged or gone. Damage to entries that the database has already costs nothing.
// After those it stops at the first damage, since a later write may depend on the one that is lost.
func Rescue(ctx context.Context, dir, dst string) (Rescued, error) {
	whole, err := readDamagedWAL(ctx, dir, keepNone)
	if err != nil {
		return Rescued{}, err
	}
	db, err := findDatabase(ctx, dir, whole.snapshot)
	if err != nil {
		return Rescued{}, err
	}
	usable, err := readDamagedWAL(ctx, dir, db.applied)
	if err != nil {
		return Rescued{}, err
	}
	r := Rescued{Position: whole.Position, Reached: db.applied}
	for _, e := range usable.entries {
		if e.GetIndex() != r.Reached+1 {
			break
		}
		r.Reached++
	}
	usable.entries = usable.entries[:r.Reached-db.applied]
	r.Index = max(r.Index, r.Commit, r.Reached)
	r.Uncommitted = r.Reached - min(r.Reached, max(usable.Commit, db.applied))
	return r, db.replayTo(ctx, dst, usable)
}

// ReadDamagedPosition is ReadPosition for a WAL that Rescue is needed for.
func ReadDamagedPosition(dir string) (Position, error) {
	l, err := readDamagedWAL(context.Background(), dir, keepNone)
	if err != nil {
		return Position{}, err
	}
	return l.Position, nil
}

// readDamagedWAL skips what it cannot read until it has kept an entry, and stops at any damage after that.
func readDamagedWAL(ctx context.Context, dir string, keepAfter uint64) (*walContents, error) {
	files, err := walFiles(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	l := &walContents{keepAfter: keepAfter}
	for _, file := range files {
		isWhole, err := l.readDamagedFile(ctx, file)
		if err != nil {
			return nil, err
		}
		if !isWhole && len(l.entries) > 0 {
			break
		}
	}
	l.applySnapshots()
	return l, nil
}

func (l *walContents) readDamagedFile(ctx context.Context, path string) (isWhole bool, err error) {
	file, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer func() { _ = file.Close() }()
	decoder := wal.NewDecoderAdvanced(true, fileutil.NewFileReader(file))
	for ctx.Err() == nil {
		var record walpb.Record
		offset := decoder.LastOffset()
		err := decoder.Decode(&record)
		if errors.Is(err, io.EOF) {
			isTorn, err := hasData(io.NewSectionReader(file, offset, math.MaxInt64-offset))
			return !isTorn, err
		}
		if err == nil && record.GetType() != wal.CrcType {
			err = l.add(&record)
		}
		// If the offset has not moved, the record's length is in doubt, and nothing shows where the next one starts.
		if err != nil && (len(l.entries) > 0 || decoder.LastOffset() == offset) {
			return false, nil
		}
		// Each checksum covers all records before it, so the count goes on from what the record says.
		decoder.UpdateCRC(record.GetCrc())
	}
	return false, ctx.Err()
}
