package ui

import (
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/kube"
)

func TestWrapKeepsWhatIsCopiedWhole(t *testing.T) {
	// Each | is where a line of 20 columns must end.
	for _, want := range []string{
		"this fits: oc get no",
		"twenty columns, just|and some more",
		"finish it with:|etcd-restore resume --node a --ssh-key 'my  key'",
		"on master-0:|sudo mv /tmp/etcd.yaml /etc/kubernetes/manifests",
		"etcd-restore resume --node master-0",
		"etcd-restore list|shows what it has",
		"accept it with|--waive disk-space",
		"it is in|s3://backups/prod/20260301T020000Z-k3vq|now",
		"it is in|/home/ada/My Backups/one|now",
		`it is in|"/my old etcd backups"|now`,
		`it is such as|"2026-03-01 14:05"`,
		"節点節点節点 節点|節点",
	} {
		if got := strings.Join(Wrap(strings.ReplaceAll(want, "|", " "), 20), "|"); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestAPipeGetsUnwrappedLines(t *testing.T) {
	plan := healthyPlan(3)
	var stdout strings.Builder
	(&UI{Stdout: &stdout}).Result(plan, Plan(plan, now))
	if want := plan.Steps[7].Irreversible + "\n"; !strings.Contains(stdout.String(), want) {
		t.Errorf("want %q in:\n%s", want, stdout.String())
	}
}

func TestColourStressesWordsThatSayTheSame(t *testing.T) {
	got := Plan(refusedPlan(), now).render(screen{width: 80, colour: true})
	for _, want := range []string{"\x1b[1mPlan: restore", "\x1b[1;31mChecks: REFUSED\x1b[0m\n", "  \x1b[1;31mfault\x1b[0m    all-masters", "  \x1b[33mwarning\x1b[0m  cert"} {
		if !strings.Contains(got, want) {
			t.Errorf("want %q in %q", want, got)
		}
	}
}

func TestAListFitsATerminalAndAPipeGetsAllOfIt(t *testing.T) {
	const location, reason = "backups/20260301T020000Z-k3vq", "it has under half the keys of the last good backup, which had 18,342 of them at the time"
	entry := func(cluster string) backup.Entry {
		return backup.Entry{Location: location, Manifest: &backup.Manifest{Created: now, Cluster: kube.Identity{UID: cluster}, Suspect: []string{reason}}}
	}
	text := Backups([]backup.Entry{entry("aaaaaaaa"), entry("bbbbbbbb")}, now)
	narrow := text.render(screen{width: 80})
	for line := range strings.SplitSeq(narrow, "\n") {
		if len(line) > 80 {
			t.Errorf("too wide: %s", line)
		}
	}
	for _, want := range []string{location, reason, "bbbbbbbb"} {
		if !strings.Contains(strings.Join(strings.Fields(narrow), " "), want) {
			t.Errorf("want %q in:\n%s", want, narrow)
		}
	}
	if piped := text.String(); strings.Count(piped, "\n") != 3 || !strings.Contains(piped, moment(now)) {
		t.Errorf("got:\n%s", piped)
	}
}
