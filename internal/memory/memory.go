// Package memory tells whether a large input fits before it is loaded. Go cannot recover from running out of memory.
package memory

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"strconv"
	"strings"
	"syscall"

	"github.com/dustin/go-humanize"
)

// ErrShort means that the input may be valid, and needs more memory than this process can get.
var ErrShort = errors.New("not enough memory")

// small is how much memory any command may take without a check.
const small = 64 << 20

// Check returns ErrShort unless the process can take that many more bytes.
func Check(needed int64) error {
	if needed <= small {
		return nil
	}
	if free := available(os.DirFS("/"), rlimit(syscall.RLIMIT_AS), rlimit(syscall.RLIMIT_DATA)); needed > free {
		return fmt.Errorf("%w: at least %s is needed, and %s is available", ErrShort, humanize.IBytes(uint64(needed)), humanize.IBytes(uint64(free)))
	}
	return nil
}

func rlimit(resource int) int64 {
	var limit syscall.Rlimit
	if syscall.Getrlimit(resource, &limit) != nil {
		return math.MaxInt64
	}
	return int64(min(limit.Cur, math.MaxInt64))
}

// available is the least that the machine, ulimit and the cgroups allow. A limit that cannot be read does not count.
func available(root fs.FS, addressSpace, data int64) int64 {
	used := kilobyteFields(root, "proc/self/status")
	free := min(addressSpace-used["VmSize"], data-used["VmData"], cgroupLimit(root)-used["RssAnon"])
	if machine, known := kilobyteFields(root, "proc/meminfo")["MemAvailable"]; known {
		free = min(free, machine)
	}
	return max(free, 0)
}

// kilobyteFields reads lines such as "VmSize: 12 kB", and returns bytes.
func kilobyteFields(root fs.FS, file string) map[string]int64 {
	fields := map[string]int64{}
	text, _ := fs.ReadFile(root, file) // Only Linux has the file.
	for line := range strings.Lines(string(text)) {
		var name string
		var kilobytes int64
		if _, err := fmt.Sscanf(line, "%s %d kB", &name, &kilobytes); err == nil {
			fields[strings.TrimSuffix(name, ":")] = kilobytes << 10
		}
	}
	return fields
}

// cgroupLimit is the lowest limit of this process's cgroup and those above it, in version 1 or 2.
func cgroupLimit(root fs.FS) int64 {
	lowest := int64(math.MaxInt64)
	text, _ := fs.ReadFile(root, "proc/self/cgroup") // Only Linux has the file.
	for line := range strings.Lines(string(text)) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controller, group, _ := strings.Cut(rest, ":")
		file, limitsMemory := limitFiles[controller]
		if !limitsMemory {
			continue
		}
		for group = path.Join("/", group); ; group = path.Dir(group) {
			value, _ := fs.ReadFile(root, path.Join("sys/fs/cgroup", controller, group, file))
			if limit, err := strconv.ParseInt(strings.TrimSpace(string(value)), 10, 64); err == nil {
				lowest = min(lowest, limit)
			}
			if group == "/" {
				break
			}
		}
	}
	return lowest
}

// limitFiles is by controller. Version 2 names none.
var limitFiles = map[string]string{"": "memory.max", "memory": "memory.limit_in_bytes"}
