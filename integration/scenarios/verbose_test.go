package scenarios

import (
	"encoding/base64"
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
)

func TestVerboseLogsEveryKindOfRequestAndNoSecret(t *testing.T) {
	const password = "open-sesame"
	s := newScene(t, sandbox.Options{Masters: 1})
	n := s.Nodes[0]
	n.SetLogin(sandbox.Login{SudoPassword: password})
	s.check(os.WriteFile(s.Home+"/password", []byte(password), 0o600))
	flags := []string{"--verbose", "--sudo-password-file", "password", "-o", "json"}

	backup := s.run(0, append([]string{"backup", "--node", "master-0", "--to", "backups"}, flags...)...)
	restore := s.restore(0, flags...)
	s.wantData(s.backedUp)
	if !json.Valid([]byte(backup.Stdout)) || !json.Valid([]byte(restore.Stdout)) {
		t.Errorf("stdout is not one JSON document:\n%s\n%s", backup.Stdout, restore.Stdout)
	}

	log := backup.Stderr + restore.Stderr
	for _, want := range []struct{ kind, request, result string }{
		{"ssh", `"log in as \w+ at \S+"`, "ok"},
		{"command", "print_user_id", `".*exit status 1\)"`},
		{"command", `"park_manifests .*etcd\.yaml.*"`, "ok"},
		{"tcp", `"connect to \S+"`, "ok"},
		{"etcd", `"Maintenance/Status at \S+"`, "ok"},
		{"etcd", `"Maintenance/Snapshot at \S+"`, "started"},
		{"etcd", `"Maintenance/Snapshot at \S+"`, "ok"},
		{"api", `"GET /readyz at \S+"`, `"200 OK"`},
	} {
		line := `(?m)^time=\S+Z kind=` + want.kind + ` host=master-0 request=` + want.request + ` duration=\S+s result=` + want.result + `$`
		if !regexp.MustCompile(line).MatchString(log) {
			t.Errorf("no line matches %s", line)
		}
	}

	for _, line := range regexp.MustCompile(`kind=(\w+) host=(\S+) request=(.*) duration=`).FindAllStringSubmatch(log, -1) {
		if kind, host, request := line[1], line[2], line[3]; kind != "program" && host != "master-0" || len(request) > 200 {
			t.Errorf("this line is too long, or has another name for the master: %s", line[0])
		}
	}

	secrets := []string{password, sandbox.SecretValue, base64.StdEncoding.EncodeToString([]byte(sandbox.SecretValue))}
	// Private keys, kubeconfigs and the keys for encryption at rest all hold their secrets in base64.
	encoded := regexp.MustCompile(`[A-Za-z0-9+/]{40,64}`)
	for _, file := range append(s.glob(n, "/etc/kubernetes/*.*"), s.glob(n, "/etc/kubernetes/*/*.*")...) {
		text, err := os.ReadFile(file)
		s.check(err)
		secrets = append(secrets, encoded.FindAllString(string(text), -1)...)
	}
	for _, secret := range secrets {
		if strings.Contains(log, secret) {
			t.Errorf("the log has the secret %q", secret)
		}
	}
	if t.Failed() {
		t.Log(log)
	}
}
