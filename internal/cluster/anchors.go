package cluster

import (
	"context"
	"crypto/x509"
	"slices"
	"sync"

	"github.com/etcd-restore/etcd-restore/internal/hostfiles"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

// EtcdAnchors returns the CAs whose certificates can write to the masters' etcd, and so may sign its backups.
// A master whose files are about to be written is left out, since those may come from the very backup that is to be checked.
func (f *Facts) EtcdAnchors() (anchors []*x509.Certificate) {
	for _, m := range f.Masters {
		if m.Planned != nil {
			continue
		}
		anchors = append(anchors, m.EtcdTrusts...)
		// An external etcd may be out of reach. It accepts whatever issued the API server's certificate.
		if m.Role == APIOnly {
			anchors = append(anchors, signature.CAOfClient(m.Etcd.TLS)...)
		}
	}
	return anchors
}

// earlyVisits are the machines that were read before the survey. Each connection, error and master is handed out once,
// so that reading early costs no second login and no second timeout.
type earlyVisits struct {
	mu          sync.Mutex
	connections map[string]earlyConnection
	masters     map[*nodes.Node]*Master
}

type earlyConnection struct {
	node *nodes.Node
	err  error
}

// ReadAnchors reads EtcdAnchors from the named machines alone. A survey cannot do that, since it needs the backup's
// list of members, and must not send a password to addresses from a forged one. Call done after the last use of a.
func (a *Access) ReadAnchors(ctx context.Context) (anchors []*x509.Certificate, done func()) {
	early := &earlyVisits{connections: map[string]earlyConnection{}, masters: map[*nodes.Node]*Master{}}
	var named Facts
	wait.Each(a.named(), func(_ int, address string) error {
		node, err := a.Connect(ctx, address)
		var m *Master
		if err == nil {
			// If this fails, the survey tries again and reports the error.
			if identified, err := Identify(ctx, node, a.Platforms, nil); err == nil {
				m = identified
			}
		}
		early.mu.Lock()
		defer early.mu.Unlock()
		early.connections[address] = earlyConnection{node, err}
		if m != nil {
			early.masters[node], named.Masters = m, append(named.Masters, m)
		}
		return nil
	})
	anchors = named.EtcdAnchors()
	if len(named.Masters) > 0 && !slices.ContainsFunc(named.Masters, func(m *Master) bool { return m.Role != APIOnly }) {
		facts := Survey(ctx, *a, ForBackup, Past{})
		defer facts.Close()
		anchors = append(anchors, facts.EtcdAnchors()...)
	}
	a.early = early
	return anchors, early.close
}

func (e *earlyVisits) takeConnection(address string) (c earlyConnection, found bool) {
	if e == nil {
		return c, false
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	c, found = e.connections[address]
	delete(e.connections, address)
	return c, found
}

func (e *earlyVisits) takeMaster(node *nodes.Node) *Master {
	if e == nil {
		return nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	defer delete(e.masters, node)
	return e.masters[node]
}

func (e *earlyVisits) close() {
	for _, c := range e.connections {
		if c.err == nil {
			_ = c.node.Close()
		}
	}
}

func (a Access) identify(ctx context.Context, connection *nodes.Node, planned *hostfiles.Change) (*Master, error) {
	if m := a.early.takeMaster(connection); m != nil && planned == nil {
		return m, nil
	}
	return Identify(ctx, connection, a.Platforms, planned)
}
