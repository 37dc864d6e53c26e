//go:build lab

package lab

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestSystemdAllUnits(t *testing.T) {
	if !*slowToo {
		t.Skip("make soak runs this")
	}
	l := start(t, allUnits, 3)
	l.awaitHealthy(t)
	d := l.seed(t)
	backup := l.backup(t)
	assertContains(t, l.must(t, "run", "tar", "--zstd", "-tf", backup+"/files.tar.zst"), "/kube-scheduler.service", "/var/lib/kubernetes/encryption.yaml", "/var/lib/kubernetes/ca.key")
	l.diverge(t, d)
	out := l.etcdRestore(t, "restore", backup, "--node", "master-0", "--yes")
	if strings.Contains(out.stderr, "warning") {
		t.Error("a healthy cluster's restore has a warning")
	}
	l.assertDataRestored(t, d)
	l.etcdRestore(t, "rollback", "--node", "master-2", "--yes")
	l.assertDataAsBefore(t, d, nil)
	l.ruinUnits(t, dataDir, "master-1")
	l.etcdRestore(t, "replace-member", "controller1", "--node", "master-0", "--yes")
	l.ruinUnits(t, dataDir, "master-0", "master-2")
	l.etcdRestore(t, "recover-quorum", "--node", "master-0", "--yes")
	l.assertDataAsBefore(t, d, nil)
	l.awaitHealthy(t)
}

const debianData = "/var/lib/etcd/default"

// plain is an etcd with no Kubernetes.
type plain struct {
	*lab
	// login has the flags for etcd's own authentication.
	login []string
}

func startDebian(t *testing.T, members int) *plain {
	l := start(t, debian, 1, fmt.Sprint("LAB_ETCD_HOSTS=", members))
	l.masters = []string{"etcd-0", "etcd-1", "etcd-2"}[:members]
	return &plain{lab: l}
}

func (p *plain) ctl(t *testing.T, host string, args ...string) etcdReply {
	t.Helper()
	return p.etcdctl(t, host, slices.Concat(p.login, args)...)
}

func (p *plain) run(t *testing.T, args ...string) output {
	t.Helper()
	return p.etcdRestore(t, slices.Concat(args, []string{"--node", "etcd-0"}, p.login)...)
}

// want checks every member's keys, and that none is at a revision which was served before.
func (p *plain) want(t *testing.T, keys string, above int64) (revision int64) {
	t.Helper()
	for _, host := range p.masters {
		var got []string
		reply := p.ctl(t, host, "get", "--prefix", "/app/")
		for _, kv := range reply.Kvs {
			got = append(got, fmt.Sprintf("%s=%s", kv.Key, kv.Value))
		}
		if revision = reply.Header.Revision; strings.Join(got, " ") != keys || revision <= above {
			t.Errorf("%s has %v at revision %d; want %s above %d", host, got, revision, keys, above)
		}
		if foreign := p.shell(t, host, `find "$1" ! -user etcd; ls /etc/systemd/system/etcd.service.d 2>/dev/null | grep etcd-restore || :`, debianData); foreign != "" {
			t.Errorf("%s is left with files of ours: %s", host, foreign)
		}
	}
	return revision
}

const early, late = "/app/a=early", "/app/a=late /app/b=late"

// diverged takes a backup of early, and leaves the cluster with late.
func (p *plain) diverged(t *testing.T) (backup string, revision int64) {
	t.Helper()
	p.ctl(t, "etcd-0", "del", "--prefix", "/app/")
	p.ctl(t, "etcd-0", "put", "/app/a", "early")
	backup = p.run(t, "backup", "--to", t.TempDir()).stdout
	p.ctl(t, "etcd-0", "put", "/app/a", "late")
	return backup, p.ctl(t, "etcd-0", "put", "/app/b", "late").Header.Revision
}

func TestSystemdDebian(t *testing.T) {
	p := startDebian(t, 3)
	with := func(run func(*testing.T, *plain)) func(*testing.T, *lab) {
		return func(t *testing.T, _ *lab) { run(t, p) }
	}
	p.play(t, []scenario{
		{name: "restore and roll back", run: with(debianRestore)},
		{name: "settings as systemd reads them", run: with(debianSettings)},
		{name: "a configuration file and a password", run: with(debianConfigAndPassword), slow: true},
	})
}

func debianRestore(t *testing.T, p *plain) {
	p.diagnosed(t, []string{"--node", "etcd-1"}, "fault data-dir")
	p.ctl(t, "etcd-0", "put", "first", "write")
	p.awaitHealthy(t, "--node", "etcd-1")
	// systemd would stop this client together with etcd, as it would Patroni's database.
	p.shell(t, "etcd-0", `printf '[Unit]\nRequires=etcd.service\nAfter=etcd.service\n[Service]\nExecStart=/bin/sleep infinity\n' >/etc/systemd/system/client.service; systemctl start client`)
	client := p.unitProcesses(t, "client", "etcd-0")
	backup, revision := p.diverged(t)
	assertContains(t, p.run(t, "diff", backup, "--prefix", "/app/").stdout, "/app/a", "/app/b")

	p.killDuring(t, "swap", "restore", backup, "--node", "etcd-0", "--yes")
	p.assertStaysStopped(t, "etcd-2")
	p.resume(t, "resume", "--node", "etcd-1")
	revision = p.want(t, early, revision)
	p.run(t, "rollback", "--yes")
	revision = p.want(t, late, revision)

	p.ctl(t, "etcd-0", "del", "/app/a")
	p.run(t, "put-back", backup, "--prefix", "/app/", "--yes")
	revision = p.want(t, early+" /app/b=late", revision)
	p.ruinUnits(t, debianData, "etcd-1", "etcd-2")
	p.follow(t, p.diagnosed(t, []string{"--node", "etcd-0"}, "fault quorum"))
	p.want(t, early+" /app/b=late", revision)
	if now := p.unitProcesses(t, "client", "etcd-0"); !slices.Equal(now, client) {
		t.Errorf("the client had the process %v, and now has %v", client, now)
	}
	p.shell(t, "etcd-0", "systemctl stop client")
}

// A dry run compares our reading of the files with what systemd has given the process.
func debianSettings(t *testing.T, p *plain) {
	backup, _ := p.diverged(t)
	restore := []string{"restore", backup, "--node", "etcd-0", "--dry-run"}
	const dropIn = "/etc/systemd/system/etcd.service.d/odd.conf"
	install := func(text string) {
		p.shell(t, "etcd-1", `mkdir -p "${1%/*}"; printf %s "$2" >"$1"; systemctl daemon-reload`, dropIn, text)
	}
	p.shell(t, "etcd-1", `printf 'export ETCD_NAME=wrong\r\n# A=\n  WHERE = "/var/li\\\nb" \r\nFLAGS=--data-dir  '"'/var/lib/etcd/default'"' \\\n -name=etcd-1\n' >/etc/odd.env`)
	install("[Service]\r\nEnvironmentFile=/etc/odd.env\nUnsetEnvironment=ETCD_DATA_DIR ETCD_NAME\nExecStart=\nExecStart=/bin/sh -c 'exec \"$$0\" \"$$@\"' /usr/bin/%p $FLAGS \\\n# a comment\n" +
		" --wal-dir=${WHERE}/\"etcd\"/default/member\\x2fwal\n")
	p.shell(t, "etcd-1", "systemctl restart etcd")
	p.etcdRestore(t, restore...)

	install("[Service]\nEnvironment=ETCD_DATA_DIR=/var/lib/elsewhere\n")
	p.refused(t, restore, `fault units etcd-1: runs with --data-dir="/var/lib/etcd/default", and its files now say "/var/lib/elsewhere"`)
	p.shell(t, "etcd-1", `rm "$1"; systemctl daemon-reload; systemctl restart etcd`, dropIn)

	p.shell(t, "etcd-2", `printf '[Unit]\nBindsTo=etcd.service\nAfter=etcd.service\n[Service]\nExecStart=/bin/sleep infinity\n' >/etc/systemd/system/bound.service; systemctl start bound`)
	p.refused(t, restore, "fault units etcd-2: bound.service has BindsTo=")
	p.shell(t, "etcd-2", "systemctl stop bound")
}

// With a configuration file, etcd ignores the variables that the package's unit sets.
func debianConfigAndPassword(t *testing.T, p *plain) {
	p.shell(t, "etcd-2", `. /etc/default/etcd; umask 022
		printf '%s\n' 'name: etcd-2' "data-dir: $1" "initial-cluster: $ETCD_INITIAL_CLUSTER" "listen-peer-urls: $ETCD_LISTEN_PEER_URLS" "listen-client-urls: $ETCD_LISTEN_CLIENT_URLS" \
			"initial-advertise-peer-urls: $ETCD_INITIAL_ADVERTISE_PEER_URLS" "advertise-client-urls: $ETCD_ADVERTISE_CLIENT_URLS" >/etc/etcd.yaml
		printf '%s\n' 'DAEMON_ARGS="--config-file /etc/etcd.yaml"' ETCD_DATA_DIR=/ignored >/etc/default/etcd; systemctl restart etcd`, debianData)
	unchecked, _ := p.diverged(t)
	p.shell(t, "etcd-2", `sed -i 's#^data-dir: .*#&-new#' /etc/etcd.yaml`)
	p.refused(t, []string{"restore", unchecked, "--node", "etcd-0", "--yes"}, "fault units etcd-2: runs on the data in "+debianData+",")
	p.shell(t, "etcd-2", `sed -i 's#-new$##' /etc/etcd.yaml`)
	for _, command := range []string{"user add root:secret", "user grant-role root root", "auth enable"} {
		_, err := p.tryEtcdctl("etcd-0", strings.Fields(command)...)
		check(t, err)
	}
	p.login = []string{"--user", "root:secret"}
	backup, revision := p.diverged(t)
	restore := []string{"restore", backup, "--node", "etcd-0", "--yes"}
	p.refused(t, restore, "fault login etcd-0", "fault data-login")
	p.refused(t, append(restore, "--user", "root:wrong"), "fault login etcd-0", "fault data-login")
	p.refused(t, []string{"recover-quorum", "--node", "etcd-0", "--yes"}, "fault login etcd-0")
	if out := p.run(t, "restore", backup, "--yes"); strings.Contains(out.stderr+out.stdout+p.shell(t, "etcd-0", "cat /var/lib/etcd-restore/runs/*"), "secret") {
		t.Error("the password was printed or stored")
	}
	revision = p.want(t, early, revision)
	p.ruinUnits(t, debianData, "etcd-2")
	p.run(t, "replace-member", "etcd-2", "--yes")
	p.want(t, early, revision-1)
}

// The package's own settings name no address at all, and its etcd starts empty as soon as the data is gone.
func TestSystemdDebianAsInstalled(t *testing.T) {
	p := startDebian(t, 1)
	curl := func(request, body string) string {
		return p.shell(t, "etcd-0", `curl -fsS "localhost:2379/v3/kv/$1" -d "$2"`, request, body)
	}
	curl("put", `{"key": "YQ==", "value": "a2VwdA=="}`)
	backup := p.run(t, "backup", "--to", t.TempDir()).stdout
	p.shell(t, "etcd-0", `systemctl stop etcd; rm -r /var/lib/etcd`)
	p.run(t, "restore", backup, "--yes")
	assertContains(t, curl("range", `{"key": "YQ=="}`), "a2VwdA==")
}
