package snapshot

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"
)

// denseDatabase has nothing that a copy could leave out.
func denseDatabase(t testing.TB) []byte {
	large := &mvccpb.KeyValue{Key: []byte("key"), Value: make([]byte, 1<<20), ModRevision: 2}
	return sealed(boltFile(t, func(put func(bucket, key, value string)) {
		put("meta", "consistent_index", "\x00\x00\x00\x00\x00\x00\x00\x09")
		put("key", string(encodeRevision(2)), string(must(proto.Marshal(large))))
	}))
}

func TestADenseDisposableFileIsMoved(t *testing.T) {
	path := writeFile(t, denseDatabase(t))
	f := must(Open(t.Context(), path, Options{Disposable: true}))
	defer func() { check(t, f.Close()) }()
	must(f.Build(t.Context(), t.TempDir(), Cluster{Revision: 42, Members: []Member{{Name: "a", PeerURLs: []string{freeURL(t)}}}}))
	if _, err := os.Stat(path); err == nil || f.BuildCopies() || len(liveKeys(t, f)) != 1 {
		t.Errorf("BuildCopies is %t, and the file's state is: %v", f.BuildCopies(), err)
	}
}

func TestBuildDropsOldRevisionsAndAlarms(t *testing.T) {
	ctx, random := t.Context(), rand.New(rand.NewPCG(1, 0))
	old := startEtcd(t, t.TempDir(), "old", freeURL(t))
	lease := must(old.Grant(ctx, 3600)).ID
	must(old.Put(ctx, "leased", "1", clientv3.WithLease(lease)))
	for range 1000 {
		if key := strconv.Itoa(random.IntN(50)); random.IntN(5) == 0 {
			must(old.Delete(ctx, key))
		} else {
			must(old.Put(ctx, key, strings.Repeat("v", random.IntN(8000))))
		}
	}
	describe := func(c *clientv3.Client) map[string]string {
		all := map[string]string{}
		for _, kv := range must(c.Get(ctx, "", clientv3.WithPrefix())).Kvs {
			all[string(kv.Key)] = fmt.Sprint(kv.CreateRevision, kv.ModRevision, kv.Version, kv.Lease, string(kv.Value))
		}
		return all
	}
	want := describe(old)
	alarm := &etcdserverpb.AlarmRequest{Action: etcdserverpb.AlarmRequest_ACTIVATE, MemberID: 1, Alarm: etcdserverpb.AlarmType_NOSPACE}
	must(etcdserverpb.NewMaintenanceClient(old.ActiveConnection()).Alarm(ctx, alarm))

	f := openBytes(t, saved(t, old))
	c := startBuilt(t, f, 5000, "a")[0]
	if got := describe(c); !maps.Equal(got, want) {
		t.Errorf("the member has %d keys, and the old one had %d; or their revisions, leases or values differ", len(got), len(want))
	}
	must(c.Put(ctx, "new", "the alarm would refuse this"))
	if keys := must(c.TimeToLive(ctx, lease, clientv3.WithAttachedKeys())).Keys; len(keys) != 1 {
		t.Errorf("the lease has the keys %q", keys)
	}
	built := must(f.Build(ctx, t.TempDir(), Cluster{Revision: 5000, Members: []Member{{Name: "a", PeerURLs: []string{freeURL(t)}}}}))
	if size := must(os.Stat(built.Database)).Size(); size > f.Info().Size/10 || size < f.LiveSize() || len(f.Info().Alarms) != 1 {
		t.Errorf("%d bytes became %d, of which %d are live; the alarms were %v", f.Info().Size, size, f.LiveSize(), f.Info().Alarms)
	}
}

func TestPermitsAgreesWithEtcd(t *testing.T) {
	ctx := t.Context()
	c := startEtcd(t, t.TempDir(), "old", freeURL(t))
	if !openBytes(t, saved(t, c)).Permits("anyone", "key") {
		t.Error("a user is refused with authentication off")
	}
	type grant struct {
		key, end string
		kind     clientv3.PermissionType
	}
	read, write, both := clientv3.PermissionType(clientv3.PermRead), clientv3.PermissionType(clientv3.PermWrite), clientv3.PermissionType(clientv3.PermReadWrite)
	users := map[string][]grant{
		"root": nil, "nobody": nil, "reader": {{"a", "z", read}}, "writer": {{"a", "z", write}}, "prefix": {{"k", "l", both}},
		"below": {{"a", "key", both}}, "exact": {{"key", "", both}}, "open": {{"b", "\x00", both}}, "halves": {{"a", "z", read}, {"key", "", write}},
	}
	for name, grants := range users {
		must(c.UserAdd(ctx, name, name))
		must(c.RoleAdd(ctx, name))
		must(c.UserGrantRole(ctx, name, name))
		for _, g := range grants {
			must(c.RoleGrantPermission(ctx, name, g.key, g.end, g.kind))
		}
	}
	must(c.AuthEnable(ctx))
	as := func(name string) *clientv3.Client {
		client := must(clientv3.New(clientv3.Config{Endpoints: c.Endpoints(), Username: name, Password: name, Logger: c.GetLogger()}))
		t.Cleanup(func() { _ = client.Close() })
		return client
	}
	f := openBytes(t, saved(t, as("root")))
	for name := range users {
		_, err := as(name).Txn(ctx).Then(clientv3.OpGet("key"), clientv3.OpPut("key", "value")).Commit()
		if got := f.Permits(name, "key"); got != (err == nil) {
			t.Errorf("Permits is %t for %s, and etcd says: %v", got, name, err)
		}
	}
	if f.Permits("unknown", "key") {
		t.Error("an unknown user is permitted")
	}
}
