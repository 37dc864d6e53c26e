package ui

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/runs"
)

var (
	update = flag.Bool("update", false, "write the golden files")
	now    = time.Date(2026, 3, 1, 5, 0, 0, 0, time.UTC)
)

func healthyPlan(masters int) job.Preview {
	const location = "backups/20260301T020000Z-k3vq"
	plan := job.Preview{
		Action: "restore", Run: "20260301T050000Z-7hda", RevisionsLost: new(int64(48211)), Revision: 1772341200000000,
		Backup: &backup.Brief{
			Location: location, Time: now.Add(-3 * time.Hour), TimeFrom: "manifest",
			Revision: 9120455, Keys: 18342, Size: 210 << 20, EtcdVersion: "3.6.5", KubernetesVersion: "1.34.3",
		},
		Uncordon: []string{"worker-3"},
		Command:  "etcd-restore restore " + location + " --node master-0",
	}
	for i := range masters {
		name := fmt.Sprint("master-", i)
		plan.Masters = append(plan.Masters, job.MasterPlan{
			Name: name, Address: name, RestartKubelet: true, DataDir: "/var/lib/etcd", KeptIn: "/var/lib/etcd/kept/" + plan.Run,
			Stops:        []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"},
			KeepsRunning: []string{"haproxy", "keepalived"},
		})
	}
	for name := range strings.FieldsSeq("stage stop swap start-etcd agree start-api release-leases start-controllers uncordon verify") {
		plan.Steps = append(plan.Steps, job.Step{Name: name})
	}
	plan.Steps[7].Irreversible = "controllers act on the restored state at once: Jobs may run again, and autoscalers may remove machines"
	return plan
}

func refusedPlan() job.Preview {
	plan := healthyPlan(2)
	plan.Refused, plan.RevisionsLost, plan.Steps, plan.Command = true, nil, nil, ""
	plan.Findings.Fault(checks.AllMasters, "master-2", outcome.Hintf("if it is gone for good, add --without master-2"), "it cannot be reached")
	for _, m := range plan.Masters {
		plan.Findings.Fault(checks.DiskSpace, m.Name, outcome.Hintf("free some disk space"), "/var/lib/etcd has 100 MiB free, and needs 420 MiB")
	}
	plan.Findings.Warn(checks.Certificates, "master-1", "the API server's certificate expires in 3 days")
	return plan
}

func TestPlan(t *testing.T) {
	for path, plan := range map[string]job.Preview{"testdata/plan-healthy.txt": healthyPlan(3), "testdata/plan-refused.txt": refusedPlan()} {
		got := Plan(plan, now).render(screen{width: 80})
		if *update {
			if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if want, err := os.ReadFile(path); err != nil || got != string(want) {
			t.Errorf("%s differs (%v); if that is meant, run with -update:\n%s", path, err, got)
		}
	}
}

func TestAPlanFitsOneScreen(t *testing.T) {
	const rows, columns = 30, 120
	large := healthyPlan(5)
	for i := range 500 {
		large.Uncordon = append(large.Uncordon, fmt.Sprint("worker-", i))
	}
	for _, plan := range []job.Preview{healthyPlan(3), refusedPlan(), large} {
		text, used := Plan(plan, now).render(screen{width: columns}), 0
		for line := range strings.Lines(text) {
			used += (utf8.RuneCountInString(line) + columns - 1) / columns
		}
		if used > rows {
			t.Errorf("it takes %d rows:\n%s", used, text)
		}
	}
}

func TestPlanOfARunThatIsContinued(t *testing.T) {
	replayed := &changelog.Replayed{}
	replayed.Revision = 4711
	for want, plan := range map[string]job.Preview{
		"there is nothing to do":            {Idle: true},
		"only has to be marked as finished": {},
		"revision 4711":                     {Source: &runs.Source{Backup: "base", Replayed: replayed}},
	} {
		if got := Plan(plan, now).render(screen{width: 80}); !strings.Contains(got, want) {
			t.Errorf("want %q in:\n%s", want, got)
		}
	}
}
