package memberdata

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
)

func TestReplayKeepsEveryAcknowledgedWriteAfterKill(t *testing.T) {
	s := startEtcd(t)
	c := s.client(t, "")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	clusterID := must(c.Get(ctx, "a")).Header.ClusterId

	var mu sync.Mutex
	var revision int64
	acknowledged := map[string]string{}
	var writers sync.WaitGroup
	for writer := range 8 {
		writers.Go(func() {
			for i := 0; ; i++ {
				key, value := fmt.Sprintf("%d/%d", writer, i), strings.Repeat(strconv.Itoa(i), 500)
				response, err := c.Put(ctx, key, value)
				if err != nil {
					return
				}
				mu.Lock()
				acknowledged[key], revision = value, max(revision, response.Header.Revision)
				if len(acknowledged) == 1000 {
					s.kill()
					cancel()
				}
				mu.Unlock()
			}
		})
	}
	writers.Wait()
	if len(acknowledged) < 1000 {
		t.Fatalf("the writers failed after %d writes", len(acknowledged))
	}

	keys, info := replayed(t, s.dir)
	for key, value := range acknowledged {
		if keys[key] != value {
			t.Errorf("lost %s", key)
		}
	}
	// Each write made one key, so one applied twice would show in the revision.
	if info.Revision < revision || info.Revision != info.Keys+1 {
		t.Errorf("revision %d with %d keys; %d was acknowledged", info.Revision, info.Keys, revision)
	}
	if p := must(ReadPosition(s.dir)); p.ClusterID != strconv.FormatUint(clusterID, 16) || p.Index < uint64(info.Keys) {
		t.Errorf("position %+v, with %d keys in cluster %x", p, info.Keys, clusterID)
	}
}

func TestReplayKeepsOutcomesOfAuthLeasesAndTransactions(t *testing.T) {
	s := startEtcd(t)
	ctx, c := t.Context(), s.client(t, "")
	// A database from before the writes stands for one that lags.
	db := filepath.Join(s.dir, "snap", "db")
	early := must(os.ReadFile(db))

	for _, name := range []string{"root", "guest"} {
		must(c.UserAdd(ctx, name, name))
		must(c.RoleAdd(ctx, name))
		must(c.UserGrantRole(ctx, name, name))
	}
	must(c.RoleGrantPermission(ctx, "guest", "allowed", "", clientv3.PermissionType(clientv3.PermReadWrite)))
	must(c.AuthEnable(ctx))
	root, guest := s.client(t, "root"), s.client(t, "guest")
	must(guest.Put(ctx, "allowed", "1"))
	if _, err := guest.Put(ctx, "denied", "1"); err == nil {
		t.Fatal("the guest could write anywhere")
	}
	revoked := must(root.Grant(ctx, 60)).ID
	must(root.Put(ctx, "revoked", "1", clientv3.WithLease(revoked)))
	must(root.Revoke(ctx, revoked))
	txn := must(root.Txn(ctx).If(clientv3.Compare(clientv3.Value("allowed"), "=", "2")).
		Then(clientv3.OpPut("then", "1")).Else(clientv3.OpGet("allowed"), clientv3.OpPut("else", "1")).Commit())
	must(root.Compact(ctx, txn.Header.Revision))
	last := must(root.Put(ctx, "leased", "1", clientv3.WithLease(must(root.Grant(ctx, 5)).ID)))
	s.kill()
	check(t, os.WriteFile(db, early, 0o600))

	keys, info := replayed(t, s.dir)
	if want := map[string]string{"allowed": "1", "else": "1", "leased": "1"}; !maps.Equal(keys, want) {
		t.Errorf("got %v, want %v", keys, want)
	}
	if !info.AuthEnabled || info.Revision != last.Header.Revision {
		t.Errorf("got %+v, want auth and revision %d", info, last.Header.Revision)
	}
}
