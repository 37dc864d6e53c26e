// Package all lists the platforms. It is the only package that imports one.
package all

import (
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
