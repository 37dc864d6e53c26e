package drill

import (
	"context"
	"fmt"
	"hash/maphash"
	"slices"

	"go.etcd.io/etcd/api/v3/version"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.uber.org/zap"

	"github.com/etcd-restore/etcd-restore/internal/etcdpanic"
	"github.com/etcd-restore/etcd-restore/internal/scratch"
	"github.com/etcd-restore/etcd-restore/internal/trial"
)

// checkEtcd restores the snapshot into a scratch folder as a restore would, starts etcd on it and reads every key.
func (d *drilling) checkEtcd(ctx context.Context) error {
	dir, err := scratch.New()
	if err != nil {
		return err
	}
	defer dir.Remove()
	info, dataDir := d.File.Info(), dir.Join("data")
	var revision int64
	err = d.timed("Restoring into a scratch folder", &d.RestoreSeconds, func() (err error) {
		revision, err = trial.Restore(ctx, d.File, nil, dataDir)
		return err
	})
	if err != nil {
		return err
	}
	served, err := d.serve(ctx, dataDir, revision)
	if err != nil {
		return d.blame(ctx, CheckEtcd, fmt.Errorf("etcd does not run on the backup's data: %w", err))
	}
	d.Keys, d.Bytes, d.Revision = served.keys, served.bytes, info.Revision
	var stored contents
	if err := d.File.Each(ctx, stored.add); err != nil {
		return err
	}
	switch {
	case served.keys != d.Want.Keys || info.Revision != d.Want.Revision:
		d.Note(CheckEtcd, Failed, "etcd serves %d keys from revision %d, and the manifest says %d from %d", served.keys, info.Revision, d.Want.Keys, d.Want.Revision)
	case served != stored:
		d.Note(CheckEtcd, Failed, "etcd serves other keys or values than the snapshot holds")
	default:
		d.Note(CheckEtcd, Passed, "etcd %s started on it, and served all %d keys as the snapshot holds them", version.Version, served.keys)
	}
	return nil
}

func (d *drilling) serve(ctx context.Context, dataDir string, revision int64) (served contents, err error) {
	err = etcdpanic.Catch(func(logger *zap.Logger) error {
		var server *embed.Etcd
		err := d.timed("Starting etcd", &d.StartSeconds, func() (err error) {
			server, err = trial.StartEtcd(ctx, trial.EtcdConfig(dataDir, d.File.Info().Size+64<<20, logger))
			return err
		})
		if err != nil {
			return err
		}
		defer server.Close()
		return d.timed("Reading every key", &d.ReadSeconds, func() (err error) {
			served, err = readAll(ctx, server.Server.KV(), revision)
			return err
		})
	})
	return served, err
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
