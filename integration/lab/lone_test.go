//go:build lab

package lab

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

// TestLoneMaster has the losses that only a cluster of one master cannot get over with replace-member.
func TestLoneMaster(t *testing.T) {
	if !*slowToo {
		t.Skip("make soak runs this")
	}
	startProduction(t, 1).play(t, []scenario{
		{name: "a damaged WAL", run: damagedWAL},
		{name: "a new key for encryption at rest", run: keyRotatedUnderAFollower},
		{name: "no kubelet files and encrypted ConfigMaps", run: rebuiltFromTheDataAlone},
		{name: "expired certificates", run: expiredCertificates},
		{name: "a new address", run: loneMasterMoves},
	})
}

func damagedWAL(t *testing.T, l *lab) {
	names := []string{uniqueName("first"), uniqueName("second")}
	for _, name := range names {
		l.kubectl(t, "create", "configmap", name)
	}
	eventually(t, "the database to have the writes", func() error {
		_, err := l.try("node", "master-0", "grep", "-q", names[1], dataDir+"/member/snap/db")
		return err
	})
	time.Sleep(time.Second) // The commit's last page follows its data.
	l.powerCycle(t, func(master string) {
		files, _ := filepath.Glob(l.path(master, dataDir, "member/wal/*.wal"))
		last := files[len(files)-1]
		check(t, os.WriteFile(last, []byte(strings.Replace(readFile(t, last), names[0], strings.ToUpper(names[0]), 1)), 0o600))
	}, "master-0")
	out := l.follow(t, regexp.MustCompile(`etcd-restore recover-quorum.*`).FindString(l.diagnosed(t, nil, "fault quorum")))
	assertContains(t, out.stderr, "WAL is damaged", "saved up to revision")
	l.awaitAPI(t, l.masters...)
	l.kubectl(t, append([]string{"get", "configmap"}, names...)...)
}

// keyRotatedUnderAFollower then serves the latest point, where only a new base can have the key.
func keyRotatedUnderAFollower(t *testing.T, l *lab) {
	const config = "/etc/kubernetes/enc/encryption.yaml"
	r := l.newRunbookReader(t)
	store := r.dir + "/store"
	follower := l.command(t.Context(), "run", l.product, "follow", "--node", "master-0", "--to", store, "--max-lag", "1s")
	check(t, follower.Start())
	defer func() { _, _ = follower.Process.Signal(os.Interrupt), follower.Wait() }()
	awaitBases := func(want int) {
		eventually(t, "a base backup", func() error {
			if found, _ := filepath.Glob(store + "/*/manifest.json"); len(found) != want {
				return fmt.Errorf("the store has %v", found)
			}
			return nil
		})
	}
	awaitBases(1)
	l.shell(t, "master-0", `sed -i "s|keys: \[|&{name: rotated, secret: \"$(head -c32 /dev/urandom | base64)\"}, |" "$1"; kill -KILL $(pidof kube-apiserver)`, config)
	l.awaitAPI(t, l.masters...)
	d := l.seed(t)
	written := time.Now()
	awaitBases(2)
	t.Logf("the new base was stored %s after the first write with the new key", time.Since(written).Round(time.Second))
	later := l.seed(t)
	l.awaitLog(t, store, 1, "master-0")

	kubectl, stop := r.serve(t, "etcd-restore serve "+store+" --at latest --write-kubeconfig latest", "latest")
	defer stop()
	_, err := kubectl("get", "secret", d.kept, later.kept)
	check(t, err)
}

// rebuiltFromTheDataAlone has a backup from a pod that does not mount /var/lib/kubelet.
func rebuiltFromTheDataAlone(t *testing.T, l *lab) {
	const master = "master-0"
	l.shell(t, master, `sed -i 's/\[secrets\]/[secrets, configmaps]/' /etc/kubernetes/enc/encryption.yaml; kill -KILL $(pidof kube-apiserver)`)
	l.awaitAPI(t, master)
	l.kubectl(t, "annotate", "configmaps", "--all", "-A", "rewritten=yes")
	r := l.newRunbookReader(t)
	r.data = l.seed(t)
	check(t, os.WriteFile(l.path(master, "/var/tmp/etcd-restore"), []byte(readFile(t, l.product)), 0o700))
	l.shell(t, master, `cd /var/tmp; mkdir host; cp -a /etc host; PATH= ./etcd-restore backup --local --host-root /var/tmp/host --to backups`)
	check(t, os.CopyFS(r.dir+"/backups", os.DirFS(l.path(master, "/var/tmp/backups"))))
	l.diverge(t, r.data)
	l.must(t, "renew", master)
	r.moveAPI(t, r.dir+"/backups", master+"="+master, "10.1.10.101:8443", master)
	for _, name := range []string{"kubelet-config", "kube-proxy"} {
		if stored := l.etcdctl(t, master, "get", "/registry/configmaps/kube-system/"+name).Kvs[0].Value; !bytes.HasPrefix(stored, []byte("k8s:enc:")) {
			t.Errorf("%s is not encrypted at rest", name)
		}
	}
}

func expiredCertificates(t *testing.T, l *lab) {
	const master = "master-0"
	d := l.seed(t)
	expiry := time.Now().Add(20 * time.Second)
	expire := func() {
		for file, ca := range map[string]string{
			pki + "apiserver.crt": "ca", pki + "etcd/server.crt": "etcd/ca", pki + "etcd/peer.crt": "etcd/ca", pki + "front-proxy-client.crt": "front-proxy-ca",
			l.shell(t, master, "readlink -f /var/lib/kubelet/pki/kubelet-client-current.pem"): "ca",
		} {
			l.resign(t, master, ca, file, func(c *x509.Certificate) { c.NotAfter = expiry })
		}
	}
	assertRenewed := func() {
		t.Helper()
		ended := time.Now()
		l.assertDataRestored(t, d)
		l.awaitLeases(t, ended, "kube-node-lease", master, worker)
		l.shell(t, master, `for file in $1/*.crt $1/etcd/*.crt /var/lib/kubelet/pki/kubelet-client-current.pem; do openssl x509 -checkend 86400 -in $file; done`, pki)
	}
	expire()
	backup := l.backup(t)
	l.diverge(t, d)
	time.Sleep(time.Until(expiry))
	l.follow(t, regexp.MustCompile(`etcd-restore restore .*--renew-certificates`).FindString(l.exits(t, 3, "restore", backup, "--node", master, "--yes")))
	assertRenewed()

	l.must(t, "renew", master)
	l.etcdRestore(t, "restore", backup, "--node", master, "--fresh-hosts", "--yes")
	assertRenewed()
	l.assertKubeletRotates(t, master)
}

// loneMasterMoves gives the master another address twice: it comes back from its own data, and then from a backup of the first address.
func loneMasterMoves(t *testing.T, l *lab) {
	const master = "master-0"
	first := addresses[master]
	defer func() { addresses[master] = first }()
	move := func(to string) {
		// As after a reboot, etcd and the pod network's agent start again.
		l.shell(t, master, `ip addr flush dev eth0; ip addr add "$1/24" dev eth0; ip route add default dev eth0; crictl stop -t 0 $(crictl ps -q --name '^(etcd|network)$')`, to)
		for _, file := range []string{"operator/hosts", "operator/.ssh/known_hosts"} {
			text := regexp.MustCompile(regexp.QuoteMeta(addresses[master])+`\b`).ReplaceAllString(readFile(t, l.path(file)), to)
			check(t, os.WriteFile(l.path(file), []byte(text), 0o600))
		}
		addresses[master] = to
	}
	d := l.seed(t)
	backup := l.backup(t)
	l.diverge(t, d)

	move("10.1.10.70")
	l.follow(t, regexp.MustCompile(`etcd-restore recover-quorum.*`).FindString(l.diagnosed(t, nil, "fault address-changed "+master)))
	l.awaitAPI(t, master)
	l.kubectl(t, "get", "configmap", d.lost)
	l.assertMastersWork(t)

	move("10.1.10.71")
	l.etcdRestore(t, "restore", backup, "--node", master, "--yes")
	l.assertDataRestored(t, d)
	l.assertMastersWork(t)
}

// TestRestoreAcrossAnUpgrade upgrades with kubeadm, from Kubernetes 1.33 with etcd 3.5 to 1.34 with etcd 3.6.
func TestRestoreAcrossAnUpgrade(t *testing.T) {
	if !*slowToo {
		t.Skip("make soak runs this")
	}
	const master = "master-0"
	l := startProduction(t, 1, "LAB_KUBERNETES=1.33")
	d := l.seed(t)
	restore := []string{"restore", l.backup(t), "--node", master, "--yes"}
	l.diverge(t, d)
	install := func(version string) {
		for _, node := range []string{master, worker} {
			l.must(t, "install", node, version)
		}
	}
	restartKubelets := func(version string) {
		l.onEach(t, []string{master, worker}, "systemctl restart kubelet")
		eventually(t, "the kubelets' new version", func() error {
			out, err := l.tryKubectl("get", "nodes", "-o=jsonpath={.items[*].status.nodeInfo.kubeletVersion}")
			if strings.Count(out, version) != 2 {
				return fmt.Errorf("they have %q: %w", out, err)
			}
			return nil
		})
	}
	assertRuns := func(kubernetes, etcd string) {
		t.Helper()
		l.awaitAPI(t, master)
		assertContains(t, l.kubectl(t, "get", "--raw", "/version"), `"v`+kubernetes)
		assertContains(t, l.shell(t, master, `/proc/$(pidof etcd)/exe --version`), "etcd Version: "+etcd)
	}
	install("1.34")
	// The lab pins the image of etcd, where kubeadm would choose the version's own.
	l.shell(t, master, `export KUBECONFIG=/etc/kubernetes/admin.conf; tag=$(ctr -n k8s.io images ls -q | sed -n 's/.*etcd:\(3\.6\)/\1/p')
		kubectl -n kube-system get configmap kubeadm-config -o yaml | sed "s/imageTag: 3\.5.*/imageTag: $tag/" | kubectl replace -f -
		kubeadm upgrade apply "$(kubeadm version -o short)" --yes --force --ignore-preflight-errors=all --skip-phases=addon/coredns`)
	restartKubelets("1.34")
	assertRuns("1.34", "3.6")
	upgraded := readFile(t, l.path(master, manifestDir, "kube-apiserver.yaml"))

	assertContains(t, l.exits(t, 3, restore...), "first install the package kubelet in version 1.33", "on master-0", "the kubelets on worker-0")
	install("1.33")
	restartKubelets("1.33")
	l.shell(t, master, `ctr -n k8s.io images rm $(ctr -n k8s.io images ls | awk '/kube-scheduler:v1.33/ {print $3}' | xargs -I@ sh -c "ctr -n k8s.io images ls | awk '/@/ {print \$1}'")`)
	assertContains(t, l.exits(t, 3, restore...), "crictl pull lab.invalid/kube-scheduler:v1.33")
	l.must(t, "install", master, "1.33")
	if readFile(t, l.path(master, manifestDir, "kube-apiserver.yaml")) != upgraded {
		t.Error("a refused restore has changed a manifest")
	}

	l.etcdRestore(t, restore...)
	assertRuns("1.33", "3.5")
	l.assertDataRestored(t, d)
	l.assertClusterWorks(t)

	l.etcdRestore(t, "rollback", "--node", master, "--yes")
	assertRuns("1.34", "3.6")
	l.assertDataAsBefore(t, d, nil)
	l.assertClusterWorks(t)
}
