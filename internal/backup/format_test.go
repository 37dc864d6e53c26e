package backup

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/drill"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/seal"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

// formatOne is a backup of a one-master sandbox, with made-up text in the master's files.
// People keep backups for years, so never make it again: add a folder for each new format.
const formatOne = "testdata/format-1"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestFormatOneStaysReadable(t *testing.T) {
	b, err := Open(t.Context(), OpenOptions{Location: formatOne}, progress.Silent{})
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	d := b.Describe()
	if d.Revision != 15 || d.Keys != 11 || d.Cluster.UID != "bc8c8886-3c19-5c7b-5a11-17db1ead1aa1" || d.Objects["secrets"] != 1 || d.Masters[0].Name != "master-0" {
		t.Errorf("got %+v", d)
	}
	e, err := b.Extract(t.Context(), ExtractOptions{Dir: t.TempDir()}, progress.Silent{})
	if err != nil || e.Files != d.Masters[0].Files {
		t.Fatalf("got %+v, %v", e, err)
	}
	written := newDigester()
	must(written.Write(must(os.ReadFile(e.Snapshot))))
	if err := b.Manifest.Snapshot.Plain.match(written.digest()); err != nil {
		t.Error(err)
	}
	if got := must(os.ReadFile(filepath.Join(e.FilesDir, "master-0/etc/kubernetes/pki/ca.key"))); string(got) != "made up: /etc/kubernetes/pki/ca.key\n" {
		t.Errorf("got %q", got)
	}
}

// The log's first follower wrote in the clear, and its second encrypted. It has a lease, a transaction and a range's deletion.
func TestChangeLogFormatOneStaysReadable(t *testing.T) {
	identities := must(seal.ReadIdentities([]string{"testdata/format-2.key"}, nil))
	for revision, want := range map[int64]string{2: "a=1", 3: "a=1 leased=2", 4: "b=3 c=4 leased=2", 5: "leased=2", 6: "encrypted=5 leased=2"} {
		b := must(Open(t.Context(), OpenOptions{Location: "testdata/log-1", Identities: identities, At: changelog.Target{Revision: revision}}, progress.Silent{}))
		var got []string
		must(0, b.File.Each(t.Context(), func(key, value []byte) error {
			got = append(got, string(key)+"="+string(value))
			return nil
		}))
		if slices.Sort(got); strings.Join(got, " ") != want {
			t.Errorf("revision %d has %v", revision, got)
		}
		b.Close()
	}
}

// Format 2 is the same backup, encrypted, and accepted although it was suspect.
func TestFormatTwoStaysReadable(t *testing.T) {
	identities := must(seal.ReadIdentities([]string{"testdata/format-2.key"}, nil))
	b := must(Open(t.Context(), OpenOptions{Location: "testdata/format-2", Identities: identities}, progress.Silent{}))
	defer b.Close()
	d, e := b.Describe(), must(b.Extract(t.Context(), ExtractOptions{Dir: t.TempDir()}, progress.Silent{}))
	drilled := drill.Begin("")
	must(0, drilled.End(b.Drill(t.Context(), drill.Options{Waive: []string{"encryption-keys"}}, drilled, progress.Silent{})))
	if b.Manifest.Format != 2 || d.Revision != 15 || len(d.Recipients) != 1 || len(d.Suspect) > 0 || e.Files != d.Masters[0].Files || drilled.Keys != 11 {
		t.Errorf("got %+v and %+v", d, e)
	}
}

// The store has a signed change log, and a signed record of each kind.
func TestSignedFormatsStayReadable(t *testing.T) {
	const location = "testdata/signed-1"
	trust := signature.Trust{Require: true}.WithFingerprints("sha256:b53b182e7f0fa8eecab2cc1e890aec72593851d8e390c8299ae1edd9a14511a6")
	b := must(Open(t.Context(), OpenOptions{Location: location, Trust: trust, Cluster: "fixture", At: changelog.Target{Revision: 5}}, progress.Silent{}))
	defer b.Close()
	if brief := b.Brief(); brief.Keys != 2 || brief.Label != "first" || brief.Signature.State != signature.Trusted {
		t.Errorf("got %+v", brief)
	}
	entries := must(List(t.Context(), store.Local(location), trust, progress.Silent{}))
	if len(entries) != 3 || len(entries[1].Accepted) != 1 || !entries[2].Pinned || entries[2].recorded == nil || !strings.Contains(entries[2].recorded.Reason, "had 1") {
		t.Errorf("got %+v", entries)
	}
	if health := must(CheckHealth(t.Context(), store.Local(location), HealthOptions{Trust: trust})); health[0].Drilled.IsZero() {
		t.Errorf("got %+v", health)
	}
}

func TestOpenDoesNotBlameTheBackupForThisMachine(t *testing.T) {
	interrupted := errors.New("interrupted")
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(interrupted)
	if _, err := Open(ctx, OpenOptions{Location: formatOne}, progress.Silent{}); !errors.Is(err, interrupted) || outcome.Of(err).Code != outcome.Failed {
		t.Errorf("interrupted: got %+v", outcome.Of(err))
	}
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "absent"))
	if _, err := Open(t.Context(), OpenOptions{Location: formatOne}, progress.Silent{}); err == nil || outcome.Of(err).Code != outcome.Failed {
		t.Errorf("no temporary folder: got %+v", outcome.Of(err))
	}
}

func FuzzParseManifest(f *testing.F) {
	f.Add(must(os.ReadFile(filepath.Join(formatOne, manifestFile))))
	f.Add([]byte(`{"format": 2, "created": 1}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		m, err := parseManifest(text)
		if err != nil {
			return
		}
		// list -o json prints whatever was accepted.
		printed, err := json.Marshal(m)
		if err != nil {
			t.Fatal(err)
		}
		if again, err := parseManifest(printed); err != nil || again.Format != 1 || again.Snapshot != m.Snapshot || !again.Created.Equal(m.Created) {
			t.Fatalf("%s came back as %+v, %v", printed, again, err)
		}
	})
}
