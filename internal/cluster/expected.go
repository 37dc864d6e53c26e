package cluster

import (
	"context"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Expect describes a host as the master that it is about to be made, so that one plan can cover it and the masters that exist.
// pods and others are the manifests that it will have. Only its disk and its journals are read.
func Expect(ctx context.Context, connection *nodes.Node, entry snapshot.Member, pods map[staticpods.Component]staticpods.Manifest, others []staticpods.Manifest) *Master {
	node := connection.ReadOnly()
	m := &Master{Name: Label(entry), Address: node.Address(), Expected: true, Pods: pods, Others: others, connection: connection}
	m.Kubelet = staticpods.Kubelet{Node: node, NodeName: m.Name, ParkingDir: ParkingDir}
	m.Role = roleOf(pods, len(pods) > 1)
	m.runs, m.JournalErr = engine.ReadRuns(ctx, node)
	if m.Role == APIOnly {
		m.APIURL = entry.PeerURLs[0]
	} else if _, m.Layout, m.LayoutErr = readLayout(pods); m.LayoutErr == nil {
		m.PeerURLs = entry.PeerURLs // The manifests may be another master's.
		m.Disk, m.DiskErr = m.readDisk(ctx)
	}
	m.readFolders(ctx)
	return m
}

// Existing returns the facts without the masters that are only expected.
func (f *Facts) Existing() *Facts {
	existing := *f
	existing.Masters = slices.DeleteFunc(slices.Clone(f.Masters), func(m *Master) bool { return m.Expected })
	return &existing
}
