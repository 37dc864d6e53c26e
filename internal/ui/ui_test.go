package ui

import (
	"encoding/json"
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/datadir"
	"github.com/etcd-restore/etcd-restore/internal/doctor"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/putback"
	"github.com/etcd-restore/etcd-restore/internal/settle"
	"github.com/etcd-restore/etcd-restore/internal/status"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// foreignText is what a damaged backup or an odd node could supply.
var foreignText = rapid.Custom(func(t *rapid.T) string {
	return strings.Join(rapid.SliceOf(rapid.OneOf(
		rapid.String(),
		rapid.SampledFrom([]string{"\x1b[2J", "\x1b[32m", " ", "\r", "\n", "\t", "\a", "\x7f", "\u009b", "\x9b", "\xff", "\u202e", "\U000e0001", `"`, `\`}),
	)).Draw(t, "pieces"), "")
})

var ourColours = regexp.MustCompile(`\x1b\[(0|1|1;31|32|33)m`)

func checkInert(t *rapid.T, text string) {
	controls := func(r rune) bool { return r != '\n' && unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) }
	if !utf8.ValidString(text) || strings.ContainsFunc(text, controls) {
		t.Fatalf("this could control a terminal: %q", text)
	}
}

func TestCleanSpellsOutOnlyWhatItMust(t *testing.T) {
	for text, want := range map[string]string{`nœud "1" 節点\`: `nœud "1" 節点\`, "a\x1b[2J\nb\xff\u202e": `a\x1b[2J\nb\xff\u202e`} {
		if got := clean(text); got != want {
			t.Errorf("got %q; want %q", got, want)
		}
	}
}

func TestForeignTextCannotControlTheTerminal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := foreignText.Draw(t, "text")
		many := []string{s}
		brief := backup.Brief{Location: s, SHA256: s, EtcdVersion: s, KubernetesVersion: s, Cluster: kube.Identity{UID: s}, Suspect: many}
		hint := outcome.Hint{Text: s, Command: s}
		hints := []outcome.Hint{hint, outcome.Hintf("%s", s)}
		covered, uncovered := []backup.Covered{{Name: s}}, []backup.Uncovered{{Name: s, Reason: s}}
		kept, cordoned := []datadir.Kept{{Node: s, Path: s}}, []settle.Cordoned{{Node: s, Reason: s}}

		var log strings.Builder
		u := &UI{Stdout: &log, Stderr: &log}
		u.Warn("%s", s)
		u.Begin(s, 0).End(nil)
		u.Finish(&outcome.Error{Code: outcome.Failed, Err: errors.New(s), State: many, Hints: hints})
		checkInert(t, log.String())
		checkInert(t, Paths(many).render(screen{width: 80}))
		for _, text := range []Text{
			Diagnosis(doctor.Diagnosis{Findings: checks.Findings{{Severity: checks.Fault, Node: s, Message: hint, Hint: hint}}}),
			PutBack{Backup: brief, Server: s, Command: s, Objects: putback.Results{{ID: objects.ID{Name: s}, Status: putback.Failed, Reason: hint, Notes: hints}}}.Text(now),
			Verified(brief, now),
			Backups([]backup.Entry{{Location: s, Manifest: &backup.Manifest{Cluster: brief.Cluster, Suspect: many}}}, now),
			BackupPlan(&backup.Prepared{Store: s, Member: s, Masters: covered, Uncovered: uncovered, Suspect: many}),
			Extraction(backup.Extraction{Backup: s, Snapshot: s, FilesDir: s, Files: 1}),
			Description(backup.Description{
				Brief: brief, Members: []snapshot.Member{{Name: s, PeerURLs: many}}, Alarms: many, EncryptionKeys: many,
				Masters: covered, Uncovered: uncovered, Objects: map[string]int{s: 1},
			}, now),
			Plan(job.Preview{
				Run: s, State: many, Backup: &brief, Revision: 1, Excluded: many, Uncordon: many, Cordoned: cordoned, Deletes: kept, Command: s,
				Masters:  []job.MasterPlan{{Name: s, Stops: many, KeepsRunning: many, DataDir: s, WALDir: s, KeptIn: s}},
				Steps:    []job.Step{{Name: s, Irreversible: s}},
				Findings: checks.Findings{{Severity: checks.Fault, Node: s, Message: hint, Hint: hint}},
			}, now),
			Outcome("restore", job.Result{Run: s, Outcome: settle.Outcome{Uncordoned: many, Cordoned: cordoned}, Warnings: hints}),
			Status(status.Status{State: many, LockHolder: s, Kept: kept, Hints: hints}, now),
		} {
			checkInert(t, text.String())
			uncoloured := text.render(screen{width: 40})
			checkInert(t, uncoloured)
			if coloured := text.render(screen{width: 40, colour: true}); ourColours.ReplaceAllString(coloured, "") != uncoloured {
				t.Fatalf("colour changed more than the colour: %q", coloured)
			}
		}
	})
}

func TestJSONKeepsForeignTextAndCannotControlTheTerminal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := strings.ToValidUTF8(foreignText.Draw(t, "text"), "?")
		var stdout, stderr strings.Builder
		u := &UI{Stdout: &stdout, Stderr: &stderr, JSON: true}
		u.Result(map[string]string{"name": "an earlier result"}, Paths([]string{"text"}))
		u.Result(map[string]string{"name": s}, Paths([]string{"text"}))
		u.Finish(errors.New(s))
		checkInert(t, stdout.String())
		var got struct {
			Name  string
			Error failure
		}
		if err := json.Unmarshal([]byte(stdout.String()), &got); err != nil || got.Name != s || got.Error.Message != s {
			t.Fatalf("got %s (%v)", stdout.String(), err)
		}
	})
}

func TestALogHasPlainTimestampedLines(t *testing.T) {
	var log strings.Builder
	u := &UI{Stderr: &log}
	u.Begin("Saving", 10).End(nil)
	u.Begin("Checking", 0).End(errors.New("no"))
	u.Warn("one\nerror: two")
	want := strings.ReplaceAll(`^NOW Saving
NOW Saving: done in [\d.]+ s
NOW Checking
NOW Checking: failed after [\d.]+ s
NOW warning: one
 +error: two
$`, "NOW", `\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z`)
	if !regexp.MustCompile(want).MatchString(log.String()) {
		t.Errorf("got:\n%s", log.String())
	}
}

type closedFile struct{}

func (closedFile) Write([]byte) (int, error) { return 0, os.ErrClosed }

func TestAResultThatCannotBePrintedIsAFailure(t *testing.T) {
	for _, asJSON := range []bool{false, true} {
		var stderr strings.Builder
		u := &UI{Stdout: closedFile{}, Stderr: &stderr, JSON: asJSON}
		u.Result(struct{}{}, Paths([]string{"text"}))
		if code := u.Finish(nil); code != outcome.Failed || !strings.Contains(stderr.String(), "could not be printed") {
			t.Errorf("got exit %d and %q", code, stderr.String())
		}
	}
}
