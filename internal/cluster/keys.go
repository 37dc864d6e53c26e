package cluster

import (
	"context"

	"github.com/etcd-restore/etcd-restore/internal/kube"
)

// Keyring returns the keys for encryption at rest of all masters together.
func (f *Facts) Keyring() kube.Keyring {
	var keys kube.Keyring
	for _, m := range f.Masters {
		keys = keys.With(m.Keyring)
	}
	return keys
}

// shareKeys reads every member's data with every master's keys. An external etcd's host has none of its own, and two
// members with the same data must not seem to differ because only one could be decrypted.
func (s *surveyor) shareKeys(ctx context.Context) {
	keys := s.facts.Keyring()
	for _, m := range s.facts.Masters {
		m.Etcd.Keys = keys
		if m.Status != nil && m.Status.Unlock(keys) {
			s.readData(ctx, m)
		}
	}
}
