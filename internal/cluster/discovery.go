package cluster

import (
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// No single list of members can be trusted to be complete. A first master's manifest lists only itself,
// and if its data goes, it starts a cluster of one that says the same. A backup lacks the members that
// joined later. So a restore looks for every machine that any list names, and drops one only if it
// cannot be found and the cluster's own data no longer lists it.

// candidates returns the machines to look for, each once, those from the best sources first.
func (s *surveyor) candidates() []snapshot.Member {
	if s.Only {
		return nil
	}
	if wanted := s.wanted(); wanted != nil {
		return wanted
	}
	all := s.listedMembers()
	if s.past.Wanted != nil && s.purpose.repairs() {
		all = append(all, s.past.Wanted(&s.facts)...)
	}
	current, confirmed := s.current()
	// A machine whose member has been removed may still run an API server, so that member does not stand for it.
	standsForMachine := func(m snapshot.Member) bool {
		isCurrent := slices.ContainsFunc(current, func(c snapshot.Member) bool { return SameMember(c, m) })
		return isCurrent || !confirmed || !s.facts.External() || s.excluded(m)
	}
	for _, host := range slices.Concat(s.apiHosts(), s.etcdServers()) {
		// The ports in these lists differ from the peer ports, and the names may differ too.
		if s.facts.IsAPIHost(host) || !slices.ContainsFunc(all, func(m snapshot.Member) bool { return Names(Host(host.PeerURLs[0]), m) && standsForMachine(m) }) {
			all = append(all, host)
		}
	}
	return distinct(all)
}

// apiHosts returns the API servers' machines. External etcd does not list them, and a repair may need a master that is not a member.
func (s *surveyor) apiHosts() []snapshot.Member {
	if !s.facts.External() && !s.purpose.repairs() {
		return nil
	}
	var servers []kube.APIServer
	for _, m := range s.facts.Masters {
		servers = append(servers, m.APIServers...)
	}
	if s.sameMachinesAsPast() {
		servers = append(servers, s.past.APIServers...)
	}
	return APIHosts(servers)
}

// etcdServers returns the external etcd members that the API servers use. Once a member is found, its own lists are more reliable.
func (s *surveyor) etcdServers() (servers []snapshot.Member) {
	if len(s.facts.EtcdHosts()) > 0 {
		return nil
	}
	for _, m := range s.facts.Masters {
		for _, server := range m.EtcdServers {
			servers = append(servers, snapshot.Member{PeerURLs: []string{server.URL}})
		}
	}
	return servers
}

// sameMachinesAsPast reports whether Past has one of our masters. The backup of another cluster must not send us to that cluster.
func (s *surveyor) sameMachinesAsPast() bool {
	return slices.ContainsFunc(s.past.Members, func(past snapshot.Member) bool {
		return slices.ContainsFunc(s.facts.Masters, func(m *Master) bool { return SharePeerURL(past, m.Member()) })
	})
}

func (s *surveyor) listedMembers() []snapshot.Member {
	var all []snapshot.Member
	for _, m := range s.facts.Masters {
		all = append(append(all, m.Member()), m.peers()...)
	}
	if current, confirmed := s.current(); confirmed && (s.purpose == ForBackup || s.purpose == ForRun) {
		return current
	}
	if latest := s.facts.Latest(); latest != nil {
		all = append(all, runMembers(latest)...)
	}
	if s.sameMachinesAsPast() {
		all = append(all, s.past.Members...)
	}
	for _, m := range s.facts.Masters {
		all = append(all, m.InitialCluster...)
	}
	return all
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
		if len(m.Members()) > 0 && m.Revision() >= s.past.Revision && !another && !m.Emptied {
			members, confirmed = append(append(members, m.Member()), m.peers()...), true
		}
	}
	return members, confirmed
}

// peers is the master's member list without its own entry, where a bad manual restore may have put any name and address.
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
