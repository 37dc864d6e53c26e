package backup

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

func checkSuspect(t *testing.T, name string, got []string, want string) {
	t.Helper()
	if len(got) != min(len(want), 1) || !strings.Contains(strings.Join(got, ""), want) {
		t.Errorf("%s: got suspect %q; want %q", name, got, want)
	}
}

func TestRank(t *testing.T) {
	three := make([]snapshot.Member, 3)
	for name, c := range map[string]struct {
		members       []etcd.Status
		want, suspect string
	}{
		"newest first":       {[]etcd.Status{{Name: "a", Quorum: true, Revision: 5}, {Name: "b", Quorum: true, Revision: 6}}, "ba", ""},
		"an isolated member": {[]etcd.Status{{Name: "a", Revision: 9}, {Name: "b", Quorum: true, Revision: 6}}, "b", ""},
		"no quorum":          {[]etcd.Status{{Name: "a", Revision: 5}, {Name: "b", Revision: 6}, {Name: "c", Revision: 6}}, "bc", "without quorum"},
		"a learner":          {[]etcd.Status{{Name: "a", Learner: true, Revision: 9}, {Name: "b", Quorum: true}}, "b", ""},
		"only a learner":     {[]etcd.Status{{Name: "a", Learner: true}}, "", ""},
		"one is corrupt":     {[]etcd.Status{{Name: "a", Quorum: true, Corrupt: true, Revision: 9}, {Name: "b", Quorum: true}}, "b", ""},
		"all are corrupt":    {[]etcd.Status{{Name: "a", Quorum: true, Corrupt: true}}, "a", "CORRUPT"},
		"one started empty": {[]etcd.Status{
			{Name: "a", ClusterID: "new", Quorum: true, Revision: 9, Members: three[:1]},
			{Name: "b", ClusterID: "old", Quorum: true, Revision: 6, Members: three},
		}, "b", "more than one etcd cluster"},
	} {
		var sources []source
		for _, status := range c.members {
			sources = append(sources, source{Status: status})
		}
		ranked, suspect, err := rank(sources)
		got := ""
		for _, s := range ranked {
			got += s.Name
		}
		if got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
		checkSuspect(t, name, suspect, c.suspect)
	}
}

func TestCompareWithEarlier(t *testing.T) {
	of := func(uid, ca string, keys int64, suspect ...string) Entry {
		return Entry{Manifest: &Manifest{
			Cluster: kube.Identity{UID: uid, CAFingerprint: ca}, Suspect: suspect,
			Etcd: Etcd{Keys: keys, Members: []snapshot.Member{{PeerURLs: []string{"https://192.0.2.1:2380"}}}},
		}}
	}
	for name, c := range map[string]struct {
		earlier []Entry
		suspect string
	}{
		"the first":           {nil, ""},
		"half as many keys":   {[]Entry{of("u", "ca", 200)}, ""},
		"far fewer keys":      {[]Entry{of("u", "ca", 201)}, "the backup has 100 keys, and the last good backup had 201"},
		"an accepted loss":    {[]Entry{of("u", "ca", 150), of("u", "ca", 900)}, ""},
		"a loss in steps":     {[]Entry{of("u", "ca", 150), of("u", "ca", 250)}, "had 250"},
		"after a suspect one": {[]Entry{of("u", "ca", 100, "few keys"), of("u", "ca", 900)}, "had 900"},
		"another cluster's":   {[]Entry{of("v", "other", 900)}, ""},
		"the same machines":   {[]Entry{of("v", "ca", 100)}, "emptied"},
	} {
		checkSuspect(t, name, of("u", "ca", 100).placeAmong(c.earlier), c.suspect)
	}
}

func TestAnEmptiedClusterIsKnownByItsMachines(t *testing.T) {
	good, emptied := entryAt(sunday.Add(-time.Hour), "a", false), entryAt(sunday, "", false)
	good.Etcd = Etcd{Keys: 500, Members: []snapshot.Member{{PeerURLs: []string{"https://192.0.2.1:2380"}}}}
	emptied.Etcd = Etcd{ClusterID: "1", Members: good.Etcd.Members}
	emptied.Suspect = emptied.placeAmong([]Entry{good})
	checkSuspect(t, "emptied", emptied.Suspect, "has 0 keys")
	chosen, err := newest([]Entry{emptied, good}, good.path, progress.Silent{})
	if err = errors.Join(err, CheckAge([]Entry{emptied, good}, signature.Trust{}, 2*time.Hour, sunday)); err != nil || chosen.Manifest != good.Manifest {
		t.Errorf("its backup hides the good one: %v", err)
	}
}
