package changelog

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"os/exec"
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/plainkeys"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

const (
	password = "a value that is a secret"
	// oddKey and oddValue are neither UTF-8 nor safe for a terminal.
	oddKey, oddValue = "/app/odd\n\x1b[2J\xff", "\x00\xfe\x1b]0;title\a"
)

func (s *server) putLeased(key, value string) {
	must(s.Put(s.t.Context(), key, value, clientv3.WithLease(must(s.Grant(s.t.Context(), 600)).ID)))
}

func (s *server) values() map[string]string {
	values := map[string]string{}
	for _, pair := range s.all(0).Kvs {
		values[string(pair.Key)] = string(pair.Value)
	}
	return values
}

func (s *server) wantValues(want map[string]string) {
	s.t.Helper()
	if got := s.values(); !maps.Equal(got, want) {
		s.t.Errorf("etcd has %q\nand should have %q", got, want)
	}
}

// followHint runs the command at the end of an output, with more flags.
func (o *operator) followHint(output, more string) string {
	o.t.Helper()
	command := output[strings.LastIndex(output, "etcd-restore ")+len("etcd-restore "):]
	command, _, _ = strings.Cut(command, "\n")
	program := o.command()
	shell := exec.Command("/bin/sh", "-c", `"$0" `+command+" "+more, program.Path)
	shell.Env = program.Env
	out, err := shell.CombinedOutput()
	if err != nil {
		o.t.Fatalf("%s: %v\n%s", command, err, out)
	}
	return string(out)
}

type keyDocument struct {
	Keys, Changes, Events []struct {
		Key, Value            struct{ Base64 []byte }
		Result, Effect, Event string
		Leased                bool
	}
}

func (o *operator) keys(args ...string) (d keyDocument) {
	o.t.Helper()
	out, _ := o.run(0, append(slices.Clone(args), "-o", "json")...)
	must(0, json.Unmarshal([]byte(out), &d))
	return d
}

func (o *operator) wantFates(want map[string]string, args ...string) {
	o.t.Helper()
	d, got := o.keys(args...), map[string]string{}
	for _, k := range slices.Concat(d.Keys, d.Changes, d.Events) {
		got[string(k.Key.Base64)] = k.Result + k.Effect + k.Event
	}
	if !maps.Equal(got, want) {
		o.t.Errorf("%v: got %q", args, got)
	}
}

func TestPlainKeys(t *testing.T) {
	t.Parallel()
	s, o := startServer(t, "3.7"), newOperator(t)
	for key, value := range map[string]string{
		"/app/deleted": password, "/app/changed": "old", "/app/same": "", "/app/taken": "old", oddKey: oddValue,
		"/apple": "old", "/registry/services/web/1": "10.0.0.1",
	} {
		s.put(key, value)
	}
	s.putLeased("/app/leader", "a")
	f := o.follow("--endpoints", s.url, "--drill")
	o.await(1, 0)
	for _, key := range []string{"/app/deleted", "/app/leader", oddKey, "/apple"} {
		must(s.Delete(t.Context(), key))
	}
	s.put("/app/changed", "new")
	s.putLeased("/app/taken", "new")
	last := s.put("/app/added", password)
	o.await(1, last)
	f.stop()
	with := func(command string, flags ...string) []string {
		return append([]string{command, o.store, "--prefix", "/app/"}, flags...)
	}
	live := func(command string, flags ...string) []string {
		return with(command, append(flags, "--endpoints", s.url)...)
	}

	o.says(0, []string{"inspect", o.store}, "etcd with no Kubernetes", "6 /app/")
	o.run(0, "drill", o.store)
	for _, args := range [][]string{with("get"), with("get", "-o", "json"), with("history"), live("diff"), live("diff", "-o", "json"), live("put-back", "--dry-run")} {
		if _, all := o.run(0, args...); strings.Contains(all, password) || strings.Contains(all, "YSB2YWx1ZS") || strings.ContainsAny(all, "\x1b\a") {
			t.Errorf("%v printed %q", args, all)
		}
	}
	o.says(0, with("get", "--show-secrets"), password, `"/app/odd\n\x1b[2J\xff"`, `"\x00\xfe\x1b]0;title\a"`)
	if odd := o.keys("get", o.store, "--prefix", "/app/o", "--show-secrets").Keys; len(odd) != 1 || string(odd[0].Key.Base64) != oddKey || string(odd[0].Value.Base64) != oddValue {
		t.Errorf("got %+v", odd)
	}
	o.says(0, with("get", "--revision", fmt.Sprint(last)), "/app/added")
	o.says(1, []string{"get", o.store, "--prefix", "/typo"}, "no key that starts with /typo", "/app/ (6)")
	o.says(2, with("get", "-n", "shop"), "--namespace is for Kubernetes objects")
	o.says(2, with("get", "pods"), "unexpected argument")
	for _, args := range [][]string{{"get", "pods"}, {"history", "pod", "a"}, {"diff", "--endpoints", s.url}, {"put-back", "--endpoints", s.url, "--dry-run"}} {
		_, refusal := o.run(3, slices.Insert(args, 1, o.store)...)
		if !strings.Contains(refusal, "/app/ (6), /apple (1), /registry/ (1)") || !strings.Contains(o.followHint(refusal, ""), "/app/deleted") {
			t.Errorf("%v: the hint does not lead to the keys: %s", args, refusal)
		}
	}

	differences := map[string]string{"/app/deleted": "return", "/app/leader": "return", oddKey: "return", "/app/changed": "revert", "/app/taken": "revert", "/app/added": "vanish"}
	o.wantFates(differences, live("diff")...)
	o.wantFates(differences, with("diff", o.extract("--revision", last))...)
	o.says(0, live("diff", "--show-secrets"), "changed back /app/changed now new then old")
	o.wantFates(map[string]string{"/app/deleted": "deleted", "/app/leader": "deleted", oddKey: "deleted", "/app/changed": "changed", "/app/taken": "changed", "/app/added": "created"}, with("history")...)

	want := s.values()
	o.wantFates(map[string]string{"/app/deleted": "created", oddKey: "created", "/app/leader": "left-out", "/app/taken": "left-out", "/app/changed": "differs", "/app/same": "exists"}, live("put-back", "--dry-run")...)
	o.says(2, live("put-back"), "needs your confirmation")
	plan, _ := o.run(0, live("put-back", "--dry-run")...)
	if s.revision() != last {
		t.Error("a plan has written to etcd")
	}
	o.followHint(plan, "--yes")
	want["/app/deleted"], want[oddKey] = password, oddValue
	s.wantValues(want)
	o.says(0, live("put-back", "--yes"), "Nothing was put back", "add --overwrite")
	o.run(0, live("put-back", "--yes", "--overwrite")...)
	want["/app/changed"] = "old"
	if s.wantValues(want); s.revision() != last+3 {
		t.Errorf("three keys took %d writes", s.revision()-last)
	}

	s.put("/app/cluster/namespaces/kube-system", `{"apiVersion": "v1", "kind": "Namespace"}`)
	o.says(3, live("put-back", "--yes"), "overlaps Kubernetes' own keys, which are under /app/cluster/")
}

// An application's own user may touch nothing but its prefix. etcd's versions differ in what else they then answer.
func TestPlainKeysWithAuthentication(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"3.5", "3.7"} {
		t.Run(version, func(t *testing.T) {
			s, o, ctx := newServer(t, etcdProgram(t, version)).start(t.TempDir(), "--bcrypt-cost=4"), newOperator(t), t.Context()
			s.put("/app/route", "old")
			for user, permission := range map[string]clientv3.PermissionType{"root": 0, "app": clientv3.PermissionType(clientv3.PermReadWrite), "reader": clientv3.PermissionType(clientv3.PermRead)} {
				must(s.UserAdd(ctx, user, password))
				must(s.RoleAdd(ctx, user))
				must(s.RoleGrantPermission(ctx, user, "/app/", "/app0", permission))
				must(s.UserGrantRole(ctx, user, user))
			}
			must(s.AuthEnable(ctx))
			as := func(user string, args ...string) []string {
				return append(args, "--endpoints", s.url, "--user", user+":"+password)
			}
			root := must(clientv3.New(clientv3.Config{Endpoints: []string{s.url}, Username: "root", Password: password}))
			defer func() { _ = root.Close() }()
			f := o.follow(as("root", "--drill")...)
			o.await(1, 0)
			o.await(1, must(root.Delete(ctx, "/app/route")).Header.Revision)
			f.stop()

			putBack := []string{"put-back", o.store, "--prefix", "/app/"}
			o.says(0, as("reader", "diff", o.store, "--prefix", "/app/"), "re-created /app/route")
			o.says(3, as("reader", append(putBack, "--dry-run")...), "permission denied", "may read and write")
			if _, plan := o.run(0, as("app", append(putBack, "--dry-run")...)...); strings.Contains(plan, password) {
				t.Errorf("the plan has the password: %s", plan)
			}
			o.run(0, as("app", append(putBack, "--yes")...)...)
			if got := must(root.Get(ctx, "/app/route")); got.Count != 1 {
				t.Error("the key is not back")
			}
		})
	}
}

func TestAPutBackLeavesWhatWasWrittenSinceItsPlan(t *testing.T) {
	t.Parallel()
	s, o, ctx := startServer(t, "3.7"), newOperator(t), t.Context()
	for _, key := range []string{"missing", "changed", "same again", "untouched"} {
		s.put("/app/"+key, "backup")
	}
	o.run(0, "backup", "--endpoints", s.url, "--to", o.store)
	file := must(snapshot.Open(ctx, o.extract(), snapshot.Options{}))
	defer func() { _ = file.Close() }()
	must(s.Delete(ctx, "/app/", clientv3.WithPrefix()))
	s.put("/app/changed", "seen in the plan")

	member := etcd.Endpoint{URL: s.url, Dial: func(ctx context.Context, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}}
	q := plainkeys.Query{Prefix: "/app/"}
	live, _, err := q.ReadLive(ctx, member, nil)
	job := plainkeys.PlanPutBack(file, must(q.Read(ctx, file)), must(live, err), member, true)
	s.put("/app/missing", "later")
	s.put("/app/changed", "later")
	s.put("/app/same again", "backup")
	results, err := job.Run(ctx)
	if outcome.Of(err).Code != outcome.PartWay || results.Count(plainkeys.Failed) != 2 || results.Count(plainkeys.Exists) != 1 {
		t.Errorf("got %v, %v", results, err)
	}
	s.wantValues(map[string]string{"/app/missing": "later", "/app/changed": "later", "/app/same again": "backup", "/app/untouched": "backup"})
}

func TestBackupsOfAnEtcdWithNoKubernetes(t *testing.T) {
	t.Parallel()
	s, o := startServer(t, "3.7"), newOperator(t)
	backup := func(o *operator, exit int, flags ...string) (taken struct {
		Location string
		Suspect  []string
	}) {
		t.Helper()
		out, _ := o.run(exit, append([]string{"backup", "--endpoints", s.url, "--to", o.store, "-o", "json"}, flags...)...)
		must(0, json.Unmarshal([]byte(out), &taken))
		return taken
	}
	if got := backup(newOperator(t), 3, "--drill").Suspect; !slices.Equal(got, []string{"etcd holds no keys"}) {
		t.Errorf("an empty etcd: %q", got)
	}
	s.put("/app/events/a/b", "1")
	for i := range 5 {
		s.putLeased(fmt.Sprint("/members/", i), "1")
	}
	backup(o, 0)
	must(s.Delete(t.Context(), "/members/", clientv3.WithPrefix()))

	// A new token gives a new cluster ID, as a restore does.
	s.stop()
	s.start(t.TempDir(), "--initial-cluster-token=second").put("/app/events/a/b", "1")
	good := backup(o, 0, "--drill", "--keep-last", "1")
	if left := o.list().Backups; len(good.Suspect) > 0 || len(left) != 1 {
		t.Errorf("after leases ended and the cluster ID changed, the backup is %+v, and the store has %+v", good, left)
	}
	s.stop()
	s.start(t.TempDir(), "--initial-cluster-token=third").putLeased("/members/0", "1")
	if got := backup(o, 0, "--keep-last", "1").Suspect; len(got) != 1 || !strings.Contains(got[0], "0 keys without a lease") {
		t.Errorf("a wiped etcd: %q", got)
	}
	o.says(0, []string{"verify", o.store}, good.Location)

	o = newOperator(t)
	s.put("/blue/namespaces/kube-system", `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"uid": "blue"}}`)
	backup(o, 0)
	must(s.Delete(t.Context(), "/blue/", clientv3.WithPrefix()))
	s.put("/app/instead", "1")
	o.says(3, []string{"drill", backup(o, 0).Location}, "no Kubernetes data, and earlier ones did")

	s.stop()
	s.start(t.TempDir(), "--name=other", "--initial-cluster=other="+advertised, "--initial-cluster-token=other")
	elsewhere := []string{"put-back", good.Location, "--prefix", "/app/", "--endpoints", s.url, "--yes"}
	o.says(3, elsewhere, "another etcd", "--waive same-cluster")
	o.run(0, append(elsewhere, "--waive", "same-cluster")...)
	s.wantValues(map[string]string{"/app/events/a/b": "1"})
}
