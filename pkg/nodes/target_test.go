package nodes

import (
	"net"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/shell"
)

func TestSplitAddress(t *testing.T) {
	for address, want := range map[string][3]string{
		"master":                {"", "master", ""},
		"core@10.1.10.3:2222":   {"core", "10.1.10.3", "2222"},
		"ssh://me@corp@master":  {"me@corp", "master", ""},
		"fd00::1":               {"", "fd00::1", ""},
		"[fd00::1]":             {"", "fd00::1", ""},
		"core@[fe80::1%en0]:22": {"core", "fe80::1%en0", "22"},
	} {
		login, host, port, err := splitAddress(address)
		must(t, err)
		equal(t, [3]string{login, host, port}, want)
	}
	for _, address := range []string{"", "core@", "master:", "master:0", "master:65536", "master:ssh", "-v", "a b", "a;b", "$(a)", "fe80::1%$(a)", "a:b:c", "[::1"} {
		wantError(t, CheckAddress(address), "[USER@]HOST[:PORT]")
	}
}

func FuzzSplitAddress(f *testing.F) {
	for _, seed := range []string{"master", "ssh://core@master:22", "[fe80::1%en0]:22", "::1", "-v"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, address string) {
		login, host, port, err := splitAddress(address)
		if err != nil {
			return
		}
		// Both go into a ProxyCommand unquoted.
		if bare := strings.ReplaceAll(host+port, "%", ""); shell.Quote(bare) != bare || host[0] == '-' {
			t.Fatalf("accepted the host %q and the port %q", host, port)
		}
		again := host
		if port != "" {
			again = net.JoinHostPort(host, port)
		}
		l, h, p, err := splitAddress("ssh://" + login + "@" + again)
		must(t, err)
		equal(t, [3]string{l, h, p}, [3]string{login, host, port})
	})
}
