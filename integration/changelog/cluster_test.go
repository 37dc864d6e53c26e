package changelog

import (
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
)

// TestARestoreUnderAFollower goes over SSH to three masters.
func TestARestoreUnderAFollower(t *testing.T) {
	s, ctx := sandbox.New(t, sandbox.Options{}), t.Context()
	o := &operator{t: t, store: t.TempDir(), command: func(args ...string) *exec.Cmd { return must(s.Command(ctx, args...)) }}
	write := func(ranges int, name, value string) (revision int64) {
		must(0, s.Put(ctx, name, value))
		revision = must(s.Nodes[0].Etcd().Get(ctx, "/registry/configmaps/default/"+name)).Kvs[0].ModRevision
		o.await(ranges, revision)
		return revision
	}
	o.follow("--node", "master-0")
	o.await(1, 0)
	write(1, "a", "first")
	write(1, "a", "second")
	must(0, s.API(ctx, http.MethodDelete, "/api/v1/namespaces/default/configmaps/a", nil, nil))
	later := write(1, "b", "later")

	if events := fmt.Sprint(o.json(0, "history", o.store, "cm", "a").Events); events != "[{created []} {changed [data.value]} {deleted []}]" {
		t.Errorf("the events are %s", events)
	}
	out, _ := o.run(0, "history", o.store, "cm", "a")
	match := regexp.MustCompile(`deleted: --revision (\d+)`).FindStringSubmatch(out)
	if match == nil {
		t.Fatalf("got\n%s", out)
	}
	if d := o.json(0, "diff", o.store, "--revision", match[1], "--node", "master-0"); d.Vanish != 1 || d.Return != 1 {
		t.Errorf("%d objects would be deleted, and %d re-created", d.Vanish, d.Return)
	}
	// Killed while it stages, it has to replay the log again.
	restore := o.command("restore", o.store, "--revision", match[1], "--node", "master-0", "--yes")
	started := make(chan struct{})
	s.OnExec(func(e sandbox.Exec) sandbox.Verdict {
		if e.Function() == "receive_file" {
			<-started
			_ = restore.Process.Kill()
			return sandbox.Drop
		}
		return sandbox.Proceed
	})
	must(0, restore.Start())
	if close(started); restore.Wait() == nil {
		t.Fatal("the restore was not killed")
	}
	s.OnExec(nil)
	eventually(t, "the lock to run out", func() bool { return o.command("resume", "--node", "master-0", "--dry-run").Run() == nil })
	if replayed := o.json(0, "resume", "--node", "master-0", "--yes").Source.Replayed; fmt.Sprint(replayed.Revision) != match[1] {
		t.Errorf("resume replayed to %+v, not to revision %s", replayed, match[1])
	}
	for _, node := range s.Nodes {
		if data := must(node.Data(ctx)); data["a"] != "second" || data["b"] != "" {
			t.Errorf("%s has %v", node.Name, data)
		}
	}
	o.await(2, 0)
	write(2, "c", "in the new lineage")
	o.says(0, []string{"get", o.store, "cm", "-o", "name", "--at", "latest"}, "configmap/a configmap/c")
	o.says(0, []string{"get", o.store, "cm", "b", "--revision", fmt.Sprint(later), "-o", "name"}, "configmap/b")
	if gap := o.list().Ranges[1].Gap; !strings.Contains(gap, "restored") {
		t.Errorf("the gap is there because %q", gap)
	}
}
