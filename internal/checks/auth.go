package checks

import (
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/shell"
)

// EtcdUser checks that etcd's own authentication, as the data has it, admits a master's API server.
func (f *Findings) EtcdUser(m *cluster.Master, b Backup) {
	if len(m.EtcdServers) == 0 || !b.AuthEnabled || !b.HasKubernetes {
		return
	}
	if user := m.EtcdServers[0].CertificateUser(); !b.Permits(user, b.Needs.Prefix+"/namespaces/kube-system") {
		f.Fault(Settings, m.Name, outcome.Hintf("give the API server the client certificate for etcd that it had then; the extract command writes out the backup's copy"),
			"the data has etcd's authentication on, and does not let the API server's user %q read and write, so the API would stay down", user)
	}
}

// NeedsRoot refuses to change the member list with a client certificate whose user lacks etcd's root role.
func (f *Findings) NeedsRoot(m *cluster.Master) {
	user := m.Etcd.CertificateUser()
	f.Fault(Member, m.Name, outcome.Hintf("as etcd's root user, grant that role until the member is replaced: %s", outcome.Command("etcdctl user grant-role %s root", shell.Quote(user))),
		"etcd's authentication is on, and the user %q lacks the root role, which it takes to change the member list", user)
}
