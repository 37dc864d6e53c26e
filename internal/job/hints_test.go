package job

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/runs"
)

func TestWithoutIsOfferedOnlyWhereItCanHelp(t *testing.T) {
	const goOn, anew = "resume --without ", "restore /backup --pause-before controllers --without "
	for _, c := range []struct {
		members, apiHosts int
		failed, want      string
	}{
		{3, 0, "master-1", goOn + "master-1"},
		{5, 0, "master-1 master-4", goOn + "master-1,master-4"},
		{3, 2, "api-0", goOn + "api-0"},
		{3, 0, "master-1 master-2", anew + "master-1,master-2"},
		{2, 2, "master-1", anew + "master-1"},
		{1, 0, "master-0", ""},
		{3, 1, "api-0", ""},
		{3, 0, "", ""},
	} {
		open := runs.Journal{Run: engine.Run{Kind: runs.KindRestore}, Spec: runs.Spec{Source: runs.Source{Backup: "/backup"}, Choices: []string{"--pause-before", "controllers"}}}
		for i := range c.members {
			open.Spec.Masters = append(open.Spec.Masters, runs.Master{Name: fmt.Sprint("master-", i)})
		}
		for i := range c.apiHosts {
			open.Spec.Masters = append(open.Spec.Masters, runs.Master{Name: fmt.Sprint("api-", i), APIURL: "https://127.0.0.1:6443"})
		}
		err := errors.New("the run failed")
		for name := range strings.FieldsSeq(c.failed) {
			err = errors.Join(err, fmt.Errorf("a step: %w", engine.OnNode(name, errors.New("read-only file system"))))
		}
		hints := outcome.Join((&Job{Facts: &cluster.Facts{}}).PartWay(&open, err).Hints...).String()
		if !strings.Contains(hints, c.want) || c.want == "" && strings.Contains(hints, "--without") {
			t.Errorf("%+v gives:\n%s", c, hints)
		}
	}
}

func TestHintsNameOnlyMachinesThatAreNotNamedYet(t *testing.T) {
	j := Job{}
	j.Access.Local, j.Access.Addresses = true, []string{"core@master-1"}
	for _, address := range []string{"local", "core@master-1", "master-2"} {
		j.NameInHints(address)
	}
	if want := "--node core@master-2"; j.Typed.AccessFlags != want {
		t.Errorf("got %q, want %q", j.Typed.AccessFlags, want)
	}
}

func TestAHintCanStartFromThisMachine(t *testing.T) {
	j := Job{Facts: &cluster.Facts{Named: []string{"master-0", "master-1"}, Masters: []*cluster.Master{{Name: "master-0", Address: "local"}, {Name: "master-1"}}}}
	j.Access.Local, j.Typed.NodeFlags = true, "--local --node master-1"
	got := j.startingElsewhere(outcome.Hint{Command: "etcd-restore resume --local --node master-1"}, []string{"master-1"}).Command
	if want := "etcd-restore resume --local"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
