//go:build lab

package lab

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

type finding struct{ Check, Severity, Node, Message, Hint string }

type findings []finding

// doctor returns the findings, and checks that the exit code goes with them.
func (l *lab) doctor(t testing.TB, flags ...string) findings {
	t.Helper()
	if len(flags) == 0 {
		flags = []string{"--node", "master-0"}
	}
	began := time.Now()
	out, err := l.try(append([]string{"run", l.product, "doctor", "-o", "json"}, flags...)...)
	var d struct{ Findings findings }
	check(t, json.Unmarshal([]byte(out.stdout), &d))
	t.Logf("doctor took %s and found:%s", time.Since(began).Round(100*time.Millisecond), d.Findings)
	if faults := slices.ContainsFunc(d.Findings, func(f finding) bool { return f.Severity == "fault" }); faults && exitCode(err) != 3 || !faults && err != nil {
		t.Errorf("the exit code does not go with the findings: %v", err)
	}
	return d.Findings
}

func (all findings) String() string {
	var text strings.Builder
	for _, f := range all {
		fmt.Fprintf(&text, "\n%s %s %s: %s\n    -> %s", f.Severity, f.Check, f.Node, f.Message, f.Hint)
	}
	return text.String()
}

// find takes "SEVERITY CHECK NODE: PART OF THE MESSAGE".
func (all findings) find(want string) (finding, error) {
	head, part, _ := strings.Cut(want, ": ")
	for _, f := range all {
		if strings.TrimSpace(f.Severity+" "+f.Check+" "+f.Node) == head && strings.Contains(f.Message, part) {
			return f, nil
		}
	}
	return finding{}, fmt.Errorf("there is no finding %q", want)
}

// refused runs a command that checks must refuse, and wants these findings, given as for find. It returns all of them.
func (l *lab) refused(t testing.TB, args []string, wanted ...string) findings {
	t.Helper()
	out, err := l.try(slices.Concat([]string{"run", l.product}, args, []string{"-o", "json"})...)
	if exitCode(err) != 3 {
		t.Fatalf("want exit code 3: %v", err)
	}
	var d struct{ Findings findings }
	check(t, json.Unmarshal([]byte(out.stdout), &d))
	for _, want := range wanted {
		if _, err := d.Findings.find(want); err != nil {
			t.Errorf("%s: %v among:%s", args[0], err, d.Findings)
		}
	}
	return d.Findings
}

// has reports whether a check has a finding on any node, with a part in its message.
func (all findings) has(check, part string) bool {
	return slices.ContainsFunc(all, func(f finding) bool { return f.Check == check && strings.Contains(f.Message, part) })
}

// diagnosed waits until doctor finds all of these at once, since a fault takes a while to show. It returns the first one's hint.
func (l *lab) diagnosed(t testing.TB, flags []string, wanted ...string) (hint string) {
	t.Helper()
	eventually(t, "a diagnosis", func() error {
		found := l.doctor(t, flags...)
		for _, want := range slices.Backward(wanted) {
			f, err := found.find(want)
			if hint = f.Hint; err != nil {
				return err
			}
		}
		return nil
	})
	return hint
}

// awaitHealthy allows only for the lab's lack of a Service proxy, and for pods that a test has restarted.
func (l *lab) awaitHealthy(t testing.TB, flags ...string) {
	t.Helper()
	eventually(t, "a clean bill of health", func() error {
		for _, f := range l.doctor(t, flags...) {
			if f.Severity == "fault" || !strings.Contains(f.Message, "no master runs a Service proxy") && !strings.Contains(f.Message, "only just started") {
				return fmt.Errorf("%+v", f)
			}
		}
		return nil
	})
}

// follow runs the command that a hint ends with.
func (l *lab) follow(t testing.TB, hint string) output {
	t.Helper()
	i := strings.LastIndex(hint, "etcd-restore ")
	if i < 0 {
		t.Fatalf("%q names no command", hint)
	}
	return l.etcdRestore(t, append(strings.Fields(hint[i:])[1:], "--yes")...)
}

func (l *lab) shell(t testing.TB, master, script string, args ...string) string {
	t.Helper()
	return l.must(t, append([]string{"node", master, "sh", "-ec", script, "sh"}, args...)...)
}

// change gives a node's file another text until the test ends.
func (l *lab) change(t testing.TB, master, file, text string) {
	t.Helper()
	path := l.path(master, file)
	put := func(text string) {
		draft := filepath.Join(filepath.Dir(path), ".draft") // The kubelet ignores a name that starts with a dot.
		check(t, os.WriteFile(draft, []byte(text), 0o644))
		check(t, os.Rename(draft, path))
	}
	before := readFile(t, path)
	put(text)
	t.Cleanup(func() { put(before) })
}

func (l *lab) edit(t testing.TB, master, file, old, text string) {
	t.Helper()
	before := readFile(t, l.path(master, file))
	if !strings.Contains(before, old) {
		t.Fatalf("%s has no %q", file, old)
	}
	l.change(t, master, file, strings.ReplaceAll(before, old, text))
}

func (l *lab) moveAway(t testing.TB, master, file string) {
	t.Helper()
	away := l.path(master, "/var/tmp", strings.ReplaceAll(file, "/", "_"))
	check(t, os.Rename(l.path(master, file), away))
	t.Cleanup(func() { check(t, os.Rename(away, l.path(master, file))) })
}

// freeze holds a node's program still until the test ends.
func (l *lab) freeze(t testing.TB, master, program string) {
	t.Helper()
	l.shell(t, master, `kill -STOP $(pidof "$1")`, program)
	t.Cleanup(func() { _, _ = l.try("node", master, "sh", "-c", "kill -CONT $(pidof "+program+")") })
}

const pki = "/etc/kubernetes/pki/"

func (l *lab) reissue(t testing.TB, master, name string, alter func(*x509.Certificate)) {
	t.Helper()
	ca, err := tls.LoadX509KeyPair(l.path(master, pki+"etcd/ca.crt"), l.path(master, pki+"etcd/ca.key"))
	check(t, err)
	block, _ := pem.Decode([]byte(readFile(t, l.path(master, pki+name))))
	cert, err := x509.ParseCertificate(block.Bytes)
	check(t, err)
	alter(cert)
	block.Bytes, err = x509.CreateCertificate(rand.Reader, cert, ca.Leaf, cert.PublicKey, ca.PrivateKey)
	check(t, err)
	l.change(t, master, pki+name, string(pem.EncodeToMemory(block)))
}

// TestDoctor brings about each fault that leaves the members as they are. The repairs' tests have the rest.
func TestDoctor(t *testing.T) {
	if !*slowToo {
		t.Skip("make soak runs this")
	}
	l := startLab(t, kubeadm, 3, "3.6")
	var scenarios []scenario
	for _, s := range []scenario{
		{name: "endpoints", run: badEndpoints},
		{name: "certificates", run: badCertificates},
		{name: "dns", run: badNames},
		{name: "the API server's way to etcd", run: apiServerCutOff},
		{name: "service network", run: noProxyOnOneHost},
		{name: "static pods", run: badStaticPods},
		{name: "kubelet", run: silentKubelet},
		{name: "quota and disk", run: outOfRoom},
		{name: "a master that does not answer", run: unreachableMaster},
	} {
		scenarios = append(scenarios, scenario{name: "healthy", run: func(t *testing.T, l *lab) { l.awaitHealthy(t) }}, s)
	}
	l.play(t, append(scenarios, scenarios[0]))
}

func badEndpoints(t *testing.T, l *lab) {
	flags := l.etcdFlags("master-0")
	flags[1] = "https://10.1.10.2:2399,https://10.1.10.3:2399,https://10.1.10.31:2399,https://10.1.10.2:6443"
	l.diagnosed(t, flags, "fault endpoint https://10.1.10.2:2399: connection refused", "fault endpoint https://10.1.10.3:2399: connection refused",
		"fault endpoint https://10.1.10.31:2399: connection refused", "fault endpoint https://10.1.10.2:6443: unknown authority")
}

func badCertificates(t *testing.T, l *lab) {
	l.moveAway(t, "master-0", pki+"etcd/peer.crt")
	l.reissue(t, "master-1", "etcd/peer.crt", func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) })
	l.reissue(t, "master-1", "etcd/server.crt", func(c *x509.Certificate) { c.NotAfter = time.Now().AddDate(0, 0, 9) })
	l.reissue(t, "master-2", "etcd/peer.crt", func(c *x509.Certificate) { c.IPAddresses = []net.IP{net.ParseIP("10.1.10.3")} })
	l.diagnosed(t, nil, "fault certificates master-0: peer.crt is missing", "fault certificates master-1: peer.crt expired",
		"warning certificates master-1: server.crt expires on", "fault certificates master-2: does not name the node's address, 10.1.10.31")
}

// badNames holds the kubelets still, so that etcd outlives the edits of its manifests.
func badNames(t *testing.T, l *lab) {
	l.freeze(t, "master-1", "kubelet")
	l.freeze(t, "master-2", "kubelet")
	id := l.memberID(t, "master-2")
	l.etcdctl(t, "master-0", "member", "update", id, "--peer-urls=https://master-2:2380")
	t.Cleanup(func() { l.etcdctl(t, "master-0", "member", "update", id, "--peer-urls=https://10.1.10.31:2380") })
	l.edit(t, "master-2", manifestDir+"/etcd.yaml", "advertise-peer-urls=https://10.1.10.31", "advertise-peer-urls=https://master-2")
	if _, err := l.doctor(t).find("fault dns master-0"); err == nil {
		t.Error("names that resolve are faulted")
	}
	l.edit(t, "master-0", "/etc/hosts", " master-2", " other")
	l.edit(t, "master-1", "/etc/hosts", "10.1.10.31 master-2", "10.1.10.3 master-2")
	l.edit(t, "master-1", manifestDir+"/etcd.yaml", "- --name=", "- --discovery-srv=lab.invalid\n    - --name=")
	l.diagnosed(t, nil, "fault dns master-0: master-2 does not resolve", "fault dns master-1: master-2 resolves to 10.1.10.3 on this master",
		"fault dns master-1: _etcd-server-ssl._tcp.lab.invalid do not resolve")

	const record = "--srv-host=_etcd-server-ssl._tcp.lab.invalid,"
	l.shell(t, "master-1", `dnsmasq --user=root --group=root --no-resolv --pid-file=/run/dnsmasq.pid "$@" >/dev/null 2>&1 </dev/null`, record+"master-0,2380", record+"master-1,2380", record+"gone.lab.invalid,2380")
	t.Cleanup(func() { l.shell(t, "master-1", `kill $(cat /run/dnsmasq.pid)`) })
	l.diagnosed(t, nil, "fault dns master-1: gone.lab.invalid does not resolve", "fault dns master-1: points to master-2")
}

func apiServerCutOff(t *testing.T, l *lab) {
	t.Run("a firewall", func(t *testing.T) {
		const rule = " OUTPUT -d 127.0.0.1 -p tcp --dport 2379 -j REJECT --reject-with tcp-reset"
		l.shell(t, "master-1", "iptables -A"+rule)
		t.Cleanup(func() { l.shell(t, "master-1", "iptables -D"+rule) })
		eventually(t, "the API server's own complaint", func() error {
			if _, err := l.tryKubectl(server("master-1"), "get", "--raw=/readyz"); err == nil || !strings.Contains(err.Error(), "etcd failed: reason withheld") {
				return fmt.Errorf("it says: %w", err)
			}
			return nil
		})
		l.diagnosed(t, nil, "fault apiserver-etcd master-1: https://127.0.0.1:2379: cannot connect: connection refused")
	})
	for _, suffix := range []string{".crt", ".key"} {
		l.change(t, "master-2", pki+"apiserver-etcd-client"+suffix, readFile(t, l.path("master-2", pki+"apiserver-kubelet-client"+suffix)))
	}
	l.diagnosed(t, nil, "fault apiserver-etcd master-2: does not accept our client certificate")
}

// The flags keep kube-proxy from changing settings that the whole machine shares.
const runProxy = `setsid -f kube-proxy --kubeconfig /etc/kubernetes/admin.conf --proxy-mode iptables --oom-score-adj 0 --iptables-localhost-nodeports=false \
  --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0 >/var/log/kube-proxy.log 2>&1 </dev/null`

func noProxyOnOneHost(t *testing.T, l *lab) {
	l.diagnosed(t, nil, "warning service-network: no master runs a Service proxy")
	t.Cleanup(func() { l.onAll(t, `kill -KILL $(pidof kube-proxy) || :; iptables -t nat -F; iptables -F`) })
	l.shell(t, "master-0", runProxy)
	l.shell(t, "master-2", runProxy)
	l.diagnosed(t, nil, "fault service-network master-1: 10.96.0.1:443 cannot be reached from this master, and kube-proxy is not running there")
	l.shell(t, "master-1", runProxy)
	eventually(t, "no finding at all", func() error {
		if found := slices.DeleteFunc(l.doctor(t), func(f finding) bool { return strings.Contains(f.Message, "only just started") }); len(found) > 0 {
			return fmt.Errorf("%s", found)
		}
		return nil
	})
}

func badStaticPods(t *testing.T, l *lab) {
	const scheduler, parked = manifestDir + "/kube-scheduler.yaml", "/var/lib/etcd-restore/parked"
	t.Run("missing, parked, doubled and crash-looping", func(t *testing.T) {
		l.moveAway(t, "master-2", manifestDir+"/haproxy.yaml")
		l.moveAway(t, "master-2", scheduler)
		l.shell(t, "master-1", `mkdir -p "$2"; mv "$1" "$2"; cp "$3/keepalived.yaml" "$3/keepalived.yaml.bak"`, scheduler, parked, manifestDir)
		t.Cleanup(func() { l.shell(t, "master-1", `mv "$1"/* "$2"; rm "$2/keepalived.yaml.bak"`, parked, manifestDir) })
		l.edit(t, "master-0", scheduler, "--leader-elect=", "--leader-elekt=")
		l.diagnosed(t, nil, "fault manifests master-2: no manifest for haproxy", "fault manifests master-2: no kube-scheduler manifest",
			"fault static-pods master-1: kube-scheduler is parked", "fault duplicate-manifest master-1: define the same pod", "fault static-pods master-0: unknown flag: --leader-elekt")
	})
	// Kubelets that have no API are slow to start a pod again.
	t.Cleanup(func() { l.onAll(t, "systemctl restart kubelet") })
	for _, master := range l.masters {
		l.moveAway(t, master, manifestDir+"/keepalived.yaml")
	}
	l.diagnosed(t, nil, "fault static-pods: no master can reach the API's shared address https://10.1.10.100:8443")
}

func silentKubelet(t *testing.T, l *lab) {
	l.freeze(t, "master-2", "kubelet")
	l.diagnosed(t, nil, "fault kubelet master-2: though its Node says Ready")
}

// outOfRoom fills etcd's quota, and runs the command that doctor gives.
func outOfRoom(t *testing.T, l *lab) {
	t.Run("a full disk", func(t *testing.T) {
		l.shell(t, "master-2", `mount -t tmpfs -o size=8m tmpfs "$1"`, dataDir)
		t.Cleanup(func() { l.shell(t, "master-2", `umount "$1"`, dataDir) })
		l.diagnosed(t, nil, "fault disk-space master-2: 8.0 MiB free")
	})
	l.edit(t, "master-1", manifestDir+"/etcd.yaml", "- --name=", "- --quota-backend-bytes=8000000\n    - --name=")
	value := writeTemp(t, strings.Repeat("x", 200_000))
	eventually(t, "the quota to be full", func() error {
		out, _ := l.try(append([]string{"run", "bash", "-c", `for i in {1..50}; do etcdctl "$@" put /lab/filler <"$0" || break; done`, value}, l.etcdFlags("master-1")...)...)
		if !strings.Contains(out.stderr, "database space exceeded") {
			return fmt.Errorf("etcd says %q", out.stderr)
		}
		return nil
	})
	hint := l.diagnosed(t, nil, "fault alarm master-1: NOSPACE", "fault quota master-1: refuses writes above 7.6 MiB")
	l.etcdctl(t, "master-0", "del", "/lab/filler")
	l.follow(t, hint)
	l.kubectl(t, "create", "configmap", "after-the-alarm")
}

// The link is cut, so that nothing refuses: every attempt has to time out.
func unreachableMaster(t *testing.T, l *lab) {
	l.must(t, "cut", "master-2")
	t.Cleanup(func() { l.must(t, "reconnect", "master-2") })
	l.diagnosed(t, nil, "fault all-masters master-2: cannot be reached", "fault endpoint master-2")
	l.freeze(t, "master-1", "etcd")
	l.diagnosed(t, nil, "fault quorum: needs 2 of 3", "fault endpoint master-1: does not answer")
}

// BenchmarkDoctor is the slowest case: one master swallows every packet, and etcd and the runtime hang on the one that is named.
func BenchmarkDoctor(b *testing.B) {
	l := startLab(b, kubeadm, 3, "3.6")
	l.shell(b, "master-2", "iptables -A INPUT -j DROP")
	l.freeze(b, "master-0", "etcd")
	l.freeze(b, "master-1", "containerd")
	began := time.Now()
	_, err := l.doctor(b).find("fault quorum")
	check(b, err)
	if b.ReportMetric(time.Since(began).Seconds(), "doctor-s"); time.Since(began) > 15*time.Second {
		b.Error("doctor took over 15 s")
	}
}

// rot changes a value in a member's database while it runs.
func (l *lab) rot(t testing.TB, master, value, rotten string) {
	t.Helper()
	path := l.path(master, dataDir, "member/snap/db")
	eventually(t, "the value to reach the database", func() error {
		db, err := os.OpenFile(path, os.O_RDWR, 0)
		check(t, err)
		defer func() { _ = db.Close() }()
		text, err := []byte(readFile(t, path)), fmt.Errorf("%s is not in %s", value, path)
		for offset, i := 0, 0; ; offset++ {
			if i = bytes.Index(text[offset:], []byte(value)); i < 0 {
				return err
			}
			offset += i
			_, err = db.WriteAt([]byte(rotten), int64(offset))
		}
	})
}
