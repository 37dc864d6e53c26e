// Package foreign is the platform of k3s, RKE2, k0s and Talos. All it does is refuse them by name.
package foreign

import (
	"context"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/distros"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/platform/kubeadm/masterfiles"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Platform implements platform.Platform.
type Platform struct{}

// Signs implements cluster.Detector.
func (Platform) Signs() []string {
	signs := []string{distros.OSRelease}
	for _, d := range distros.All {
		signs = append(signs, d.Files...)
	}
	return signs
}

// Detect implements cluster.Detector. A host with an etcd pod has only been left with such files, by an earlier installation.
func (Platform) Detect(_ context.Context, m *cluster.Master, files cluster.Files) error {
	problem, hint := distros.OfHost(files).Unsupported()
	if problem == "" || m.Has(staticpods.Etcd) || files[masterfiles.AdminKubeconfig] != nil {
		return cluster.ErrNotMine
	}
	m.Pods, m.Others = nil, nil
	m.LayoutErr = cluster.UnsupportedError{Problem: problem, Hint: hint, HasEndpoints: true}
	return nil
}

// Plan implements platform.Platform. The checks have refused the masters.
func (Platform) Plan(context.Context, platform.Input, *runs.Spec, *checks.Findings) (platform.Extension, error) {
	return platform.NoSteps{}, nil
}

// Open implements platform.Platform.
func (Platform) Open(*runs.Journal) (platform.Extension, error) { return platform.NoSteps{}, nil }

// Examine implements platform.Platform.
func (Platform) Examine(context.Context, *kube.Client) checks.Judge { return nil }

// HostMaker implements platform.Platform.
func (Platform) HostMaker(b backup.Blueprint) (platform.HostMaker, error) {
	if problem, hint := b.Summary.Distro().Unsupported(); problem != "" {
		return nil, cluster.UnsupportedError{Problem: problem, Hint: hint}
	}
	return nil, cluster.ErrNotMine
}
