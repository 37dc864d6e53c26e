package checks

import (
	"fmt"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
)

func TestImagesStay(t *testing.T) {
	const staged = 100
	for want, disks := range map[Severity][]cluster.ImageDisk{
		"":      {{Free: 250, HasData: true}, {Free: 150}},
		Warning: {{Free: 249, HasData: true, CanPin: true}, {Free: 149, CanPin: true}},
		Fault:   {{Free: 249, HasData: true}, {Free: 149}},
	} {
		for _, disk := range disks {
			disk.Size = 1000
			var f Findings
			f.imagesStay(&cluster.Master{KubeletSettings: cluster.KubeletSettings{Thresholds: cluster.Thresholds{"15%"}}, Disk: cluster.Disk{Images: disk}}, staged, true)
			if got := append(f, Finding{})[0].Severity; got != want {
				t.Errorf("%+v: got %q, want %q", disk, got, want)
			}
		}
	}
}

func TestSpaceForARollbackCountsTheImageThreshold(t *testing.T) {
	const forRestore, forBoth = 100, 200
	for _, c := range []struct {
		images cluster.ImageDisk
		warns  bool
	}{
		{cluster.ImageDisk{Free: 350, HasData: true}, false},
		{cluster.ImageDisk{Free: 349, HasData: true}, true},
		{cluster.ImageDisk{Free: 349, HasData: true, CanPin: true}, false},
		{cluster.ImageDisk{Free: 199, HasData: true, CanPin: true}, true},
		{cluster.ImageDisk{Free: 349}, false},
	} {
		c.images.Size = 1000
		var f Findings
		f.spaceForRollback(&cluster.Master{KubeletSettings: cluster.KubeletSettings{Thresholds: cluster.Thresholds{"15%"}}, Disk: cluster.Disk{Free: c.images.Free, Images: c.images}}, forRestore, forBoth)
		if warns := len(f) > 0; warns != c.warns {
			t.Errorf("%+v: got %v", c.images, f)
		}
	}
}

func TestARollbackIsNeverSentToCleanup(t *testing.T) {
	disk := cluster.Disk{HasData: true, Images: cluster.ImageDisk{Size: 1000}}
	master := &cluster.Master{KubeletSettings: cluster.KubeletSettings{Thresholds: cluster.Thresholds{"15%"}}, Layout: cluster.Layout{WALDir: "/wal"}, Disk: disk}
	var f Findings
	f.spaceOnMasters(&cluster.Facts{Masters: []*cluster.Master{master}}, 1, false)
	if len(f) != 3 || strings.Count(fmt.Sprint(f), "do not run cleanup") != 3 {
		t.Errorf("got %v; want findings for the data, the images and the WAL, each with a warning against cleanup", f)
	}
}
