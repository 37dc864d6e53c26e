package snapshot

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"
)

func foreignDatabase(t testing.TB) []byte {
	return boltFile(t, func(put func(bucket, key, value string)) { put("v1", "a", "b") })
}

func withPageCount(db []byte, pages uint64) []byte {
	db = bytes.Clone(db)
	le.PutUint64(db[56:], pages)
	sum := fnv.New64a()
	_, _ = sum.Write(db[16:72])
	le.PutUint64(db[72:], sum.Sum64())
	return db
}

func TestOpenTellsFaultsApart(t *testing.T) {
	db := database(t)
	good := sealed(db)
	for name, c := range map[string]struct {
		data []byte
		kind error
		text string
	}{
		"empty":                  {nil, ErrEmpty, ""},
		"10 bytes":               {good[:10], ErrTruncated, "10 bytes"},
		"31 bytes":               {good[:31], ErrTruncated, "31 bytes"},
		"half":                   {good[:len(good)/2], ErrTruncated, ""},
		"a page boundary":        {good[:8*testPageSize], ErrTruncated, ""},
		"a page boundary and 32": {good[:8*testPageSize+32], ErrTruncated, ""},
		"a byte short":           {good[:len(good)-1], ErrTruncated, "inside its checksum"},
		"a byte more":            {slices.Concat(good, []byte("\n")), ErrDamaged, "33 bytes"},
		"a flipped value":        {flipped(good, bytes.Index(good, []byte("vvvv"))), ErrChecksum, ""},
		"a flipped page number":  {flipped(good, 4*testPageSize), ErrChecksum, ""},
		"a flipped magic":        {flipped(good, 16), ErrChecksum, ""},
		"a flipped trailer":      {flipped(good, len(good)-1), ErrChecksum, ""},
		"both headers broken":    {flipped(flipped(good, 40), testPageSize+40), ErrDamaged, "header"},
		"a member's database":    {db, ErrNoChecksum, ""},
		"text":                   {[]byte("Error: context deadline exceeded\n"), ErrNotSnapshot, "text"},
		"zeros":                  {make([]byte, 8192), ErrNotSnapshot, "unknown"},
		"gzip":                   {gzipped(good), ErrNotSnapshot, "gzip"},
		"tar":                    {tarred(entry{"a", []byte("a")}, entry{"b", nil}, entry{"db", good}), ErrNotSnapshot, "tar"},
		"another program's":      {foreignDatabase(t), ErrNotSnapshot, "bbolt"},
		"enormous":               {withPageCount(db, 1<<40), ErrTooLarge, "64 GiB"},
	} {
		t.Run(name, func(t *testing.T) {
			path := writeFile(t, c.data)
			_, err := Open(t.Context(), path, Options{})
			wantError(t, err, c.kind, c.text)
			if !errors.Is(c.kind, ErrNoChecksum) {
				_, err = Open(t.Context(), path, Options{AllowNoChecksum: true})
				wantError(t, err, c.kind, c.text)
			}
		})
	}
	_, err := Open(t.Context(), t.TempDir(), Options{})
	wantError(t, err, ErrNotSnapshot, "directory")
}

func TestOpenFindsDamageUnderAGoodChecksum(t *testing.T) {
	db := database(t)
	h := must(parseHeader(db))
	root := must(newWalker(t.Context(), bytes.NewReader(db), h).buckets())[keyBucket].root
	branch, free := root*testPageSize, h.freeList*testPageSize
	leaf := le.Uint64(db[branch+24:]) * testPageSize
	patched := func(at uint64, with ...byte) []byte {
		b := bytes.Clone(db)
		copy(b[at:], with)
		return b
	}
	for text, data := range map[string][]byte{
		"is used twice":                      patched(branch+24, byte(root)),
		"refers to page 200":                 patched(branch+24, 200),
		"has been overwritten":               patched(leaf, make([]byte, testPageSize)...),
		"wrong type":                         patched(leaf+8, freeListPage),
		"lost its entries":                   patched(leaf+10, 0, 0),
		"outside its page":                   patched(leaf+28, 0xff, 0xff, 0xff, 0xff),
		"out of order":                       patched(leaf+16+uint64(le.Uint32(db[leaf+20:])), 1),
		"marked as a bucket":                 patched(leaf+16, 1),
		"twice (in the list of free pages)":  patched(free+16, byte(root)),
		"free pages counts more":             patched(free+10, 0xfe, 0xff),
		"list of free pages has been overwr": patched(free+8, leafPage),
		"is not a revision":                  database(t, "key", "short", ""),
		"record does not decode":             database(t, "key", string(encodeRevision(50)), "\x0a\x7f"),
		"record has no key":                  database(t, "key", string(encodeRevision(50)), "\x10\x01"),
		`bucket "members"`:                   database(t, "members", "b2", "{"),
		`bucket "members_removed"`:           database(t, "members_removed", "xyz", "removed"),
		`bucket "lease"`:                     database(t, "lease", "12345678", "\xff"),
		`"consistent_index"`:                 database(t, "meta", "consistent_index", "1"),
		`"clusterVersion"`:                   database(t, "cluster", "clusterVersion", "three"),
	} {
		t.Run(text, func(t *testing.T) {
			_, err := Open(t.Context(), writeFile(t, sealed(data)), Options{})
			wantError(t, err, ErrDamaged, text)
			f, err := Open(t.Context(), writeFile(t, sealed(data)), Options{ReadOnly: true})
			if strings.Contains(text, "free pages") {
				check(t, err)
				_, err = f.Build(t.Context(), t.TempDir(), Cluster{})
				check(t, f.Close())
			}
			wantError(t, err, ErrDamaged, text)
		})
	}
}

func TestInfo(t *testing.T) {
	data := sealed(database(t,
		"meta", "finishedCompactRev", string(encodeRevision(50)),
		"meta", "scheduledCompactRev", string(encodeRevision(60)),
		"alarm", "\x08\x01\x10\x01", "", "alarm", "\x08\x02\x10\x01", "", "alarm", "\x08\x02\x10\x02", "",
		"auth", "authEnabled", "\x01"))
	want := Info{
		Size: int64(len(data)), SHA256: fmt.Sprintf("%x", sha256.Sum256(data)), HasChecksum: true,
		Revision: 60, Keys: 40, EtcdVersion: "3.5", Alarms: []string{"CORRUPT", "NOSPACE"}, AuthEnabled: true,
		Members: []Member{{ID: "a1", Name: "old", PeerURLs: []string{"https://192.0.2.1:2380"}, Learner: true}},
	}
	if got := openBytes(t, data).Info(); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
	if got := openBytes(t, sealed(database(t, "meta", "storageVersion", "3.6.0"))).Info().EtcdVersion; got != "3.6" {
		t.Errorf("version %q, want the storage version", got)
	}
}

func TestOpenReadsALockedDatabaseAndNoticesAChange(t *testing.T) {
	path := writeFile(t, database(t))
	check(t, os.Chmod(path, 0o600))
	owner := must(bolt.Open(path, 0o600, nil))
	defer func() { check(t, owner.Close()) }()
	f := must(Open(t.Context(), path, Options{AllowNoChecksum: true}))
	defer func() { check(t, f.Close()) }()
	if f.Info().HasChecksum || len(liveKeys(t, f)) != 40 {
		t.Errorf("got %+v", f.Info())
	}
	check(t, os.Truncate(path, 1<<20))
	wantError(t, f.Each(t.Context(), func(_, _ []byte) error { return nil }), ErrChecksum, "changed")
}

func TestOpenAndEachStop(t *testing.T) {
	data := sealed(database(t))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Open(ctx, writeFile(t, data), Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("Open: %v", err)
	}
	calls := 0
	err := openBytes(t, data).Each(t.Context(), func(_, _ []byte) error { calls++; return io.ErrClosedPipe })
	if !errors.Is(err, io.ErrClosedPipe) || calls != 1 {
		t.Errorf("Each: %v after %d calls", err, calls)
	}
}

func TestPlain(t *testing.T) {
	db := database(t)
	for data, want := range map[string]bool{string(db): true, string(db[:31]): true, string(gzipped(db)): false, "": false} {
		if got := must(Plain(writeFile(t, []byte(data)))); got != want {
			t.Errorf("%.20q: got %v", data, got)
		}
	}
}

type countingReader struct {
	io.ReaderAt
	calls int
}

func (c *countingReader) ReadAt(b []byte, offset int64) (int, error) {
	c.calls++
	return c.ReaderAt.ReadAt(b, offset)
}

func TestPeekReadsLittle(t *testing.T) {
	var extra []string
	for i := range int64(5000) {
		extra = append(extra, "key", string(encodeRevision(100+i)), "\x0a\x01k")
	}
	db := database(t, extra...)
	r := &countingReader{ReaderAt: bytes.NewReader(db)}
	members, revision, err := Peek(r, int64(len(db)))
	if err != nil || len(members) != 1 || revision != 5099 || r.calls > 6 {
		t.Errorf("got %v, revision %d, %v in %d reads", members, revision, err, r.calls)
	}
}
