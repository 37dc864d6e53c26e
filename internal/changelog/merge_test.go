package changelog

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

// newSignedScribe starts on the hour, eight days ago.
func newSignedScribe(t *testing.T) *scribe {
	key := must(x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))))
	s := &scribe{dir: t.TempDir(), origin: time.Now().UTC().Add(-8 * 24 * time.Hour).Truncate(time.Hour), revision: 10}
	s.signer = must(signature.ParseKey(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	s.begin("one", 0)
	return s
}

// twoFollowers writes the turns of two hours. A second follower records the same writes in the middle, and the seed chooses when each was idle.
func twoFollowers(t *testing.T, seed uint64) *scribe {
	random, s := rand.New(rand.NewPCG(seed, 0)), newSignedScribe(t)
	var second scribe
	for _, at := range []time.Duration{1, 57, 58, 59, 61, 62, 63, 119, 121, 122} {
		if at *= minute; at == 58*minute {
			second = *s
			second.writer = "two"
		}
		writers := []*scribe{s}
		if 58*minute <= at && at <= 62*minute {
			writers = append(writers, &second)
		}
		isIdle := random.IntN(4) == 0
		for i, w := range writers {
			if at += time.Duration(i) * time.Millisecond; isIdle {
				w.idle(at)
			} else {
				w.write(at, at)
			}
		}
	}
	return s
}

func (s *scribe) readFrom(t *testing.T, in store.Path) Log {
	return must(Read(t.Context(), in, signature.Trust{Require: true}.With(s.signer.Issuer()), progress.Silent{}))
}

// answers is what a log says to each kind of question. It goes on past damage, as the commands do.
func (s *scribe) answers(t *testing.T, log Log) string {
	var out strings.Builder
	note := func(r Revision) error {
		_, err := fmt.Fprintln(&out, r.Number, r.Seen.Sub(s.origin).Round(time.Second), r.mark())
		return err
	}
	for _, target := range []Target{{Time: s.time(61*minute + halfPast)}, {Time: s.time(121*minute + halfPast)}, {Revision: s.revision}} {
		for before := out.String(); ; {
			plan, err := log.Plan(t.Context(), s.bases, target, nil)
			if err == nil {
				err = plan.Read(t.Context(), nil, note)
			}
			damage, isDamage := errors.AsType[*Damage](err)
			if !isDamage {
				fmt.Fprintln(&out, plan.Revision, plan.Signed, plan.Signature.State, err)
				break
			}
			log.Forget(damage.Segment)
			out.Reset()
			out.WriteString(before)
		}
	}
	for _, r := range log.Ranges(s.bases) {
		fmt.Fprintln(&out, r.From, r.To)
	}
	must(0, log.Scan(t.Context(), s.time(time.Hour), nil, func(_ string, r Revision) error { return note(r) }, func(error) {}))
	return out.String()
}

func (s *scribe) wantAnswers(t *testing.T, when string, log Log, want string) {
	t.Helper()
	if got := s.answers(t, log); got != want || !strings.Contains(got, fmt.Sprint(s.revision, " true trusted <nil>")) {
		t.Fatalf("%s: got\n%s\nwant\n%s", when, got, want)
	}
}

var mergeSeeds = flag.Uint64("merge-seeds", 1, "how many logs are merged with a kill at every point")

func TestMergingSurvivesAKillAtEveryPoint(t *testing.T) {
	for seed := range *mergeSeeds {
		s := twoFollowers(t, seed)
		b := newBucket(t, s.dir)
		original, want := maps.Clone(b.objects), s.answers(t, s.readFrom(t, b.path))
		must(Merge(t.Context(), b.path))
		states, files := b.states, b.keys(mergedSuffix)
		if len(files) != 5 || len(b.objects) != 6 {
			t.Fatalf("seed %d: the store has %q", seed, b.keys(""))
		}
		for i, state := range states {
			when := fmt.Sprintf("seed %d, killed after change %d", seed, i)
			b.reset(original)
			listedBefore := s.readFrom(t, b.path)
			b.reset(state)
			s.wantAnswers(t, when+", for a reader that had listed", listedBefore, want)
			s.wantAnswers(t, when, s.readFrom(t, b.path), want)
			if must(Merge(t.Context(), b.path)); len(b.objects) != len(files)+1 {
				t.Fatalf("%s: the next merge leaves %q", when, b.keys(""))
			}
			s.wantAnswers(t, when+", and merged again", s.readFrom(t, b.path), want)
		}
	}
}

// during runs interloper before one request of work, for each of the first six and a sample of the rest.
func (b *bucket) during(work, interloper, check func()) {
	original := maps.Clone(b.objects)
	for n, reached := int64(1), true; reached; n += 1 + n/6*3 {
		var requests atomic.Int64
		b.reset(original)
		b.intercept(func(http.ResponseWriter, *http.Request) bool {
			if requests.Add(1) == n {
				interloper()
			}
			return false
		})
		work()
		b.intercept(nil)
		reached = requests.Load() >= n
		check()
	}
}

func TestMergingBesideOthers(t *testing.T) {
	s := twoFollowers(t, 2)
	merging := func(b *bucket) func() { return func() { must(Merge(t.Context(), b.path)) } }
	want := s.answers(t, s.readFrom(t, store.Local(s.dir)))
	t.Run("a listing", func(t *testing.T) {
		b := newBucket(t, s.dir)
		var log Log
		b.during(func() { log = s.readFrom(t, b.path) }, merging(b), func() { s.wantAnswers(t, "listed", log, want) })
	})
	t.Run("another merger", func(t *testing.T) {
		b := newBucket(t, s.dir)
		b.during(merging(b), merging(b), func() {
			if s.wantAnswers(t, "merged twice", s.readFrom(t, b.path), want); len(b.keys(".seg")) > 0 {
				t.Fatalf("the store has %q", b.keys(""))
			}
		})
	})
	t.Run("a prune of the whole lineage", func(t *testing.T) {
		b := newBucket(t, s.dir)
		prune := func() {
			must(s.readFrom(t, b.path).TrimBefore(t.Context(), time.Now(), nil, time.Now()).Delete(t.Context()))
		}
		b.during(merging(b), prune, func() {
			if len(b.objects) > 0 && len(b.keys(lineageFile)) == 0 {
				t.Fatalf("%q are left without their lineage", b.keys(""))
			}
		})
	})
}

func TestTwoMergersInOneFolder(t *testing.T) {
	s := twoFollowers(t, 3)
	in := store.Local(s.dir)
	want := s.answers(t, s.readFrom(t, in))
	var mergers sync.WaitGroup
	for range 2 {
		mergers.Go(func() {
			if _, err := Merge(t.Context(), in); err != nil {
				t.Error(err)
			}
		})
	}
	mergers.Wait()
	s.wantAnswers(t, "merged", s.readFrom(t, in), want)
}

func TestLateSegmentsAndTheOpenHour(t *testing.T) {
	s := newSignedScribe(t)
	in := store.Local(s.dir)
	s.write(1*minute, 3*minute)
	must(Merge(t.Context(), in))
	s.write(4*minute, 6*minute)
	now := time.Since(s.origin).Truncate(time.Second)
	s.idle(now)
	s.idle(now + time.Millisecond)
	merged := must(Merge(t.Context(), in))
	check := must(s.readFrom(t, in).Verify(t.Context(), s.bases, nil))
	if loose := must(filepath.Glob(s.dir + "/log/one/*/*.seg")); merged != 3 || len(loose) != 2 || check.Segments != 9 || len(check.Faults) > 0 {
		t.Errorf("merged %d, and left %q: %+v", merged, loose, check)
	}
}

func TestABadMergedFileNeitherDeletesNorHidesASegment(t *testing.T) {
	s := twoFollowers(t, 4)
	b := newBucket(t, s.dir)
	original, want := maps.Clone(b.objects), s.answers(t, s.readFrom(t, b.path))
	must(Merge(t.Context(), b.path))
	files, l := maps.Clone(b.objects), s.readFrom(t, b.path)[0]
	members := map[string][]Segment{}
	for _, f := range must(first(l.listMerged(t.Context()))) {
		members[f.name()] = must(f.members(t.Context()))
	}
	for what, spoil := range map[string]func(name string, content []byte) (string, []byte){
		"empty":     func(name string, _ []byte) (string, []byte) { return name, nil },
		"cut short": func(name string, content []byte) (string, []byte) { return name, content[:len(content)-1] },
		"changed": func(name string, content []byte) (string, []byte) {
			return name, bytes.ReplaceAll(content, []byte(`"since"`), []byte(`"Since"`))
		},
		"renamed": func(name string, content []byte) (string, []byte) {
			return strings.Replace(name, signedSuffix, "", 1), content
		},
		"with other dates": func(name string, content []byte) (string, []byte) {
			redated := slices.Clone(members[name])
			for i := range redated {
				redated[i].stored = redated[i].stored.Add(-halfPast)
			}
			return name, append(formatIndex("one", redated), content[redated[0].offset:]...)
		},
	} {
		b.reset(original)
		for key, o := range files {
			if dir, name := filepath.Split(key); name != lineageFile {
				name, o.content = spoil(name, o.content)
				b.objects[dir+name] = o
			}
		}
		s.wantAnswers(t, what, s.readFrom(t, b.path), want)
		// With no way to store a good file, only what the bad ones really hold may go.
		b.intercept(func(w http.ResponseWriter, r *http.Request) bool {
			return r.Method == http.MethodPut && fail(w, http.StatusForbidden, "AccessDenied")
		})
		_, _ = Merge(t.Context(), b.path)
		if left := len(b.keys(".seg")); what != "cut short" && left != len(original)-1 {
			t.Errorf("%s: only %d segments are left", what, left)
		}
		b.intercept(nil)
		must(Merge(t.Context(), b.path))
		s.wantAnswers(t, what+", and merged", s.readFrom(t, b.path), want)
	}
}

func first[A, B any](a A, _ B, err error) (A, error) { return a, err }

func TestWhatKeepsSegmentsFromBeingMerged(t *testing.T) {
	s := twoFollowers(t, 5)
	b := newBucket(t, s.dir)
	original, want := maps.Clone(b.objects), s.answers(t, s.readFrom(t, b.path))
	for what, c := range map[string]struct {
		before    func(w http.ResponseWriter, r *http.Request) bool
		archived  string
		mostFiles int
		err       string
	}{
		"no right to delete": {mostFiles: 1, err: errCannotDelete.Error(), before: func(w http.ResponseWriter, r *http.Request) bool {
			return r.Method == http.MethodDelete && fail(w, http.StatusForbidden, "AccessDenied")
		}},
		"no right to read": {err: "refused", before: func(w http.ResponseWriter, r *http.Request) bool {
			return r.Method != http.MethodPut && fail(w, http.StatusForbidden, "AccessDenied")
		}},
		"Object Lock": {before: func(w http.ResponseWriter, _ *http.Request) bool {
			w.Header().Set("X-Amz-Object-Lock-Retain-Until-Date", Time(time.Now().Add(time.Hour)))
			return false
		}},
		"an archive tier": {archived: ".seg"},
		"a store that changes what it is given": {mostFiles: 6, err: "does not read back", before: func(_ http.ResponseWriter, r *http.Request) bool {
			r.Body = io.NopCloser(bytes.NewReader(bytes.ReplaceAll(must(io.ReadAll(r.Body)), []byte(`"since"`), []byte(`"Since"`))))
			return false
		}},
	} {
		b.reset(original)
		b.intercept(c.before)
		b.archived = c.archived
		for range 2 {
			if _, err := Merge(t.Context(), b.path); (err == nil) != (c.err == "") || !strings.Contains(fmt.Sprint(err), c.err) {
				t.Errorf("%s: got %v", what, err)
			}
		}
		if len(b.keys(".seg")) != len(original)-1 || len(b.keys(mergedSuffix)) > c.mostFiles {
			t.Errorf("%s: the store has %q", what, b.keys(""))
		}
		b.intercept(nil)
		b.archived = ""
		s.wantAnswers(t, what, s.readFrom(t, b.path), want)
	}
}

func TestADamagedSegmentIsNotMerged(t *testing.T) {
	s := newSignedScribe(t)
	s.write(1*minute, 5*minute)
	damaged := must(filepath.Glob(s.dir + "/log/one/*/12-13-*"))[0]
	must(0, os.WriteFile(damaged, []byte("damaged"), 0o600))
	merged := must(Merge(t.Context(), store.Local(s.dir)))
	check := must(s.readFrom(t, store.Local(s.dir)).Verify(t.Context(), s.bases, nil))
	if merged != 5 || len(check.Faults) != 1 || !strings.HasPrefix(check.Faults[0], damaged) {
		t.Errorf("merged %d: %+v", merged, check)
	}
}

func TestMergedFilesArePrunedWholeAndMayBeArchived(t *testing.T) {
	s := newSignedScribe(t)
	for hour := range time.Duration(4) {
		s.write(hour*time.Hour+minute, hour*time.Hour+3*minute)
	}
	s.bases = append(s.bases, s.backup(2*time.Hour+2*minute+halfPast, 18))
	b := newBucket(t, s.dir)
	must(Merge(t.Context(), b.path))
	merged := maps.Clone(b.objects)
	for _, b.archived = range []string{"", mergedSuffix} {
		b.reset(merged)
		trim := s.readFrom(t, b.path).TrimBefore(t.Context(), s.time(3*time.Hour), s.bases, time.Now())
		if left := must(trim.Delete(t.Context())); left != 0 || trim.Segments() != 7 || len(b.keys(mergedSuffix)) != 2 || !slices.Equal(trim.Needed, s.bases[1:]) {
			t.Errorf("archived %q: deleted %d, which leaves %q", b.archived, trim.Segments(), b.keys(""))
		}
	}
	log := s.readFrom(t, b.path)
	plan := must(log.Plan(t.Context(), s.bases, Target{Revision: s.revision}, nil))
	if err := plan.Read(t.Context(), nil, nil); !errors.Is(err, store.ErrArchived) {
		t.Errorf("got %v", err)
	}
	if check := must(log.Verify(t.Context(), s.bases, nil)); check.Archived != 6 || len(check.Faults) > 0 {
		t.Errorf("got %+v", check)
	}
}

func TestRequestsForADayOfAWeek(t *testing.T) {
	const hours = 7 * 24
	s := newSignedScribe(t)
	for hour := range time.Duration(hours) {
		if at := hour * time.Hour; hour%6 == 0 && hour > 0 {
			s.bases = append(s.bases, s.backup(at, s.revision))
		}
		s.write(hour*time.Hour+minute, hour*time.Hour+3*minute)
	}
	b := newBucket(t, s.dir)
	must(Merge(t.Context(), b.path))
	if len(b.objects) != hours+1 {
		t.Errorf("a week is %d objects", len(b.objects))
	}
	// The window starts almost six hours after its base, which is the worst case.
	since, revisions := s.time((hours-25)*time.Hour+halfPast), 0
	count := func(r Revision) error {
		if r.Seen.After(since) {
			revisions++
		}
		return nil
	}
	for what, c := range map[string]struct {
		read            func(Log)
		most, revisions int
	}{
		"list": {func(Log) {}, 6, 0},
		"history": {func(log Log) {
			must(0, must(log.Spans(t.Context(), s.bases, Window{Since: since}, progress.Silent{}))[0].Read(t.Context(), nil, count))
		}, 70, 75},
		"one object's history": {func(log Log) {
			must(0, log.Scan(t.Context(), since, nil, func(_ string, r Revision) error { return count(r) }, func(err error) { t.Error(err) }))
		}, 60, 75},
	} {
		b.reset(b.objects)
		revisions = 0
		if c.read(s.readFrom(t, b.path)); b.requests > c.most || revisions != c.revisions {
			t.Errorf("%s: %d requests for %d revisions", what, b.requests, revisions)
		}
		t.Logf("%s: %d requests", what, b.requests)
	}
}

// FuzzMergedFile gives each index the right checksum, so that what is behind it gets tried.
func FuzzMergedFile(f *testing.F) {
	members := []Segment{{After: 7, Last: 8, Until: now, writer: "abcd", Size: 9, stored: now}, {After: 8, Last: 8, Until: now.Add(time.Second), writer: "abcd", Size: 5}}
	index := formatIndex("one", members)
	f.Add(summarize(members, "id").name(), index[:len(index)-len(sumOf(nil))-1])
	f.Fuzz(func(t *testing.T, name string, index []byte) {
		file, ok := parseMergedName(name)
		if !ok {
			return
		}
		file.place(&Lineage{origin: &origin{lineage: "one"}}, store.Info{Name: name})
		members, err := file.parseIndex(bytes.NewReader(fmt.Appendf(bytes.Clone(index), "%s\n", sumOf(index))))
		if err != nil {
			if !errors.Is(err, errIndex) && !errors.Is(err, errNewerFormat) {
				t.Errorf("got %v", err)
			}
			return
		}
		revision, offset := file.first.After, int64(0)
		for _, s := range members {
			if s.After != revision || s.offset <= offset || !file.mayHold(s) {
				t.Errorf("%s has %+v", name, s)
			}
			revision, offset = s.Last, s.offset
		}
		if revision != file.rest.Last || len(members) != file.count {
			t.Errorf("%s has %+v", name, members)
		}
	})
}
