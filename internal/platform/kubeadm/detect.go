package kubeadm

import (
	"context"
	"fmt"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/platform/kubeadm/masterfiles"
	"github.com/etcd-restore/etcd-restore/internal/platform/upstream"
)

// An external etcd's host has no kubeconfig, so this file distinguishes it from a blank host.
const etcdPeerCertificate = "/etc/kubernetes/pki/etcd/peer.crt"

// Signs implements cluster.Detector.
func (Platform) Signs() []string { return append(upstream.Signs(), etcdPeerCertificate) }

// Detect implements cluster.Detector. It accepts any machine, since a master that has lost its files shows no sign of any platform.
func (Platform) Detect(ctx context.Context, m *cluster.Master, files cluster.Files) error {
	if err := upstream.Describe(ctx, m, files); err != nil {
		return err
	}
	if len(m.Pods) == 0 && files[masterfiles.KubeletKubeconfig] == nil && files[masterfiles.AdminKubeconfig] == nil && files[etcdPeerCertificate] == nil {
		m.LayoutErr = fmt.Errorf("%w, and %w", m.LayoutErr, cluster.ErrBlank)
	}
	m.Conventions = cluster.Conventions{
		LeaderLeases: upstream.LeaderLeases(m), SetupKey: upstream.SetupKey(m), Advice: advice,
		ConfigPaths: masterfiles.Paths(m), MoreConfigPaths: masterfiles.KubeletPaths, AddressFiles: masterfiles.AddressFiles(m),
	}
	return nil
}
