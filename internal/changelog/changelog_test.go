package changelog

import (
	"bytes"
	"crypto/sha256"
	"reflect"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/seal"
)

// integration/changelog tests following and replaying, against real etcd servers.

var now = time.Date(2026, 3, 1, 14, 30, 0, 0, time.FixedZone("CET", 3600))

var moments = map[string]string{
	"2026-03-01T12:05:30Z":          "2026-03-01T12:05:30.000Z",
	"2026-03-01T12:05:30.25-05:00":  "2026-03-01T17:05:30.250Z",
	"2026-03-01 14:05":              "2026-03-01T13:05:00.000Z",
	" 2026/3/1  9:05:01 UTC":        "2026-03-01T09:05:01.000Z",
	"2026-03-01 14:05:00 +0530":     "2026-03-01T08:35:00.000Z",
	"2026-03-01 14:05:00 +0000 UTC": "2026-03-01T14:05:00.000Z",
	"14:05":                         "2026-03-01T13:05:00.000Z",
	"Yesterday 23:00 utc":           "2026-02-28T23:00:00.000Z",
	"10m ago":                       "2026-03-01T13:20:00.000Z",
	"1h30m ago":                     "2026-03-01T12:00:00.000Z",
	"2 days 1.5 hours ago":          "2026-02-27T12:00:00.000Z",
	"":                              "",
	"10m":                           "",
	"10 ago":                        "",
	"2 months ago":                  "",
	"999999999 weeks ago":           "",
	"2026-03-01":                    "",
	"2026-02-30 10:00":              "",
	"03/01/2026 10:00":              "",
	"2026-03-01 14:05 CST":          "",
	"2026-03-01 14:05 +99":          "",
	"1772341200":                    "",
}

func TestParseTime(t *testing.T) {
	for text, want := range moments {
		if got, err := ParseTime(text, now); (err != nil) != (want == "") || err == nil && Time(got) != want {
			t.Errorf("%q: got %s, %v; want %q", text, Time(got), err, want)
		}
	}
}

func FuzzParseTime(f *testing.F) {
	for text := range moments {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		first, err := ParseTime(text, now)
		if err != nil || first.UTC().Year() > 9999 || first.UTC().Year() < 2000 {
			return
		}
		if again, err := ParseTime(Time(first), now); err != nil || !again.Equal(first.Truncate(time.Millisecond)) {
			t.Errorf("%q is printed as %s, which reads as %s, %v", text, Time(first), again, err)
		}
	})
}

var sample = Revision{Number: 8, Seen: now.UTC(), Doubt: time.Second, Writes: []Write{{Record: []byte("\x0a\x01a")}, {Deleted: true, Record: []byte("\x0a\x01b")}}}

func FuzzParseRevisions(f *testing.F) {
	f.Add(sample.appendTo(nil))
	f.Fuzz(func(t *testing.T, records []byte) {
		revisions, _ := parseRevisions(records)
		for _, r := range revisions {
			if again, err := parseRevisions(r.appendTo(nil)); r.Doubt >= 0 && (err != nil || !reflect.DeepEqual(again[0].Writes, r.Writes)) {
				t.Errorf("%+v reads back as %+v, %v", r, again, err)
			}
		}
	})
}

func unpack(s Segment, file []byte) (contents, error) {
	c, err := s.open(file, nil)
	if err == nil {
		err = c.decode()
	}
	return c, err
}

// FuzzSegment gives each file the right checksum, so that what is behind it gets tried.
func FuzzSegment(f *testing.F) {
	segment := Segment{After: 7, Last: 8, Until: now.UTC(), of: &origin{lineage: "one"}, writer: "abcd"}
	file, err := pack(header{Lineage: "one", After: 7, Last: 8, Until: now}, sample.appendTo(nil), seal.Recipients{}, nil)
	if c, unread := unpack(segment, file); err != nil || unread != nil || !reflect.DeepEqual(c.revisions, []Revision{sample}) {
		f.Fatalf("got %+v, %v, %v", c.revisions, err, unread)
	}
	f.Add(segment.name(), file[:len(file)-sha256.Size])
	f.Add("7-8-x.seg", bytes.Replace(file[:len(file)-sha256.Size], []byte(`"format":1`), []byte(`"format":3`), 1))
	f.Fuzz(func(t *testing.T, name string, body []byte) {
		if s, ok := parseSegmentName(name); ok && s.Last < s.After {
			t.Errorf("%q runs backwards", name)
		}
		sum := sha256.Sum256(body)
		if c, err := unpack(segment, append(body, sum[:]...)); err == nil && !c.undecrypted && (c.Format != format || len(c.revisions) != 1) {
			t.Errorf("got %+v", c)
		}
	})
}
