//go:build lab

package lab

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/checks"
)

// memberID is that of a master's entry in the list, or "".
func (l *lab) memberID(t testing.TB, master string) string {
	t.Helper()
	other := l.masters[(slices.Index(l.masters, master)+1)%len(l.masters)]
	for _, member := range l.etcdctl(t, other, "member", "list").Members {
		if member.PeerURLs[0] == "https://"+addresses[master]+":2380" && !member.IsLearner {
			return strconv.FormatUint(member.ID, 16)
		}
	}
	return ""
}

// changeMembers retries, since etcd refuses for five seconds after a member has connected.
func (l *lab) changeMembers(t testing.TB, through string, args ...string) {
	t.Helper()
	eventually(t, "etcd to change its members", func() error {
		_, err := l.tryEtcdctl(through, append([]string{"member"}, args...)...)
		return err
	})
}

// destroy takes a master's data from under its etcd.
func (l *lab) destroy(t testing.TB, master string) {
	t.Helper()
	l.shell(t, master, `pid=$(pidof etcd) || :; [ -z "$pid" ] || kill -STOP $pid; rm -rf "$1/member"; [ -z "$pid" ] || kill -KILL $pid`, dataDir)
}

// fillWithNoise keeps members down. An emptied first master would restart, and sometimes give a survivor its quorum back.
func (l *lab) fillWithNoise(t testing.TB, masters ...string) {
	t.Helper()
	l.onEach(t, masters, `pid=$(pidof etcd); kill -STOP $pid
		for file in "$1"/member/*/*; do head -c 65536 /dev/urandom >"$file"; done
		kill -KILL $pid; sync "$1"/member/*/*`, dataDir)
}

func (l *lab) makeLeader(t testing.TB, leader string) {
	t.Helper()
	id := l.memberID(t, leader)
	for _, master := range l.masters {
		_, _ = l.tryEtcdctl(master, "move-leader", id) // Only the leader agrees.
	}
}

// The loop ends when the file goes. A write that fails is tried once more, as clients do, and is then reported.
const apiWriteLoop = `flag=$1 prefix=$2; shift 2
put() { kubectl --request-timeout=10s "$@" create configmap "$prefix-$i" 2>&1 | grep -qE 'created|already exists'; }
for ((i = 0; ; i++)); do [[ -e $flag ]] || exit 0; if put "$@" || put "$@"; then echo "$prefix-$i"; else echo failed; fi; sleep 0.3; done`

// replaced runs work, and wants the master to be a new voting member with every write that another master's API took meanwhile.
func (l *lab) replaced(t *testing.T, master string, work func()) {
	t.Helper()
	other := l.masters[(slices.Index(l.masters, master)+1)%len(l.masters)]
	d, was, etcdWas, running := l.seed(t), l.memberID(t, master), l.containers(t, other)["etcd"], writeTemp(t, "")
	written := make(chan output, 1)
	go func() {
		out, _ := l.try("run", "bash", "-c", apiWriteLoop, "writer", running, d.lost, server(other))
		written <- out
	}()
	defer func() { _ = os.Remove(running) }()
	work()
	check(t, os.Remove(running))
	names := strings.Fields((<-written).stdout)
	if len(names) == 0 || slices.Contains(names, "failed") {
		t.Errorf("the API did not take every write: %v", names)
	}
	if now := l.memberID(t, master); now == "" || now == was {
		t.Errorf("%s was the member %q and is %q", master, was, now)
	}
	if l.flavour == kubeadm && l.containers(t, other)["etcd"] != etcdWas {
		t.Errorf("etcd was restarted on %s", other)
	}
	eventually(t, "the writes on "+master, func() error { // OpenShift's operator may be restarting it.
		out, err := l.tryEtcdctl(master, "get", "--prefix", "--keys-only", d.lostKey())
		if keys := strings.Fields(out.stdout); err != nil || len(keys) < len(names) {
			return fmt.Errorf("it has %d of %d: %w", len(keys), len(names), err)
		}
		return nil
	})
	t.Logf("%d writes went through the API meanwhile", len(names))
	l.assertMembers(t)
}

// The first master's manifest lists only itself, so without its data it founds a cluster.
func firstMasterWiped(t *testing.T, l *lab) {
	network := l.containers(t, "master-0")["keepalived"]
	d := l.seed(t)
	l.destroy(t, "master-0")
	hint := l.diagnosed(t, []string{"--node", "master-1"}, "fault split-brain master-0: started an empty cluster")
	l.replaced(t, "master-0", func() {
		l.during(t, "set-aside", append(strings.Fields(hint)[1:], "--yes"), func(process *os.Process, _ <-chan struct{}) { check(t, process.Kill()) })
		l.refused(t, []string{"rollback", "--node", "master-2", "--yes"}, "fault journal: has been removed")
		l.etcdRestore(t, "resume", "--node", "master-2", "--yes")
	})
	l.kubectl(t, server("master-0"), "get", "secret", d.kept)
	if l.containers(t, "master-0")["keepalived"] != network {
		t.Error("keepalived was restarted")
	}
	l.awaitHealthy(t)
}

// TestRepairs fixes each kind of broken member with the command that doctor gives.
func TestRepairs(t *testing.T) {
	if !*slowToo {
		t.Skip("make soak runs this")
	}
	startLab(t, kubeadm, 3, "3.6").play(t, []scenario{
		{name: "corrupt", run: corruptMember},
		{name: "never started", run: unstartedMember},
		{name: "damaged as a learner", run: damagedLearner},
		{name: "stale and then no member", run: staleMember},
		{name: "left out", run: leftOutOfARecovery},
		{name: "new address", run: changedAddress},
	})
}

func damagedLearner(t *testing.T, l *lab) {
	l.etcdctl(t, "master-0", "put", "/lab/before", "the learner")
	isStarting := l.afterBeginning("start-etcd")
	isOffered := func() bool {
		if !isStarting() {
			return false
		}
		_, err := os.Stat(l.path("master-2", manifestDir, "etcd.yaml"))
		return err == nil
	}
	l.interfere(t, isOffered, []string{"replace-member", "master-2", "--node", intactMaster, "--yes"}, func(process *os.Process, _ <-chan struct{}) { _ = process.Kill() })
	eventually(t, "the learner", func() error {
		_, err := l.tryEtcdctl("master-2", "get", "any", "--consistency=s")
		return err
	})
	l.fillWithNoise(t, "master-2")
	assertContains(t, l.etcdRestore(t, "resume", "--node", intactMaster, "--yes").stderr, "adding it again")
	l.assertMembers(t)
	// Only a voting member serves this read.
	if len(l.etcdctl(t, "master-2", "get", "/lab/before").Kvs) != 1 {
		t.Error("master-2 lacks the cluster's data")
	}
}

func corruptMember(t *testing.T, l *lab) {
	l.etcdctl(t, "master-0", "put", "/lab/rotting", "sound to the core")
	l.rot(t, "master-2", "sound to the core", "rotten at the top")
	l.diagnosed(t, nil, "fault split-brain master-2: differs")
	// etcd raises this alarm itself only if it is told to compare the members now and then.
	id, _ := strconv.ParseUint(l.memberID(t, "master-2"), 16, 64)
	flags := l.etcdFlags("master-0")
	for _, blamed := range []uint64{id, 0} {
		request := fmt.Sprintf(`{"action":"ACTIVATE","memberID":"%d","alarm":"CORRUPT"}`, blamed)
		l.must(t, append([]string{"run", "curl", "-fsS", flags[1] + "/v3/maintenance/alarm", "-d", request}, flags[2:]...)...)
	}
	l.follow(t, l.diagnosed(t, nil, "fault alarm master-2: CORRUPT"))
	if got := l.etcdctl(t, "master-2", "get", "/lab/rotting").Kvs; string(got[0].Value) != "sound to the core" {
		t.Errorf("master-2 holds %q", got[0].Value)
	}
	l.assertMembers(t)
	l.awaitHealthy(t)
}

// The member at 10.1.10.3 must not be taken for the master at 10.1.10.31.
func unstartedMember(t *testing.T, l *lab) {
	l.changeMembers(t, "master-0", "remove", l.memberID(t, "master-1"))
	l.diagnosed(t, nil, "fault not-a-member master-1: no member has this master's peer URL")
	l.changeMembers(t, "master-0", "add", "master-1", "--peer-urls=https://10.1.10.3:2380")
	l.diagnosed(t, nil, "fault unstarted-member master-1: holds old data")
	if slices.ContainsFunc(l.doctor(t), func(f finding) bool { return f.Node == "master-2" }) {
		t.Error("master-2 is blamed")
	}
	l.replaced(t, "master-1", func() { l.etcdRestore(t, "replace-member", "10.1.10.3", "--node", "master-2", "--yes") })
	l.awaitHealthy(t)
}

func staleMember(t *testing.T, l *lab) {
	l.must(t, "halt", "master-2")
	l.refused(t, []string{"replace-member", "master-1", "--node", "master-0", "--yes"}, "fault quorum: would lose")
	l.kubectl(t, server("master-0"), "delete", "node", "master-2")
	l.follow(t, l.diagnosed(t, nil, "fault stale-member master-2: no control-plane Node"))
	if members := l.etcdctl(t, "master-0", "member", "list").Members; len(members) != 2 {
		t.Fatalf("the members are %v", members)
	}
	l.must(t, "boot", "master-2")
	hint := l.diagnosed(t, []string{"--node", "master-0,master-2"}, "fault not-a-member master-2")
	l.replaced(t, "master-2", func() { l.follow(t, hint) })
	eventually(t, "its Node", func() error {
		_, err := l.tryKubectl("label", "node", "master-2", "node-role.kubernetes.io/control-plane=")
		return err
	})
	l.awaitHealthy(t)
}

// The survivor's etcd is not running, since it has had no quorum since its master started.
func leftOutOfARecovery(t *testing.T, l *lab) {
	d := l.seed(t)
	l.diverge(t, d)
	l.etcdctl(t, "master-1", "get", d.lostKey())
	l.must(t, "halt", "master-2")
	l.powerCycle(t, func(master string) {
		if master == "master-0" {
			l.ruinData(t, master)
		}
	}, "master-0", "master-1")
	hint := l.diagnosed(t, []string{"--node", "master-1"}, "fault quorum: the cluster's data is on master-1")
	assertContains(t, l.follow(t, hint).stderr, "Left out master-2", "if this member was behind them")
	l.must(t, "boot", "master-2")
	l.awaitContainers(t, "master-2", l.networkPods...)
	l.replaced(t, "master-2", func() { l.etcdRestore(t, "replace-member", "master-2", "--node", "master-0", "--yes") })
	l.assertDataAsBefore(t, d, nil)
	l.awaitHealthy(t)
}

// The new address has the old one as a prefix, and the old one is a prefix of master-2's.
func changedAddress(t *testing.T, l *lab) {
	const master, from, to = "master-1", "10.1.10.3", "10.1.10.32"
	l.shell(t, master, `ip addr del "$1/24" dev eth0; ip addr add "$2/24" dev eth0; ip route replace default dev eth0`, from, to)
	l.powerCycle(t, func(string) {}, master)
	hosts := filepath.Join(l.dir, "operator/hosts")
	check(t, os.WriteFile(hosts, []byte(strings.Replace(readFile(t, hosts), from+" ", to+" ", 1)), 0o644))
	addresses[master] = to
	defer func() { addresses[master] = from }()

	hint := l.diagnosed(t, nil, "fault address-changed master-1: 10.1.10.3, but the machine now has only 10.1.10.32")
	l.replaced(t, master, func() {
		l.during(t, "readdress", append(strings.Fields(hint)[1:], "--yes"), func(process *os.Process, _ <-chan struct{}) { check(t, process.Kill()) })
		assertContains(t, l.etcdRestore(t, "resume", "--node", "master-0", "--yes").stdout, "the load balancer")
	})
	l.kubectl(t, server(master), "get", "nodes")
	assertContains(t, readFile(t, l.path(master, manifestDir, "etcd.yaml")), "master-2=https://10.1.10.31:2380")
	eventually(t, "the Node's new address", func() error {
		if got := l.kubectl(t, "get", "node", master, "-o=jsonpath={.status.addresses[0].address}"); got != to {
			return fmt.Errorf("it is %s", got)
		}
		return nil
	})
	l.awaitHealthy(t)
}

// twoMembersDestroyed leaves one member, which has taken a write that no other got.
func twoMembersDestroyed(t *testing.T, l *lab) {
	const survivor = "master-1"
	d := l.seed(t)
	l.diverge(t, d)
	if found := l.refused(t, []string{"recover-quorum", "--node", survivor, "--yes"}); !found.has(checks.Quorum, "has a quorum") {
		t.Errorf("a cluster with a quorum has the findings:%s", found)
	}
	l.makeLeader(t, survivor)
	writes := l.startWriter(t, d)
	// A leader takes writes for a second after its followers have gone, so several are on their way.
	late := make(chan struct{})
	go func() {
		defer close(late)
		_, _ = l.try(append([]string{"run", "bash", "-c", `for i in {1..12}; do etcdctl --command-timeout=3s "$@" put "$0late$i" x & sleep 0.25; done; wait`, d.writerPrefix()}, l.etcdFlags(survivor)...)...)
	}()
	eventually(t, "the late writer", func() error {
		if len(l.etcdctl(t, survivor, "get", d.writerPrefix()+"late1").Kvs) == 0 {
			return fmt.Errorf("it has not written yet")
		}
		return nil
	})
	l.fillWithNoise(t, "master-0", "master-2")
	<-late
	acknowledged := writes()

	logs, _ := filepath.Glob(l.path(survivor, dataDir, "member/wal/*.wal"))
	var held []string
	for _, log := range logs {
		held = append(held, regexp.MustCompile(regexp.QuoteMeta(d.writerPrefix())+`(late)?\d+`).FindAllString(readFile(t, log), -1)...)
	}
	hint := l.diagnosed(t, []string{"--node", survivor}, "fault quorum: there is no leader")
	var done struct {
		Survivor struct {
			Master      string
			Uncommitted int
		}
	}
	check(t, json.Unmarshal([]byte(l.follow(t, hint+" -o json").stdout), &done))
	t.Logf("the survivor held %d writes, of which the client saw %d acknowledged; %d entries were not known to be committed", len(held), len(acknowledged), done.Survivor.Uncommitted)
	if done.Survivor.Master != survivor || done.Survivor.Uncommitted == 0 {
		t.Errorf("the survivor is %+v", done.Survivor)
	}
	l.assertDataAsBefore(t, d, slices.Concat(held, acknowledged))
	l.assertToldToList(t, d.revision)
}
