//go:build lab

package lab

import (
	"os"
	"testing"
)

const (
	sudoPassword     = "lab password"
	sudoPasswordHash = "$6$labsalt$l02wPHIT3qHMEI2T6zSA98ttAsQ5ySxdLwSCFrPCvcLUeiI0HzMsvtZeowKhdE9FUWRPsivrTrtOQXiDPrx7y0"
)

// awkward makes each master difficult in other ways. Nothing puts them right again.
var awkward = map[string]string{
	// The data directory is a mount point, and sshd allows one session and no forwarding.
	"master-0": `mount --bind /var/lib/etcd /var/lib/etcd; mkdir /var/lib/etcd/lost+found
		printf '%s\n' 'MaxSessions 1' 'AllowTcpForwarding no' >>/etc/ssh/sshd_config; kill -HUP $(pidof sshd)`,
	// There is no zstd, the login prints, and sudo wants a password.
	"master-1": `mount --bind /dev/null /usr/bin/zstd; echo 'echo Welcome; echo Beware >&2' >/home/core/.bashrc
		sed -i "s|^core:[^:]*|core:$1|" /etc/shadow; sed -i 's/NOPASSWD: //' /etc/sudoers; echo 'auth required pam_unix.so' >/etc/pam.d/sudo`,
	// There is no decompressor at all, and etcd does not run as root.
	"master-2": `mount --bind /dev/null /usr/bin/zstd; mount --bind /dev/null /usr/bin/gzip
		chown -R 2379:2379 /var/lib/etcd /etc/kubernetes/pki/etcd
		sed 's/^    image: .*/&\n    securityContext: {runAsUser: 2379, runAsGroup: 2379}/' /etc/kubernetes/manifests/etcd.yaml >/etc/kubernetes/edited
		mv /etc/kubernetes/edited /etc/kubernetes/manifests/etcd.yaml`,
}

// awkwardHosts restores, and rolls the finished restore back, with a client writing until etcd is killed.
func awkwardHosts(t *testing.T, l *lab) {
	d := l.seed(t)
	backup := l.backup(t)
	l.diverge(t, d)
	for master, script := range awkward {
		l.must(t, "node", master, "sh", "-ec", script, "awkward", sudoPasswordHash)
	}
	runsAsUser := func() error {
		_, err := l.try("node", "master-2", "sh", "-c", `grep -q '^Uid:.2379' /proc/$(pidof etcd)/status`)
		return err
	}
	eventually(t, "etcd to run as another user", runsAsUser)
	l.awaitAPI(t, l.masters...)
	l.refused(t, []string{"restore", backup, "--node", "master-0", "--yes"}, "fault sudo master-1")
	withoutCrictl := func(command ...string) {
		crictl := l.path("master-1", "/opt/lab/crictl")
		check(t, os.Rename(crictl, crictl+".away"))
		defer func() { check(t, os.Rename(crictl+".away", crictl)) }()
		l.etcdRestore(t, append(command, "--node", "master-0", "--yes", "--sudo-password-file", writeTemp(t, sudoPassword))...)
	}

	writes := l.startWriter(t, d)
	withoutCrictl("restore", backup)
	acknowledged := writes()
	l.assertDataRestored(t, d)
	check(t, runsAsUser())
	d.revision = l.etcdctl(t, "master-0", "get", "any").Header.Revision

	withoutCrictl("rollback")
	l.assertDataAsBefore(t, d, acknowledged)
	l.assertToldToList(t, d.revision)
	l.assertDeploys(t)
	_, err := os.Stat(l.path("master-0", dataDir, "lost+found"))
	check(t, err)
}
