package backup

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/ocp"
)

// learnCAs reads the CA out of the masters' files where manifests do not record it, and one UID has been on separate machines.
// Otherwise a copy whose data still names the original's CA would look like a rebuild. If reading fails, the CA in the data is used.
func learnCAs(ctx context.Context, entries []Entry) {
	for _, backups := range byUID(entries) {
		if len(merge(alike(backups), shareMachines)) < 2 {
			continue
		}
		for _, group := range alike(backups) {
			i := slices.IndexFunc(group.backups, func(e *Entry) bool {
				return len(e.ControlPlane.CAs) == 0 && e.Files != nil && len(e.Recipients) == 0 && e.Damage == "" && !e.OutOfReach()
			})
			if i < 0 {
				continue
			}
			cas := group.backups[i].readCAs(ctx)
			for _, e := range group.backups {
				e.learnedCAs = cas
			}
		}
	}
}

func (e Entry) readCAs(ctx context.Context) []string {
	var b Backup
	b.use(e)
	if b.readArchive(ctx) != nil {
		return nil
	}
	masters, err := b.MasterFiles()
	if err != nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(masters)) {
		for _, file := range masters[name].Read(8, "/etc/kubernetes") {
			ofOpenShift := strings.Contains(file.Path, "/kube-controller-manager-pod-") && strings.HasSuffix(file.Path, "/"+ocp.RootCA)
			if ofOpenShift || file.Path == "/etc/kubernetes/pki/ca.crt" {
				return kube.Fingerprints(file.Data)
			}
		}
	}
	return nil
}
