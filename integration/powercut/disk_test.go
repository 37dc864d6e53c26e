//go:build lab && linux

package powercut

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

// filesystem is a way to format and mount the disk. The options put off the periodic commit, which would hide a missing sync.
type filesystem struct {
	kind, options string
	size          int64
	mkfs          []string
	// fsck is set if a boot has to repair the filesystem first.
	fsck []string
}

var filesystems = map[string]filesystem{
	"ext4": {kind: "ext4", options: "commit=3600", size: 16 << 20, mkfs: []string{"mkfs.ext4", "-q", "-b", "4096"}},
	"ext4-no-journal": {
		kind: "ext4", size: 16 << 20, mkfs: []string{"mkfs.ext4", "-q", "-b", "4096", "-O", "^has_journal"},
		fsck: []string{"e2fsck", "-f", "-y"},
	},
	"xfs":   {kind: "xfs", size: 300 << 20, mkfs: []string{"mkfs.xfs", "-q"}},
	"btrfs": {kind: "btrfs", options: "commit=300", size: 128 << 20, mkfs: []string{"mkfs.btrfs", "-q", "-m", "single"}},
}

const blockSize = 4096

// image is what a disk holds: the blocks that are not all zeros, by their offset.
type image map[int64]string

// disk is a loop device over a file in memory. What the filesystem has not yet written to the device is not in that file.
// So a copy of the file is what a power cut at that moment would leave, and one operation can be cut at many moments.
type disk struct {
	filesystem
	memory, device *os.File
	// root is where the disk is mounted.
	root    string
	mounted bool
}

// newDisk returns an empty filesystem, mounted.
func newDisk(t *testing.T, fs filesystem) *disk {
	root, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	fd, err := unix.MemfdCreate("disk", unix.MFD_CLOEXEC)
	check(t, err)
	d := &disk{filesystem: fs, memory: os.NewFile(uintptr(fd), "disk"), root: root}
	check(t, d.memory.Truncate(fs.size))
	d.device, err = attachLoop(d.memory)
	check(t, err)
	t.Cleanup(func() {
		d.unmount(t)
		check(t, errors.Join(d.device.Close(), d.memory.Close()))
	})
	if out, err := d.runOnDevice(fs.mkfs); err != nil {
		t.Fatalf("%s: %v: %s", fs.mkfs[0], err, out)
	}
	d.mount(t)
	return d
}

// attachLoop returns a loop device that was free, and that is freed again when it is closed.
func attachLoop(backing *os.File) (*os.File, error) {
	control, err := os.Open("/dev/loop-control")
	if err != nil {
		return nil, err
	}
	defer func() { _ = control.Close() }()
	for {
		number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		if err != nil {
			return nil, err
		}
		device, err := os.OpenFile(fmt.Sprint("/dev/loop", number), os.O_RDWR, 0)
		if err != nil {
			return nil, err
		}
		config := unix.LoopConfig{Fd: uint32(backing.Fd()), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR}}
		if err = unix.IoctlLoopConfigure(int(device.Fd()), &config); err == nil {
			return device, nil
		}
		_ = device.Close()
		if !errors.Is(err, unix.EBUSY) { // EBUSY means that another program took the device first.
			return nil, err
		}
	}
}

func (d *disk) runOnDevice(command []string) ([]byte, error) {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Args = append(cmd.Args, d.device.Name())
	return cmd.CombinedOutput()
}

func (d *disk) mount(t *testing.T) {
	check(t, unix.Mount(d.device.Name(), d.root, d.kind, unix.MS_NOATIME, d.options))
	d.mounted = true
}

// unmount also empties the device's own cache.
func (d *disk) unmount(t *testing.T) {
	if d.mounted {
		check(t, unix.Unmount(d.root, 0))
		d.mounted = false
	}
	check(t, unix.IoctlSetInt(int(d.device.Fd()), unix.BLKFLSBUF, 0))
}

// shutDown returns the disk with everything written to it.
func (d *disk) shutDown(t *testing.T) image {
	d.unmount(t)
	return d.read(t)
}

// cutPower returns what a power cut would leave now. The disk itself goes on working.
func (d *disk) cutPower(t *testing.T) image {
	// The kernel may be writing in the background, and a copy that spans those writes is of no one moment.
	for last := d.read(t); ; {
		next := d.read(t)
		if maps.Equal(last, next) {
			return next
		}
		last = next
	}
}

func (d *disk) read(t *testing.T) image {
	blocks, zeros, buffer := image{}, make([]byte, blockSize), make([]byte, blockSize)
	for offset := int64(0); ; {
		start, err := d.memory.Seek(offset, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return blocks
		}
		check(t, err)
		end, err := d.memory.Seek(start, unix.SEEK_HOLE)
		check(t, err)
		for offset = start; offset < end; offset += blockSize {
			_, err := d.memory.ReadAt(buffer, offset)
			check(t, err)
			if !bytes.Equal(buffer, zeros) {
				blocks[offset] = string(buffer)
			}
		}
	}
}

// load replaces all that the disk holds, and mounts it.
func (d *disk) load(t *testing.T, blocks image) {
	d.unmount(t)
	check(t, unix.Fallocate(int(d.memory.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, d.size))
	for offset, block := range blocks {
		_, err := d.memory.WriteAt([]byte(block), offset)
		check(t, err)
	}
	if d.fsck != nil {
		const repaired = 1
		out, err := d.runOnDevice(d.fsck)
		if exit, ok := errors.AsType[*exec.ExitError](err); err != nil && (!ok || exit.ExitCode() != repaired) {
			t.Fatalf("%s: %v: %s", d.fsck[0], err, out)
		}
	}
	d.mount(t)
}
