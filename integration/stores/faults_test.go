//go:build stores

package stores

import (
	"errors"
	"io/fs"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/etcd-restore/etcd-restore/integration/servers"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

const (
	oldestID = "20200101T000000Z-aaaa"
	middleID = "20200102T000000Z-aaaa"
	newestID = "20200103T000000Z-aaaa"
	fixtures = "../../internal/backup/testdata/"
)

// plant puts three small backups from long ago into a store.
func plant(t *testing.T, at store.Path) {
	for _, id := range []string{oldestID, middleID, newestID} {
		for _, name := range []string{"snapshot.db.zst", "files.tar.zst"} {
			check(t, at.Join(id).Join(name).WriteBytes(t.Context(), must(os.ReadFile(fixtures+"format-1/"+name))))
		}
		manifest := string(must(os.ReadFile(fixtures + "format-1/manifest.json")))
		manifest = regexp.MustCompile(`(?m)^  "id": ".*"`).ReplaceAllString(manifest, `"id": "`+id+`"`)
		manifest = regexp.MustCompile(`"created": ".*"`).ReplaceAllString(manifest, `"created": "2020-01-`+id[6:8]+`T00:00:00.5Z"`)
		check(t, at.Join(id).Join("manifest.json").WriteBytes(t.Context(), []byte(manifest)))
	}
}

var listedYear = regexp.MustCompile(`(<LastModified>|"updated": ?"|<Last-Modified>\w+, \d+ \w+ )\d{4}`)

// aged makes a listing's files years old, since prune spares what is new.
func aged(listing string) string { return listedYear.ReplaceAllString(listing, "${1}2020") }

func passAged(x servers.Exchange) {
	if x.Action() == servers.List {
		x.Edit(aged)
	} else {
		x.Pass()
	}
}

// breaking returns a gate at which one action on some files has a fault.
func breaking(action servers.Action, inPath string, fault func(servers.Exchange)) func(servers.Exchange) {
	return func(x servers.Exchange) {
		if x.Is(action, inPath) {
			fault(x)
		} else {
			passAged(x)
		}
	}
}

func editing(edit func(string) string) func(servers.Exchange) {
	return func(x servers.Exchange) { x.Edit(func(body string) string { return edit(aged(body)) }) }
}

// sideBySide does without t.Parallel, which would limit how many wait at once.
func sideBySide[T any](t *testing.T, cases map[string]T, run func(*testing.T, T)) {
	var running sync.WaitGroup
	for name, c := range cases {
		running.Go(func() { t.Run(name, func(t *testing.T) { run(t, c) }) })
	}
	running.Wait()
}

// unreadable holds a store to the rule that "could not read" is never "not there".
func unreadable(t *testing.T, b servers.Bucket) {
	plant(t, open(t, b.URL("unreadable")))
	serverError := func(x servers.Exchange) { x.Fail(http.StatusServiceUnavailable, "ServiceUnavailable", "try later") }
	proxys404 := func(x servers.Exchange) { http.NotFound(x.Writer, x.Request) }
	firstHalf := editing(func(body string) string { return body[:len(body)/2] })
	noManifest := editing(func(body string) string { return strings.ReplaceAll(body, "manifest.json", "other") })
	sideBySide(t, map[string]func(servers.Exchange){
		"403 on every read":                  breaking(servers.Read, "", servers.Exchange.Forbid),
		"403 on reading the newest":          breaking(servers.Read, newestID, servers.Exchange.Forbid),
		"403 on every listing":               breaking(servers.List, "", servers.Exchange.Forbid),
		"403 on listing the newest":          breaking(servers.List, newestID, servers.Exchange.Forbid),
		"503 on reading the newest":          breaking(servers.Read, newestID, serverError),
		"503 on listing the newest":          breaking(servers.List, newestID, serverError),
		"a proxy's 404 on reading":           breaking(servers.Read, newestID, proxys404),
		"a proxy's 404 on listing":           breaking(servers.List, newestID, proxys404),
		"a listing with no answer":           breaking(servers.List, newestID, servers.Exchange.HangUp),
		"a listing with no body":             breaking(servers.List, newestID, editing(func(string) string { return "" })),
		"a listing that breaks off":          breaking(servers.List, newestID, firstHalf),
		"a listing that leaves out one file": breaking(servers.List, newestID, noManifest),
	}, func(t *testing.T, gate func(servers.Exchange)) {
		faulty := b.Behind(t, func(x servers.Exchange) {
			if x.Action() == servers.Delete {
				t.Errorf("%s is being deleted", x.URL)
			}
			gate(x)
		})
		at := faulty.URL("unreadable")
		sideBySide(t, map[string][]string{"prune": {"prune", at, "--keep-last", "1"}, "verify": {"verify", at}}, func(t *testing.T, args []string) {
			newOperator(t, faulty.Env...).run(1, append(args, "--store-timeout", "5s")...).never("check the path", "NotFound)")
		})
	})
}

// underLegalHold marks a file in each cloud's way.
func underLegalHold(x servers.Exchange) {
	x.Writer.Header().Set("X-Amz-Object-Lock-Legal-Hold", "ON")
	x.Writer.Header().Set("X-Ms-Legal-Hold", "true")
	if x.URL.Query().Get("alt") != "json" {
		x.Pass()
		return
	}
	x.Edit(func(body string) string { return strings.Replace(body, "{", `{"temporaryHold": true,`, 1) })
}

// deleting also shows that the faults' gates do make a folder old enough to be taken for an abandoned upload.
func deleting(t *testing.T, b servers.Bucket) {
	at := open(t, b.URL("deleting"))
	plant(t, at)
	abandoned := at.Join("20191231T000000Z-aaaa/snapshot.db.zst")
	check(t, abandoned.WriteBytes(t.Context(), []byte("half")))
	prune := func(exit int, gate func(servers.Exchange)) document {
		t.Helper()
		gated := b.Behind(t, gate)
		return newOperator(t, gated.Env...).json(exit, "prune", gated.URL("deleting"), "--keep-last", "1")
	}
	prune(1, breaking(servers.Delete, "", servers.Exchange.Forbid)).deletes(deletions{of: 3}).says("deletion failed", "bucket's policy")
	prune(0, breaking(servers.Read, "snapshot.db.zst", underLegalHold)).deletes(deletions{of: 3}).says("legal hold")
	prune(0, breaking(servers.Read, oldestID, servers.Exchange.Forbid)).deletes(deletions{backups: 1, of: 2, uploads: 1}).says("skipping", oldestID)

	var left []string
	for _, location := range newOperator(t, b.Env...).list(b.URL("deleting")) {
		left = append(left, store.Base(location))
	}
	if _, err := abandoned.Stat(t.Context()); !errors.Is(err, fs.ErrNotExist) || !slices.Equal(left, []string{newestID, oldestID}) {
		t.Errorf("the store holds %v, and of the abandoned upload: %v", left, err)
	}
}

// createOnly also loses the answer to an upload, which such credentials cannot look for.
func createOnly(t *testing.T, b servers.Bucket) {
	var lost atomic.Bool
	limited := b.Behind(t, func(x servers.Exchange) {
		switch {
		case x.Action() != servers.Write:
			x.Forbid()
		case x.Is(servers.Write, "manifest.json") && lost.CompareAndSwap(false, true):
			x.Ask()
			x.HangUp()
		default:
			x.Pass()
		}
	})
	taken := newOperator(t, limited.Env...).backup(0, "--to", limited.URL("create-only"), "--unencrypted").says("earlier backups")
	newOperator(t, b.Env...).json(0, "verify", b.URL("create-only")).valid(open(t, b.URL("create-only")).Join(store.Base(taken.location())).String())
	if !lost.Load() {
		t.Error("no answer was lost")
	}
}

// unreadableLog needs a store with a change log, and with a backup that lets all of that log go.
func unreadableLog(t *testing.T, b servers.Bucket, folder string) {
	run := func(gate func(servers.Exchange), command string, more ...string) document {
		t.Helper()
		gated := b.Behind(t, gate)
		d := newOperator(t, gated.Env...).json(1, append([]string{command, gated.URL(folder)}, more...)...)
		d.never("damaged", "missing")
		return d
	}
	forbid := func(action servers.Action, inPath string) func(servers.Exchange) {
		return breaking(action, inPath, servers.Exchange.Forbid)
	}
	for _, gate := range []func(servers.Exchange){forbid(servers.Read, ".seg"), forbid(servers.Read, "lineage.json"), forbid(servers.List, "/log/")} {
		run(gate, "verify")
		run(gate, "inspect", "--at", "latest")
	}
	run(forbid(servers.Read, "lineage.json"), "prune", "--keep-last", "1")
	run(forbid(servers.List, "/log/"), "prune", "--keep-last", "1")
	run(forbid(servers.Delete, ""), "prune", "--keep-last", "1").deletes(deletions{of: 2})

	// The log stays while the backup that it starts from cannot be read.
	base := store.Base(newOperator(t, b.Env...).list(b.URL(folder))[1])
	gated := b.Behind(t, forbid(servers.Read, base))
	newOperator(t, gated.Env...).json(0, "prune", gated.URL(folder), "--keep-last", "1").deletes(deletions{of: 1}).says("skipping")
}
