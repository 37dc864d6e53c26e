package checks

import (
	"errors"
	"slices"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

func TestProofOfStopAndChecksumsCannotBeWaived(t *testing.T) {
	names := []string{ValidBackup, Runtime, Ports, DuplicateManifest, AllMasters, ExcludedStopped, Lock}
	var f Findings
	for _, name := range append(names, Quota) {
		f.Fault(name, "", outcome.Hint{}, "fault")
	}
	if got := f.WithWaivers(append(names, Quota)).Faults(); !slices.Equal(got, names) {
		t.Errorf("the faults left are %v", got)
	}
}

func TestSpace(t *testing.T) {
	const gib = 1 << 30
	for _, c := range []struct {
		node, wal int64
		here      Scratch
		short     []string
	}{
		{3 * gib, gib, Scratch{Free: 3 * gib}, nil},
		{2 * gib, gib, Scratch{Free: 3 * gib}, []string{"warning a"}},
		{gib, gib, Scratch{Free: 3 * gib}, []string{"fault a"}},
		{3 * gib, 1 << 20, Scratch{Free: 3 * gib}, []string{"fault a"}},
		{3 * gib, gib, Scratch{Free: 2 * gib}, []string{"fault "}},
		{3 * gib, gib, Scratch{Free: 2 * gib, HasDatabase: true}, nil},
		{3 * gib, gib, Scratch{Free: gib, HasDatabase: true}, []string{"fault "}},
	} {
		var f Findings
		master := &cluster.Master{Name: "a", Layout: cluster.Layout{WALDir: "/wal"}, Disk: cluster.Disk{HasData: true, DatabaseSize: gib, Free: c.node, WALFree: c.wal}}
		f.Space(&cluster.Facts{Masters: []*cluster.Master{master}}, gib, true, c.here)
		var short []string
		for _, finding := range f {
			short = append(short, string(finding.Severity)+" "+finding.Node)
		}
		if !slices.Equal(short, c.short) {
			t.Errorf("%+v: got %+v", c, f)
		}
	}
}

func TestEtcdVersions(t *testing.T) {
	for backup, want := range map[string]Severity{"3.4": Warning, "3.6": "", "3.6.20": "", "3.7": Fault, "3.10": Fault, "": Warning} {
		var f Findings
		f.EtcdVersion(&cluster.Master{Status: &etcd.Status{Version: "3.6.1"}}, Backup{Info: snapshot.Info{EtcdVersion: backup}})
		if got := append(f, Finding{})[0].Severity; got != want {
			t.Errorf("a backup from %q on 3.6.1 gives %q, want %q", backup, got, want)
		}
	}
}

func TestFewerMastersThanTheBackupHad(t *testing.T) {
	facts := &cluster.Facts{Masters: []*cluster.Master{{Name: "a"}}, Former: []cluster.Absent{{Name: "b", Err: errors.New("gone")}}, Confirmed: true}
	var f Findings
	if f.Membership(facts, 3); !slices.Equal(f.Faults(), []string{MasterCount}) {
		t.Errorf("got %+v", f)
	}
}
