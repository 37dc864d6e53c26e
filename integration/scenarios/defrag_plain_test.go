package scenarios

import (
	"context"
	"flag"
	"fmt"
	"net"
	"os/exec"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
)

var otherEtcd = flag.String("etcd", "", "the etcd `program` for TestDefragOfPlainEtcd, in place of the sandbox's")

func (s *scene) freeURL() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.check(err)
	s.check(listener.Close())
	return "http://" + listener.Addr().String()
}

// startPlainEtcd starts a member with no TLS, and returns its client URL.
func (s *scene) startPlainEtcd(name, peerURL string, flags ...string) string {
	program, url := *otherEtcd, s.freeURL()
	if program == "" {
		var err error
		program, err = sandbox.EtcdProgram()
		s.check(err)
	}
	cmd := exec.CommandContext(s.t.Context(), program, append([]string{
		"--name", name, "--data-dir", s.t.TempDir(), "--listen-client-urls", url, "--advertise-client-urls", url, "--bcrypt-cost=4",
		"--listen-peer-urls", peerURL, "--initial-advertise-peer-urls", peerURL, "--election-timeout=300", "--heartbeat-interval=30",
	}, flags...)...)
	s.check(cmd.Start())
	s.t.Cleanup(func() { _ = cmd.Wait() })
	return url
}

func (s *scene) dialPlain(url, user, password string) *clientv3.Client {
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{url}, Username: user, Password: password, Logger: zap.NewNop()})
	s.check(err)
	s.t.Cleanup(func() { _ = client.Close() })
	return client
}

// The sandbox is here only to run the command. This etcd has no TLS and no Kubernetes, and its authentication is on.
func TestDefragOfPlainEtcd(t *testing.T) {
	t.Parallel()
	s := &scene{Sandbox: sandbox.New(t, sandbox.Options{Masters: 1}), t: t}
	must := func(_ any, err error) { t.Helper(); s.check(err) }
	ctx, peer := t.Context(), s.freeURL()
	url := s.startPlainEtcd("one", peer, "--initial-cluster=one="+peer, quotaFlag)
	client := s.dialPlain(url, "", "")
	s.eventually(func(ctx context.Context) error { _, err := client.Put(ctx, "kept", "yes"); return err })
	for i := range 12 {
		var puts []clientv3.Op
		for j := range 100 {
			puts = append(puts, clientv3.OpPut(fmt.Sprintf("/service/sessions/%02d%02d", i, j), strings.Repeat("s", 78)))
		}
		must(client.Txn(ctx).Then(puts...).Commit())
	}
	const password = "very-secret"
	must(client.UserAdd(ctx, "root", password))
	must(client.RoleAdd(ctx, "root"))
	must(client.UserGrantRole(ctx, "root", "root"))
	must(client.UserAdd(ctx, "app", password))
	must(client.RoleAdd(ctx, "app"))
	must(client.RoleGrantPermission(ctx, "app", "\x00", "\x00", clientv3.PermissionType(clientv3.PermReadWrite)))
	must(client.UserGrantRole(ctx, "app", "app"))
	must(client.AuthEnable(ctx))
	client = s.dialPlain(url, "root", password)
	fillQuota(t, client, func(i int) string { return fmt.Sprint("/app/cache/", i) })

	asRoot := func(verb string, flags ...string) []string {
		return append([]string{verb, "--endpoints", url, "--user", "root:" + password, "--ssh-timeout", "20s"}, flags...)
	}
	// Before 3.4.35 and 3.5.17, etcd is not defragmented on a disk that nobody has looked at.
	defrag := asRoot("defrag", "--compact", "--yes", "--waive", "disk-space")
	for _, user := range [][]string{nil, {"--user", "app:" + password}} {
		s.wantText(s.run(3, append([]string{"defrag", "--endpoints", url, "--yes"}, user...)...).Stderr, "root role")
	}
	r := s.run(3, asRoot("doctor", "-o", "json")...)
	d := decode[fullDiagnosis](s, r)
	if u := d.Usage; len(u.Largest) != 3 || u.Largest[0].Name != "/app/cache/" || u.Measured != u.Keys ||
		fmt.Sprint(u.Largest[1]) != fmt.Sprint(share{Name: "/service/sessions/", Keys: 1200, Bytes: 120_000}) {
		t.Errorf("the usage is %+v", u)
	}
	s.wantText(s.wantFinding(d.document, "fault alarm one", "NOSPACE"), "etcd-restore defrag --compact ", " --user root", "--endpoints "+url)
	t.Log(s.run(3, asRoot("doctor")...).Stdout)

	tooFull := s.run(1, defrag...)
	t.Log(tooFull)
	s.wantText(tooFull.Stderr, "too little space under the quota of 8.0 MiB", "alarm still blocks every write")
	if _, err := client.Put(ctx, "probe", "1"); err == nil || strings.Contains(tooFull.Stderr+r.Stdout, password) {
		t.Errorf("a full etcd takes a write, or the password was printed: %v", err)
	}

	must(client.Delete(ctx, "/app/cache/", clientv3.WithPrefix()))
	t.Log(s.run(0, append(defrag, "--if-fragmented", "50")...))
	must(client.Put(ctx, "probe", "1"))
	if kept, err := client.Get(ctx, "\x00", clientv3.WithFromKey(), clientv3.WithCountOnly()); err != nil || kept.Count != 1202 {
		t.Errorf("want 1202 keys: %v, %v", kept, err)
	}

	// The percentage must count the pages that this very compaction frees, on a member with no other writes. etcd 3.4 cannot do that.
	for range 15 {
		must(client.Put(ctx, "probe", strings.Repeat("x", 200_000)))
	}
	must(client.AuthDisable(ctx))
	client = s.dialPlain(url, "", "")
	learnerPeer := s.freeURL()
	must(client.MemberAddAsLearner(ctx, []string{learnerPeer}))
	learner := s.startPlainEtcd("two", learnerPeer, "--initial-cluster=one="+peer+",two="+learnerPeer, "--initial-cluster-state=existing")
	s.eventually(func(ctx context.Context) error { _, err := client.Status(ctx, learner); return err })
	s.wantText(s.run(0, "defrag", "--endpoints", learner+","+url, "--compact", "--if-fragmented", "50", "--waive", "disk-space", "--yes").Stderr, "does not defragment learners")
	if status, err := client.Status(ctx, url); err != nil || status.DbSize > 1<<20 && !strings.HasPrefix(status.Version, "3.4.") {
		t.Errorf("the database has not shrunk: %v, %v", status, err)
	}
}
