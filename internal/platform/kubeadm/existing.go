package kubeadm

import (
	"bytes"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/hostfiles"
	"github.com/etcd-restore/etcd-restore/internal/platform/kubeadm/masterfiles"
	"github.com/etcd-restore/etcd-restore/internal/runs"
)

// changeOfMaster keeps those of the files that differ from what a master has.
func changeOfMaster(site masterfiles.Site, place runs.Place, made masterfiles.Made) *hostfiles.Change {
	before := site.Masters[place.Old.Name]
	change := &hostfiles.Change{Tree: hostfiles.NewTree(nil, hostfiles.Layout{Links: before.Links}), Signed: made.Signed}
	for _, file := range made.Files() {
		if before.Has(file.Path) && bytes.Equal(file.Data, before.Data(file.Path)) {
			continue
		}
		change.Put(file)
		change.RestartKubelet = change.RestartKubelet || before.IsKubeletFile(file.Path)
		// A load balancer would go on sending to an address that is gone. A renewed certificate is no reason to interrupt one (invariant 1).
		for _, pod := range before.Others {
			isRead := before.Uses(pod, file.Path) && (place.Moves() || site.API.From != site.API.To || !slices.Contains(made.Signed, file.Path))
			if isRead && !slices.Contains(change.RestartPods, pod.Name) {
				change.RestartPods = append(change.RestartPods, pod.Name)
			}
		}
	}
	for _, pod := range before.ControlPlane() {
		if place.Moves() && !pod.Parked {
			change.Park = append(change.Park, before.PathOf(pod))
		}
	}
	return change
}
