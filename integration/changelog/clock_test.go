package changelog

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// addSegment writes a segment after the log's last revision, by docs/formats.md alone. It returns its path.
func (o *operator) addSegment(revisions int64, until time.Time, packed []byte) string {
	var last map[string]any
	for _, segment := range o.segments() {
		var header map[string]any
		line, _, _ := bytes.Cut(must(os.ReadFile(segment)), []byte("\n"))
		must(0, json.Unmarshal(line, &header))
		if last == nil || header["last"].(float64) > last["last"].(float64) {
			last = header
		}
	}
	after, until := int64(last["last"].(float64)), until.UTC().Truncate(time.Microsecond)
	header := map[string]any{
		"format": 1, "lineage": last["lineage"], "after": after, "afterMark": last["lastMark"], "last": after + revisions,
		"since": last["complete"], "until": until, "complete": until,
	}
	if revisions == 0 {
		header["lastMark"] = last["lastMark"]
	}
	body := slices.Concat(must(json.Marshal(header)), []byte("\n"), packed)
	sum := sha256.Sum256(body)
	path := fmt.Sprintf("%s/log/%s/%s/%d-%d-%d-test.seg", o.store, last["lineage"], until.Format("20060102T15"), after, after+revisions, until.UnixMicro())
	must(0, os.MkdirAll(filepath.Dir(path), 0o700))
	must(0, os.WriteFile(path, append(body, sum[:]...), 0o600))
	return path
}

func awaitHealth(t *testing.T, address string, status int, text string) {
	t.Helper()
	eventually(t, fmt.Sprint("/healthz to answer ", status, " ", text), func() bool {
		got, body := get("http://" + address + "/healthz")
		return got == status && strings.Contains(body, text)
	})
}

func TestAStartWithAFastClockLeavesLaterTimesRight(t *testing.T) {
	s, o, f := followed(t)
	step(s, o, 1)
	f.stop()
	unwatched, fast := time.Now(), time.Now().Add(8*time.Hour)
	must(0, os.Chtimes(o.addSegment(0, fast, nil), fast, fast))

	address := freeAddress()
	o.follow("--endpoints", s.url, "--listen", address).await("ahead of")
	awaitHealth(t, address, http.StatusOK, "ok")
	first, _ := step(s, o, 1)
	between := time.Now()
	if _, end := step(s, o, 1); end.After(time.Now()) {
		t.Errorf("the log ends at %s", end)
	}
	o.wantReaches(s.all(first), first, "--at", between.Format(time.RFC3339Nano))
	o.says(3, o.extraction("--at", unwatched.Format(time.RFC3339Nano)), "no times", fmt.Sprint("--revision ", first-1))

	s.stop()
	awaitHealth(t, address, http.StatusServiceUnavailable, "behind")
	if _, metrics := get("http://" + address + "/metrics"); strings.Contains(metrics, "lag_seconds -") {
		t.Errorf("got\n%s", metrics)
	}
}

func TestASuspectBaseIsUnhealthyUntilItIsAccepted(t *testing.T) {
	t.Parallel()
	s, o, address := startServer(t, "3.7"), newOperator(t), freeAddress()
	for i := range 200 {
		s.put(fmt.Sprint("/registry/configmaps/shop/", i), "1")
	}
	o.run(0, "backup", "--endpoints", s.url, "--to", o.store)
	s.stop()
	s.start(t.TempDir()).put("emptied", "1")

	f := o.follow("--endpoints", s.url, "--listen", address)
	awaitHealth(t, address, http.StatusServiceUnavailable, "suspect")
	o.await(1, 0)
	f.stop()
	o.follow("--endpoints", s.url, "--listen", address)
	awaitHealth(t, address, http.StatusServiceUnavailable, "suspect")
	if _, metrics := get("http://" + address + "/metrics"); !strings.Contains(metrics, "\netcd_restore_follow_base_suspect 1") {
		t.Errorf("got\n%s", metrics)
	}
	o.run(0, "accept", o.list().Backups[0].Location)
	awaitHealth(t, address, http.StatusOK, "ok")
}
