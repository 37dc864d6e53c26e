package nodes

import (
	"os"
	"os/user"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/shell"
)

func TestAliasAndOverrides(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.known()
	o.KeyFile = ""
	o.configure(s.entry("master"), "User no-such-user", "IdentityFile "+o.key)
	o.refused("master", `the user "no-such-user"`)
	equal(t, o.reaches(localUser()+"@master", s).Address(), localUser()+"@master")
	o.User = localUser()
	o.reaches("master", s)
}

func TestInclude(t *testing.T) {
	program(t, "ssh")
	o := newOperator(t)
	s := o.known()
	home := t.TempDir()
	t.Setenv("HOME", home)
	write(t, home+"/.ssh/work clusters/a.conf", s.entry("localhost"))
	write(t, home+"/.ssh/conf.d/a.conf", s.entry("localhost"))
	for _, pattern := range []string{home + "/.ssh/conf.d/*", `"` + home + `/.ssh/work clusters/*.conf"`} {
		o.configure("Include " + pattern)
		got, err := o.dialer().resolve(t.Context(), "localhost", nil)
		must(t, err)
		equal(t, got.hostPort(), s.address())
	}

	// Every default file is under $HOME.
	write(t, home+"/.ssh/config", "Include conf.d/*.conf\n")
	must(t, os.Rename(o.key, home+"/.ssh/id_ed25519"))
	must(t, os.Rename(o.knownHosts, home+"/.ssh/known_hosts"))
	o.ConfigFile, o.KeyFile, o.KnownHosts = "", "", ""
	got, err := o.dialer().resolve(t.Context(), "localhost", nil)
	must(t, err)
	equal(t, got.hostPort(), s.address())
	equal(t, got.knownHosts[0], home+"/.ssh/known_hosts")
	o.reaches("localhost", s)

	write(t, home+"/.ssh/config", s.entry("localhost"))
	t.Setenv("TMPDIR", home+"/missing")
	if d := o.dialer(); d.config.systemUnread == nil {
		o.reaches("localhost", s)
	} else {
		o.refused("localhost", "TMPDIR")
	}
}

func TestMatch(t *testing.T) {
	t.Parallel()
	program(t, "ssh")
	o := newOperator(t)
	for criteria, port := range map[string]string{
		"exec true":                    "2201",
		"exec false":                   "2202",
		"host 127.0.0.1":               "2201", // This sees the HostName, and not the alias.
		"host master":                  "2202",
		"host other,127.0.0.*":         "2201",
		"originalhost master":          "2201",
		"user core":                    "2201",
		"host * user somebody-else":    "2202",
		"originalhost master !user me": "2201",
	} {
		o.configure("Host master", "HostName 127.0.0.1", "Match "+criteria, "Port 2201", "Host *", "Port 2202")
		got, err := o.dialer().resolve(t.Context(), "core@master", nil)
		must(t, err)
		if got.port != port {
			t.Errorf("Match %s gave port %s, want %s", criteria, got.port, port)
		}
	}
	s := o.known()
	o.configure("Match originalhost localhost exec true", "HostName "+s.host, "Port "+s.port)
	o.reaches("localhost", s)
}

func TestWithoutTheSSHProgram(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	dir := t.TempDir()
	write(t, dir+"/hosts", "Host master\n HostName 127.0.0.1\n Port 2201\n")
	write(t, dir+"/config", "Include "+dir+"/hosts\n")
	d, err := NewDialer(Options{ConfigFile: dir + "/config"})
	must(t, err)
	got, err := d.resolve(t.Context(), "master", nil)
	must(t, err)
	equal(t, got.hostPort(), "127.0.0.1:2201")

	write(t, dir+"/config", "Match host master user core\n Port 2201\n")
	_, err = NewDialer(Options{ConfigFile: dir + "/config"})
	wantError(t, err, "install ssh")
	_, err = NewDialer(Options{ConfigFile: dir + "/missing"})
	wantIs(t, err, os.ErrNotExist)
}

// RHEL's system file includes one that starts with Match final all.
func TestSystemConfigurationWithMatchFinal(t *testing.T) {
	needMountNamespace(t)
	o := newOperator(t)
	s, bastion := o.known(), o.known()
	dir := t.TempDir()
	write(t, dir+"/ssh_config", "Include "+dir+"/50-redhat.conf\nHost localhost\n Port "+s.port+"\n")
	write(t, dir+"/50-redhat.conf", "Match final all\n GSSAPIAuthentication yes\n IdentityFile "+o.key+"\nMatch final host localhost\n ProxyJump "+bastion.address()+"\n")
	o.record("[localhost]:"+s.port, s.hostKey)
	account, err := user.Current()
	must(t, err)
	// This ssh sees the test's file as the system's, and none of the account's own.
	write(t, dir+"/bin/ssh", "#!/bin/sh\nexec "+shell.Quote("unshare", "--mount", "sh", "-ec",
		`mount --bind "$0" /etc/ssh/ssh_config; [ ! -d "$1" ] || mount -t tmpfs tmpfs "$1"; shift; exec "$@"`, dir+"/ssh_config", account.HomeDir+"/.ssh", program(t, "ssh"))+` "$@"`)
	t.Setenv("PATH", dir+"/bin:"+os.Getenv("PATH"))
	o.ConfigFile, o.KeyFile = "", ""
	write(t, dir+"/.ssh/config", "Host unrelated\n Port 1")
	for i, home := range []string{account.HomeDir, dir} {
		t.Setenv("HOME", home)
		o.reaches("localhost", s)
		equal(t, bastion.logins.Load(), int32(i+1))
	}
	write(t, dir+"/.ssh/config", "\nNoSuchKeyword yes")
	o.refused("localhost", dir+"/.ssh/config: line 2")
}

func TestWrittenDefaultsAreNotInherited(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	like := &target{user: "core", port: "2201", jump: &target{}}
	o.configure("Host 127.0.0.2", "User "+localUser(), "Port 22", "ProxyJump none")
	got, err := o.dialer().resolve(t.Context(), "127.0.0.2", like)
	must(t, err)
	equal(t, got.route(), ","+localUser()+"@127.0.0.2:22")
	got, err = o.dialer().resolve(t.Context(), "127.0.0.3", like)
	must(t, err)
	equal(t, got.route(), like.jump.route()+",core@127.0.0.3:2201")
}
