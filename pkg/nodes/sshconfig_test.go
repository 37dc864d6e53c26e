package nodes

import (
	"os"
	"testing"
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
	openSSH(t, "ssh")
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
}

func TestMatch(t *testing.T) {
	t.Parallel()
	openSSH(t, "ssh")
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
