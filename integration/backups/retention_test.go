package backups

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
)

// listed does not use the product's types, so that renaming a field there fails here.
type listed struct {
	Backups []struct {
		Location, ClusterID string
		Future              bool
		Suspect             []string
		Kept                *struct {
			Reason string
			Until  time.Time
			Large  bool
		}
	}
	Ranges []struct{ Lineage, Gap string }
}

// wantOnly judges by the folders that are left.
func wantOnly(t *testing.T, store string, folders ...string) {
	t.Helper()
	got := must(filepath.Glob(store + "/2*"))
	if slices.Sort(folders); !slices.Equal(got, folders) {
		t.Fatalf("the store holds %v; want %v", got, folders)
	}
}

func takeInto(t *testing.T, s *sandbox.Sandbox, store string, flags ...string) string {
	t.Helper()
	return decode[manifest](run(t, s, 0, append(direct(s, store, s.Nodes[0].ClientURL(), "etcd/ca.crt"), flags...)...)).Location
}

func changeOneByte(t *testing.T, path string) {
	content := must(os.ReadFile(path))
	content[len(content)/2] ^= 1
	check(t, os.WriteFile(path, content, 0o600))
}

var offered = regexp.MustCompile(`use it with: etcd-restore ([^\n";]*)`)

func TestADamagedBackupIsNeitherChosenNorReliedOn(t *testing.T) {
	store := t.TempDir()
	oldest, valid, damaged, newest := takeInto(t, healthy, store), takeInto(t, healthy, store), takeInto(t, healthy, store), takeInto(t, healthy, store)
	wantResults := func(exit int, want ...string) {
		t.Helper()
		type checked struct{ Location, Result string }
		got := decode[struct{ Backups []checked }](run(t, healthy, exit, "verify", store, "--all", "-o", "json")).Backups
		for i, location := range []string{newest, damaged, valid, oldest} {
			if len(got) != len(want) || !slices.Contains(got, checked{location, want[i]}) {
				t.Errorf("want %s to be %s; got %v", location, want[i], got)
			}
		}
	}
	wantResults(0, "valid", "valid", "valid", "valid")
	run(t, healthy, 2, "verify", valid, "--all").logs("single backup")
	changeOneByte(t, damaged+"/snapshot.db.zst")
	run(t, healthy, 0, "verify", store)
	changeOneByte(t, newest+"/snapshot.db.zst")

	run(t, healthy, 3, "prune", store, "--keep-last", "1").logs("is damaged", "nothing was deleted")
	wantOnly(t, store, oldest, valid, damaged, newest)
	all := decode[struct {
		Backups []struct{ Location, Result string }
	}](run(t, healthy, 3, "verify", store, "--all", "-o", "json"))
	if got, want := fmt.Sprint(all.Backups), fmt.Sprintf("[{%s damaged} {%s damaged} {%s valid} {%s valid}]", newest, damaged, valid, oldest); got != want {
		t.Errorf("got %s; want %s", got, want)
	}

	follow := func(args ...string) {
		t.Helper()
		refused := run(t, healthy, 3, args...)
		hint := offered.FindStringSubmatch(refused.Stdout + refused.Stderr)
		if hint == nil || !strings.Contains(hint[1], valid) {
			t.Fatalf("%v does not offer %s: %s", args, valid, refused.Result)
		}
		run(t, healthy, 0, strings.Fields(hint[1])...)
	}
	follow("verify", store)
	follow("inspect", store)
	follow("drill", store, "--waive", "encryption-keys")
	follow("get", store, "configmaps", "-n", "kube-system")
	follow("extract", store, "--to", t.TempDir())
	follow("diff", oldest, store)
	follow("restore", store, "--node", "master-0", "--dry-run")
	check(t, os.Remove(newest+"/snapshot.db.zst"))
	follow("verify", store)
	check(t, os.WriteFile(newest+"/manifest.json", []byte("{"), 0o600))
	follow("verify", store)
	wantResults(3, "damaged", "damaged", "valid", "valid")
}

func TestABackupOutlastsOneDatedAhead(t *testing.T) {
	store := t.TempDir()
	takeInto(t, healthy, store)
	ahead := takeInto(t, healthy, store)
	var fields map[string]any
	check(t, json.Unmarshal(must(os.ReadFile(ahead+"/manifest.json")), &fields))
	fields["created"], fields["lasting"] = time.Now().Add(50*time.Minute), map[string]int{"count": 9000}
	check(t, os.WriteFile(ahead+"/manifest.json", must(json.Marshal(fields)), 0o600))

	taken := takeInto(t, healthy, store, "--keep-last", "1")
	wantOnly(t, store, ahead, taken)
	if d := decode[document](run(t, healthy, 0, "inspect", store, "-o", "json").logs("future")); d.Location != taken {
		t.Errorf("the store stands for %s", d.Location)
	}
	if got := decode[listed](run(t, healthy, 0, "list", store, "-o", "json")).Backups; !got[0].Future || got[1].Future {
		t.Errorf("got %+v", got)
	}
}

func TestTheBackupBeforeALossOutlastsTheRules(t *testing.T) {
	etcd, store := healthy.Nodes[0].Etcd(), t.TempDir()
	const objects, events = "/registry/configmaps/lost/", "/registry/events/lost/"
	fill := func(prefix string) {
		for batch := range 4 {
			var puts []clientv3.Op
			for i := range 100 {
				puts = append(puts, clientv3.OpPut(fmt.Sprintf("%s%03d", prefix, 100*batch+i), "{}"))
			}
			must(etcd.Txn(t.Context()).Then(puts...).Commit())
		}
		t.Cleanup(func() { must(etcd.Delete(context.WithoutCancel(t.Context()), prefix, clientv3.WithPrefix())) })
	}
	fill(objects)
	takeInto(t, healthy, store)
	before := takeInto(t, healthy, store)
	// The Events more than make up for the objects that go.
	must(etcd.Delete(t.Context(), objects, clientv3.WithRange(objects+"194")))
	fill(events)
	var after []string
	for range 4 {
		after = append(after, takeInto(t, healthy, store, "--keep-last", "3"))
	}
	wantOnly(t, store, before, after[1], after[2], after[3])
	if kept := decode[listed](run(t, healthy, 0, "list", store, "-o", "json")).Backups[3].Kept; kept == nil || !kept.Large || time.Until(kept.Until) < 167*time.Hour {
		t.Errorf("got %+v", kept)
	}

	// Two more such steps make 85%, and neither is a half of what was left.
	must(etcd.Delete(t.Context(), objects, clientv3.WithRange(objects+"297")))
	second := takeInto(t, healthy, store, "--keep-last", "1")
	must(etcd.Delete(t.Context(), objects, clientv3.WithRange(objects+"351")))
	third := takeInto(t, healthy, store, "--keep-last", "1")
	run(t, healthy, 0, "prune", store, "--keep-last", "1")
	wantOnly(t, store, before, after[3], second, third)
	if d := decode[document](run(t, healthy, 0, "inspect", store, "-o", "json").logs("2 newer suspect")); d.Location != after[3] {
		t.Errorf("the store stands for %s", d.Location)
	}
}

// lineage is what the tests read of a lineage.json.
type lineage struct{ ID, Previous, Break string }

// followBriefly runs a follower until it has written to a lineage. It returns the lineages that it began.
func followBriefly(t *testing.T, s *sandbox.Sandbox, store string) (begun []lineage) {
	t.Helper()
	log := must(os.Create(filepath.Join(t.TempDir(), "log")))
	cmd := must(s.Command(t.Context(), "follow", "--node", "master-0", "--to", store, "--max-lag", "200ms"))
	cmd.Stderr = log
	segments := func() int { return len(must(filepath.Glob(store + "/log/*/*/*.seg"))) }
	lineages := func() []string { return must(filepath.Glob(store + "/log/*/lineage.json")) }
	had, earlier := segments(), lineages()
	check(t, cmd.Start())
	check(t, sandbox.Eventually(t.Context(), func(ctx context.Context) error {
		if _, err := s.Nodes[0].Etcd().Put(ctx, "/registry/events/default/busy", "{}"); err != nil || segments() > had+1 {
			return err
		}
		return fmt.Errorf("the follower has written too little: %s", must(os.ReadFile(log.Name())))
	}))
	check(t, cmd.Process.Signal(syscall.SIGTERM))
	check(t, cmd.Wait())
	check(t, log.Close())
	for _, file := range lineages() {
		if !slices.Contains(earlier, file) {
			var l lineage
			check(t, json.Unmarshal(must(os.ReadFile(file)), &l))
			begun = append(begun, l)
		}
	}
	return begun
}

// The sandbox has no controller that corrects the CA in the data, so the copy's data is the original's in every way.
func TestACopyOnASpareClusterIsAnotherCluster(t *testing.T) {
	production, spare := sandbox.New(t, sandbox.Options{Masters: 1}), sandbox.New(t, sandbox.Options{Masters: 1})
	const key = "/etc/kubernetes/enc/encryption.yaml"
	check(t, os.WriteFile(spare.Nodes[0].Path(key), must(os.ReadFile(production.Nodes[0].Path(key))), 0o600))
	overSSH := func(t *testing.T, s *sandbox.Sandbox, store string, flags ...string) string {
		t.Helper()
		return strings.TrimSpace(run(t, s, 0, append([]string{"backup", "--node", "master-0", "--to", store}, flags...)...).Stdout)
	}
	ways := []struct {
		store, original, copied string
		take                    func(*testing.T, *sandbox.Sandbox, string, ...string) string
	}{{store: t.TempDir(), take: overSSH}, {store: t.TempDir(), take: takeInto}}
	for i, way := range ways {
		ways[i].original = way.take(t, production, way.store)
	}
	run(t, spare, 0, "restore", ways[0].store, "--node", "master-0", "--waive", "same-cluster", "--trust", production.Nodes[0].Path("/etc/kubernetes/pki/etcd/ca.crt"), "--yes")
	for i, way := range ways {
		way.take(t, spare, way.store, "--keep-last", "1")
		ways[i].copied = way.take(t, spare, way.store, "--keep-last", "1")
		wantOnly(t, way.store, way.original, ways[i].copied)
		for location, want := range map[string]bool{way.original: true, ways[i].copied: false} {
			if isAlone := strings.Contains(string(must(os.ReadFile(location+"/manifest.json"))), `"alone": true`); isAlone != want {
				t.Errorf("%s says that it is alone: %t", location, isAlone)
			}
		}
		run(t, production, 3, "restore", way.store, "--node", "master-0", "--dry-run")
		run(t, production, 3, "verify", way.store).logs("more than one cluster", "a copy of")
	}
	ours := decode[listed](run(t, production, 0, "list", ways[0].store, "-o", "json")).Backups[1].ClusterID
	run(t, production, 0, "restore", ways[0].store, "--cluster", ours, "--node", "master-0", "--yes")
	for _, way := range ways {
		restored := way.take(t, production, way.store, "--keep-last", "1")
		wantOnly(t, way.store, restored, way.copied)
		theirs := decode[listed](run(t, production, 0, "list", way.store, "-o", "json")).Backups[1].ClusterID
		wantValid(t, production, restored, way.store, "--cluster", ours[:8])
		wantValid(t, production, way.copied, way.store, "--cluster", theirs[:8])
		run(t, production, 3, "verify", way.copied, "--cluster", ours[:8])
	}

	store := ways[0].store
	followBriefly(t, production, store)
	if begun := followBriefly(t, spare, store); len(begun) != 1 || begun[0].Previous != "" || begun[0].Break != "" {
		t.Errorf("the copy's follower took up the original's lineage, and began %+v", begun)
	}
	overSSH(t, spare, store, "--keep-last", "1", "--keep-log", "1s")
	base := overSSH(t, production, store)
	check(t, production.Put(t.Context(), "late", "write"))
	if begun := followBriefly(t, production, store); len(begun) > 0 {
		t.Errorf("the original's follower lost its lineage, and began %+v", begun)
	}
	if ranges := decode[listed](run(t, production, 0, "list", store, "--cluster", ours, "-o", "json")).Ranges; len(ranges) != 1 || ranges[0].Gap != "" {
		t.Errorf("the original's change log has the ranges %+v", ranges)
	}
	run(t, production, 0, "verify", store, "--cluster", ours, "--at", "latest")
	changeOneByte(t, base+"/snapshot.db.zst")
	run(t, production, 0, "history", store, "configmap", "late", "--cluster", ours).logs("earlier backup")
}
