package objects

import (
	"context"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// server is a real etcd, with a cluster's identity in it.
type server struct {
	*clientv3.Client
	endpoint etcd.Endpoint
	t        *testing.T
}

const clusterUID = "one"

var usual = Keyspace{Prefix: kube.DefaultPrefix}

func startServer(t *testing.T) server {
	config := embed.NewConfig()
	config.Dir, config.ZapLoggerBuilder, config.UnsafeNoFsync = t.TempDir(), embed.NewZapLoggerBuilder(zap.NewNop()), true
	config.ListenPeerUrls, config.ListenClientUrls = nil, []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}
	config.AdvertiseClientUrls, config.TickMs, config.ElectionMs, config.MaxTxnOps = config.ListenClientUrls, 20, 200, 5000
	running := must(embed.StartEtcd(config))
	t.Cleanup(running.Close)
	<-running.Server.ReadyNotify()
	s := server{t: t, endpoint: etcd.Endpoint{URL: "http://" + running.Clients[0].Addr().String(), Dial: func(ctx context.Context, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}}}
	s.Client = must(s.endpoint.Connect(t.Context()))
	t.Cleanup(func() { _ = s.Close() })
	s.put("/registry/namespaces/kube-system", `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kube-system", "uid": "`+clusterUID+`"}}`)
	return s
}

func (s server) put(key, value string) { must(s.Put(s.t.Context(), key, value)) }

func (s server) snapshot() *Snapshot {
	ctx, path := s.t.Context(), filepath.Join(s.t.TempDir(), "snapshot.db")
	out := must(os.Create(path))
	must(0, snapshot.Save(ctx, etcd.Maintenance(s.Client), out, time.Minute))
	must(0, out.Close())
	file := must(snapshot.Open(ctx, path, snapshot.Options{}))
	s.t.Cleanup(func() { _ = file.Close() })
	return must(Open(ctx, file, must(Summarize(ctx, file, kube.Keyring{}, "")), kube.Keyring{}, progress.Silent{}))
}

func (s server) live() *Live {
	live := must(OpenLive(s.t.Context(), s.endpoint, usual.Prefix, clusterUID, kube.Keyring{}))
	s.t.Cleanup(live.Close)
	return live
}

func protobuf(apiVersion, kind string, object interface{ Marshal() ([]byte, error) }) string {
	envelope := runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: apiVersion, Kind: kind}, Raw: must(object.Marshal())}
	return "k8s\x00" + string(must(envelope.Marshal()))
}
