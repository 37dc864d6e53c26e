package changelog

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/pki"
)

func newKey(t *testing.T) (private, public string) {
	key := must(pki.NewKey(nil))
	private, public = filepath.Join(t.TempDir(), "sign.key"), filepath.Join(t.TempDir(), "sign.pub")
	must(0, os.WriteFile(private, must(pki.KeyPEM(key)), 0o600))
	must(0, os.WriteFile(public, must(pki.PublicKeyPEM(key)), 0o600))
	return private, public
}

// Followers with no key, or with another, write just what a forger could.
func TestSignedChangeLog(t *testing.T) {
	t.Parallel()
	s, o := startServer(t, "3.7"), newOperator(t)
	key, public := newKey(t)
	record := func(o *operator, name string, flags ...string) int64 {
		f := o.follow(append(flags, "--endpoints", s.url)...)
		f.await("Following")
		revision := s.put("/"+name, name)
		o.await(1, revision)
		f.stop()
		return revision
	}
	copied := func() *operator {
		other := newOperator(t)
		must(0, os.CopyFS(other.store, os.DirFS(o.store)))
		return other
	}
	inspect := func(o *operator, flags ...any) []string {
		return strings.Fields(fmt.Sprintln(append([]any{"inspect", o.store, "--trust", public}, flags...)...))
	}
	s.put("/first", "first")
	early := record(o, "early")
	// After an upgrade the follower takes a signed base, and goes on in the same lineage.
	f := o.follow("--endpoints", s.url, "--sign-key", key)
	f.await("Took the base backup")
	f.stop()
	signed := record(o, "signed", "--sign-key", key)
	o.says(0, inspect(o, "--at latest --require-signature"), "trusted, by", fmt.Sprint("revision ", signed))
	o.says(0, []string{"verify", o.store, "--trust", public}, "The change log is valid", "Unsigned")

	tampered := copied()
	for _, path := range tampered.segments() {
		if strings.Contains(path, fmt.Sprintf("/%d-%d-", early, signed)) {
			file := must(os.ReadFile(path))
			body := bytes.Replace(file[:len(file)-sha256.Size], []byte(`"since":"2`), []byte(`"since":"1`), 1)
			sum := sha256.Sum256(body)
			must(0, os.WriteFile(path, append(body, sum[:]...), 0o600))
		}
	}
	tampered.says(3, inspect(tampered, "--at latest"), "the signature is wrong")

	moved := copied()
	lineage := must(filepath.Glob(moved.store + "/log/*/lineage.json"))[0]
	must(0, os.WriteFile(lineage, bytes.Replace(must(os.ReadFile(lineage)), []byte(`"format"`), []byte(`"break": "x", "format"`), 1), 0o600))
	moved.says(3, inspect(moved, "--at latest"), "lineage.json has changed")
	moved.says(0, []string{"prune", moved.store, "--keep-last", "1"}, "is not pruned")

	stranger, strangers := copied(), ""
	strangers, _ = newKey(t)
	byStranger := record(stranger, "stranger", "--sign-key", strangers)
	stranger.says(3, inspect(stranger, "--revision", byStranger), "the signer is not trusted", "--trust")
	stranger.says(0, inspect(stranger, "--waive signer --revision", byStranger), "not trusted, so nothing vouches")

	late := record(o, "late")
	o.says(0, inspect(o, "--at latest"), "skipping the unsigned end", "trusted, by", fmt.Sprint("revision ", signed))
	o.says(0, inspect(o, "--revision", late), "none, so nothing vouches")
	o.says(3, inspect(o, "--require-signature --revision", late), "--require-signature refuses")

	// The signing follower records those revisions again, and its segments are preferred.
	f = o.follow("--endpoints", s.url, "--sign-key", key)
	eventually(t, "a signed end", func() bool { return o.command(inspect(o, "--require-signature --revision", late)...).Run() == nil })
	f.stop()
	o.wantReaches(s.all(late), late, "--at", "latest", "--trust", public, "--require-signature")
}
