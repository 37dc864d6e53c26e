// Package all lists the platforms. It is the only package that imports one.
package all

import (
	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/platform/foreign"
	"github.com/etcd-restore/etcd-restore/internal/platform/kubeadm"
	"github.com/etcd-restore/etcd-restore/internal/platform/openshift"
	"github.com/etcd-restore/etcd-restore/internal/platform/systemd"
)

// Detectors returns the platforms in the order in which they are tried. kubeadm is last, since it accepts any machine.
// etcdUnit is the operator's choice on hosts that have several, or "".
func Detectors(etcdUnit string) []cluster.Detector {
	var detectors []cluster.Detector
	for _, p := range []platform.Platform{foreign.Platform{}, openshift.Platform{}, systemd.Platform{EtcdUnit: etcdUnit}, kubeadm.Platform{}} {
		detectors = append(detectors, p)
	}
	return detectors
}

// Assess is the backup.Assessor.
func Assess(blueprint backup.Blueprint) *backup.Rebuild {
	maker, err := platform.HostMakerFor(Detectors(""), blueprint)
	if err != nil || blueprint.Summary.Counts["namespaces"] == 0 {
		return nil
	}
	return &backup.Rebuild{Gaps: append([]string{}, maker.Gaps()...)}
}
