// Package all lists the platforms. It is the only package that imports one.
package all

import (
	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/platform/kubeadm"
	"github.com/etcd-restore/etcd-restore/internal/platform/openshift"
)

// Detectors returns the platforms in the order in which they are tried. kubeadm is last, since it accepts any machine.
func Detectors() []cluster.Detector {
	var detectors []cluster.Detector
	for _, p := range []platform.Platform{openshift.Platform{}, kubeadm.Platform{}} {
		detectors = append(detectors, p)
	}
	return detectors
}

// Assess is the backup.Assessor.
func Assess(blueprint backup.Blueprint) *backup.Rebuild {
	maker, err := platform.HostMakerFor(Detectors(), blueprint)
	if err != nil || blueprint.Summary.Counts["namespaces"] == 0 {
		return nil
	}
	return &backup.Rebuild{Gaps: append([]string{}, maker.Gaps()...)}
}
