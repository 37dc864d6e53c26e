package datadir

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// Payload is the members' files, ready to send.
type Payload struct {
	built snapshot.Built
	// database is the same for every member, so it is packed once for each decompressor that the masters have.
	database map[string]upload
	// members has each member's own two small files.
	members map[string]struct{ snap, wal upload }
}

// upload is a file on this machine, and what it must unpack to on a node.
type upload struct {
	path, name   string
	decompressor string
	sha256       string
	size         int64
	// length is what the node extends the file to with zeros.
	length int64
}

// Build makes the new members' files in dir, a private folder on this machine, and packs them for the masters.
func Build(ctx context.Context, dir string, file *snapshot.File, edits []snapshot.Edit, s runs.Spec, facts *cluster.Facts, report progress.Reporter) (*Payload, error) {
	p := &Payload{database: map[string]upload{}, members: map[string]struct{ snap, wal upload }{}}
	return p, progress.Do(report, "Building the members' data", 0, func(io.Writer) (err error) {
		if p.built, err = file.Build(ctx, dir, snapshot.Cluster{Token: s.Token, Members: s.InitialMembers(), Revision: s.Revision, Edits: edits}); err != nil {
			return fmt.Errorf("build the members' data: %w", err)
		}
		for _, m := range p.built.Members {
			files := p.members[m.Name]
			if files.snap, err = pack(ctx, m.Snap, ""); err != nil {
				return err
			}
			if files.wal, err = packWAL(ctx, m.WAL); err != nil {
				return err
			}
			p.members[m.Name] = files
		}
		for _, m := range facts.EtcdHosts() {
			if _, packed := p.database[m.Disk.Decompressor]; !packed && !s.Master(m.Name).Joins {
				if p.database[m.Disk.Decompressor], err = pack(ctx, p.built.Database, m.Disk.Decompressor); err != nil {
					return err
				}
			}
		}
		if _, plain := p.database[""]; plain {
			return nil
		}
		return os.Remove(p.built.Database) // With --local, the member that is being staged may need its disk space.
	})
}

// Size is that of the members' database.
func (p *Payload) Size() (size int64) {
	for _, packed := range p.database {
		size = packed.size
	}
	return size
}

// Identify records the IDs that the new cluster and its members have got.
func (p *Payload) Identify(spec *runs.Spec) {
	spec.ClusterID = p.built.ClusterID
	for _, member := range p.built.Members {
		spec.Masters[slices.IndexFunc(spec.Masters, func(m runs.Master) bool { return m.Name == member.Name })].ID = member.ID
	}
}

func pack(ctx context.Context, path, decompressor string) (upload, error) {
	u := upload{path: path, name: filepath.Base(path), decompressor: cmp.Or(decompressor, "cat")}
	plain, err := os.Open(path)
	if err != nil {
		return u, err
	}
	defer func() { _ = plain.Close() }()
	defer context.AfterFunc(ctx, func() { _ = plain.Close() })()
	hash := sha256.New()
	if decompressor == "" {
		u.size, err = io.Copy(hash, plain)
	} else {
		u.path += "." + decompressor
		u.size, err = compress(u.path, decompressor, io.TeeReader(plain, hash))
	}
	u.sha256, u.length = hex.EncodeToString(hash.Sum(nil)), u.size
	return u, cmp.Or(context.Cause(ctx), err)
}

func compress(path, program string, plain io.Reader) (int64, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return 0, err
	}
	var compressor io.WriteCloser
	if program == "zstd" {
		compressor, err = zstd.NewWriter(file, zstd.WithEncoderLevel(zstd.SpeedFastest))
	} else {
		compressor, err = gzip.NewWriterLevel(file, gzip.BestSpeed)
	}
	if err != nil {
		return 0, cmp.Or(err, file.Close())
	}
	size, err := io.Copy(compressor, plain)
	return size, cmp.Or(err, compressor.Close(), file.Close())
}

// zeros is far longer than any run of zeros inside the few records of a new WAL.
var zeros [64 << 10]byte

// packWAL cuts off the 64 MB of zeros that etcd reserves at the end of a WAL.
func packWAL(ctx context.Context, path string) (upload, error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return upload{}, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return upload{}, err
	}
	var used int64
	for block := make([]byte, len(zeros)); ; {
		n, err := io.ReadFull(file, block)
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			return upload{}, err
		}
		if bytes.Equal(block[:n], zeros[:n]) {
			break
		}
		used += int64(n)
	}
	if err := file.Truncate(used); err != nil {
		return upload{}, err
	}
	u, err := pack(ctx, path, "")
	u.length = info.Size()
	return u, err
}
