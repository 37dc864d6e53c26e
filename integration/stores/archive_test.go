//go:build stores

package stores

import (
	"io/fs"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/etcd-restore/etcd-restore/integration/servers"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

// tier is how S3 shows a file of some storage class.
type tier struct {
	class string
	// restoreStatus is for a listing, and archiveStatus for the answer to a HEAD request.
	restoreStatus, archiveStatus string
	readable                     bool
}

// glacier plays S3's archive tiers, which SeaweedFS does not have.
type glacier struct{ tiers sync.Map }

func (g *glacier) tierOf(text string) (found tier) {
	g.tiers.Range(func(key, t any) bool {
		if strings.Contains(text, key.(string)) {
			found = t.(tier)
		}
		return true
	})
	return found
}

var (
	listedFile  = regexp.MustCompile(`(?s)<Contents>.*?</Contents>`)
	listedClass = regexp.MustCompile(`(<StorageClass>\w*</StorageClass>)?</Contents>|<StorageClass>\w*</StorageClass>`)
)

func (g *glacier) gate(x servers.Exchange) {
	switch t := g.tierOf(x.URL.Path); {
	case x.Action() == servers.List:
		x.Edit(func(listing string) string {
			return listedFile.ReplaceAllStringFunc(aged(listing), func(file string) string {
				t := g.tierOf(file)
				if t.class == "" {
					return file
				}
				file = listedClass.ReplaceAllString(file, "") + "<StorageClass>" + t.class + "</StorageClass>"
				if x.Header.Get("X-Amz-Optional-Object-Attributes") == "RestoreStatus" {
					file += t.restoreStatus
				}
				return file + "</Contents>"
			})
		})
	case x.Method == http.MethodGet && t.class != "" && !t.readable:
		x.Fail(http.StatusForbidden, "InvalidObjectState", "not valid for this storage class")
	default:
		if t.archiveStatus != "" {
			x.Writer.Header().Set("X-Amz-Archive-Status", t.archiveStatus)
		}
		x.Pass()
	}
}

// archived moves files as a lifecycle rule does.
func archived(t *testing.T, b servers.Bucket) {
	archive := b.Archive
	switch b.Scheme() {
	case "s3":
		var g glacier
		b = b.Behind(t, g.gate)
		archive = func(key string) { g.tiers.Store(key, tier{class: "GLACIER"}) }
	case "gs":
		t.Skip("all of Google's storage classes can be read at once")
	}
	sideBySide(t, map[string]func(*testing.T, servers.Bucket, func(string)){"backups": archivedBackups, "a change log": archivedLog},
		func(t *testing.T, run func(*testing.T, servers.Bucket, func(string))) { run(t, b, archive) })
}

func archivedBackups(t *testing.T, b servers.Bucket, archive func(key string)) {
	o, at := newOperator(t, b.Env...), b.URL("archived")
	plant(t, open(t, at))
	archive("archived/" + oldestID + "/snapshot.db.zst")
	if got := o.json(0, "list", at).Backups; len(got) != 3 || got[0].Archived != "" || got[1].Archived != "" || got[2].Archived == "" {
		t.Errorf("only the oldest is archived; got %+v", got)
	}
	o.run(3, "verify", open(t, at).Join(oldestID).String()).says("archive tier", "retrieve")
	o.json(0, "verify", at).valid(open(t, at).Join(newestID).String())

	archive("archived/" + newestID + "/snapshot.db.zst")
	older := o.run(3, "verify", at).says("archive tier", "retrieve").hinted("use it with: etcd-restore ")
	if !slices.Contains(older, open(t, at).Join(middleID).String()) {
		t.Fatalf("the hint is %q", older)
	}
	o.json(0, older...).valid(open(t, at).Join(middleID).String())
	o.run(3, "restore", open(t, at).Join(newestID).String(), "--node", "master-0", "--dry-run").says("retrieve the archived files")
	o.json(0, "prune", at, "--keep-last", "1").deletes(deletions{of: 3}).says("archive tier")

	archive("archived/" + middleID + "/snapshot.db.zst")
	o.run(3, "list", at, "--max-age", "3650d").says("no good backup")

	archive("archived/" + newestID + "/manifest.json")
	o.run(1, "list", at).says("archive tier", "retrieve")
	later := o.backup(0, "--to", at, "--unencrypted").location()
	o.json(0, "prune", at, "--keep-last", "1").deletes(deletions{of: 3}).says("skipping")
	o.run(0, "verify", later)
}

func archivedLog(t *testing.T, b servers.Bucket, archive func(key string)) {
	const lineage = "cold-log/log/20261226T100640Z-qqr4/"
	o, at := newOperator(t, b.Env...), b.URL("cold-log")
	check(t, fs.WalkDir(os.DirFS(fixtures+"log-1"), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		return open(t, at).Join(name).WriteBytes(t.Context(), must(os.ReadFile(fixtures+"log-1/"+name)))
	}))
	archive(lineage + "20261226T10/4-6-1798279606766404-m3vm.seg")
	if ranges := o.json(0, "list", at).Ranges; len(ranges) == 0 || ranges[0].Archived != 1 {
		t.Errorf("the ranges are %+v", ranges)
	}
	if log := o.json(0, "verify", at).Log; log == nil || log.Archived != 1 || len(log.Faults) > 0 {
		t.Errorf("the change log is %+v", log)
	}
	o.run(0, "inspect", at, "--revision", "4")
	o.run(3, "inspect", at, "--at", "latest").says("archive tier", "retrieve").never("damaged")

	archive(lineage + "lineage.json")
	o.run(0, "list", at).says("archive tier", "20261226T100640Z-4b46")
}

// s3Tiers has the tiers that only S3 has.
func s3Tiers(t *testing.T, b servers.Bucket) {
	var g glacier
	b = b.Behind(t, g.gate)
	o, at := newOperator(t, b.Env...), b.URL("tiers")
	// Intelligent-Tiering leaves small files alone, so this takes a real backup.
	snapshot := store.Base(o.backup(0, "--to", at, "--unencrypted").location()) + "/snapshot.db.zst"
	const (
		retrieving = "<RestoreStatus><IsRestoreInProgress>true</IsRestoreInProgress></RestoreStatus>"
		retrieved  = "<RestoreStatus><IsRestoreInProgress>false</IsRestoreInProgress><RestoreExpiryDate>2099-01-01T00:00:00.000Z</RestoreExpiryDate></RestoreStatus>"
	)
	for _, c := range []struct {
		tier
		want string
	}{
		{tier{class: "DEEP_ARCHIVE"}, "DEEP_ARCHIVE"},
		{tier{class: "GLACIER", restoreStatus: retrieving}, "GLACIER"},
		{tier{class: "GLACIER", restoreStatus: retrieved, readable: true}, "GLACIER"},
		{tier{class: "GLACIER_IR", readable: true}, ""},
		{tier{class: "INTELLIGENT_TIERING", readable: true}, ""},
		{tier{class: "INTELLIGENT_TIERING", archiveStatus: "ARCHIVE_ACCESS"}, "ARCHIVE_ACCESS"},
	} {
		g.tiers.Store(snapshot, c.tier)
		if listed := o.json(0, "list", at).Backups[0].Archived; listed != c.want {
			t.Errorf("%+v is listed as %q", c.tier, listed)
		}
		if c.readable {
			o.run(0, "verify", at)
		} else {
			o.run(3, "verify", at).says("archive tier " + c.want)
		}
	}
}
