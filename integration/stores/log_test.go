//go:build stores

package stores

import (
	"context"
	"encoding/json"
	"fmt"
	"syscall"
	"testing"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
	"github.com/etcd-restore/etcd-restore/integration/servers"
)

func changeLog(t *testing.T, b servers.Bucket) {
	o, at := newOperator(t, b.Env...), b.URL("followed")
	follower := o.command("follow", "--node", "master-0", "--to", at, "--max-lag", "500ms", "--unencrypted")
	check(t, follower.Start())
	defer func() { _ = follower.Process.Kill() }()
	reach := func(revision int64) {
		check(t, sandbox.Eventually(t.Context(), func(context.Context) error {
			var listing struct {
				Ranges []struct{ To struct{ Revision int64 } }
			}
			out, _ := o.command("list", at, "-o", "json").Output()
			if json.Unmarshal(out, &listing) != nil || len(listing.Ranges) == 0 || listing.Ranges[0].To.Revision < revision {
				return fmt.Errorf("the store has %s", out)
			}
			return nil
		}))
	}
	reach(0)
	name := fmt.Sprint("followed-", follower.Process.Pid)
	check(t, cluster.Put(t.Context(), name, "recorded"))
	reach(must(cluster.Nodes[0].Etcd().Get(t.Context(), "any")).Header.Revision)
	check(t, follower.Process.Signal(syscall.SIGTERM))
	check(t, follower.Wait())

	o.run(0, "get", at, "cm", name, "--at", "latest", "-o", "yaml").says("value: recorded")
	if log := o.json(0, "verify", at).Log; log == nil || log.Segments == 0 || log.Archived > 0 || len(log.Faults) > 0 {
		t.Errorf("the change log is %+v", log)
	}
	o.backup(0, "--to", at, "--unencrypted")
	if b.Link != nil {
		unreadableLog(t, b, "followed")
	}
	o.json(0, "prune", at, "--keep-last", "1").deletes(deletions{backups: 1, of: 2, log: true})
}
