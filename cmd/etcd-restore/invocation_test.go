package main

import (
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/changelog"
)

func TestPrecedence(t *testing.T) {
	isolate(t)
	check := func(line, want string) {
		t.Helper()
		if in := mustParse(t, line); value[string](in, "cacert") != want || strings.Join(value[[]string](in, "endpoints"), ",") != want {
			t.Errorf("got %v; want the value from %s alone", in.settings.shellText(), want)
		}
	}
	t.Setenv("ETCDCTL_CACERT", "etcdctl")
	t.Setenv("ETCDCTL_ENDPOINTS", "etcdctl")
	check("backup", "etcdctl")
	line := "backup --config " + writeFile(t, "config", "cacert: file\nendpoints: [file]\n")
	check(line, "file")
	t.Setenv("ETCD_RESTORE_CACERT", "variable")
	t.Setenv("ETCD_RESTORE_ENDPOINTS", "variable")
	check(line, "variable")
	check(line+" --cacert flag --endpoints flag", "flag")
}

func TestAFlagCanTurnOffAToggle(t *testing.T) {
	isolate(t)
	t.Setenv("ETCD_RESTORE_CONFIG", writeFile(t, "config", "yes: on\n"))
	if !value[bool](mustParse(t, "rollback"), "yes") || value[bool](mustParse(t, "rollback --yes=false"), "yes") {
		t.Error("want yes from the file, and no with --yes=false")
	}
}

func TestATypedNamespaceOutranksASetting(t *testing.T) {
	isolate(t)
	t.Setenv("ETCD_RESTORE_ALL_NAMESPACES", "true")
	t.Setenv("ETCD_RESTORE_NAMESPACE", "set")
	for line, want := range map[string]string{"diff x -n typed": "typed", "diff x -A": "", "diff x": ""} {
		if got, err := namespaceOf(mustParse(t, line)); got != want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", line, got, err, want)
		}
	}
}

func TestEtcdctlsEndpointsDoNotRedirectNamedMasters(t *testing.T) {
	isolate(t)
	t.Setenv("ETCDCTL_ENDPOINTS", "elsewhere")
	for _, line := range []string{"backup --node a", "backup --local", "doctor --node a", "follow --node a", "diff x --node a"} {
		if len(value[[]string](mustParse(t, line), "endpoints")) > 0 {
			t.Errorf("%s took the variable", line)
		}
	}
}

func TestAWrongValueNamesItsSource(t *testing.T) {
	isolate(t)
	check := func(line, want string) {
		t.Helper()
		if _, err := parse(t, line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
	check("rollback --config "+writeFile(t, "a.yaml", "\ndry-run: ture\n"), `a.yaml, line 2: dry-run: "ture" is neither`)
	check("rollback --config "+writeFile(t, "a.yaml", "ssh-user: [a, b]\n"), "a.yaml, line 1: ssh-user: only one value is allowed")
	check("rollback --config "+writeFile(t, "a.yaml", "waive: [backup]\n"), `a.yaml, line 1: waive: "backup" cannot be waived`)
	check("rollback --config "+writeFile(t, "a.yaml", strings.Repeat("#", maxConfigSize+1)), "over 1 MiB")
	t.Setenv("ETCD_RESTORE_DRY_RUN", "maybe")
	check("rollback", `ETCD_RESTORE_DRY_RUN: "maybe" is neither`)
}

func TestAnErrorDoesNotRepeatASecret(t *testing.T) {
	isolate(t)
	check := func(line string) {
		t.Helper()
		if _, err := parse(t, line); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", line, err)
		}
	}
	check("backup --user a --user root:hunter2")
	check("backup --pushgateway ftp://user:hunter2@127.0.0.1")
	check("backup --config " + writeFile(t, "config", "user: [root:hunter2, b]"))
	t.Setenv("ETCD_RESTORE_SSH_KEY", "-----BEGIN KEY-----\nhunter2")
	check("backup")
}

func TestValuesThatHoldCommasAreNotSplit(t *testing.T) {
	isolate(t)
	check := func(line string) {
		t.Helper()
		if got := value[[]string](mustParse(t, line), "to"); strings.Join(got, " ") != "a,b c" {
			t.Errorf("%s: got %q", line, got)
		}
	}
	check("backup --to a,b --to c")
	check("backup --config " + writeFile(t, "config", `to: ["a,b", c]`))
	t.Setenv("ETCD_RESTORE_TO", "a,b\r\nc\n")
	check("backup")
}

func TestADryRunsCommandNamesTheBackupAndStillAsks(t *testing.T) {
	isolate(t)
	in := mustParse(t, "restore store --dry-run --yes -o json --node a --node b --no-kubelet-restart")
	got := in.sameCommand(&backup.Brief{Location: "my store/1"})
	if want := "etcd-restore restore 'my store/1' --node a,b --no-kubelet-restart"; got != want {
		t.Errorf("got %s; want %s", got, want)
	}
	got = mustParse(t, "put-back store cm a --at latest --dry-run").sameCommand(&backup.Brief{Location: "store/1", Revision: 7, Replayed: &changelog.Replayed{}})
	if want := "etcd-restore put-back store/1 cm a --revision 7"; got != want {
		t.Errorf("got %s; want %s", got, want)
	}
}

func TestEndpointsAreCompletedAsEtcdctlWould(t *testing.T) {
	for address, want := range map[string]string{
		"a": "https://a:2379", "a:1": "https://a:1", "http://a/": "http://a:2379", "[::1]:2": "https://[::1]:2",
		"https://a/v3": "", "https://user@a": "", "https://": "",
	} {
		if got, err := endpointURL(address, true); got != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %q, %v; want %q", address, got, err, want)
		}
	}
}
