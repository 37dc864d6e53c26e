// Package memberdata reads a copy of a stopped etcd member's "member" directory.
// The database there lags the WAL, so only the two together hold every write.
package memberdata

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

// Position says how far a member's WAL goes. Of two members of one cluster, the
// one with the higher Term, and then the higher Index, is the more advanced.
type Position struct {
	// Term and Index are the last entry's. Commit is the recorded commit index,
	// which can lag what the cluster had acknowledged.
	Term, Index, Commit uint64
	// ClusterID is in hexadecimal.
	ClusterID string
}

// After reports whether a WAL is more advanced than another of the same cluster.
func (p Position) After(other Position) bool {
	return p.Term > other.Term || p.Term == other.Term && p.Index > other.Index
}

// ReadPosition reads dir/wal and nothing else. It tolerates a torn last write.
func ReadPosition(dir string) (Position, error) {
	l, err := readWAL(context.Background(), dir, keepNone)
	if err != nil {
		return Position{}, err
	}
	return l.Position, nil
}

const keepNone = math.MaxUint64

// entryID names an entry of the WAL.
type entryID struct{ term, index uint64 }

type walContents struct {
	Position
	// snapshot is the newest committed Raft snapshot, which the database must have reached.
	snapshot entryID
	// entries holds those above the index keepAfter.
	entries   []*raftpb.Entry
	keepAfter uint64
	// torn says that something unreadable follows the last record.
	torn bool

	snapshots []entryID
	crc       uint32
}

// readWAL decodes the records itself, because etcd's ReadAll panics on some
// damage, keeps every entry in memory and ignores a truncated early file.
func readWAL(ctx context.Context, dir string, keepAfter uint64) (*walContents, error) {
	files, err := walFiles(dir)
	if err != nil {
		return nil, err
	}
	l := &walContents{keepAfter: keepAfter}
	for _, file := range files {
		if l.torn {
			return nil, fmt.Errorf("the WAL is damaged: the file before %q is truncated", filepath.Base(file))
		}
		if err := l.readFile(ctx, file); err != nil {
			return nil, fmt.Errorf("read the WAL file %q: %w", filepath.Base(file), err)
		}
	}
	if l.ClusterID == "" && l.torn {
		return nil, errors.New("the WAL is damaged from its first record")
	}
	if l.ClusterID == "" {
		return nil, errors.New("the member has no WAL")
	}
	l.applySnapshots()
	if l.Commit > l.Index {
		return nil, fmt.Errorf("the WAL is damaged: it ends at entry %d, but %d was committed", l.Index, l.Commit)
	}
	return l, nil
}

// walFiles returns the paths of a member's WAL files, oldest first.
func walFiles(dir string) (paths []string, err error) {
	files, err := os.ReadDir(filepath.Join(dir, "wal"))
	for _, file := range files {
		// Copying through macOS can leave "._" files.
		if strings.HasSuffix(file.Name(), ".wal") && !strings.HasPrefix(file.Name(), ".") {
			paths = append(paths, filepath.Join(dir, "wal", file.Name()))
		}
	}
	return paths, err
}

// applySnapshots accounts for a snapshot sent by the leader, which replaces
// whatever the WAL held.
func (l *walContents) applySnapshots() {
	for _, s := range l.snapshots {
		if s.index <= l.Commit && s.index >= l.snapshot.index {
			l.snapshot = s
		}
	}
	if s := l.snapshot; s.term > l.Term || s.term == l.Term && s.index > l.Index {
		l.Term, l.Index, l.entries = s.term, s.index, nil
	}
}

func (l *walContents) readFile(ctx context.Context, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	decoder := wal.NewDecoder(fileutil.NewFileReader(file))
	decoder.UpdateCRC(l.crc)
	for ctx.Err() == nil {
		var record walpb.Record
		offset := decoder.LastOffset()
		err := decoder.Decode(&record)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			l.torn, err = hasData(io.NewSectionReader(file, offset, math.MaxInt64-offset))
			return err
		}
		if err != nil {
			return err
		}
		if record.GetType() == wal.CrcType {
			if l.crc != 0 && record.GetCrc() != l.crc {
				return errors.New("the file does not continue the previous WAL file")
			}
			decoder.UpdateCRC(record.GetCrc())
		} else if err := l.add(&record); err != nil {
			return err
		}
		l.crc = decoder.LastCRC()
	}
	return ctx.Err()
}

// hasData tells a torn write from the zeros that etcd allocates ahead.
func hasData(r io.Reader) (bool, error) {
	chunk, zeros := make([]byte, 64<<10), make([]byte, 64<<10)
	for {
		n, err := r.Read(chunk)
		switch {
		case !bytes.Equal(chunk[:n], zeros[:n]):
			return true, nil
		case errors.Is(err, io.EOF):
			return false, nil
		case err != nil:
			return false, err
		}
	}
}

func (l *walContents) add(record *walpb.Record) (err error) {
	switch record.GetType() {
	case wal.EntryType:
		var e raftpb.Entry
		err = proto.Unmarshal(record.Data, &e)
		l.Term, l.Index = e.GetTerm(), e.GetIndex()
		// A new leader overwrites entries that were never committed.
		for n := len(l.entries); n > 0 && l.entries[n-1].GetIndex() >= l.Index; n-- {
			l.entries = l.entries[:n-1]
		}
		if l.Index > l.keepAfter {
			l.entries = append(l.entries, &e)
		}
	case wal.StateType:
		var state raftpb.HardState
		err = proto.Unmarshal(record.Data, &state)
		l.Commit = state.GetCommit()
	case wal.SnapshotType:
		var s walpb.Snapshot
		err = proto.Unmarshal(record.Data, &s)
		l.snapshots = append(l.snapshots, entryID{term: s.GetTerm(), index: s.GetIndex()})
	case wal.MetadataType:
		var m etcdserverpb.Metadata
		err = proto.Unmarshal(record.Data, &m)
		l.ClusterID = strconv.FormatUint(m.GetClusterID(), 16)
	default:
		err = fmt.Errorf("the file has a record of the unknown type %d", record.GetType())
	}
	return err
}

// continues checks that the kept entries continue from a database at applied.
func (l *walContents) continues(applied uint64) error {
	if applied < l.snapshot.index {
		return fmt.Errorf("the database is at entry %d, older than the WAL's snapshot at %d", applied, l.snapshot.index)
	}
	// Damage in the middle looks like a torn last write, unless the database has applied later entries.
	if l.torn && applied > l.Index {
		return fmt.Errorf("the WAL is damaged after entry %d; the database had reached %d", l.Index, applied)
	}
	for i, e := range l.entries {
		if want := applied + 1 + uint64(i); e.GetIndex() != want {
			return fmt.Errorf("the WAL lacks entry %d", want)
		}
	}
	return nil
}
