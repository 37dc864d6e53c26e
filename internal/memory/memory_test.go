package memory

import (
	"math"
	"testing"
	"testing/fstest"
)

func TestTheLowestLimitCounts(t *testing.T) {
	const none = math.MaxInt64
	for name, c := range map[string]struct {
		files              map[string]string
		addressSpace, data int64
		want               int64
	}{
		"the machine": {nil, none, none, 900 << 10},
		"ulimit -v":   {nil, 500 << 10, none, 200 << 10},
		"ulimit -d":   {nil, none, 500 << 10, 480 << 10},
		"used up":     {nil, 100 << 10, none, 0},
		"a parent cgroup": {map[string]string{
			"proc/self/cgroup": "0::/pod/container\n", "sys/fs/cgroup/pod/container/memory.max": "max\n", "sys/fs/cgroup/pod/memory.max": "102400\n",
		}, none, none, 90 << 10},
		"a container with cgroup v1": {map[string]string{
			"proc/self/cgroup": "5:cpu:/a\n4:memory:/docker/a\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "102400\n",
		}, none, none, 90 << 10},
	} {
		root := fstest.MapFS{
			"proc/meminfo":     {Data: []byte("MemTotal:  2000 kB\nMemAvailable:    900 kB\n")},
			"proc/self/status": {Data: []byte("Name:\tx\nVmSize:\t  300 kB\nRssAnon:\t 10 kB\nVmData:\t 20 kB\n")},
		}
		for file, text := range c.files {
			root[file] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := available(root, c.addressSpace, c.data); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
	if got := available(fstest.MapFS{}, none, none); got != none {
		t.Errorf("with no limit known, got %d", got)
	}
}
