package cluster

import (
	"context"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Keyring returns the keys for encryption at rest of all masters together.
func (f *Facts) Keyring() kube.Keyring {
	var keys kube.Keyring
	for _, m := range f.Masters {
		keys = keys.With(m.Keyring)
	}
	return keys
}

// Prefix is the --etcd-prefix that most of the API servers have. It is empty if they do not have the flag.
func (f *Facts) Prefix() (most kube.Prefix) {
	counts := map[kube.Prefix]int{}
	for _, m := range f.Masters {
		if m.Has(staticpods.APIServer) {
			prefix := m.flaggedPrefix()
			if counts[prefix]++; counts[prefix] > counts[most] {
				most = prefix
			}
		}
	}
	return most
}

func (m *Master) flaggedPrefix() kube.Prefix {
	return kube.PrefixAmong(m.Flags(staticpods.APIServer))
}

// shareKeys reads every member's data with every master's keys. An external etcd's host has none of its own, and two
// members with the same data must not seem to differ because only one could be decrypted.
func (s *surveyor) shareKeys(ctx context.Context) {
	keys, prefix := s.facts.Keyring(), s.facts.Prefix()
	for _, m := range s.facts.Masters {
		m.Etcd.Keys = keys
		// The same goes for the prefix: members must not seem to differ because they were asked about different clusters.
		askedOtherwise := m.Status != nil && m.Etcd.Prefix != prefix && m.Status.Prefix != prefix
		if m.Etcd.Prefix = prefix; askedOtherwise {
			m.Status = nil
			m.readStatus(ctx)
			s.readData(ctx, m)
		} else if m.Status != nil && m.Status.Unlock(keys) {
			s.readData(ctx, m)
		}
	}
}
