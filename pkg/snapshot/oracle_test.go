package snapshot

import (
	"bytes"
	"flag"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"pgregory.net/rapid"
)

// One server serves every case, so its history keeps growing.
func TestSnapshotAgreesWithTheServer(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "40"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			check(t, flag.Set(name, value))
		}
	}
	ctx, peerURL := t.Context(), freeURL(t)
	c := startEtcd(t, t.TempDir(), "only", peerURL)
	members := []Member{{ID: strconv.FormatUint(must(c.MemberList(ctx)).Members[0].ID, 16), Name: "only", PeerURLs: []string{peerURL}}}
	path := filepath.Join(t.TempDir(), "snapshot.db")
	key := rapid.StringMatching(`[ab\x00]{1,4}`)
	value := rapid.Map(rapid.IntRange(0, 9000), func(n int) string { return strings.Repeat(string(rune('a'+n%26)), n) })
	var compacted int64

	rapid.Check(t, func(t *rapid.T) {
		t.Repeat(map[string]func(*rapid.T){
			"put":           func(t *rapid.T) { must(c.Put(ctx, key.Draw(t, "key"), value.Draw(t, "value"))) },
			"delete":        func(t *rapid.T) { must(c.Delete(ctx, key.Draw(t, "key"))) },
			"delete prefix": func(t *rapid.T) { must(c.Delete(ctx, key.Draw(t, "key"), clientv3.WithPrefix())) },
			"transaction": func(t *rapid.T) {
				k := key.Draw(t, "key")
				must(c.Txn(ctx).Then(clientv3.OpPut(k+"1", value.Draw(t, "value")), clientv3.OpDelete(k), clientv3.OpPut(k+"2", "")).Commit())
			},
			"lease": func(t *rapid.T) {
				lease := must(c.Grant(ctx, 3600)).ID
				must(c.Put(ctx, key.Draw(t, "key"), "leased", clientv3.WithLease(lease)))
				if rapid.Bool().Draw(t, "revoke") {
					must(c.Revoke(ctx, lease))
				}
			},
			"compact": func(t *rapid.T) {
				revision := must(c.Get(ctx, "a")).Header.Revision - rapid.Int64Range(0, 50).Draw(t, "back")
				if revision > compacted {
					must(c.Compact(ctx, revision))
					compacted = revision
				}
			},
		})
		want, revision := servedKeys(c)
		data := saved(t, c)
		check(t, os.WriteFile(path, data, 0o600))
		f, err := Open(ctx, path, Options{})
		check(t, err)
		defer func() { check(t, f.Close()) }()
		if got := liveKeys(t, f); !maps.Equal(got, want) {
			t.Fatalf("got %.20q, want %.20q", got, want)
		}
		if info := f.Info(); info.Revision != revision || info.Keys != int64(len(want)) || !reflect.DeepEqual(info.Members, members) {
			t.Fatalf("got %+v, want revision %d and %d keys", info, revision, len(want))
		}
		checkFilteredAgrees(ctx, t, f)
		check(t, f.EachAt(ctx, func(key, value []byte, at Revision) error {
			again, sameValue, err := f.At(ctx, at)
			if served := must(c.Get(ctx, string(key))).Kvs[0].ModRevision; at.Main != served || !bytes.Equal(again, key) || !bytes.Equal(sameValue, value) {
				t.Fatalf("%q is at %v, which holds %q; the server says %d", key, at, again, served)
			}
			return err
		}))
		if _, _, err := f.At(ctx, Revision{Main: revision + 1}); err == nil {
			t.Fatal("a write from the future was found")
		}
		if m, r, err := Peek(bytes.NewReader(data), int64(len(data))); err != nil || r != revision || !reflect.DeepEqual(m, members) {
			t.Fatalf("Peek: %v, %d, %v; want revision %d", m, r, err, revision)
		}
	})
}
