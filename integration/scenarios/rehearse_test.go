package scenarios

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
	"github.com/etcd-restore/etcd-restore/internal/checks"
)

const encryptionConfig = "/etc/kubernetes/enc/encryption.yaml"

type drillRecord struct {
	SHA256 string
	Drill  struct {
		Passed     bool
		Started    time.Time
		Host, Tool string
		Decrypted  int
		Checks     []struct{ Name, Result string }
	}
}

func TestDrillDecryptsEveryObject(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	drill := func(want int, checks string, args ...string) drillRecord {
		t.Helper()
		record := decode[drillRecord](s, s.run(want, append([]string{"drill", "-o", "json"}, args...)...))
		if d := record.Drill; d.Passed != (want == 0) || d.Host == "" || d.Tool == "" || time.Since(d.Started) > time.Hour {
			t.Errorf("the record is %+v", d)
		}
		s.wantText(fmt.Sprint(record.Drill.Checks), checks)
		return record
	}
	if record := drill(0, "{fresh-hosts passed}", s.backup); record.Drill.Decrypted != 1 || record.SHA256 == "" {
		t.Errorf("the record is %+v", record)
	}
	bare := s.backup + "/snapshot.db.zst"
	s.check(os.Link(bare, s.Home+"/bare.zst"))
	drill(3, "{etcd passed} {encryption-keys failed}", "bare.zst")
	drill(0, "{encryption-keys waived}", "bare.zst", "--waive", "encryption-keys")
	drill(0, "{fresh-hosts warning}", "bare.zst", "--encryption-config", s.Nodes[0].Path(encryptionConfig))
	s.check(os.Truncate(bare, 100))
	drill(3, "[{backup failed}]", s.backup)
}

func TestServeSaysWhereToGetAnAPIServer(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	cmd, err := s.Command(t.Context(), "serve", s.backup, "--write-kubeconfig", "login")
	s.check(err)
	cmd.Env = append(cmd.Env, "PATH=")
	said, _ := cmd.CombinedOutput()
	s.wantText(string(said), "no kube-apiserver", "https://dl.k8s.io/release/v1.34.3/")
	s.wantText(s.run(2, "serve", s.backup, "--write-kubeconfig", s.Nodes[0].Path("/etc/kubernetes/admin.conf")).Stderr, "would be overwritten")
}

func TestAGapIsSaidEverywhere(t *testing.T) {
	const lost = "/etc/keepalived/keepalived.conf"
	s := newScene(t, sandbox.Options{Masters: 1})
	n := s.Nodes[0]
	config := s.read(n, lost)
	s.check(os.RemoveAll(filepath.Dir(n.Path(lost))))
	s.write(n, "/opt/own/notes", "included")
	taken := s.run(0, "backup", "--node", "master-0", "--to", "backups", "--include", "/opt/own", "--metrics-file", "metrics")
	s.backup = filepath.Join(s.Home, strings.TrimSpace(taken.Stdout))
	metrics, err := os.ReadFile(s.Home + "/metrics")
	s.check(err)
	s.wantText(string(metrics), "etcd_restore_backup_rebuild_gaps 1")
	for _, said := range []string{taken.Stderr, s.run(0, "list", "backups").Stdout, s.run(0, "inspect", s.backup).Stdout, s.restore(0, "--dry-run").Stdout} {
		s.wantText(said, "cannot rebuild")
	}
	s.reinstall(n)
	s.program(n, "uname", "echo master-0")
	s.wantFault(checks.HostFiles, n.Name, "--fresh-hosts")
	s.write(n, lost, config)
	s.restore(0, "--fresh-hosts")
	s.wantData(s.original)
	s.wantText(s.read(n, "/opt/own/notes"), "included")
}

// The key keeps its name, so only trying it shows that it is new.
func TestAFollowerTakesABaseForANewKey(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	n := s.Nodes[0]
	follower, err := s.Command(t.Context(), "follow", "--node", "master-0", "--to", "backups", "--max-lag", "200ms")
	s.check(err)
	s.check(follower.Start())
	defer func() { _, _ = follower.Process.Signal(syscall.SIGTERM), follower.Wait() }()
	r := &reader{scene: s}
	r.awaitLogged(s.revision)

	s.edit(n, encryptionConfig, `secret: .*`, "secret: "+base64.StdEncoding.EncodeToString(make([]byte, 32)))
	n.Kill(sandbox.APIServer)
	s.eventually(func(ctx context.Context) error {
		return s.API(ctx, http.MethodPost, "/api/v1/namespaces/default/secrets", corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "new"}}, nil)
	})
	s.eventually(func(context.Context) error {
		if found, _ := filepath.Glob(s.Home + "/backups/*/manifest.json"); len(found) != 2 {
			return fmt.Errorf("the store has %v", found)
		}
		return nil
	})
	s.run(0, "get", "backups", "secret", "new", "--at", "latest")
}
