//go:build lab

package lab

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/shell"
)

// TestRebuildAnywhere follows the runbook through one loss after another. Each scenario starts from the cluster that the last one left.
func TestRebuildAnywhere(t *testing.T) {
	if !*slowToo {
		t.Skip("make soak runs this")
	}
	l := startProduction(t, 3)
	for _, spare := range []string{"spare-0", "spare-1", "spare-2", "spare-3"} {
		if _, err := os.Stat(l.path(spare)); err != nil { // A lab that was kept has them.
			l.must(t, "spare", spare)
		}
	}
	r := l.newRunbookReader(t)
	r.data = l.seed(t)
	store, flags := l.backupByCronJob(t)
	r.backup, r.env = store, append(r.env, "ETCD_RESTORE_IDENTITY="+flags[1])
	l.diverge(t, r.data)
	l.play(t, []scenario{
		{name: "rehearse", run: r.rehearses},
		{name: "the first master is reinstalled", run: firstMasterReinstalled},
		{name: "a master is gone", run: r.replacesAMaster},
		{name: "every master is lost", run: r.rebuildsInPlace},
		{name: "other machines", run: r.rebuildsElsewhere},
		{name: "fewer machines at another API address", run: r.rebuildsOnOne},
		{name: "more machines at another virtual IP", run: r.rebuildsOnMore},
	})
}

// renewAll leaves blank hosts, and cuts the power of all first.
func (l *lab) renewAll(t *testing.T, hosts ...string) {
	t.Helper()
	l.must(t, append([]string{"halt"}, hosts...)...)
	for _, host := range hosts {
		l.must(t, "renew", host)
	}
}

func firstMasterReinstalled(t *testing.T, l *lab) {
	l.must(t, "renew", "master-0")
	l.awaitAPI(t, "master-1")
	hint := l.diagnosed(t, []string{"--node", "master-1"}, "fault static-pods master-0: reinstall")
	l.replaced(t, "master-0", func() { l.follow(t, regexp.MustCompile(`etcd-restore replace-member .*`).FindString(hint)) })
	l.assertMastersWork(t)
}

func (r *runbookReader) replacesAMaster(t *testing.T, l *lab) {
	const section = "A master is gone"
	l.must(t, "renew", "master-2")
	l.awaitAPI(t, "master-0")
	l.replaced(t, "master-2", func() { r.types(t, 0, section, `master-2 --node`) })
	l.assertMastersWork(t)

	l.must(t, "halt", "master-2")
	l.awaitAPI(t, "master-0")
	l.masters[2] = "spare-0"
	l.replaced(t, "spare-0", func() { r.types(t, 0, section, `--with `) })
	l.assertMastersWork(t)
}

func (r *runbookReader) rebuildsInPlace(t *testing.T, l *lab) {
	const section = "Every master is lost"
	l.masters = []string{"master-0", "master-1", "master-2"}
	l.renewAll(t, append(l.masters, "spare-0")...)
	assertContains(t, r.types(t, 0, section, ` inspect `), "can rebuild every master")
	r.types(t, 0, section, `--dry-run`)
	r.types(t, 0, section, `--fresh-hosts$`)
	r.assertRebuilt(t)
	r.types(t, 0, section, `doctor --node master`)
	assertContains(t, readFile(t, l.path("master-2", "/var/lib/kubelet/kubeadm-flags.env")), "--node-ip=10.1.10.31")
	l.assertKubeletRotates(t, "master-1")
}

func (r *runbookReader) rebuildsElsewhere(t *testing.T, l *lab) {
	const section = "Every master is lost"
	l.must(t, "halt", "master-0", "master-1")
	assertContains(t, r.types(t, 3, section, `--map`), "master-2", "still answers")
	l.must(t, "halt", "master-2")
	l.masters = []string{"spare-0", "spare-1", "spare-2"}
	r.types(t, 0, section, `--map`)
	r.assertRebuilt(t)
	r.types(t, 0, section, `doctor --node spare`)
}

func (r *runbookReader) rebuildsOnOne(t *testing.T, l *lab) {
	l.must(t, append([]string{"halt"}, l.masters...)...)
	r.moveAPI(t, r.backup, "master-1=spare-3", addresses["spare-3"]+":6443", "spare-3")
}

// rebuildsOnMore has four masters where the backup has three.
func (r *runbookReader) rebuildsOnMore(t *testing.T, l *lab) {
	spares := []string{"spare-0", "spare-1", "spare-2", "spare-3"}
	l.renewAll(t, spares...)
	r.moveAPI(t, r.backup, "master-0=spare-0,master-1=spare-1,master-2=spare-2,spare-3", "10.1.10.101:8443", spares...)
}

// moveAPI restores to another API address, and does what the result says.
func (r *runbookReader) moveAPI(t *testing.T, backup, mapping, address string, masters ...string) {
	l := r.lab
	l.masters = masters
	result := r.runs(t, 0, "etcd-restore restore "+shell.Quote(backup)+" --fresh-hosts --map "+mapping+" --api-address "+address)
	_, command, _ := strings.Cut(regexp.MustCompile(`Run this on each worker \(worker-0\).*`).FindString(result), ": sudo")
	l.must(t, "run", "ssh", worker, "sudo"+command)
	l.kubectl(t, "config", "set-cluster", "kubernetes", "--server=https://"+address)
	r.assertRebuilt(t)
	for _, name := range []string{"kube-system/kube-proxy", "kube-system/kubeadm-config", "kube-public/cluster-info"} {
		namespace, configMap, _ := strings.Cut(name, "/")
		assertContains(t, l.kubectl(t, "-n", namespace, "get", "configmap", configMap, "-o=jsonpath={.data}"), address)
	}
}

func (r *runbookReader) assertRebuilt(t *testing.T) {
	t.Helper()
	ended := time.Now()
	r.lab.assertDataRestored(t, r.data)
	r.lab.kubectl(t, "-n", "etcd-restore", "delete", "cronjobs,jobs", "--all", "--wait=false") // They came back with the backup.
	r.lab.awaitLeases(t, ended, "kube-node-lease", worker)
	t.Logf("the worker reported %s after the command", time.Since(ended).Round(time.Second))
	r.lab.assertMastersWork(t)
}

// assertMastersWork wants exactly the lab's masters, each with its role and its load balancer, and the application on top.
func (l *lab) assertMastersWork(t *testing.T) {
	t.Helper()
	const role = "node-role.kubernetes.io/control-plane"
	l.assertMembers(t)
	nodes := l.nodes(t)
	if names, want := slices.Sorted(maps.Keys(nodes)), slices.Sorted(slices.Values(append([]string{worker}, l.masters...))); !slices.Equal(names, want) {
		t.Errorf("the Nodes are %v, want %v", names, want)
	}
	for _, master := range l.masters {
		if _, labelled := nodes[master].Labels[role]; !labelled || !hasTaint(nodes[master], role) {
			t.Errorf("%s has the labels %v and the spec %+v", master, nodes[master].Labels, nodes[master].Spec)
		}
		if len(l.masters) > 1 {
			l.awaitContainers(t, master, l.networkPods...)
		}
	}
	// The application's client is tied to a master's name.
	l.insist(t, "-n", "sample", "patch", "deployment", "client", `-p={"spec":{"template":{"spec":{"nodeSelector":{"kubernetes.io/hostname":"`+l.masters[0]+`"}}}}}`)
	l.assertClusterWorks(t)
}

// assertKubeletRotates gives a kubelet a certificate that is nearly spent, and wants it to get and use a new one by itself.
func (l *lab) assertKubeletRotates(t *testing.T, master string) {
	t.Helper()
	const current = "/var/lib/kubelet/pki/kubelet-client-current.pem"
	assertContains(t, readFile(t, l.path(master, "/etc/kubernetes/kubelet.conf")), "client-certificate: "+current)
	spent := l.shell(t, master, "readlink -f "+current)
	l.resign(t, master, "ca", spent, func(c *x509.Certificate) {
		c.NotBefore, c.NotAfter = time.Now().Add(-24*time.Hour), time.Now().Add(10*time.Minute)
	})
	l.shell(t, master, "systemctl restart kubelet")
	eventually(t, "the kubelet to renew its certificate", func() error {
		_, err := l.try("node", master, "openssl", "x509", "-checkend", "86400", "-in", current)
		return err
	})
}

// resign signs the certificate at the start of a node's file again, for good.
func (l *lab) resign(t testing.TB, master, authority, file string, alter func(*x509.Certificate)) {
	t.Helper()
	ca, err := tls.LoadX509KeyPair(l.path(master, pki+authority+".crt"), l.path(master, pki+authority+".key"))
	check(t, err)
	block, rest := pem.Decode([]byte(readFile(t, l.path(master, file))))
	certificate, err := x509.ParseCertificate(block.Bytes)
	check(t, err)
	alter(certificate)
	block.Bytes, err = x509.CreateCertificate(rand.Reader, certificate, ca.Leaf, certificate.PublicKey, ca.PrivateKey)
	check(t, err)
	check(t, os.WriteFile(l.path(master, file), append(pem.EncodeToMemory(block), rest...), 0o600))
}

// rebuiltOnASpare is the part of TestRebuildAnywhere that CI has time for.
func rebuiltOnASpare(t *testing.T, l *lab) {
	r := l.newRunbookReader(t)
	r.data = l.seed(t)
	r.backup = l.backup(t)
	l.diverge(t, r.data)
	r.drillsAndServes(t)
	l.must(t, "spare", "spare-0")
	l.must(t, append([]string{"halt"}, l.masters...)...)
	l.masters = []string{"spare-0"}
	r.runs(t, 0, "etcd-restore restore "+r.backup+" --fresh-hosts --map master-0=spare-0")
	r.assertRebuilt(t)
}
