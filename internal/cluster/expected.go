package cluster

import (
	"context"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Expect completes the description of a host as the master that it is about to be made, so that one plan can cover it
// and the masters that exist. The platform has given it its name, manifests and layout. Only its disk and its journals are read.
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
