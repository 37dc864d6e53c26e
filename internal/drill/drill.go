// Package drill tests a snapshot by starting a real etcd on it.
package drill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.uber.org/zap"

	"github.com/etcd-restore/etcd-restore/internal/etcdpanic"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/scratch"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// ErrFailed marks a fault in the data, as opposed to trouble on this machine.
var ErrFailed = errors.New("the drill failed")

// Expected is what the backup's manifest says.
type Expected struct{ Keys, Revision int64 }

// Result is what etcd served, and how long each part took.
type Result struct {
	Keys           int64   `json:"keys"`
	Bytes          int64   `json:"bytes"`
	Revision       int64   `json:"revision"`
	RestoreSeconds float64 `json:"restoreSeconds"`
	StartSeconds   float64 `json:"startSeconds"`
	ReadSeconds    float64 `json:"readSeconds"`
	// Seconds is the total. A caller that opened the backup first adds its own time.
	Seconds float64 `json:"seconds"`
}

// Run restores the snapshot into a scratch folder as a restore would, starts etcd on it and reads every key.
// The server is inside this process and listens nowhere, so nobody else on the machine can read the Secrets.
func Run(ctx context.Context, file *snapshot.File, want Expected, report progress.Reporter) (r Result, err error) {
	dir, err := scratch.New()
	if err != nil {
		return r, err
	}
	defer dir.Remove()
	timed := func(title string, seconds *float64, work func() error) error {
		began := time.Now()
		defer func() {
			*seconds = time.Since(began).Round(time.Millisecond).Seconds()
			r.Seconds += *seconds
		}()
		return progress.Do(report, title, 0, func(io.Writer) error { return work() })
	}
	info, dataDir := file.Info(), dir.Join("data")
	if err := timed("Restoring into a scratch folder", &r.RestoreSeconds, func() error { return restore(ctx, file, dataDir) }); err != nil {
		return r, err
	}
	var served contents
	err = etcdpanic.Catch(func(logger *zap.Logger) error {
		var server *embed.Etcd
		err := timed("Starting etcd", &r.StartSeconds, func() (err error) {
			server, err = start(ctx, dataDir, info.Size, logger)
			return err
		})
		if err != nil {
			return err
		}
		defer server.Close()
		return timed("Reading every key", &r.ReadSeconds, func() (err error) {
			served, err = readAll(ctx, server.Server.KV(), info.Revision+1)
			return err
		})
	})
	if err != nil {
		return r, blame(ctx, err)
	}
	r.Keys, r.Bytes, r.Revision = served.keys, served.bytes, info.Revision
	var stored contents
	if err := file.Each(ctx, stored.add); err != nil {
		return r, err
	}
	switch {
	case served.keys != want.Keys || info.Revision != want.Revision:
		return r, fmt.Errorf("%w: etcd serves %d keys from revision %d, and the manifest says %d from %d", ErrFailed, served.keys, info.Revision, want.Keys, want.Revision)
	case served != stored:
		return r, fmt.Errorf("%w: etcd serves other keys or values than the snapshot holds", ErrFailed)
	}
	return r, nil
}

func blame(ctx context.Context, err error) error {
	if ctx.Err() != nil || errors.As(err, new(syscall.Errno)) {
		return cmp.Or(context.Cause(ctx), err)
	}
	return fmt.Errorf("%w: etcd does not run on the backup's data: %w", ErrFailed, err)
}

const memberName = "drill"

func restore(ctx context.Context, file *snapshot.File, dataDir string) error {
	built, err := file.Build(ctx, filepath.Dir(dataDir), snapshot.Cluster{
		Token: memberName, Revision: file.Info().Revision + 1, Members: []snapshot.Member{{Name: memberName, PeerURLs: []string{"http://127.0.0.1:2380"}}},
	})
	if err != nil {
		return err
	}
	for from, part := range map[string]string{built.Database: "snap", built.Members[0].Snap: "snap", built.Members[0].WAL: "wal"} {
		to := filepath.Join(dataDir, "member", part)
		if err := cmp.Or(os.MkdirAll(to, 0o700), os.Rename(from, filepath.Join(to, filepath.Base(from)))); err != nil {
			return err
		}
	}
	return nil
}

func start(ctx context.Context, dataDir string, size int64, logger *zap.Logger) (*embed.Etcd, error) {
	config := embed.NewConfig()
	config.Name, config.Dir, config.ZapLoggerBuilder = memberName, dataDir, embed.NewZapLoggerBuilder(logger)
	config.ListenPeerUrls, config.ListenClientUrls, config.AdvertiseClientUrls = nil, nil, nil
	config.InitialCluster = config.InitialClusterFromName(memberName)
	config.UnsafeNoFsync = true
	// etcd maps a little more than its quota into memory. With no quota it maps 10 GiB, which ulimit -v may not allow.
	config.QuotaBackendBytes = size + 64<<20
	config.TickMs, config.ElectionMs = 20, 100
	server, err := embed.StartEtcd(config)
	if err != nil {
		return nil, err
	}
	// The database is loaded by now, and a cluster of one only has to elect itself.
	select {
	case <-server.Server.ReadyNotify():
		return server, nil
	case <-server.Server.StopNotify():
		err = errors.New("the server stopped")
	case <-time.After(5 * time.Minute):
		err = errors.New("the server did not become ready")
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	server.Server.HardStop()
	return nil, err
}

// readAll asks at the revision that the server started with, since leases expire meanwhile. It reads the key-value store directly, so etcd's authentication does not apply.
func readAll(ctx context.Context, kv mvcc.KV, revision int64) (c contents, err error) {
	for from := []byte{0}; ; {
		page, err := kv.Range(ctx, from, []byte{}, mvcc.RangeOptions{Rev: revision, Limit: 200})
		if err != nil || len(page.KVs) == 0 {
			return c, err
		}
		for _, pair := range page.KVs {
			_ = c.add(pair.Key, pair.Value)
			from = append(slices.Clone(pair.Key), 0)
		}
	}
}

// contents is a summary of keys and values that does not depend on their order.
type contents struct {
	keys, bytes int64
	sum         uint64
}

var seed = maphash.MakeSeed()

func (c *contents) add(key, value []byte) error {
	c.keys++
	c.bytes += int64(len(key) + len(value))
	c.sum += maphash.Comparable(seed, [2]uint64{maphash.Bytes(seed, key), maphash.Bytes(seed, value)})
	return nil
}
