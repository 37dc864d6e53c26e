//go:build lab

package lab

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/integration/servers"
)

const (
	packageHost  = "master-0"
	packageStore = "/var/lib/etcd-backups"
	packageUnits = "etcd-backup.timer etcd-backup.service etcd-follow.service"
)

// TestInstall uses the files of a real release, as docs/install.md says.
func TestInstall(t *testing.T) {
	if !*slowToo {
		t.Skip("make soak runs this")
	}
	dist := t.TempDir()
	release := exec.Command("../../scripts/release", "v1.0.0", "linux/"+runtime.GOARCH)
	release.Env = append(os.Environ(), "DIST="+dist, "IMAGE=localhost/etcd-restore:v1.0.0")
	if out, err := release.CombinedOutput(); err != nil {
		t.Fatalf("scripts/release: %v\n%s", err, out)
	}
	l := startLab(t, kubeadm, 1, "3.6")
	check(t, os.CopyFS(l.path(packageHost, "/root/dist"), os.DirFS(dist)))
	// A node's /usr is read-only, and it has no package database. This machine's describes that /usr.
	check(t, os.MkdirAll(l.path(packageHost, "/var/lib/dpkg/info"), 0o755))
	for _, file := range []string{"/var/lib/dpkg/status", "/var/lib/dpkg/info/format"} {
		check(t, os.WriteFile(l.path(packageHost, file), []byte(readFile(t, file)), 0o644))
	}
	l.shell(t, packageHost, `mkdir -p /var/lib/dpkg/updates /var/usr/upper /var/usr/work
mount -t overlay -o lowerdir=/usr,upperdir=/var/usr/upper,workdir=/var/usr/work usr /usr
mount --bind /opt/lab /usr/local/bin`)

	const deb, rpm = "/root/dist/*.deb", "/root/dist/*.rpm"
	l.play(t, []scenario{
		{name: "deb over SSH", run: func(t *testing.T, l *lab) {
			l.servePackage(t, installer{"dpkg -i " + deb, "dpkg -i " + deb, "dpkg --purge etcd-restore"}, overSSH)
		}},
		{name: "deb on a master", run: func(t *testing.T, l *lab) {
			l.servePackage(t, installer{"dpkg -i " + deb, "dpkg -i " + deb, "dpkg --remove etcd-restore"}, onAMaster)
		}},
		{name: "rpm on a master", run: func(t *testing.T, l *lab) {
			if _, err := exec.LookPath("rpm"); err != nil {
				t.Skip("this machine has no rpm")
			}
			// rpm does not know what dpkg has installed.
			l.servePackage(t, installer{"rpm -i --nodeps " + rpm, "rpm -U --replacepkgs --nodeps " + rpm, "rpm -e etcd-restore"}, onAMaster)
		}},
		{name: "chart", run: installTheChart},
	})
}

// installer has a package manager's commands.
type installer struct{ install, upgrade, remove string }

// use is what an operator does between installing the package and enabling its units.
type use struct{ user, setUp string }

var (
	// The host is its own master here, but the service's user can reach etcd's keys only through sshd and sudo.
	overSSH = use{"etcd-restore", `sed -i 's/^#node: .*/node: core@master-0/' /etc/etcd-restore/config.yaml
runuser -u etcd-restore -- ssh-keygen -q -t ed25519 -N '' -f ~etcd-restore/.ssh/id_ed25519
cat ~etcd-restore/.ssh/id_ed25519.pub >>~core/.ssh/authorized_keys
echo "master-0 $(cat /etc/ssh/ssh_host_ed25519_key.pub)" >~etcd-restore/.ssh/known_hosts`}
	onAMaster = use{"root", `sed -i 's/^#local:/local:/' /etc/etcd-restore/config.yaml
install -D -m 644 -t /etc/systemd/system/etcd-backup.service.d /usr/share/etcd-restore/local.conf
install -D -m 644 -t /etc/systemd/system/etcd-follow.service.d /usr/share/etcd-restore/local.conf`}
)

func (l *lab) servePackage(t *testing.T, packages installer, how use) {
	store := l.path(packageHost, packageStore)
	shell := func(script string) string { t.Helper(); return l.shell(t, packageHost, script) }
	want := func(script, want string) {
		t.Helper()
		if got := strings.Join(strings.Fields(shell(script)), " "); got != want {
			t.Errorf("%s gives %q, want %q", script, got, want)
		}
	}
	defer func() {
		if t.Failed() {
			t.Log(shell("journalctl --no-pager -n 60 -u etcd-backup -u etcd-follow"))
		}
	}()
	shell("rm -rf " + packageStore + " /etc/etcd-restore /etc/systemd/system/etcd-*.d")

	shell(packages.install)
	want("systemctl show --value -p ActiveState "+packageUnits, "inactive inactive inactive")
	want("systemctl show --value -p UnitFileState "+packageUnits, "disabled static disabled")
	want("stat -c '%U %a' /etc/etcd-restore/environment ~etcd-restore/.ssh", "root 600 etcd-restore 700")
	assertContains(t, shell("etcd-restore --version; zcat /usr/share/man/man1/etcd-restore-follow.1.gz; cat /usr/share/bash-completion/completions/etcd-restore /usr/share/etcd-restore/sbom.cdx.json"),
		"v1.0.0", "ETCD\\-RESTORE\\-FOLLOW", "complete ", "pkg:golang/go.etcd.io/etcd/server/v3@")

	// Only the timer's schedule is changed, and nothing else starts the service.
	backedUp := l.seed(t)
	shell(how.setUp + `
mkdir /etc/systemd/system/etcd-backup.timer.d
printf '%s\n' '[Timer]' OnCalendar= 'OnCalendar=*:*:0/5' AccuracySec=1s >/etc/systemd/system/etcd-backup.timer.d/soon.conf
systemctl daemon-reload
systemctl enable --now etcd-backup.timer`)
	l.awaitSecret(t, backedUp, store)
	want("stat -c '%U %a' "+packageStore, how.user+" 700")
	shell("rm -r /etc/systemd/system/etcd-backup.timer.d; systemctl daemon-reload; systemctl stop etcd-backup.timer etcd-backup.service")

	shell("systemctl enable --now etcd-follow.service")
	l.awaitLog(t, store, 1, packageHost)
	shell("systemctl kill --signal=KILL etcd-follow.service")
	logged := l.seed(t)
	l.awaitSecret(t, logged, store, "--at", "latest")

	const follower = "systemctl show --value -p InvocationID etcd-follow.service"
	settings, old := shell("cat /etc/etcd-restore/config.yaml"), shell(follower)
	shell(packages.upgrade)
	if shell("cat /etc/etcd-restore/config.yaml") != settings || shell(follower) == old {
		t.Error("an upgrade must keep the settings, and restart the follower")
	}
	want("systemctl show --value -p UnitFileState "+packageUnits, "enabled static enabled")
	l.awaitSecret(t, l.seed(t), store, "--at", "latest")
	want("systemctl stop etcd-follow.service; systemctl show --value -p Result etcd-follow.service", "success")

	shell("systemctl start etcd-follow.service etcd-backup.timer; " + packages.remove)
	want("systemctl show --value -p ActiveState etcd-follow.service etcd-backup.timer", "inactive inactive")
	want("find /etc/systemd/system /usr/bin -name 'etcd-*' ! -type d", "")
	l.awaitSecret(t, backedUp, store)
	l.awaitSecret(t, logged, store, "--at", "latest")
}

// awaitSecret waits until a store has the seeded Secret, with its value.
func (l *lab) awaitSecret(t *testing.T, d *data, store string, flags ...string) {
	t.Helper()
	eventually(t, d.kept+" to be in "+store, func() error {
		out, err := l.try(slices.Concat([]string{"run", l.product, "get", store, "secret", d.kept, "-o", "yaml", "--show-secrets"}, flags)...)
		if err == nil && !strings.Contains(out.stdout, base64.StdEncoding.EncodeToString([]byte(d.kept))) {
			err = errors.New(out.stdout)
		}
		return err
	})
}

func installTheChart(t *testing.T, l *lab) {
	const store = "s3://backups/chart?use_path_style=true&endpoint=http://" + bucketAddress + ":8333"
	program := servers.Tool(t, "helm")
	chart, err := filepath.Abs("../../deploy/helm/etcd-restore")
	check(t, err)
	helm := func(args ...string) {
		l.must(t, slices.Concat([]string{"run", program, "--kubeconfig", l.path("master-0", "etc/kubernetes/admin.conf"), "-n", "etcd-restore"}, args)...)
	}
	defer func() {
		out, _ := l.try("run", "sh", "-c", `kubectl -n etcd-restore get pods; cat "$0"/*/var/log/pods/etcd-restore_*/*/*.log`, l.dir)
		t.Logf("the chart's pods:\n%s", out.stdout)
	}()
	l.startS3(t)
	l.shell(t, packageHost, "ctr -n k8s.io images import /root/dist/*-image.tar")
	l.kubectl(t, "create", "namespace", "etcd-restore")
	l.kubectl(t, "label", "namespace", "etcd-restore", "pod-security.kubernetes.io/enforce=privileged")
	l.kubectl(t, "-n", "etcd-restore", "create", "secret", "generic", "bucket",
		"--from-literal=AWS_ACCESS_KEY_ID="+servers.AccessKey, "--from-literal=AWS_SECRET_ACCESS_KEY="+servers.SecretKey)
	values := writeTemp(t, fmt.Sprintf(`image: localhost/etcd-restore:v1.0.0
existingSecret: bucket
settings: {ETCD_RESTORE_TO: %q, ETCD_RESTORE_UNENCRYPTED: true, ETCD_RESTORE_KEEP_LAST: 24, AWS_EC2_METADATA_DISABLED: true}`, store))

	backedUp := l.seed(t)
	helm("install", "etcd-restore", chart, "-f", values)
	l.kubectl(t, "-n", "etcd-restore", "create", "job", "first", "--from", "cronjob/etcd-backup")
	l.awaitField(t, "etcd-restore", "job/first", "{.status.succeeded}", "1")
	l.awaitSecret(t, backedUp, store)

	helm("upgrade", "etcd-restore", chart, "-f", values, "--set", "follow.enabled=true,backup.suspend=true")
	l.awaitField(t, "etcd-restore", "deployment/etcd-follow", "{.status.readyReplicas}", "1")
	l.awaitSecret(t, l.seed(t), store, "--at", "latest")

	helm("uninstall", "etcd-restore")
	if left := l.kubectl(t, "-n", "etcd-restore", "get", "cronjobs,deployments", "-o", "name"); left != "" {
		t.Errorf("Helm left %s", left)
	}
	l.awaitSecret(t, backedUp, store)
}
