package snapshot

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

func startBuilt(t *testing.T, f *File, revision int64, names ...string) []*clientv3.Client {
	c := Cluster{Token: strconv.FormatInt(revision, 10), Revision: revision}
	for _, name := range names {
		c.Members = append(c.Members, Member{Name: name, PeerURLs: []string{freeURL(t)}})
	}
	built, err := f.Build(t.Context(), t.TempDir(), c)
	check(t, err)
	var dirs []string
	for _, m := range built.Members {
		dir := t.TempDir()
		for path, folder := range map[string]string{built.Database: "snap", m.Snap: "snap", m.WAL: "wal"} {
			folder = filepath.Join(dir, "member", folder)
			check(t, os.MkdirAll(folder, 0o700))
			check(t, os.WriteFile(filepath.Join(folder, filepath.Base(path)), must(os.ReadFile(path)), 0o600))
		}
		dirs = append(dirs, dir)
	}
	var clients []*clientv3.Client
	for i, m := range c.Members {
		clients = append(clients, startEtcd(t, dirs[i], m.Name, m.PeerURLs[0]))
	}
	for i, client := range clients {
		list := must(client.MemberList(t.Context()))
		if h := list.Header; strconv.FormatUint(h.ClusterId, 16) != built.ClusterID || strconv.FormatUint(h.MemberId, 16) != built.Members[i].ID || len(list.Members) != len(names) {
			t.Errorf("member %d lists %v; built %+v", i, list, built)
		}
	}
	return clients
}

func TestBuiltMembersStartAndAgree(t *testing.T) {
	ctx := t.Context()
	old := startEtcd(t, t.TempDir(), "old", freeURL(t))
	for i := range 200 {
		must(old.Put(ctx, strconv.Itoa(i%150), strings.Repeat("v", i*20)))
	}
	// Compaction takes the last record, so the revision is only in its mark.
	must(old.Compact(ctx, must(old.Delete(ctx, "7")).Header.Revision, clientv3.WithCompactPhysical()))
	must(old.MemberAddAsLearner(ctx, []string{freeURL(t)}))
	want, _ := servedKeys(old)

	const revision = 1_800_000_000_000_000
	clients := startBuilt(t, openBytes(t, saved(t, old)), revision, "a", "b", "c")
	for i, c := range clients {
		if got, at := servedKeys(c); at != revision || !maps.Equal(got, want) {
			t.Errorf("member %d has %d keys at revision %d", i, len(got), at)
		}
		if r := <-c.Watch(ctx, "1", clientv3.WithRev(revision-1)); !errors.Is(r.Err(), rpctypes.ErrCompacted) {
			t.Errorf("member %d: an old watch got %v", i, r.Err())
		}
	}
	must(clients[0].Put(ctx, "new", "1"))
	want["new"] = "1"
	hashes := map[uint32]bool{}
	for _, c := range clients {
		servedKeys(c) // waits for the member to apply the write
		hashes[must(c.HashKV(ctx, c.Endpoints()[0], revision+1)).Hash] = true
	}
	if len(hashes) != 1 {
		t.Errorf("the hashes differ: %v", hashes)
	}

	// A backup of a restored cluster holds the bump's empty record.
	again := openBytes(t, saved(t, clients[1]))
	if info := again.Info(); info.Revision != revision+1 || info.Keys != int64(len(want)) || !maps.Equal(liveKeys(t, again), want) {
		t.Errorf("the next backup has %+v", info)
	}
	if got, at := servedKeys(startBuilt(t, again, revision+2, "a")[0]); at != revision+2 || !maps.Equal(got, want) {
		t.Errorf("a second restore has %d keys at revision %d", len(got), at)
	}
}

func TestBuildUsesUpADisposableFileAndLeavesItReadable(t *testing.T) {
	ctx := t.Context()
	old := startEtcd(t, t.TempDir(), "old", freeURL(t))
	for i := range 600 {
		must(old.Put(ctx, strconv.Itoa(i%200), strings.Repeat("v", i*5)))
	}
	// Compaction leaves free pages all over the file, for the build to write to.
	must(old.Compact(ctx, must(old.Delete(ctx, "7")).Header.Revision, clientv3.WithCompactPhysical()))
	want, _ := servedKeys(old)
	// etcd stores no list of free pages, and a built database does. bbolt opens the two differently.
	live := saved(t, old)
	built := must(openBytes(t, live).Build(ctx, t.TempDir(), Cluster{Revision: 1000, Members: []Member{{Name: "a", PeerURLs: []string{freeURL(t)}}}}))
	for _, data := range [][]byte{live, sealed(must(os.ReadFile(built.Database)))} {
		path := writeFile(t, data)
		f := must(Open(ctx, path, Options{Disposable: true}))
		if got, at := servedKeys(startBuilt(t, f, 2000, "a")[0]); at != 2000 || !maps.Equal(got, want) {
			t.Errorf("the member has %d keys at revision %d", len(got), at)
		}
		if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("the file is still there: %v", err)
		}
		if got := liveKeys(t, f); !maps.Equal(got, want) {
			t.Errorf("after the build the file has %d keys", len(got))
		}
		_, err := f.Build(ctx, t.TempDir(), Cluster{Revision: 3000, Members: []Member{{Name: "a", PeerURLs: []string{freeURL(t)}}}})
		if err == nil || !strings.Contains(err.Error(), "already") {
			t.Errorf("a second build gave %v", err)
		}
		check(t, f.Close())
	}
}

func TestBuildMovesOnlyTheFileThatWasVerified(t *testing.T) {
	data, other := denseDatabase(t), []byte("another file")
	build := func(f *File) {
		t.Helper()
		built := must(f.Build(t.Context(), t.TempDir(), Cluster{Revision: 42, Members: []Member{{Name: "a", PeerURLs: []string{"https://127.0.0.1:2380"}}}}))
		if mode := must(os.Lstat(built.Database)).Mode(); mode != 0o600 {
			t.Errorf("the database has the mode %v", mode)
		}
		check(t, f.Close())
	}
	path, link := writeFile(t, data), filepath.Join(t.TempDir(), "link")
	check(t, os.Symlink(path, link))
	build(must(Open(t.Context(), link, Options{Disposable: true})))
	if !bytes.Equal(must(os.ReadFile(path)), data) {
		t.Error("the link's target changed")
	}

	replaced := must(Open(t.Context(), path, Options{Disposable: true}))
	check(t, os.Rename(writeFile(t, other), path))
	build(replaced)
	if !bytes.Equal(must(os.ReadFile(path)), other) {
		t.Error("the file that took its name changed")
	}

	path = writeFile(t, data)
	check(t, os.Chmod(path, 0o644))
	build(must(Open(t.Context(), path, Options{Disposable: true})))
}

func TestBuildTakesOddNamesAndIPv6(t *testing.T) {
	built, err := openBytes(t, sealed(database(t))).Build(t.Context(), t.TempDir(), Cluster{Revision: 42, Members: []Member{
		{Name: "../a b", PeerURLs: []string{"https://[::1]:2380", "https://127.0.0.1:2380"}},
		{Name: "b", PeerURLs: []string{"https://localhost:2381"}},
	}})
	check(t, err)
	f := must(Open(t.Context(), built.Database, Options{AllowNoChecksum: true}))
	defer func() { check(t, f.Close()) }()
	if info := f.Info(); len(info.Members) != 2 || info.Members[0].Name != "../a b" || info.Revision != 42 || info.EtcdVersion != "3.5" {
		t.Errorf("got %+v", info)
	}
}

func TestBuildRefusesAndLeavesNothing(t *testing.T) {
	f := openBytes(t, sealed(database(t)))
	a := Member{Name: "a", PeerURLs: []string{"http://127.0.0.1:2380"}}
	refuses := func(ctx context.Context, c Cluster, text string) {
		t.Helper()
		dir := t.TempDir()
		if _, err := f.Build(ctx, dir, c); err == nil || !strings.Contains(err.Error(), text) || len(must(os.ReadDir(dir))) > 0 {
			t.Errorf("got %v and %v, want %q", err, must(os.ReadDir(dir)), text)
		}
	}
	refuses(t.Context(), Cluster{Revision: 41, Members: []Member{a}}, "not above")
	refuses(t.Context(), Cluster{Revision: 42}, "no members")
	refuses(t.Context(), Cluster{Revision: 42, Members: []Member{a, a}}, "used twice")
	refuses(t.Context(), Cluster{Revision: 42, Members: []Member{{Name: "a"}}}, "peer URLs")
	refuses(t.Context(), Cluster{Revision: 42, Members: []Member{a, {Name: "b", PeerURLs: a.PeerURLs}}}, "identical ID")
	refuses(t.Context(), Cluster{Revision: 42, Members: []Member{{Name: "a,b", PeerURLs: a.PeerURLs}}}, "separators")
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	refuses(cancelled, Cluster{Revision: 42, Members: []Member{a}}, "canceled")
}

// The operator's machine is often outside the cluster's DNS.
func TestBuildResolvesNoNames(t *testing.T) {
	members := []Member{{Name: "a", PeerURLs: []string{"https://a.invalid:2380"}}, {Name: "b", PeerURLs: []string{"https://b.invalid:2380"}}}
	built, err := openBytes(t, sealed(database(t))).Build(t.Context(), t.TempDir(), Cluster{Token: "t", Revision: 1000, Members: members})
	if err != nil || len(built.Members) != 2 {
		t.Errorf("got %+v, %v", built, err)
	}
}
