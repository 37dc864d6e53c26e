package defrag

import (
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
)

const mib = 1 << 20

func summary(findings checks.Findings) string {
	var all []string
	for _, f := range findings {
		all = append(all, strings.TrimSpace(string(f.Severity)+" "+f.Check+" "+f.Node))
	}
	return strings.Join(all, "; ")
}

func TestCheckMember(t *testing.T) {
	for _, c := range []struct {
		version          string
		free             *int64
		beforeCompaction bool
		want             string
	}{
		{"3.6.4", new(int64(1300 * mib)), false, ""},
		{"3.6.4", new(int64(1200 * mib)), false, "fault disk-space"},
		{"3.6.4", new(int64(1200 * mib)), true, "warning disk-space"},
		{"3.6.4", new(int64(100 * mib)), true, "fault disk-space"},
		{"3.4.23", new(int64(1300 * mib)), false, ""},
		{"3.5.0", new(int64(1300 * mib)), false, "fault etcd-version"},
		{"3.5.5", new(int64(1300 * mib)), false, "fault etcd-version"},
		{"3.5.6", new(int64(1300 * mib)), false, ""},
		{"3.4.34", nil, false, "fault disk-space"},
		{"3.4.35", nil, false, "warning disk-space"},
		{"3.5.16", nil, false, "fault disk-space"},
		{"3.5.17", nil, false, "warning disk-space"},
		{"3.6.0-rc.1", nil, false, "warning disk-space"},
	} {
		m := &member{host: &cluster.Master{}, diskFree: c.free, status: etcd.Status{Version: c.version, Size: 2000 * mib, InUse: 1000 * mib}}
		if got := summary(checkMember(m, c.beforeCompaction)); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestAnAlarmNeedsSpaceUnderEachMembersOwnQuota(t *testing.T) {
	for _, c := range []struct {
		name             string
		quota            int64
		learner, compact bool
		want             string
		action           Action
	}{
		{"a larger quota", 4000 * mib, false, false, "", Skip},
		{"no quota", -1, false, false, "", Skip},
		{"enough free pages", 2000 * mib, false, false, "", Defragment},
		{"too few free pages", 1520 * mib, false, false, "fault quota odd", Defragment},
		{"too few before a compaction", 1520 * mib, false, true, "", Defragment},
		{"a compaction that may fragment it", 4000 * mib, false, true, "", Measure},
		{"an unknown quota", 0, false, true, "waived quota odd", Defragment},
		{"a full learner", 2000 * mib, true, true, "fault quota odd; warning member odd", Skip},
	} {
		status := etcd.Status{Version: "3.6.4", Size: 2000 * mib, InUse: 1500 * mib, Alarms: []etcd.Alarm{{Member: "1", Kind: etcd.NoSpace}}}
		free := new(int64(1 << 40))
		usual, odd := &member{quota: 8000 * mib, status: status, diskFree: free}, &member{name: "odd", quota: c.quota, learner: c.learner, status: status, diskFree: free}
		j := &Job{Options: Options{Compact: c.compact, IfFragmented: 50}, members: []*member{usual, usual, usual, odd}}
		if got := summary(j.checkPlan().WithWaivers([]string{checks.Quota})); got != c.want || j.action(odd) != c.action {
			t.Errorf("%s: got %q and %s", c.name, got, j.action(odd))
		}
	}
}

func TestCredentialsForTLSAreNotSentWithoutIt(t *testing.T) {
	like := etcd.Endpoint{URL: "https://a:2379", Password: "secret"}
	if got := sameCredentials(like, []string{"http://b:2379", "https://b:2389"}).URL; got != "https://b:2389" {
		t.Errorf("got %q", got)
	}
	if got := sameCredentials(like, []string{"http://b:2379"}).URL; got != "" {
		t.Errorf("got %q", got)
	}
}
