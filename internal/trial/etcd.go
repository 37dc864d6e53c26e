// Package trial runs a real etcd, and a real API server, on a scratch copy of a snapshot. It needs no root and no cluster.
package trial

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

const memberName = "trial"

// Restore builds a data directory of one member, as a restore would. It returns the revision that etcd starts at.
func Restore(ctx context.Context, file *snapshot.File, edits []snapshot.Edit, dataDir string) (revision int64, err error) {
	revision = file.Info().Revision + 2 // The edits take one.
	built, err := file.Build(ctx, filepath.Dir(dataDir), snapshot.Cluster{
		Token: memberName, Revision: revision, Edits: edits, Members: []snapshot.Member{{Name: memberName, PeerURLs: []string{"http://127.0.0.1:2380"}}},
	})
	if err != nil {
		return 0, err
	}
	for from, part := range map[string]string{built.Database: "snap", built.Members[0].Snap: "snap", built.Members[0].WAL: "wal"} {
		to := filepath.Join(dataDir, "member", part)
		if err := cmp.Or(os.MkdirAll(to, 0o700), os.Rename(from, filepath.Join(to, filepath.Base(from)))); err != nil {
			return 0, err
		}
	}
	return revision, nil
}

// EtcdConfig is for a server inside this process that listens nowhere, so nobody else on the machine can read the Secrets.
// The database may grow to quota bytes.
func EtcdConfig(dataDir string, quota int64, logger *zap.Logger) *embed.Config {
	config := embed.NewConfig()
	config.Name, config.Dir, config.ZapLoggerBuilder = memberName, dataDir, embed.NewZapLoggerBuilder(logger)
	config.ListenPeerUrls, config.ListenClientUrls, config.AdvertiseClientUrls = nil, nil, nil
	config.InitialCluster = config.InitialClusterFromName(memberName)
	config.UnsafeNoFsync = true
	// etcd maps a little more than its quota into memory. With no quota it maps 10 GiB, which ulimit -v may not allow.
	config.QuotaBackendBytes = quota
	config.TickMs, config.ElectionMs = 20, 100
	return config
}

// StartEtcd returns once the server is ready. Call it inside etcdpanic.Catch.
func StartEtcd(ctx context.Context, config *embed.Config) (*embed.Etcd, error) {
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
