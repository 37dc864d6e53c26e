package main

import (
	"errors"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
)

func TestTheUsualMistakesGetAStateAndANextStep(t *testing.T) {
	isolate(t)
	address, _ := countingServer(t)
	replace := strings.NewReplacer("HOST", address, "FILE", writeFile(t, "file", "text")).Replace
	for line, want := range map[string]string{
		"list absent":                            "hint:  check the path; STORE",
		"prune absent --keep-last 1":             "hint:  check the path; STORE",
		"man FILE/pages":                         "hint:  check that path",
		"backup --node HOST --to a":              "state: no backup was stored\nhint:  ",
		"put-back absent -n a --node HOST --yes": "state: nothing was changed\nhint:  check the path",
		"restore absent --node HOST --yes":       "state: nothing was changed\nhint:  ",
		"list .":                                 "take one with: etcd-restore backup --to . --node MASTER",
	} {
		if got := run(t, replace(line)); !strings.Contains(got.stderr, want) || strings.Count(got.stderr, "state:") > 1 {
			t.Errorf("%s: got %+v; want %q", line, got, want)
		}
	}
}

func TestEveryCommandRefusesAPathThatIsNotThere(t *testing.T) {
	isolate(t)
	for _, line := range []string{
		"list absent", "list ./absent/", "prune absent --keep-last 1", "accept absent", "history absent cm a", "inspect absent", "verify absent",
		"verify absent --at latest", "drill absent", "extract absent --to a", "get absent cm", "diff absent absent",
	} {
		if got := run(t, line); got.code != outcome.Refused || !strings.Contains(got.stderr, "hint:") {
			t.Errorf("%s: got %+v; want exit 3 and a hint", line, got)
		}
	}
}

func TestAdviceNeverCallsAStartedRunHarmless(t *testing.T) {
	isolate(t)
	in := mustParse(t, "restore a --node b")
	in.acting = true
	if got := outcome.Of(in.advise(errors.New("broken"))); len(got.State) > 0 {
		t.Errorf("got %q", got.State)
	}
}

func TestAHintToRunDoctorNamesTheMasters(t *testing.T) {
	isolate(t)
	for line, want := range map[string]string{"put-back a --node b --ssh-user c": "--node b --ssh-user c", "put-back a --kubeconfig d": "--node MASTER"} {
		got := outcome.Of(mustParse(t, line).advise(outcome.New(outcome.Failed, "down").Hint("see: %s", outcome.Command("etcd-restore doctor"))))
		if got.Hints[0].Command != "etcd-restore doctor "+want {
			t.Errorf("%s: got %q", line, got.Hints)
		}
	}
}
