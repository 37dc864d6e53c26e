//go:build lab

package lab

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const maxHeap = 300e6

var (
	sizeMasters = flag.Int("masters", 1, "BenchmarkSize's masters; at 8 GB each takes 16 GB of disk, and 10 GB of memory to run at full speed")
	largerSize  = flag.Int64("gigabytes", 8, "BenchmarkSize's larger database")
)

// heapAtCollection is the middle figure of a line of the collector's trace, which counts garbage too.
var heapAtCollection = regexp.MustCompile(`gc \d+ @.* \d+->(\d+)->\d+ MB.*\n`)

// tracedScript adds the processor time, which tells the program's own work from the kernel's and the disk's.
const tracedScript = `TIMEFORMAT='%1U s in the program, %1S s in the kernel'; time GODEBUG=gctrace=1 "$0" "$@"`

// BenchmarkSize runs the same commands at 1 GB and at a larger size, with their default timeouts. The restores run once.
func BenchmarkSize(b *testing.B) {
	l, s := &benchLab{lab: startLab(b, kubeadm, *sizeMasters, "3.6")}, samples{}
	l.onAll(b, `sed -i 's/^    - etcd$/&\n    - --quota-backend-bytes=10000000000/' "$1/etcd.yaml"
		until pgrep -f '^etcd --quota' >/dev/null; do sleep 1; done`, manifestDir)
	for _, gigabytes := range []int64{1, *largerSize} {
		timed := func(args ...string) string {
			var out output
			var err error
			name := fmt.Sprintf("%s of %d GB", args[0], gigabytes)
			l.must(b, "run", "sync")
			s.time(name, func() {
				out, err = l.try(slices.Concat([]string{"run", "bash", "-c", tracedScript, l.product}, args)...)
			})
			check(b, err)
			var heap int
			for _, match := range heapAtCollection.FindAllStringSubmatch(out.stderr, -1) {
				mebibytes, _ := strconv.Atoi(match[1])
				heap = max(heap, mebibytes<<20)
			}
			said := heapAtCollection.ReplaceAllString(out.stderr, "")
			fmt.Printf("%s%s: %.1f s, %d MB of heap\n", said, name, s[name][len(s[name])-1], heap/1e6)
			if heap == 0 || heap > maxHeap || strings.Contains(said+out.stdout, "could not be compared") {
				b.Errorf("%s needs too much memory, or gave up on a part of its work", name)
			}
			return out.stdout
		}
		l.settle(b)
		l.grow(b, gigabytes*1e9, unserved)
		l.rest(b)
		d := l.seed(b)
		var backup string
		for round := range *rounds {
			check(b, os.RemoveAll(backup))
			l.must(b, "run", "sync")
			// The stock tools show how much of the growth is the machine's.
			var plain string
			s.time(fmt.Sprintf("etcdctl of %d GB", gigabytes), func() { plain = l.plainSnapshot(b) })
			if round == 0 {
				restored := b.TempDir()
				l.must(b, "run", "sync")
				s.time(fmt.Sprintf("etcdutl of %d GB", gigabytes), func() { l.must(b, "run", "etcdutl", "snapshot", "restore", plain, "--data-dir", restored) })
				check(b, os.RemoveAll(restored))
			}
			check(b, os.Remove(plain))
			backup = timed("backup", "--node", "master-0", "--to", b.TempDir())
			timed("verify", backup)
		}
		l.diverge(b, d)
		timed("restore", backup, "--node", "master-0", "--yes")
		l.assertDataRestored(b, d)
		l.assertBallast(b)
		check(b, os.RemoveAll(backup))
		l.cleanup(b)
	}
	for _, tool := range []string{"etcdctl", "etcdutl"} {
		s.compare(b, fmt.Sprintf("%s of %d GB", tool, *largerSize), tool+" of 1 GB", 0)
	}
	growth := func(name string) float64 {
		return s.median(fmt.Sprintf("%s of %d GB", name, *largerSize)) / s.median(name+" of 1 GB")
	}
	for command, limit := range map[string]float64{"backup": 1.1 * growth("etcdctl"), "verify": 1.1 * growth("etcdctl"), "restore": float64(*largerSize)} {
		s.compare(b, fmt.Sprintf("%s of %d GB", command, *largerSize), command+" of 1 GB", limit)
	}
}
