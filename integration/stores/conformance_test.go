//go:build stores

package stores

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/integration/servers"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

// TestConformance holds every kind of store to the same behaviour.
func TestConformance(t *testing.T) {
	seaweed, _ := servers.S3(t)
	buckets := map[string]servers.Bucket{
		"folder": servers.Folder(t), "seaweedfs": seaweed, "minio": servers.MinIO(t), "azure": servers.Azure(t), "gcs": servers.Google(t),
	}
	unknown := map[string]store.Path{}
	for _, bucket := range buckets {
		setenv(t, bucket.Env)
		if bucket.Link != nil {
			unknown[bucket.Scheme()] = atUnknownHost(t, bucket)
		}
	}
	// The clients spend most of a fault waiting, so the stores take theirs side by side.
	sideBySide(t, buckets, func(t *testing.T, b servers.Bucket) {
		inUse := []part{{"files", files}, {"a schedule", schedule}, {"a change log", changeLog}, {"merging", mergedLog}}
		if b.Link == nil {
			inOrder(t, b, inUse)
			return
		}
		var lanes sync.WaitGroup
		for _, lane := range [][]part{
			inUse,
			{{"unreadable", unreadable}},
			{{"a failed look-up", func(t *testing.T, b servers.Bucket) { failedLookUp(t, unknown[b.Scheme()]) }}},
			{{"deleting", deleting}, {"archived", archived}, {"a wrong secret", wrongSecret}, {"in the clear", inTheClear}, {"create-only", createOnly}, {"hints", hints}},
		} {
			lanes.Go(func() { inOrder(t, b, lane) })
		}
		lanes.Wait()
		// These break the link, which all the others share.
		inOrder(t, b, []part{{"a broken connection", brokenConnection}, {"lost in mid-upload", lostInMidUpload}})
	})
	t.Run("a listing of several pages", func(t *testing.T) { severalPages(t, buckets["gcs"]) })
}

type part struct {
	name string
	run  func(*testing.T, servers.Bucket)
}

func inOrder(t *testing.T, b servers.Bucket, parts []part) {
	for _, p := range parts {
		t.Run(p.name, func(t *testing.T) { p.run(t, b) })
	}
}

func setenv(t *testing.T, env []string) {
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

// severalPages runs on the quickest server, since every cloud's pages go through the same code.
func severalPages(t *testing.T, b servers.Bucket) {
	const many = 1001
	dir := open(t, b.URL("pages"))
	for i := range many {
		check(t, dir.Join(fmt.Sprint(i)).WriteBytes(t.Context(), []byte("x")))
	}
	if got := len(must(dir.List(t.Context()))); got != many {
		t.Errorf("the listing has %d of %d files", got, many)
	}
}

func open(t *testing.T, location string) store.Path {
	return must(store.Parse(t.Context(), location, store.Options{}))
}

func files(t *testing.T, b servers.Bucket) {
	ctx, dir := t.Context(), open(t, b.URL("files"))
	for _, name := range []string{"a/one", "a/it's two & more", "ab/three", "four"} {
		check(t, dir.Join(name).WriteBytes(ctx, []byte(name)))
	}
	names := func(p store.Path) (names []string) {
		for _, entry := range must(p.List(ctx)) {
			if names = append(names, entry.Name); entry.IsDir {
				names[len(names)-1] += "/"
			} else if entry.Size == 0 || time.Since(entry.Modified).Abs() > time.Hour {
				t.Errorf("got %+v", entry)
			}
		}
		return names
	}
	if got := names(dir); !slices.Equal(got, []string{"a/", "ab/", "four"}) {
		t.Errorf("the folder holds %q", got)
	}
	again := open(t, dir.Join("a/it's two & more").String())
	if got := must(again.ReadAll(ctx, 100)); string(got) != "a/it's two & more" || must(again.Stat(ctx)).IsDir || !must(again.Dir().Stat(ctx)).IsDir {
		t.Errorf("%s holds %q", again, got)
	}
	check(t, errors.Join(again.Remove(ctx), again.Remove(ctx)))
	_, statErr := again.Stat(ctx)
	if _, err := again.Open(ctx); !errors.Is(err, fs.ErrNotExist) || !errors.Is(statErr, fs.ErrNotExist) || !slices.Equal(names(dir.Join("a")), []string{"one"}) {
		t.Errorf("after its removal: %v, %v", err, statErr)
	}
}

// schedule is a store's life, as the commands see it.
func schedule(t *testing.T, b servers.Bucket) {
	o, at := newOperator(t, b.Env...), b.URL("schedule")
	identity, recipient := newKey(t)
	o.run(3, "list", at, "--max-age", "2h").says("holds no backup")
	first := o.backup(0, "--to", at, "--unencrypted")
	theirs := open(t, first.location()).Join("notes.txt")
	check(t, theirs.WriteBytes(t.Context(), []byte("not ours")))
	o.json(0, "verify", first.location()).valid(first.location())

	taken := o.backupJSON(0, "--to", at, "--recipient", recipient, "--drill", "--keep-last", "2").deletes(deletions{of: 2})
	if taken.Drill == nil || taken.Drill.Keys == 0 {
		t.Errorf("no drill passed: %s", taken.Result)
	}
	second := taken.Location
	if newest := o.json(0, "list", at, "--max-age", "2h").Backups[0]; !slices.Equal(newest.Recipients, []string{recipient}) {
		t.Errorf("the newest backup is %+v", newest)
	}
	o.run(3, "list", at, "--max-age", "1ms").says("limit of 1ms")
	if d := o.json(0, "verify", at); d.Location != second || !d.DigestsOnly {
		t.Errorf("without a key, verify gives %s", d.Result)
	}
	o.run(3, "inspect", at).says("no private key", recipient)
	if d := o.json(0, "drill", at, "--identity", identity); d.Location != second || d.Drill == nil || d.Drill.Keys == 0 {
		t.Errorf("the drill gives %s", d.Result)
	}
	o.run(0, "extract", second, "--to", t.TempDir(), "-i", identity).says("private keys")
	file := open(t, second).Join("snapshot.db.zst.age").String()
	o.json(0, "verify", file, "-i", identity).valid(file)
	o.run(0, "restore", at, "--node", "master-0", "--dry-run", "-i", identity)

	abandoned, running := open(t, at).Join("20200101T000000Z-abcd/snapshot.db.zst"), open(t, at).Join(time.Now().UTC().Format("20060102T150405Z")+"-abcd/snapshot.db.zst")
	check(t, errors.Join(abandoned.WriteBytes(t.Context(), []byte("half")), running.WriteBytes(t.Context(), []byte("half"))))
	o.run(2, "prune", at).says("no rule")
	plan := o.json(0, "prune", at, "--keep-last", "1", "--dry-run").deletes(deletions{backups: 1, of: 2})
	if !plan.DryRun || plan.Backups[0].Location != second || !plan.Backups[0].Keep {
		t.Errorf("the dry run gives %s", plan.Result)
	}
	plan.says("newest good", "last 1 of 1", "no rule")
	if got := o.list(at); !slices.Equal(got, []string{second, first.location()}) {
		t.Fatalf("after a dry run the store holds %v", got)
	}
	o.run(0, "prune", at, "--keep-last", "1")
	if got := o.list(at); !slices.Equal(got, []string{second}) || len(must(theirs.Dir().List(t.Context()))) != 1 {
		t.Errorf("the store holds %v, and the pruned folder %v", got, must(theirs.Dir().List(t.Context())))
	}
	// An old name alone does not make an upload abandoned: its files are new.
	for _, file := range []store.Path{theirs, abandoned, running} {
		must(file.Stat(t.Context()))
	}
}

func brokenConnection(t *testing.T, b servers.Bucket) {
	file, content := open(t, b.URL("broken/file")), random(ballast)
	struck := b.Link.Break(servers.Blip, 7<<20)
	check(t, file.Write(t.Context(), io.NewSectionReader(bytes.NewReader(content), 0, ballast), io.Discard))
	<-struck
	struck = b.Link.Break(servers.Blip, 7<<20)
	if got := must(file.ReadAll(t.Context(), 2*ballast)); !bytes.Equal(got, content) {
		t.Errorf("%d bytes came back, which are not the %d that were sent", len(got), ballast)
	}
	<-struck
}

// lostInMidUpload has a second store, which must get its copy whatever becomes of the first.
func lostInMidUpload(t *testing.T, b servers.Bucket) {
	o, at, second := newOperator(t, append(b.Env, inTheClearAllowed)...), b.URL("lost"), t.TempDir()
	earlier := o.backup(0, "--to", at).location()
	for _, fault := range []servers.Fault{servers.Gone, servers.Frozen} {
		b.Link.Break(fault, 7<<20)
		d := o.backupJSON(1, "--to", at, "--to", second, "--keep-last", "1", "--store-timeout", "2s")
		if len(d.Copies) != 2 || d.Copies[0].Error == "" || d.Copies[1].Error != "" || len(d.Pruned) > 0 {
			t.Fatalf("only the first copy must fail, and nothing be pruned; got %s", d.Result)
		}
		d.says("copy in "+store.Label(at), "nothing was pruned")
		o.run(0, "verify", d.Copies[1].Location)
	}
	o.run(1, "verify", earlier, "--store-timeout", "500ms").says("may be fine")

	struck := b.Link.Break(servers.Frozen, 7<<20)
	killed := o.command("backup", "--node", "master-0", "--to", at)
	killed.Env = append(killed.Env, "TMPDIR="+t.TempDir())
	check(t, killed.Start())
	<-struck
	_, _ = killed.Process.Kill(), killed.Wait()

	b.Link.Break(servers.Healthy, 0)
	if got := o.list(at); !slices.Equal(got, []string{earlier}) || len(o.list(second)) != 2 {
		t.Errorf("the store lists %v, and the second %v", got, o.list(second))
	}
	o.json(0, "verify", at).valid(earlier)
}
