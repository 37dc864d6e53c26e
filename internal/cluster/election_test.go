package cluster

import (
	"slices"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

func TestOnlyAMajorityMayBeElecting(t *testing.T) {
	members := []snapshot.Member{{ID: "a"}, {ID: "b"}, {ID: "c"}}
	member := func(id string, quorum bool) *Master {
		return &Master{Name: id, Status: &etcd.Status{ID: id, Members: members, Quorum: quorum}}
	}
	for name, c := range map[string]struct {
		masters []*Master
		want    []string
	}{
		"the leader has died":           {[]*Master{member("a", false), member("b", false), {Name: "c"}}, []string{"a", "b"}},
		"one was asked before it ended": {[]*Master{member("a", false), member("b", true)}, []string{"a"}},
		"a minority":                    {[]*Master{member("a", false), {Name: "b"}, {Name: "c"}}, nil},
		"one member at two addresses":   {[]*Master{member("a", false), member("a", false)}, nil},
		"the other is of a new cluster": {[]*Master{member("a", false), {Name: "b", Status: &etcd.Status{ID: "z", Quorum: true}}}, nil},
		"a cluster that has its quorum": {[]*Master{member("a", true), member("b", true)}, nil},
	} {
		if got := Group(mayBeElecting(c.masters, 3)).Names(); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
	if len(mayBeElecting([]*Master{member("a", false)}, 1)) != 1 {
		t.Error("a member that alone was asked, as by backup --local, gets no time for an election")
	}
}
