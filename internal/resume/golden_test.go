package resume

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/platform/kubeadm"
	"github.com/etcd-restore/etcd-restore/internal/platform/openshift"
	"github.com/etcd-restore/etcd-restore/internal/repair"
	"github.com/etcd-restore/etcd-restore/internal/restore"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

var update = flag.Bool("update", false, "write the golden files")

// TestGoldenPlans holds the plans that finish and that undo each journal fixture.
func TestGoldenPlans(t *testing.T) {
	fixtures, _ := filepath.Glob("../runs/testdata/journal-*.json")
	if len(fixtures) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, fixture := range fixtures {
		text, _ := os.ReadFile(fixture)
		parsed, _ := engine.ParseRun(text)
		journals, err := runs.Read([]engine.Run{parsed})
		if err != nil {
			t.Fatal(err)
		}
		var on platform.Platform = kubeadm.Platform{}
		if strings.Contains(fixture, "openshift") {
			on = openshift.Platform{}
		}
		forward, back := preview(t, "resume", &journals[0], on, (*job.Job).Forward), preview(t, "rollback", &journals[0], on, (*job.Job).Undo)
		got, _ := json.MarshalIndent(map[string]any{"finish": forward.Preview, "undo": back.Preview, "result": forward.Result}, "", "  ")
		golden := "testdata/" + strings.Replace(filepath.Base(fixture), "journal-", "plan-", 1)
		if *update {
			_ = os.WriteFile(golden, append(got, '\n'), 0o644)
		}
		if want, _ := os.ReadFile(golden); string(want) != string(got)+"\n" {
			t.Errorf("%s no longer holds; the plans are now:\n%s", golden, got)
		}
	}
}

func preview(t *testing.T, action string, run *runs.Journal, on platform.Platform, queue func(*job.Job, job.Execution)) *job.Job {
	j, err := job.Plan(action, job.Options{}, nil, func(j *job.Job) error {
		connections := map[string]*nodes.Node{}
		for _, m := range run.Spec.Masters {
			connections[m.Name] = &nodes.Node{}
			j.Facts.Masters = append(j.Facts.Masters, &cluster.Master{Name: m.Name, Address: m.Name, Layout: cluster.Layout{APIURL: "https://" + m.Name}})
		}
		j.Lock = engine.NewLock(connections)
		extension, err := on.Open(run)
		if run.Kind == runs.KindReplace {
			queue(j, repair.Replacement(j, run, 0, extension))
		} else {
			queue(j, restore.Execution(j, restore.RunOptions{}, run, extension, nil))
		}
		j.Describe(run, extension)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return j
}
