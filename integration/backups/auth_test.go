package backups

import (
	"testing"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
)

func TestEtcdWithAuthentication(t *testing.T) {
	s, store := sandbox.New(t, sandbox.Options{Masters: 1, EtcdFlags: []string{"--bcrypt-cost=4"}}), t.TempDir()
	n, ctx := s.Nodes[0], t.Context()
	done := func(_ any, err error) { t.Helper(); check(t, err) }
	done(n.Etcd().UserAdd(ctx, "root", "root's word"))
	done(n.Etcd().UserAdd(ctx, "reader", "reader's word"))
	done(n.Etcd().UserGrantRole(ctx, "root", "root"))
	done(n.Etcd().AuthEnable(ctx))
	as := func(user string) []string {
		return append(direct(s, store, n.ClientURL(), "etcd/ca.crt"), "--user", user)
	}

	run(t, s, 1, as("root:wrong")...).logs("authentication failed")
	run(t, s, 1, as("reader:reader's word")...).logs("permission denied")
	run(t, s, 0, as("root:root's word")...)
	run(t, s, 0, "verify", store)
}
