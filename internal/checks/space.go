package checks

import (
	"github.com/dustin/go-humanize"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
)

// Staging takes the database and a 64 MB WAL file. A running etcd preallocates a second one, and needs disk space to grow.
const (
	walSpace = 2 * 64_000_000
	headroom = 64 << 20
)

// Scratch is the folder on this machine in which the members' data is built.
type Scratch struct {
	Dir  string
	Free int64
	// HasDatabase is false if the database is still to be copied there.
	HasDatabase bool
}

// Space checks for the disk space to stage a database of the given size: beside the old data on each master, and twice on this machine, plain and packed.
func (f *Findings) Space(facts *cluster.Facts, size int64, mayRollBack bool, scratch Scratch) {
	f.spaceOnMasters(facts, size, mayRollBack)
	needed := size + int64(len(facts.Masters))*walSpace/2 + headroom
	if !scratch.HasDatabase {
		needed += size
	}
	f.short("", scratch.Dir+" on this machine", scratch.Free, needed, "set TMPDIR to a folder with more disk space")
}

func (f *Findings) short(node, dir string, free, needed int64, hint string) {
	if free < needed {
		f.Fault(DiskSpace, node, outcome.Hintf("%s", hint), "%s has %s free and needs %s", dir, humanize.IBytes(uint64(max(free, 0))), humanize.IBytes(uint64(needed)))
	}
}

// freeSomeSpace never sends a rollback to cleanup, which would delete the data that it goes back to.
func freeSomeSpace(mayRollBack bool) string {
	if mayRollBack {
		return "free some disk space there; the cleanup command deletes the data that earlier runs kept, unless a run is unfinished"
	}
	return "free some disk space there; do not run cleanup, which deletes the data that a rollback needs"
}

func (f *Findings) spaceOnMasters(facts *cluster.Facts, size int64, mayRollBack bool) {
	for _, m := range facts.EtcdHosts() {
		if m.LayoutErr != nil || m.DiskErr != nil {
			continue
		}
		needed := size + size/10 + walSpace + headroom
		f.short(m.Name, m.DataDir, m.Disk.Free, needed, freeSomeSpace(mayRollBack))
		f.imagesStay(m, needed, mayRollBack)
		// A rollback stages the old data again, so it needs disk space for a third copy.
		if mayRollBack && m.Disk.HasData {
			f.spaceForRollback(m, needed, needed+m.Disk.DatabaseSize*11/10+walSpace)
		}
		if m.WALDir != "" {
			f.short(m.Name, m.WALDir, m.Disk.WALFree, walSpace+headroom, freeSomeSpace(mayRollBack))
		}
	}
}

// spaceForRollback is silent where the restore itself lacks the space, since that has its own finding.
func (f *Findings) spaceForRollback(m *cluster.Master, forRestore, forBoth int64) {
	free := m.Disk.Free
	if images := m.Disk.Images; images.HasData && !images.CanPin {
		// Below this the kubelet could delete the images that the rollback starts.
		reserve := m.KubeletSettings.Thresholds.Highest(images.Size)
		free, forRestore, forBoth = min(free, images.Free), forRestore+reserve, forBoth+reserve
	}
	if free >= forRestore && free < forBoth {
		f.Warn(DiskSpace, m.Name, "%s has enough disk space for the restore, but not for a rollback after it; both together need %s", m.DataDir, humanize.IBytes(uint64(forBoth)))
	}
}

// imagesStay is for a disk on which the kubelet will delete unused images. A parked pod's image is unused, and a master
// that cannot pull it again could then start nothing.
// Only a restore is refused: a rollback or a repair may be the way back from an outage.
func (f *Findings) imagesStay(m *cluster.Master, staged int64, isRestore bool) {
	images := m.Disk.Images
	left, threshold := images.Free, m.KubeletSettings.Thresholds.Highest(images.Size)
	if images.HasData {
		left -= staged
	}
	if left < 0 || left >= threshold {
		return
	}
	const low = "the images' disk will have %s free, and below %s the kubelet deletes unused images and evicts pods; %s"
	free, limit := humanize.IBytes(uint64(left)), humanize.IBytes(uint64(threshold))
	const pulls = "once the control plane is stopped, this master would have to pull its images again"
	switch hint := outcome.Hintf("%s", freeSomeSpace(isRestore)); {
	case images.CanPin:
		f.Advise(DiskSpace, m.Name, hint, low, free, limit, "the run pins the control plane's images, so that those stay")
	case isRestore:
		f.Fault(DiskSpace, m.Name, hint, low, free, limit, pulls)
	default:
		f.Advise(DiskSpace, m.Name, hint, low, free, limit, pulls)
	}
}
