package ui

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
)

func TestWrapDoesNotBreakWhatIsCopied(t *testing.T) {
	// Each | is where a line of 20 columns must end.
	for _, want := range []string{
		"twenty columns, just|and some more",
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

func TestOnlyACommandStartsANewLine(t *testing.T) {
	for want, hint := range map[string]outcome.Hint{
		"this fits: oc get no":                         {Text: "this fits: ", Command: "oc get no"},
		"on master-0:|any-tool reset \\|  --all-of-it": {Text: "on master-0: ", Command: "any-tool reset --all-of-it"},
		"on master-0: sudo|wants a password":           {Text: "on master-0: sudo wants a password"},
	} {
		if got := strings.Join(wrapHint(hint, 20), "|"); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestAWrappedCommandMeansTheSameToAShell(t *testing.T) {
	const command = `etcd-restore restore 's3://backups/prod?region=a&ca=/my ca.crt' --node master-0 --ssh-key "my \"old\"  key" ` +
		`--config it\'s\ here --at '2026-03-01 14:05' --dry-run # reads only, it's safe`
	arguments := func(command string) string {
		t.Helper()
		out, err := exec.CommandContext(t.Context(), "sh", "-c", strings.Replace(command, "etcd-restore", `printf '[%s]'`, 1)).CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s, from:\n%s", err, out, command)
		}
		return string(out)
	}
	want := arguments(command)
	var hint, dryRun Text
	hint.hint(plain, "hint:  ", outcome.Hintf("see the plan with: %s", outcome.Hint{Command: command}))
	dryRun.toDoIt(command)
	for width := 10; width <= 200; width += 5 {
		for _, text := range []Text{hint, dryRun} {
			shown := text.render(screen{width: width})
			if got := arguments(shown[strings.Index(shown, "etcd-restore"):]); got != want {
				t.Errorf("at %d columns the shell got %s from:\n%s", width, got, shown)
			}
			// The longest argument needs 50 columns.
			if width >= 50 {
				wantWithin(t, width, shown)
			}
		}
	}
}

func wantWithin(t *testing.T, width int, text string) {
	t.Helper()
	for line := range strings.SplitSeq(text, "\n") {
		if columns(line) > width {
			t.Errorf("wider than %d columns: %s", width, line)
		}
	}
}

func TestAListKeepsEachTimeAt80Columns(t *testing.T) {
	const name = "20260301T020000Z-k3vq"
	for location, want := range map[string]string{
		"./backups/%s":                     "./backups/" + name,
		"/var/lib/etcd-backups/prod/eu/%s": name,
		"s3://backups/prod/%s?endpoint=https://s3.example.com:9000&use_path_style=true": name,
	} {
		manifest := &backup.Manifest{Created: now.AddDate(0, 0, -10), Etcd: backup.Etcd{Revision: 1 << 50, Keys: 123456}}
		shown := Backups([]backup.Entry{{Location: fmt.Sprintf(location, name), Manifest: manifest}}, now).render(screen{width: 80})
		wantWithin(t, 80, shown)
		if !strings.Contains(shown, "\n"+want+"  "+moment(manifest.Created)) {
			t.Errorf("want %s and its time in:\n%s", want, shown)
		}
	}
}

func TestAListNotesKnownDamage(t *testing.T) {
	damaged := backup.Entry{Location: "a", Manifest: &backup.Manifest{Created: now}, Damage: "snapshot.db.zst is missing"}
	if got := Backups([]backup.Entry{damaged}, now).String(); !strings.Contains(got, "damaged: "+damaged.Damage) {
		t.Errorf("got:\n%s", got)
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
	wantWithin(t, 80, narrow)
	for _, want := range []string{moment(now), reason, "bbbbbbbb"} {
		if !strings.Contains(strings.Join(strings.Fields(narrow), " "), want) {
			t.Errorf("want %q in:\n%s", want, narrow)
		}
	}
	if piped := text.String(); strings.Count(piped, "\n") != 3 || !strings.Contains(piped, moment(now)) {
		t.Errorf("got:\n%s", piped)
	}
}
