package backups

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
)

// direct is a backup as etcdctl would take it, trusting the CA of that name.
func direct(s *sandbox.Sandbox, store, endpoints, ca string) []string {
	pki := s.Nodes[0].Path("/etc/kubernetes/pki") + "/"
	return []string{
		"backup", "--to", store, "-o", "json", "--endpoints", endpoints,
		"--cacert", pki + ca, "--cert", pki + "etcd/healthcheck-client.crt", "--key", pki + "etcd/healthcheck-client.key",
	}
}

func TestBackupOverSSH(t *testing.T) {
	taken := expect(t, healthy, sharedBackup(), 0)
	store := filepath.Join(healthy.Home, "store")
	listed := decode[struct{ Backups []manifest }](run(t, healthy, 0, "list", store, "-o", "json")).Backups
	if len(listed) != 1 || listed[0].Location+"\n" != taken.Stdout {
		t.Fatalf("backup printed %q, and list shows %+v", taken.Stdout, listed)
	}
	if m := listed[0]; names(m.Masters) != "[master-0 master-1 master-2]" || len(m.Uncovered)+len(m.Suspect) > 0 {
		t.Errorf("got %+v", m)
	}
	checkPrivate(t, store)
}

func TestBackupFromEndpointsHasTheLatestWriteAndNoFiles(t *testing.T) {
	written := must(healthy.Nodes[0].Etcd().Put(t.Context(), "latest", "write")).Header.Revision
	r := run(t, healthy, 0, direct(healthy, t.TempDir(), healthy.Nodes[1].ClientURL(), "etcd/ca.crt")...).logs("no master's files", "--node")
	m := decode[manifest](r)
	if m.Etcd.Member != "master-1" || m.Etcd.Revision < written || len(m.Masters) > 0 || len(m.Uncovered) != 3 {
		t.Errorf("got %+v", m)
	}
	if d := decode[document](run(t, healthy, 0, "inspect", m.Location, "-o", "json")); len(d.Masters) > 0 {
		t.Errorf("inspect shows the files of %v", d.Masters)
	}
}

func TestBackupDryRunWritesNothing(t *testing.T) {
	digests := func() (all []string) {
		for _, node := range healthy.Nodes {
			all = append(all, must(node.Digest()))
		}
		return all
	}
	before, dir := digests(), t.TempDir()
	plan := decode[struct {
		Stores  []string
		Masters []named
	}](run(t, healthy, 0, "backup", "--node", "master-0", "--to", dir+"/store", "--dry-run", "-o", "json"))
	if !slices.Equal(plan.Stores, []string{dir + "/store"}) || names(plan.Masters) != "[master-0 master-1 master-2]" {
		t.Errorf("got %+v", plan)
	}
	checkEmpty(t, dir)
	if after := digests(); !slices.Equal(before, after) {
		t.Errorf("the nodes changed from\n%s\nto\n%s", before, after)
	}
}

func TestAWrongWayToEtcdIsNamed(t *testing.T) {
	store, url := t.TempDir(), healthy.Nodes[0].ClientURL()
	run(t, healthy, 1, direct(healthy, store, url, "ca.crt")...).logs("given CA")
	run(t, healthy, 1, "backup", "--to", store, "--endpoints", strings.Replace(url, "https:", "http:", 1)).logs("https:// address")
	run(t, healthy, 1, "backup", "--to", store, "--endpoints", url, "--cacert", healthy.Nodes[0].Path("/etc/kubernetes/pki/etcd/ca.crt")).
		logs("our client certificate")
	checkEmpty(t, store)
}

// limitedProxy passes on the first bytes of each answer, and then hangs up or freezes.
func limitedProxy(t *testing.T, url string, limit int64, hangUp bool) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	relay := func(client net.Conn) {
		defer func() { _ = client.Close() }()
		server, err := net.Dial("tcp", strings.TrimPrefix(url, "https://"))
		if err != nil {
			return
		}
		defer func() { _ = server.Close() }()
		go func() {
			if _, _ = io.CopyN(client, server, limit); hangUp {
				_ = client.Close()
			}
		}()
		_, _ = io.Copy(server, client)
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(client)
		}
	}()
	return "https://" + listener.Addr().String()
}

func TestAStreamThatStopsLeavesNoBackup(t *testing.T) {
	const limit = 64 << 10
	must(healthy.Nodes[0].Etcd().Put(t.Context(), "large", strings.Repeat("x", 2*limit)))
	store, url := t.TempDir(), healthy.Nodes[0].ClientURL()
	frozen := direct(healthy, store, limitedProxy(t, url, limit, false), "etcd/ca.crt")
	run(t, healthy, 1, append(frozen, "--stall-timeout", "1s")...).logs("stalled", "for 1s")
	run(t, healthy, 1, direct(healthy, store, limitedProxy(t, url, limit, true), "etcd/ca.crt")...).logs("snapshot from master-0")
	checkEmpty(t, store)
}

// stopEtcd returns once the member is gone, and the witness has or lacks a quorum.
func stopEtcd(t *testing.T, stopped, witness *sandbox.Node, wantQuorum bool) {
	stopped.StopKubelet()
	stopped.Kill(sandbox.Etcd)
	check(t, sandbox.Eventually(t.Context(), func(ctx context.Context) error {
		if _, running := stopped.Running()[sandbox.Etcd]; running {
			return errors.New("etcd still runs")
		}
		if wantQuorum {
			_, err := witness.Etcd().Get(ctx, "any")
			return err
		}
		status, err := witness.Etcd().Status(ctx, witness.ClientURL())
		if err == nil && status.Leader != 0 {
			return errors.New("there is still a leader")
		}
		return err
	}))
}

// Each stage harms the cluster further.
func TestBackupsOfAFailingCluster(t *testing.T) {
	s, store := sandbox.New(t, sandbox.Options{}), t.TempDir()
	backup := func(t *testing.T, store, node string) result {
		t.Helper()
		return run(t, s, 0, "backup", "--to", store, "--node", node, "-o", "json")
	}
	var good manifest

	stopEtcd(t, s.Nodes[0], s.Nodes[1], true)
	t.Run("the first master's etcd is down", func(t *testing.T) {
		m := decode[manifest](backup(t, store, "master-0").logs("warning: master-0"))
		if m.Etcd.Member == "master-0" || len(m.Suspect) > 0 || len(m.Masters) != 3 {
			t.Errorf("got %+v", m)
		}
	})
	t.Run("and its data is gone", func(t *testing.T) {
		member := s.Nodes[0].MemberDir()
		check(t, os.Rename(member, member+".away"))
		defer func() { check(t, os.Rename(member+".away", member)) }()
		if m := decode[manifest](backup(t, store, "master-0")); len(m.Masters) != 3 {
			t.Errorf("got %+v", m)
		}
	})
	t.Run("the first endpoint is down", func(t *testing.T) {
		down := s.Nodes[0].ClientURL()
		run(t, s, 1, direct(s, store, down, "etcd/ca.crt")...).logs("connection refused")
		if m := decode[manifest](run(t, s, 0, direct(s, store, down+","+s.Nodes[2].ClientURL(), "etcd/ca.crt")...)); m.Etcd.Member != "master-2" {
			t.Errorf("got %+v", m)
		}
	})

	s.Nodes[0].StopSSH()
	t.Run("a master is unreachable", func(t *testing.T) {
		good = decode[manifest](backup(t, store, "master-1").logs("files of master-0"))
		if names(good.Masters) != "[master-1 master-2]" || names(good.Uncovered) != "[master-0]" || len(good.Suspect) > 0 {
			t.Errorf("got %+v", good)
		}
		if d := decode[document](run(t, s, 0, "inspect", good.Location, "-o", "json")); names(d.Uncovered) != "[master-0]" {
			t.Errorf("inspect lacks the files of %v", d.Uncovered)
		}
	})
	t.Run("a store with two clusters", func(t *testing.T) {
		mixed, ours := copyOfBackup(t)
		check(t, os.CopyFS(filepath.Join(mixed, "theirs"), os.DirFS(good.Location)))
		run(t, s, 3, "verify", mixed).logs("more than one cluster", "--cluster ID")
		run(t, s, 0, "list", mixed).prints(ours, "theirs")
	})

	stopEtcd(t, s.Nodes[1], s.Nodes[2], false)
	t.Run("there is no quorum", func(t *testing.T) {
		m := decode[manifest](backup(t, store, "master-2").logs("suspect", "without quorum"))
		newest := decode[listed](run(t, s, 0, "list", store, "-o", "json")).Backups[0]
		if newest.Location != m.Location || len(newest.Suspect) != 1 || !strings.Contains(newest.Suspect[0], "quorum") {
			t.Errorf("list shows %+v", newest)
		}
		if d := decode[document](wantValid(t, s, m.Location, m.Location)); !slices.Equal(d.Suspect, newest.Suspect) {
			t.Errorf("verify has the doubts %q", d.Suspect)
		}
		wantValid(t, s, good.Location, store).logs("1 newer suspect")
		alone := t.TempDir()
		check(t, os.Rename(m.Location, filepath.Join(alone, "suspect")))
		run(t, s, 3, "verify", alone).logs("none is chosen")
	})
}
