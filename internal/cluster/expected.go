package cluster

import (
	"context"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Expect describes a new host as the master that it will become, so that one plan can cover both new hosts and
// existing masters. The platform has already set its name, manifests and layout. Expect reads only its disk and its
// journals.
func (m *Master) Expect(ctx context.Context, connection *nodes.Node, platform Detector) {
	node := connection.ReadOnly()
	m.Expected, m.Address = true, node.Address()
	m.connection, m.detector = connection, platform
	m.Kubelet = staticpods.Kubelet{Node: node, NodeName: m.Name, ParkingDir: ParkingDir}
	m.runs, m.JournalErr = engine.ReadRuns(ctx, node)
	if m.Role != APIOnly && m.LayoutErr == nil {
		m.Disk, m.DiskErr = m.readDisk(ctx)
	}
	m.readFolders(ctx)
}

// Existing returns the facts without the masters that are only expected.
func (f *Facts) Existing() *Facts {
	existing := *f
	existing.Masters = slices.DeleteFunc(slices.Clone(f.Masters), func(m *Master) bool { return m.Expected })
	return &existing
}
