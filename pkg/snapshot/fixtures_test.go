package snapshot

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"golang.org/x/crypto/bcrypt"
	"google.golang.org/protobuf/proto"
)

type fataler interface {
	Helper()
	Fatal(...any)
}

func check(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var sentinels = []error{ErrEmpty, ErrTruncated, ErrChecksum, ErrNoChecksum, ErrNotSnapshot, ErrDamaged, ErrTooLarge, ErrStalled}

func kinds(err error) []error {
	return slices.DeleteFunc(slices.Clone(sentinels), func(s error) bool { return !errors.Is(err, s) })
}

func wantError(t *testing.T, err, kind error, text string) {
	t.Helper()
	if !slices.Equal(kinds(err), []error{kind}) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v; want only %q, saying %q", err, kind, text)
	}
}

// testPageSize is small, so that a few records make a tree with branches.
const testPageSize = 1024

func boltFile(t testing.TB, fill func(put func(bucket, key, value string))) []byte {
	db := must(bolt.Open(filepath.Join(t.TempDir(), "db"), 0o600, &bolt.Options{PageSize: testPageSize, NoSync: true}))
	check(t, db.Update(func(tx *bolt.Tx) error {
		fill(func(bucket, key, value string) {
			check(t, must(tx.CreateBucketIfNotExists([]byte(bucket))).Put([]byte(key), []byte(value)))
		})
		return nil
	}))
	var out bytes.Buffer
	check(t, db.View(func(tx *bolt.Tx) error {
		_, err := tx.WriteTo(&out)
		return err
	}))
	check(t, db.Close())
	return out.Bytes()
}

// database has 40 keys at revision 41, and any extra bucket, key and value.
func database(t testing.TB, extra ...string) []byte {
	return boltFile(t, func(put func(bucket, key, value string)) {
		put("meta", "consistent_index", "\x00\x00\x00\x00\x00\x00\x00\x09")
		put("cluster", "clusterVersion", "3.5.0")
		put("members", "a1", `{"id":161,"name":"old","peerURLs":["https://192.0.2.1:2380"],"isLearner":true}`)
		for i := range int64(40) {
			kv := &mvccpb.KeyValue{Key: fmt.Appendf(nil, "key%d", i), Value: bytes.Repeat([]byte("v"), int(i*i/3)), ModRevision: i + 2}
			put("key", string(encodeRevision(i+2)), string(must(proto.Marshal(kv))))
		}
		for e := range slices.Chunk(extra, 3) {
			put(e[0], e[1], e[2])
		}
	})
}

func sealed(db []byte) []byte {
	sum := sha256.Sum256(db)
	return slices.Concat(db, sum[:])
}

func flipped(b []byte, at int) []byte {
	b = bytes.Clone(b)
	b[at] ^= 0x10
	return b
}

func writeFile(t testing.TB, data []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, data, 0o400))
	return path
}

func openBytes(t *testing.T, data []byte) *File {
	t.Helper()
	f, err := Open(t.Context(), writeFile(t, data), Options{})
	check(t, err)
	t.Cleanup(func() { check(t, f.Close()) })
	return f
}

func saved(t fataler, c *clientv3.Client) []byte {
	var out bytes.Buffer
	check(t, Save(context.Background(), c, &out, time.Minute))
	return out.Bytes()
}

func liveKeys(t fataler, f *File) map[string]string {
	keys := map[string]string{}
	check(t, f.Each(context.Background(), func(key, value []byte) error {
		if _, twice := keys[string(key)]; twice {
			return fmt.Errorf("%q came twice", key)
		}
		keys[string(key)] = string(value)
		return nil
	}))
	return keys
}

func servedKeys(c *clientv3.Client) (map[string]string, int64) {
	response := must(c.Get(context.Background(), "", clientv3.WithPrefix()))
	keys := map[string]string{}
	for _, kv := range response.Kvs {
		keys[string(kv.Key)] = string(kv.Value)
	}
	return keys, response.Header.Revision
}

func freeURL(t *testing.T) string {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	defer func() { check(t, l.Close()) }()
	return "http://" + l.Addr().String()
}

// startEtcd does not wait for quorum; the client's first request does.
func startEtcd(t *testing.T, dir, name, peerURL string) *clientv3.Client {
	c := embed.NewConfig()
	c.Dir, c.Name = dir, name
	c.ListenPeerUrls = []url.URL{*must(url.Parse(peerURL))}
	c.ListenClientUrls = []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}
	c.AdvertisePeerUrls, c.AdvertiseClientUrls = c.ListenPeerUrls, c.ListenClientUrls
	c.InitialCluster = c.InitialClusterFromName(name)
	c.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	c.TickMs, c.ElectionMs, c.BcryptCost = 50, 500, uint(bcrypt.MinCost)
	c.UnsafeNoFsync = true
	e, err := embed.StartEtcd(c)
	check(t, err)
	t.Cleanup(e.Close)
	client := must(clientv3.New(clientv3.Config{Endpoints: []string{e.Clients[0].Addr().String()}, Logger: zap.NewNop()}))
	t.Cleanup(func() { _ = client.Close() })
	return client
}
