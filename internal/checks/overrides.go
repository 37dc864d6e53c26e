package checks

import (
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
)

// OtherEtcd judges the types that a restore cannot bring back: those that are in another etcd now, and those that were when the backup was taken.
func (f *Findings) OtherEtcd(facts *cluster.Facts, notInBackup kube.OtherEtcd) {
	now, known := facts.OtherEtcd()
	if !known {
		now = notInBackup
	}
	if now.HasEvents() {
		f.Warn(OtherEtcd, "", "Events are in another etcd (--etcd-servers-overrides), and are left as they are")
	}
	if types := now.Lasting(); len(types) > 0 {
		f.Fault(OtherEtcd, "", outcome.Hintf("restore that etcd to the same time with etcd's own tools, and then waive this check"),
			"%s are in another etcd (--etcd-servers-overrides), so they would not be restored, and may not match the restored objects", types)
	}
	if types := slices.DeleteFunc(notInBackup.Lasting(), func(name string) bool { return slices.Contains(now, name) }); len(types) > 0 {
		f.Fault(OtherEtcd, "", outcome.Hintf("use a backup from after they were moved to this etcd"),
			"%s were in another etcd when the backup was taken, so the restore would delete them", types)
	}
}

func (d *diagnosis) otherEtcd() {
	if types, _ := d.Facts.OtherEtcd(); len(types.Lasting()) > 0 {
		d.Advise(OtherEtcd, "", outcome.Hintf("check that etcd, and back it up, by naming its members with --endpoints"),
			"%s are in another etcd (--etcd-servers-overrides), which doctor does not examine and no backup of these masters includes", types.Lasting())
	}
}
