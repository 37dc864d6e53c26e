package cluster

import (
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// No single list of members can be trusted to be whole. A first master's manifest lists only itself,
// and if its data goes, it starts a cluster of one that says the same. A backup lacks the members that
// joined later. So a restore looks for every machine that any list names, and lets one go only if it
// cannot be found and the cluster's own data no longer lists it.

// candidates returns the members to look for, each once, those from the best sources first.
func (s *surveyor) candidates() []snapshot.Member {
	var all []snapshot.Member
	latest := s.facts.Latest()
	if wanted := s.wanted(); wanted != nil {
		return wanted
	}
	for _, m := range s.facts.Masters {
		all = append(append(all, m.Member()), m.peers()...)
	}
	if current, confirmed := s.current(); confirmed && s.purpose != ForRestore {
		return distinct(current)
	}
	if latest != nil {
		all = append(all, runMembers(latest)...)
	}
	// Another cluster's backup must not send us to that cluster's machines.
	if slices.ContainsFunc(s.past.Members, func(past snapshot.Member) bool {
		return slices.ContainsFunc(s.facts.Masters, func(m *Master) bool { return SharePeerURL(past, m.Member()) })
	}) {
		all = append(all, s.past.Members...)
	}
	for _, m := range s.facts.Masters {
		all = append(all, m.InitialCluster...)
	}
	return distinct(all)
}

func (s *surveyor) wanted() []snapshot.Member {
	if s.purpose != ForRun {
		return nil
	}
	return distinct(s.past.Wanted(&s.facts))
}

// current returns the members that the cluster's own data lists, if some master still holds that data.
func (s *surveyor) current() (members []snapshot.Member, confirmed bool) {
	if wanted := s.wanted(); wanted != nil {
		return wanted, true
	}
	for _, m := range s.facts.Masters {
		another := m.Status != nil && s.past.UID != "" && m.Status.ClusterUID != s.past.UID
		if len(m.Members()) > 0 && m.Revision() >= s.past.Revision && !another {
			members, confirmed = append(append(members, m.Member()), m.peers()...), true
		}
	}
	return members, confirmed
}

// peers is the master's member list without its own entry, which a careless restore may have given any name and address.
func (m *Master) peers() []snapshot.Member {
	members := m.Members()
	return slices.DeleteFunc(slices.Clone(members), func(member snapshot.Member) bool {
		return len(members) == 1 || m.Status != nil && member.ID == m.Status.ID
	})
}

func runMembers(run *engine.Run) []snapshot.Member {
	var members []snapshot.Member
	for _, node := range run.Nodes {
		members = append(members, snapshot.Member{Name: node.Name, PeerURLs: node.URLs})
	}
	return members
}

func distinct(members []snapshot.Member) []snapshot.Member {
	var kept []snapshot.Member
	for _, member := range members {
		if len(member.PeerURLs) == 0 || HostPort(member.PeerURLs[0]) == "" {
			continue
		}
		if i := slices.IndexFunc(kept, func(k snapshot.Member) bool { return SameMember(k, member) }); i < 0 {
			kept = append(kept, member)
		} else if kept[i].Name == "" {
			kept[i].Name = member.Name
		}
	}
	return kept
}
