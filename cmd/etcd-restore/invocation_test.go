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
		if in := mustParse(t, line); in.text("cacert") != want || strings.Join(in.list("endpoints"), ",") != want {
			t.Errorf("got %v; want the value from %s alone", in.values, want)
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
	if !mustParse(t, "rollback").on("yes") || mustParse(t, "rollback --yes=false").on("yes") {
		t.Error("want yes from the file, and no with --yes=false")
	}
}

func TestATypedNamespaceOutranksASetting(t *testing.T) {
	isolate(t)
	t.Setenv("ETCD_RESTORE_ALL_NAMESPACES", "true")
	t.Setenv("ETCD_RESTORE_NAMESPACE", "set")
	for line, want := range map[string]string{"diff x -n typed": "typed", "diff x -A": "", "diff x": ""} {
		if got, err := mustParse(t, line).namespace(); got != want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", line, got, err, want)
		}
	}
}

func TestEtcdctlsEndpointsDoNotRedirectNamedMasters(t *testing.T) {
	isolate(t)
	t.Setenv("ETCDCTL_ENDPOINTS", "elsewhere")
	for _, line := range []string{"backup --node a", "backup --local"} {
		if mustParse(t, line).has("endpoints") {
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
	check("rollback --config "+writeFile(t, "a.yaml", "ssh-user: [a, b]\n"), "a.yaml, line 1: ssh-user: it takes one value")
	check("rollback --config "+writeFile(t, "a.yaml", "waive: [backup]\n"), `a.yaml, line 1: waive: "backup" cannot be waived`)
	check("rollback --config "+writeFile(t, "a.yaml", strings.Repeat("#", maxConfigSize+1)), "over 1 MiB")
	t.Setenv("ETCD_RESTORE_DRY_RUN", "maybe")
	check("rollback", `ETCD_RESTORE_DRY_RUN: "maybe" is neither`)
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
