package backups

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"compress/lzw"
	"compress/zlib"
	"io"
	"testing"

	"github.com/klauspost/compress/zstd"
)

type entry struct {
	name    string
	content []byte
}

func compressed[W io.WriteCloser](t *testing.T, content []byte, newWriter func(io.Writer) W) []byte {
	var out bytes.Buffer
	w := newWriter(&out)
	must(w.Write(content))
	check(t, w.Close())
	return out.Bytes()
}

func zipped(t *testing.T, entries ...entry) []byte {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, e := range entries {
		must(must(w.Create(e.name)).Write(e.content))
	}
	check(t, w.Close())
	return out.Bytes()
}

func tarred(t *testing.T, entries ...entry) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, e := range entries {
		check(t, w.WriteHeader(&tar.Header{Name: e.name, Size: int64(len(e.content)), Mode: 0o600}))
		must(w.Write(e.content))
	}
	check(t, w.Close())
	return out.Bytes()
}

func TestOtherToolsBackups(t *testing.T) {
	db := plainSnapshot()
	newZstd := func(w io.Writer) *zstd.Encoder { return must(zstd.NewWriter(w)) }
	newLZW := func(w io.Writer) io.WriteCloser { return lzw.NewWriter(w, lzw.LSB, 8) }
	k0s := tarred(t, entry{"k0s.yaml", []byte("kind: ClusterConfig\n")}, entry{"etcd-snapshot.db", db}, entry{"pki/ca.crt", []byte("text")})
	for tool, c := range map[string]struct {
		file    string
		content []byte
		piped   bool
	}{
		"k3s":           {"on-demand-server-0-1772330400", db, true},
		"RKE2":          {"etcd-snapshot-server-0-1772330400.zip", zipped(t, entry{"etcd-snapshot-server-0-1772330400", db}), false},
		"RKE":           {"2026-03-01T02:00:00Z_etcd.zip", zipped(t, entry{"/backup/nightly", db}, entry{"/etc/kubernetes/nightly.rkestate", []byte("{}")}), true},
		"Talos":         {"prod-2026-03-01T02:00:00Z.snap.zst", compressed(t, db, newZstd), true},
		"kops":          {"etcd.backup.gz", compressed(t, db, gzip.NewWriter), false},
		"k0s":           {"k0s_backup_2026-03-01T02_00_00_000Z.tar.gz", compressed(t, k0s, gzip.NewWriter), true},
		"Gardener zlib": {"Full-00000000-00000042-1772330400.zlib", compressed(t, db, zlib.NewWriter), false},
		"Gardener LZW":  {"Full-00000000-00000042-1772330400.Z.final", compressed(t, db, newLZW), false},
	} {
		t.Run(tool, func(t *testing.T) {
			runs := []result{run(t, healthy, 0, "verify", writeFile(t, c.file, c.content), "-o", "json")}
			if c.piped {
				runs = append(runs, pipe(t, healthy, c.content, 0, "verify", "-", "-o", "json"))
			}
			for _, r := range runs {
				if d := decode[document](r); d.SHA256 != digest(db) {
					t.Errorf("got %+v", d)
				}
			}
		})
	}
}
