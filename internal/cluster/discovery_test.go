package cluster

import (
	"slices"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

func member(name, host string) snapshot.Member {
	return snapshot.Member{ID: host, Name: name, PeerURLs: []string{"https://" + host + ":2380"}}
}

func TestOnlyCompleteAddressesMatch(t *testing.T) {
	for _, c := range []struct {
		a, b snapshot.Member
		same bool
	}{
		{member("", "10.1.10.3"), member("", "10.1.10.31"), false},
		{member("", "10.1.10.3"), member("b", "10.1.10.3"), true},
		{member("a", "[fd00:0::1]"), member("b", "[FD00::1]"), true},
		{member("a", "Master.example."), member("b", "master.example"), true},
	} {
		if SameMember(c.a, c.b) != c.same {
			t.Errorf("%v and %v: want %t", c.a, c.b, c.same)
		}
	}
	if Names("10.1.10.3", member("a", "10.1.10.31")) || Names("", member("", "10.1.10.3")) || !Names("fd00::1", member("a", "[fd00::1]")) {
		t.Error("--without would pick the wrong member")
	}
}

func TestCandidates(t *testing.T) {
	a, b, c := member("a", "10.0.0.1"), member("b", "10.0.0.2"), member("c", "10.0.0.3")
	for name, row := range map[string]struct {
		live, past []snapshot.Member
		want       []string
	}{
		"a master that joined after the backup":    {[]snapshot.Member{a, b, c}, []snapshot.Member{a}, []string{"a", "b", "c"}},
		"a first master that came back alone":      {[]snapshot.Member{a}, []snapshot.Member{a, b, c}, []string{"a", "b", "c"}},
		"a backup from another cluster's machines": {[]snapshot.Member{a}, []snapshot.Member{b, c}, []string{"a"}},
		"a member restored with default options":   {[]snapshot.Member{member("default", "localhost")}, nil, []string{"a"}},
	} {
		s := surveyor{purpose: ForRestore, past: Past{Members: row.past}}
		s.facts.Masters = []*Master{{Name: "a", Layout: Layout{PeerURLs: a.PeerURLs}, Status: &etcd.Status{ID: a.ID, Members: row.live}}}
		var got []string
		for _, candidate := range s.candidates() {
			got = append(got, candidate.Name)
		}
		if !slices.Equal(got, row.want) {
			t.Errorf("%s: it looks for %v, want %v", name, got, row.want)
		}
	}
}
