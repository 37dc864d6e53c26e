package cluster

import (
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// The addresses of an etcd that is given none.
const (
	DefaultClientURL = "http://localhost:2379"
	DefaultPeerURL   = "http://localhost:2380"
)

// IsLoopback reports whether a URL leads to whichever machine uses it.
func IsLoopback(url string) bool {
	address, _ := netip.ParseAddr(Host(url))
	return Host(url) == "localhost" || address.IsLoopback()
}

// HostPort returns a URL's address in canonical form, so that addresses can be compared exactly (invariant 10). It
// returns "" for a bad URL.
func HostPort(raw string) string {
	u, err := url.Parse(raw)
	if err != nil || u.Hostname() == "" {
		return ""
	}
	host, port := strings.TrimSuffix(strings.ToLower(u.Hostname()), "."), u.Port()
	if ip, err := netip.ParseAddr(host); err == nil {
		host = ip.Unmap().String()
	}
	if port == "" {
		port = map[string]string{"http": "80", "https": "443"}[u.Scheme]
	}
	return net.JoinHostPort(host, port)
}

// Host returns the host of a URL.
func Host(raw string) string {
	host, _, _ := net.SplitHostPort(HostPort(raw))
	return host
}

// Port returns the port of a URL.
func Port(raw string) string {
	_, port, _ := net.SplitHostPort(HostPort(raw))
	return port
}

// SharePeerURL reports whether two members have an address in common.
func SharePeerURL(a, b snapshot.Member) bool {
	return slices.ContainsFunc(a.PeerURLs, func(ours string) bool {
		return HostPort(ours) != "" && slices.ContainsFunc(b.PeerURLs, func(theirs string) bool { return HostPort(ours) == HostPort(theirs) })
	})
}

// SameMember matches by peer URL, and also by name, for a machine whose address has changed. A member that has not started has no name.
func SameMember(a, b snapshot.Member) bool {
	return SharePeerURL(a, b) || a.Name != "" && a.Name == b.Name
}

// Label returns a member's name, or its address if it has no name.
func Label(member snapshot.Member) string {
	if member.Name != "" || len(member.PeerURLs) == 0 {
		return member.Name
	}
	return Host(member.PeerURLs[0])
}

// Names reports whether what the operator typed is a member's name, ID or address.
func Names(typed string, member snapshot.Member) bool {
	return typed != "" && (typed == member.Name || typed == member.ID) || slices.ContainsFunc(member.PeerURLs, func(url string) bool {
		return Host(url) == Host("https://"+net.JoinHostPort(strings.Trim(typed, "[]"), "1"))
	})
}

// SplitList splits a flag's list of URLs or members.
func SplitList(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
}

// MemberIDs returns the members' IDs in order.
func MemberIDs(members []snapshot.Member) []string {
	var ids []string
	for _, member := range members {
		ids = append(ids, member.ID)
	}
	slices.Sort(ids)
	return ids
}

// Voters leaves out the learners.
func Voters(members []snapshot.Member) []snapshot.Member {
	return slices.DeleteFunc(slices.Clone(members), func(m snapshot.Member) bool { return m.Learner })
}
