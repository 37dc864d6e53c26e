package scenarios

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
	certificates "github.com/etcd-restore/etcd-restore/internal/pki"
)

var printedAnchor = regexp.MustCompile(`--trust (sha256:[0-9a-f]{64})`)

// A backup with another key, or with none, is all that someone with the store's credentials can make.
func TestForgedBackups(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	store, key := filepath.Dir(s.backup), filepath.Join(t.TempDir(), "forger.key")
	private, err := certificates.NewKey(nil)
	s.check(err)
	text, err := certificates.KeyPEM(private)
	s.check(err)
	s.check(os.WriteFile(key, text, 0o600))
	taken := s.run(0, "backup", "--node", "master-0", "--to", store, "--sign-key", key)
	forged, anchor := strings.TrimSpace(taken.Stdout), printedAnchor.FindStringSubmatch(taken.Stderr)[1]
	untouched := s.state()

	refusal := s.run(3, "restore", store, "--node", "master-0", "--yes")
	s.wantText(refusal.Stderr, "the signer is not trusted", "restore "+s.backup)
	if strings.Contains(refusal.Stdout+refusal.Stderr, anchor) {
		t.Errorf("the refusal offers the forger's fingerprint: %s", refusal)
	}
	s.run(3, "restore", forged, "--node", "master-0", "--fresh-hosts", "--yes")
	for _, line := range []string{"put-back STORE --prefix /", "put-back STORE -n default", "undo " + s.backup + " STORE"} {
		got := s.run(3, append(strings.Fields(strings.Replace(line, "STORE", forged, 1)), "--node", "master-0", "--yes")...)
		s.wantText(got.Stderr, "the signer is not trusted")
	}
	// The same signer may be the cluster's CA from before a rotation.
	s.wantText(s.run(0, "restore", forged, "--node", "master-0", "--dry-run", "--trust", anchor).Stdout, "signature trusted")
	s.wantText(s.run(0, "restore", forged, "--node", "master-0", "--dry-run", "--waive", "signer").Stdout, "not trusted, so nothing vouches")

	manifest, err := os.OpenFile(filepath.Join(forged, "manifest.json"), os.O_APPEND|os.O_WRONLY, 0)
	s.check(err)
	_, err = manifest.WriteString(" ")
	s.check(err)
	s.check(manifest.Close())
	s.wantText(s.run(3, "restore", forged, "--node", "master-0", "--yes", "--waive", "signer").Stderr, "the manifest has changed")

	s.check(os.Remove(filepath.Join(forged, "signature.json")))
	s.wantText(s.run(0, "restore", forged, "--node", "master-0", "--dry-run").Stdout, "none, so nothing vouches")
	s.run(3, "restore", forged, "--node", "master-0", "--yes", "--require-signature")
	if s.state() != untouched {
		t.Error("a refused command has changed a master")
	}

	// A resume reads the backup again, and the store may have changed meanwhile.
	s.crashRestore(before, "stage")
	signature := filepath.Join(s.backup, "signature.json")
	s.check(os.Rename(signature, signature+".away"))
	s.wantText(s.runVerb(3, "resume").Stderr, "not signed")
	s.check(os.Rename(signature+".away", signature))
	s.runVerb(0, "rollback")

	done := s.run(0, "restore", store, "--node", "master-0", "--yes", "--require-signature")
	s.wantText(done.Stderr, "skipping 1 newer unsigned", "signature trusted")
	s.wantData(s.backedUp)
}
