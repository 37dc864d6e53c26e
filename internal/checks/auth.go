package checks

import (
	"cmp"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/launch"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// EtcdUser checks that etcd's own authentication, as the data has it, admits a master's API server.
func (f *Findings) EtcdUser(m *cluster.Master, b Backup) {
	if len(m.EtcdServers) == 0 || !b.AuthEnabled || !b.HasKubernetes {
		return
	}
	if user := m.EtcdServers[0].CertificateUser(); !b.Permits(user, b.Needs.Prefix.Key(kube.SystemNamespace)) {
		f.Fault(Settings, m.Name, outcome.Hintf("give the API server the client certificate for etcd that it had then; the extract command writes out the backup's copy"),
			"the data has etcd's authentication on, and does not let the API server's user %q read and write, so the API would stay down", user)
	}
}

// NeedsRoot refuses to change the member list with a client certificate whose user lacks etcd's root role.
func (f *Findings) NeedsRoot(m *cluster.Master) {
	user := cmp.Or(m.Etcd.User, m.Etcd.CertificateUser())
	f.Fault(Member, m.Name, outcome.Hintf("as etcd's root user, grant that role until the member is replaced: %s", outcome.Command("etcdctl user grant-role %s root", shell.Quote(user))),
		"etcd's authentication is on, and the user %q lacks the root role, which it takes to change the member list", user)
}

// Logins reports the members that run, and that etcd's own authentication keeps us from asking.
func (f *Findings) Logins(facts *cluster.Facts) {
	for _, m := range facts.EtcdHosts() {
		if etcd.NeedsLogin(m.StatusErr) {
			f.Fault(Login, m.Name, loginHint(m), "%v", m.StatusErr)
		}
	}
}

func loginHint(m *cluster.Master) outcome.Hint {
	if m.Etcd.User == "" {
		return outcome.Hintf("add --user with a user that has etcd's root role, and put the password in ETCDCTL_PASSWORD")
	}
	return outcome.Hintf("check the user and the password; if they are right for the data to be restored, and have changed since, this check can be waived")
}

// Users is what a snapshot says of etcd's own users.
type Users interface {
	HasRoot(user string) bool
	HasPassword(user, password string) bool
}

// DataLogin is for data that has etcd's authentication on. With Kubernetes, a certificate's user is checked against the API server's needs instead.
func (f *Findings) DataLogin(facts *cluster.Facts, data Users, needsRoot bool) {
	hint := outcome.Hintf("add --user with a user that has the root role in that data, and put its password of that time in ETCDCTL_PASSWORD")
	for _, m := range facts.EtcdHosts() {
		user := m.Etcd.User
		if user == "" && launch.IsOn(m.Flags(staticpods.Etcd)["client-cert-auth"]) {
			user = m.Etcd.CertificateUser()
		}
		switch {
		case m.LayoutErr != nil || m.Etcd.User == "" && !needsRoot:
		case user == "":
			f.Fault(DataLogin, "", hint, "the data has etcd's authentication on, so the run could not check the members without a login")
			return
		case m.Etcd.User != "" && !data.HasPassword(user, m.Etcd.Password):
			f.Fault(DataLogin, "", hint, "the data has no user %q with that password", user)
			return
		case !data.HasRoot(user):
			f.Fault(DataLogin, "", hint, "the data does not give the user %q etcd's root role", user)
			return
		default:
			if m.Etcd.User != "" {
				return // Every member gets the same login, and checking a password is slow on purpose.
			}
		}
	}
}
