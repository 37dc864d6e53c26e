//go:build stores

package stores

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/etcd-restore/etcd-restore/integration/servers"
	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/pki"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

// archiveOfHours is a bucket's folder of signed backups, which are copies of a small one under other dates.
type archiveOfHours struct {
	t        testing.TB
	path     store.Path
	signer   *signature.Signer
	requests atomic.Int32
}

func newArchiveOfHours(t testing.TB, b servers.Bucket, hours int) *archiveOfHours {
	a := &archiveOfHours{t: t, signer: must(signature.ParseKey(must(pki.KeyPEM(must(pki.NewKey(nil))))))}
	gate := b.Behind(t, func(x servers.Exchange) {
		a.requests.Add(1)
		x.Pass()
	})
	for _, variable := range gate.Env {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	a.path = must(store.Parse(t.Context(), gate.URL("hours"), store.Options{}))
	var uploads errgroup.Group
	uploads.SetLimit(8)
	for hour := range hours {
		uploads.Go(func() error { a.add(-time.Duration(hours+10-hour)*time.Hour, nil); return nil })
	}
	must(0, uploads.Wait())
	return a
}

// add dates a backup from now. One that stands for a backup just taken is dated some seconds ahead, so that it begins after the others were stored.
func (a *archiveOfHours) add(fromNow time.Duration, change func(manifest map[string]any)) (folder store.Path) {
	const sample = "../../internal/backup/testdata/format-1/"
	var manifest map[string]any
	must(0, json.Unmarshal(must(os.ReadFile(sample+"manifest.json")), &manifest))
	created := time.Now().UTC().Add(fromNow)
	id := created.Format("20060102T150405Z-abcd")
	location, _, _ := strings.Cut(a.path.String(), "?")
	manifest["storeHashes"] = []string{fmt.Sprintf("%x", sha256.Sum256([]byte(location)))}
	if manifest["id"], manifest["created"], manifest["alone"] = id, created, true; change != nil {
		change(manifest)
	}
	ctx, text := a.t.Context(), must(json.Marshal(manifest))
	folder = a.path.Join(id)
	for _, name := range []string{"snapshot.db.zst", "files.tar.zst"} {
		must(0, folder.Join(name).WriteBytes(ctx, must(os.ReadFile(sample+name))))
	}
	must(0, folder.Join("signature.json").WriteBytes(ctx, must(a.signer.Sign(signature.Manifest, text))))
	must(0, folder.Join("manifest.json").WriteBytes(ctx, text))
	return folder
}

// choose returns the location of the backup that the store stands for, or the error. The requests include those that read that backup.
func (a *archiveOfHours) choose() (choice string, requests int32) {
	a.requests.Store(0)
	b, err := backup.Open(a.t.Context(), backup.OpenOptions{Location: a.path.String(), Trust: signature.Trust{}.With(a.signer.Issuer())}, progress.Silent{})
	if err != nil {
		return err.Error(), a.requests.Load()
	}
	defer b.Close()
	return b.Location, a.requests.Load()
}

func TestOnlyTheNewestManifestsAreRead(t *testing.T) {
	a := newArchiveOfHours(t, servers.Google(t), 30)
	want := func(situation, want string, isQuick bool) {
		t.Helper()
		if got, requests := a.choose(); !strings.Contains(got, want) || isQuick && requests > 35 {
			t.Errorf("%s: got %s after %d requests; want %s", situation, got, requests, want)
		}
	}
	newest := a.add(2*time.Second, nil)
	want("a schedule", newest.Base(), true)
	a.add(3*time.Second, func(m map[string]any) { m["suspect"] = []string{"emptied"} })
	want("a suspect one", newest.Base(), true)
	for i := range time.Duration(4) {
		must(0, a.add((4+i)*time.Second, nil).Join("signature.json").Remove(t.Context()))
	}
	want("unsigned ones", newest.Base(), true)
	var overtaken []string
	for _, folder := range must(a.path.List(t.Context())) {
		overtaken = append(overtaken, folder.Name)
	}
	want("a slow clock", a.add(-100*time.Hour, func(m map[string]any) { m["takenAfter"] = overtaken }).Base(), false)
	a.add(-200*time.Hour, func(m map[string]any) { m["cluster"], m["etcd"] = map[string]any{"uid": "other"}, map[string]any{} })
	for i := range time.Duration(4) {
		a.add((8+i)*time.Second, func(m map[string]any) { m["alone"] = false })
	}
	want("a second cluster", "more than one cluster", false)
}

func BenchmarkNewest(b *testing.B) {
	bucket, _ := servers.S3(b)
	a := newArchiveOfHours(b, bucket, 4999)
	newest := a.add(2*time.Second, nil)
	got, requests := a.choose()
	fmt.Printf("choosing and reading the newest of 5,000 backups takes %d requests\n", requests)
	if got != newest.String() || requests > 50 {
		b.Errorf("got %s; want %s, in at most 50 requests", got, newest)
	}
}
