package backup

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

var sunday = time.Date(2026, 3, 1, 12, 30, 0, 0, time.UTC)

func entryAt(created time.Time, cluster string, suspect bool) Entry {
	e := Entry{Manifest: &Manifest{Format: 1, ID: newID(created), Created: created, Cluster: kube.Identity{UID: cluster}, Snapshot: Payload{Stored: Digest{1, "x"}}}}
	if e.path = store.Local(e.ID); suspect {
		e.Suspect = []string{"few keys"}
	}
	return e
}

// assessed returns the entries as a store would list them.
func assessed(now time.Time, entries ...Entry) []Entry {
	entries = slices.Clone(entries)
	sortNewestFirst(entries)
	assess(entries, now)
	return entries
}

func keptTimes(verdicts []Verdict) (times []time.Time) {
	for _, v := range verdicts {
		if v.Keep {
			times = append(times, v.Created)
		}
	}
	return times
}

func TestEachRule(t *testing.T) {
	var entries []Entry
	for age := time.Duration(0); age < 70*24*time.Hour; age += 20 * time.Minute {
		entries = append(entries, entryAt(sunday.Add(-age), "a", false))
	}
	for policy, want := range map[Policy]string{
		{Last: 2}:                  "03-01 12:30, 03-01 12:10",
		{Within: 40 * time.Minute}: "03-01 12:30, 03-01 12:10, 03-01 11:50",
		{Hourly: 3}:                "03-01 12:30, 03-01 11:50, 03-01 10:50",
		{Daily: 2}:                 "03-01 12:30, 02-28 23:50",
		{Weekly: 2}:                "03-01 12:30, 02-22 23:50",
		{Monthly: 9, Last: 2}:      "03-01 12:30, 03-01 12:10, 02-28 23:50, 01-31 23:50, 12-31 23:50",
	} {
		var got []string
		for _, kept := range keptTimes(policy.judge(entries)) {
			got = append(got, kept.Format("01-02 15:04"))
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%+v keeps %v", policy, got)
		}
	}
}

func TestRetentionProperties(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		_ = flag.Set("rapid.seed", "1")
	}
	rapid.Check(t, func(t *rapid.T) {
		count := rapid.IntRange(0, 4)
		policy := Policy{count.Draw(t, "last"), time.Duration(count.Draw(t, "within")) * 30 * time.Hour, count.Draw(t, "hourly"), count.Draw(t, "daily"), count.Draw(t, "weekly"), count.Draw(t, "monthly"), 0}
		var all, good []Entry
		at := sunday.Add(48 * time.Hour)
		for _, gap := range rapid.SliceOfN(rapid.IntRange(1, 20_000), 0, 40).Draw(t, "minutes") {
			at = at.Add(-time.Duration(gap) * time.Minute)
			e := entryAt(at, "a", rapid.IntRange(0, 3).Draw(t, "suspect") == 0)
			if rapid.IntRange(0, 9).Draw(t, "damaged") == 0 {
				e.Damage = "gone"
			}
			if all = append(all, e); e.Good() && !at.After(sunday.Add(clockSlack)) {
				good = append(good, e)
			}
		}
		kept, keptOfGood := keptTimes(policy.judge(assessed(sunday, all...))), keptTimes(policy.judge(assessed(sunday, good...)))
		if len(good) > 0 && !slices.Contains(kept, good[0].Created) {
			t.Fatal("the newest good backup went")
		}
		for _, e := range good {
			if slices.Contains(kept, e.Created) != slices.Contains(keptOfGood, e.Created) {
				t.Fatalf("a suspect, damaged or future backup changed the fate of %s", e.Created)
			}
		}
		left := slices.DeleteFunc(all, func(e Entry) bool { return !slices.Contains(kept, e.Created) })
		if again := keptTimes(policy.judge(assessed(sunday, left...))); !slices.Equal(again, kept) {
			t.Fatalf("a second prune leaves %v of %v", again, kept)
		}
	})
}

func TestPruneDeletesOnlyItsOwn(t *testing.T) {
	dir, outside, old := t.TempDir(), t.TempDir(), time.Now().Add(-48*time.Hour)
	const sealed = snapshotFile + ".age"
	write := func(path string, content []byte) {
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600), os.Chtimes(path, old, old)); err != nil {
			t.Fatal(err)
		}
	}
	backup := func(folder string, e Entry) string {
		e.Recipients, e.Snapshot.Stored = []string{"age1"}, digestOf([]byte("x"))
		write(filepath.Join(folder, manifestFile), must(json.Marshal(e.Manifest)))
		write(filepath.Join(folder, sealed), []byte("x"))
		return folder
	}
	at := func(hours int, cluster string) Entry {
		return entryAt(old.Add(-time.Duration(hours)*time.Hour), cluster, false)
	}
	cut, newest, doomed, other, linked := at(0, "a"), at(1, "a"), at(2, "a"), at(3, "b"), at(4, "a")
	stays := []string{
		backup(dir+"/"+newest.ID, newest) + "/" + sealed,
		backup(dir+"/"+other.ID, other) + "/" + sealed,
		backup(dir+"/before-upgrade", at(5, "a")) + "/" + sealed,
		backup(outside+"/linked", linked) + "/" + sealed,
		dir + "/" + doomed.ID + "/notes.txt", dir + "/snapshot.db.zst", dir + "/theirs/snapshot.db.zst",
		dir + "/20200101T000000Z-aaaa/theirs", dir + "/20200101T000000Z-bbbb/manifest.json", dir + "/20200101T000000Z-bbbb/snapshot.db.zst",
	}
	goes := []string{backup(dir+"/"+doomed.ID, doomed) + "/" + sealed, dir + "/20200101T000000Z-aaaa/snapshot.db.zst.age.part"}
	for _, file := range slices.Concat(stays, goes) {
		write(file, []byte("x"))
	}
	write(backup(dir+"/"+cut.ID, cut)+"/"+sealed, nil)
	if err := os.Symlink(outside+"/linked", dir+"/"+linked.ID); err != nil {
		t.Fatal(err)
	}
	must(Prune(t.Context(), store.Local(dir), PruneOptions{Policy: Policy{Last: 1}}, progress.Silent{}))
	for _, file := range slices.Concat(stays, goes) {
		if _, err := os.Stat(file); (err == nil) != slices.Contains(stays, file) {
			t.Errorf("%s: %v", file, err)
		}
	}
}

func TestOnlyOurAbandonedPartsAreAborted(t *testing.T) {
	var uploads []store.Upload
	var aborted []string
	for name, age := range map[string]time.Duration{
		"20200101T000000Z-aaaa/snapshot.db.zst": 25 * time.Hour, "20200101T000000Z-aaaa/theirs": 25 * time.Hour, "20200101T000000Z-bbbb/snapshot.db.zst": time.Hour,
		"theirs/snapshot.db.zst": 25 * time.Hour, "deeper/20200101T000000Z-aaaa/snapshot.db.zst": 25 * time.Hour, "snapshot.db.zst": 25 * time.Hour,
	} {
		uploads = append(uploads, store.Upload{Name: name, Began: sunday.Add(-age), Abort: func(context.Context) error { aborted = append(aborted, name); return nil }})
	}
	if err := (&Pruning{Unfinished: judgeUnfinished(store.Local(t.TempDir()), nil, uploads, sunday)}).each(t.Context(), (*Verdict).delete); err != nil ||
		!slices.Equal(aborted, []string{"20200101T000000Z-aaaa/snapshot.db.zst"}) {
		t.Errorf("it aborted %v: %v", aborted, err)
	}
}

func TestEveryClusterNeedsARecentBackup(t *testing.T) {
	ago := func(hours int, cluster string, suspect bool) Entry {
		return entryAt(sunday.Add(-time.Duration(hours)*time.Hour), cluster, suspect)
	}
	check := func(entries ...Entry) error {
		return CheckAge(assessed(sunday, entries...), signature.Trust{}, 2*time.Hour, sunday)
	}
	if err := check(ago(1, "a", false), ago(2, "b", false), ago(9, "a", false)); err != nil {
		t.Error(err)
	}
	for _, c := range []struct {
		err          error
		cluster, age string
	}{
		{check(ago(1, "a", false), ago(3, "b", false)), "cluster b", "3h0m0s"},
		{check(ago(-48, "a", false), ago(0, "a", true), ago(3, "a", false)), "cluster a", "3h0m0s"},
		{check(ago(0, "a", true)), "cluster a", "no good backup"},
	} {
		if c.err == nil || outcome.Of(c.err).Code != outcome.Refused || !strings.Contains(c.err.Error(), c.cluster) || !strings.Contains(c.err.Error(), c.age) {
			t.Errorf("want a refusal with %q and %q; got %v", c.cluster, c.age, c.err)
		}
	}
}
