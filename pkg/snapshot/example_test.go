package snapshot_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/url"
	"os"
	"path/filepath"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"

	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// Save a snapshot, verify it, read it, and build a new cluster's files from it.
func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	client, stop := startEtcd(filepath.Join(dir, "etcd"))
	defer stop()
	_, err = client.Put(ctx, "greeting", "hello")
	check(err)

	out, err := os.CreateTemp(dir, "snapshot")
	check(err)
	check(errors.Join(snapshot.Save(ctx, client, out, time.Minute), out.Close()))

	f, err := snapshot.Open(ctx, out.Name(), snapshot.Options{})
	check(err)
	defer func() { check(f.Close()) }()
	fmt.Println("revision", f.Info().Revision)
	check(f.Each(ctx, func(key, value []byte) error {
		_, err := fmt.Printf("%s=%s\n", key, value)
		return err
	}))

	built, err := f.Build(ctx, dir, snapshot.Cluster{
		Token:    "a fresh token",
		Members:  []snapshot.Member{{Name: "master-0", PeerURLs: []string{"https://192.0.2.1:2380"}}},
		Revision: time.Now().UnixMicro(),
	})
	check(err)
	fmt.Println("member/snap/" + filepath.Base(built.Database))
	fmt.Println("member/snap/" + filepath.Base(built.Members[0].Snap))
	fmt.Println("member/wal/" + filepath.Base(built.Members[0].WAL))
	// Output:
	// revision 2
	// greeting=hello
	// member/snap/db
	// member/snap/0000000000000001-0000000000000001.snap
	// member/wal/0000000000000000-0000000000000000.wal
}

func startEtcd(dir string) (client *clientv3.Client, stop func()) {
	anyPort := []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}
	config := embed.NewConfig()
	config.Dir, config.LogLevel = dir, "fatal"
	config.ListenPeerUrls, config.ListenClientUrls = anyPort, anyPort
	server, err := embed.StartEtcd(config)
	check(err)
	<-server.Server.ReadyNotify()
	return v3client.New(server.Server), server.Close
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
