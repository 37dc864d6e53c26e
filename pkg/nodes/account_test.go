package nodes

import (
	"os"
	"os/exec"
	"testing"
)

// The test account's password, and its hash for /etc/shadow.
const (
	accountPassword = "open sesame"
	accountHash     = "$6$testonly$/qb2qSDF9JxnoDhCRNcWLevRD3fVVXIUqh1D2Bzro05vW4fMAGFJNmEY52753YuEcxJjWAk2GA.Iw5yvJX7Tx1"
)

func needMountNamespace(t *testing.T) {
	t.Helper()
	if out, err := exec.Command("unshare", "--mount", "true").CombinedOutput(); err != nil && os.Getenv("CI") != "" {
		t.Fatalf("CI must be able to make a mount namespace: %v: %s", err, out)
	} else if err != nil {
		t.Skip("a mount namespace needs Linux and root")
	}
}

const withOwnAccounts = `set -e
for file in passwd shadow sudoers pam.d nsswitch.conf; do mount --bind "$0/etc/$file" "/etc/$file"; done
mount --bind "$0/home" /mnt
mount -t tmpfs tmpfs /var/log
exec "$@"`

// withAccount starts a known server that has the user "core", with a real login shell, password, PAM and sudo. They exist only
// in sshd's own mount namespace.
func (o *operator) withAccount(loginShell string, settings ...string) *server {
	t := o.t
	t.Helper()
	needMountNamespace(t)
	program(t, "sudo")
	s := o.known(append(settings, "ForceCommand none", "AuthorizedKeysFile /mnt/authorized_keys", "SetEnv HOME=/mnt", "UsePAM yes")...)
	const pam = "auth required pam_unix.so nodelay\naccount required pam_permit.so\nsession required pam_permit.so\n"
	for file, text := range map[string]string{
		"etc/passwd":           "root:x:0:0::/mnt:/bin/sh\nsshd:x:100:65534::/run/sshd:/bin/false\ncore:x:4242:4242::/mnt:" + program(t, loginShell) + "\n",
		"etc/shadow":           "root:*:::::::\ncore:" + accountHash + ":::::::\n",
		"etc/sudoers":          "Defaults !fqdn, !syslog\ncore ALL=(ALL) NOPASSWD: ALL\n",
		"etc/pam.d/other":      pam,
		"etc/nsswitch.conf":    "passwd: files\nshadow: files\ngroup: files\nhosts: files\n",
		"home/authorized_keys": read(t, o.key+".pub"),
	} {
		write(t, s.dir+"/"+file, text)
		must(t, os.Chmod(s.dir+"/"+file, 0o644))
	}
	must(t, os.Chown(s.dir+"/home", 4242, 4242))
	s.wrapper.Store(&[]string{"unshare", "--mount", "sh", "-c", withOwnAccounts, s.dir})
	return s
}

// asCore logs in as the test account, and checks that commands run as root.
func (o *operator) asCore(s *server) *Node {
	o.t.Helper()
	node, err := o.try("core@" + s.address())
	must(o.t, err)
	equal(o.t, run(o.t, node, `id -u; echo "$SUDO_USER"`), "0\ncore\n")
	return node
}
