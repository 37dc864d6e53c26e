package main

import (
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/timeline"
)

func TestTheHintForAnOlderBackupReportsNoMetrics(t *testing.T) {
	isolate(t)
	in := mustParse(t, "drill store --pushgateway http://user:password@127.0.0.1:9091 --metrics-file drill.prom --store-timeout 1h")
	if got, want := in.commandFor("store", "store/older"), "etcd-restore drill store/older --store-timeout 1h"; got != want {
		t.Errorf("got %q; want %q", got, want)
	}
}

func TestResumeHasNoTrustFlags(t *testing.T) {
	isolate(t)
	in := mustParse(t, "restore store --identity key.txt --trust ca.crt --require-signature")
	common, _ := new(jobOptions).options(t.Context(), in) // That no master is named does not matter to the hints.
	for verb, want := range map[string]string{"resume": "--identity key.txt", "restore BACKUP": "--identity key.txt --trust ca.crt --require-signature"} {
		if got := common.Command(verb).Command; !strings.HasSuffix(got, want) {
			t.Errorf("got %q; want it to end in %q", got, want)
		}
	}
	for _, line := range []string{"resume --trust ca.crt", "resume --require-signature"} {
		if _, err := parse(t, line); err == nil {
			t.Errorf("%s is accepted", line)
		}
	}
	t.Setenv("ETCD_RESTORE_TRUST", "absent.crt")
	in = mustParse(t, "resume --config "+writeFile(t, "config.yaml", "trust: absent.crt\nrequire-signature: true\n"))
	if _, err := new(readOptions).openOptions(t.Context(), in, nil); err != nil {
		t.Errorf("a shared setting stops resume: %v", err)
	}
}

func TestHistoryTakesWhatHasAnEffect(t *testing.T) {
	isolate(t)
	if got := value[int](mustParse(t, "history store --limit 010"), "limit"); got != 10 || !strings.Contains(run(t, "history --help").stdout, "12)") {
		t.Errorf("the limit is %d, or the help hides its default", got)
	}
	in := mustParse(t, "history store --waive signer")
	if got := undoOf(in, timeline.Burst{}, objects.Query{}, nil); !strings.Contains(got, "--waive signer") {
		t.Errorf("got %q", got)
	}
	for _, typed := range []string{"--limit 3", "--objects", "--fields", "--show-secrets"} {
		if got := run(t, "history store --prefix / "+typed); got.code != outcome.Usage || !strings.Contains(got.stderr, "has no effect") {
			t.Errorf("%s: got %+v", typed, got)
		}
	}
	t.Setenv("ETCD_RESTORE_SHOW_SECRETS", "true")
	for _, line := range []string{"history store --prefix /", "get store --prefix / --show-secrets"} {
		if err := mustParse(t, line).checkPlainKeys(); err != nil {
			t.Errorf("%s: %v", line, err)
		}
	}
}
