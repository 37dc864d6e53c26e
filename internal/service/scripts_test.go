package service

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// call runs a function of the scripts, with shell functions in place of some programs.
func call(t *testing.T, standIns, function string, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "bash", append([]string{"-euc", standIns + "\n" + scripts.Call(function), "bash"}, args...)...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return string(out)
}

func TestTheFirewallRuleSparesTheMastersOwnAPIServer(t *testing.T) {
	const standIns = `systemctl() { :; }; iptables() { :; }; ip6tables() { :; }; systemd-run() { echo "$@"; }
		getent() { printf '%s STREAM\n' 127.0.0.1 ::1 10.1.10.3 10.1.10.31; }`
	for port, want := range map[string][]string{"6443": {"10.1.10.31"}, "8443": {"127.0.0.1", "::1", "10.1.10.3", "10.1.10.31"}} {
		got := call(t, standIns, "refuse_address", "120", "balancer.invalid", port, "10.1.10.3:6443")
		for _, address := range want {
			if !strings.Contains(got, "-I OUTPUT -p tcp -d "+address+" --dport "+port) || strings.Count(got, "ExecStartPre") != len(want) {
				t.Errorf("want rules for port %s of %v; got %s", port, want, got)
			}
		}
	}
}

func TestAPodsLogsShowThatItIsTakenUp(t *testing.T) {
	dir := t.TempDir()
	create := func(name string, age time.Duration) {
		path, date := filepath.Join(dir, name), time.Now().Add(-age)
		if err := errors.Join(os.MkdirAll(path, 0o700), os.Chtimes(path, date, date)); err != nil {
			t.Fatal(err)
		}
	}
	await := func() string { return call(t, "", "await_taken_up", dir+"/pods", dir+"/logs", dir+"/manifest", "0") }
	create("pods/left-over", time.Hour)
	create("manifest", time.Minute)
	if got := await(); got != "waiting\n" {
		t.Errorf("with no new folder it prints %q", got)
	}
	create("logs/etcd", 0)
	if got := await(); got != "" {
		t.Errorf("with new logs it prints %q", got)
	}
}
