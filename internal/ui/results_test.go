package ui

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/datadir"
	"github.com/etcd-restore/etcd-restore/internal/doctor"
	"github.com/etcd-restore/etcd-restore/internal/drill"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/status"
)

type result struct {
	name string
	text Text
}

// TestResults holds the words for each state. The integration tests read states from the JSON, and rely on this.
func TestResults(t *testing.T) {
	var got strings.Builder
	for _, results := range [][]result{backupResults(), storeResults(), runResults()} {
		for _, r := range results {
			fmt.Fprintf(&got, "== %s\n%s\n", r.name, r.text)
		}
	}
	const path = "testdata/results.txt"
	if *update {
		if err := os.WriteFile(path, []byte(got.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if want, err := os.ReadFile(path); err != nil || got.String() != string(want) {
		t.Errorf("%s differs (%v); if that is meant, run with -update:\n%s", path, err, &got)
	}
}

func backupResults() []result {
	valid := backup.Brief{Location: "backups/a", Time: now.Add(-time.Hour), Revision: 7, Keys: 3, Size: 4096, HasChecksum: true}
	raw, sealed, doubtful := valid, valid, valid
	raw.HasChecksum, raw.TimeFrom = false, "leases"
	sealed.DigestsOnly = true
	doubtful.Suspect, doubtful.OtherEtcd = []string{"a reason"}, kube.OtherEtcd{"events", "pods"}
	return []result{
		{"a valid backup", Verified(valid, now)},
		{"a member's own database", Verified(raw, now)},
		{"an encrypted backup", Verified(sealed, now)},
		{"a suspect and incomplete backup", Verified(doubtful, now)},
		{"a backup with no files", Description(backup.Description{Brief: valid, Uncovered: []backup.Uncovered{{Name: "master-0", Reason: "a reason"}}}, now)},
		{"a drill", Drill(valid, &drill.Result{Passed: true, Keys: 3, Checks: []drill.Check{{Name: "etcd", Verdict: drill.Passed, Detail: "etcd served 3 keys"}, {Name: "api-server", Verdict: drill.Skipped, Detail: "there is none"}}}, now)},
		{"the plan of a backup", BackupPlan(&backup.Prepared{Stores: []string{"backups"}, Member: "master-1", Masters: []backup.Covered{{Name: "master-1", Files: 2}}})},
		{"the plan of an extraction", Extraction(backup.Extraction{Backup: valid.Location, Snapshot: "plain/snapshot.db", DryRun: true})},
		{"an extraction with a raised revision", Extraction(backup.Extraction{Backup: valid.Location, Snapshot: "raised/snapshot.db", Revision: 1772373900000000})},
		{"an extraction", Extraction(backup.Extraction{Backup: valid.Location, Snapshot: "plain/snapshot.db"})},
		{"an accepted backup", Accepted(backup.Entry{Location: valid.Location, Accepted: doubtful.Suspect}, false)},
		{"no difference", Comparison(backup.Comparison{Backup: valid, Second: &valid, Diff: &objects.Diff{}}, now)},
	}
}

func storeResults() []result {
	pruning := backup.Pruning{
		Store: "backups", Segments: 4,
		Backups:    []backup.Verdict{{Location: "backups/a", Cluster: "c", Keep: true, Reasons: []string{"a rule"}}, {Location: "backups/b", Cluster: "c"}},
		Unfinished: []backup.Verdict{{Location: "backups/c"}},
	}
	planned := backup.Pruning{Store: "backups", DryRun: true, Backups: pruning.Backups}
	entries := make([]backup.Entry, 5)
	for i := range entries {
		entries[i] = backup.Entry{Location: fmt.Sprint("backups/", i), Manifest: &backup.Manifest{Created: now}}
	}
	entries[0].Suspect = []string{"a reason"}
	entries[1].Recipients = []string{"age1"}
	entries[2].OtherEtcd = kube.OtherEtcd{"events", "pods"}
	entries[3].Archived = "GLACIER"
	entries[4].Kept = &backup.Loss{Reason: "a reason", Until: now, Large: true}
	at := changelog.Point{Time: now, Revision: 7}
	return []result{
		{"a list", Backups(entries, now)},
		{"a store with damage", StoreCheck(backup.StoreCheck{Backups: []backup.Checked{{Location: "a", Result: backup.Damaged}, {Location: "b", Result: backup.Valid}}}, now)},
		{"a prune", Pruning(pruning)},
		{"the plan of a prune", Pruning(planned)},
		{"a backup's drill and prune", Aftermath(backup.Taken{Drill: &drill.Result{Keys: 3}, Pruned: []backup.Pruning{pruning}})},
		{"a valid change log", LogCheck(&changelog.Check{Segments: 2})},
		{"an encrypted change log", LogCheck(&changelog.Check{Segments: 2, Sealed: 2})},
		{"a damaged change log", LogCheck(&changelog.Check{Segments: 2, Faults: []string{"a fault"}})},
		{"an archived change log with a gap", LogCheck(&changelog.Check{Segments: 2, Archived: 1, Ranges: []changelog.Range{{Lineage: "l", From: at, To: at, Gap: "a reason", Archived: 1}}})},
	}
}

func runResults() []result {
	run := status.RunStatus{ID: "1", Kind: runs.KindRestore, State: engine.Unfinished, Created: now, Operator: "root", Source: runs.Source{Backup: "backups/a"}, Step: runs.Stop, KeepsData: true}
	state := []string{"the cluster's state", "the old data's place"}
	stop := []job.Step{{Name: runs.Stop}}
	return []result{
		{"no run", Status(status.Status{}, now)},
		{"an unfinished run", Status(status.Status{
			Current: &run, Runs: []status.RunStatus{run}, State: state, LockHolder: "root (process 7)",
			Masters: []status.MasterStatus{{Name: "master-0", Pods: map[string]string{"etcd": "parked"}}},
		}, now)},
		{"a finished run", Outcome("restore", job.Result{State: state})},
		{"a run that took its revision from the clock", Outcome("restore", job.Result{State: state, Revision: 1772373900000000})},
		{"a run with nothing to do", Outcome("rollback", job.Result{State: state, NothingToDo: true})},
		{"a plan with nothing to do", Plan(job.Preview{Action: "resume", Idle: true}, now)},
		{"the plan of a rollback", Plan(job.Preview{
			Action: "rollback", From: &job.KeptSource{Run: "1", Master: "master-1"}, Steps: stop,
			Objects: &objects.Diff{Counts: objects.Counts{Deleted: 1, Recreated: 2, ChangedBack: 3}},
		}, now)},
		{"the plan of a replacement", Plan(job.Preview{Action: "replace-member", Member: &runs.Replacement{Name: "master-0", Through: []string{"master-1", "master-2"}}, Steps: stop}, now)},
		{"the plan for a blank host", Plan(job.Preview{
			Action: "restore", SetupPlan: job.SetupPlan{FreshHosts: []job.HostPlan{{Name: "master-0", Address: "10.1.10.2", Files: 9}}}, Steps: stop,
			Masters: []job.MasterPlan{{Name: "master-1", Address: "master-1", RestartKubelet: true, OnlyIfStuck: true}},
		}, now)},
		{"the plan of a cleanup", Plan(job.Preview{Action: "cleanup", Steps: []job.Step{{Name: "delete"}}, Deletes: []datadir.Kept{{Node: "master-0", Path: "/kept"}}}, now)},
		{"a healthy cluster", Diagnosis(doctor.Diagnosis{Healthy: true, Masters: []doctor.Master{{Name: "master-0", Reached: true, Etcd: "leader"}}})},
	}
}
