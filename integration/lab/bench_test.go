//go:build lab

package lab

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
)

var rounds = flag.Int("rounds", 3, "how often a benchmark measures each thing")

// BenchmarkTargets measures each kind of work beside its baseline. They take turns on one lab, so that a noisy machine slows both alike.
func BenchmarkTargets(b *testing.B) {
	probe := build(b, "./outage-probe")
	production := func(b *testing.B, settings ...string) *benchLab {
		l := &benchLab{lab: startProduction(b, 3, settings...), probe: probe, hasWorker: true}
		l.apply(b, `{apiVersion: v1, kind: Service, metadata: {name: outage-probe},
  spec: {type: NodePort, selector: {app: outage-probe}, ports: [{port: 8080, nodePort: 30080}]}}`)
		return l
	}
	b.Run("production", func(b *testing.B) { production(b).small(b) })
	b.Run("floating", func(b *testing.B) { production(b, floatingAddress).floating(b) })
	b.Run("served", func(b *testing.B) { production(b, "LAB_VAR_SIZE=8G").large(b) })
	b.Run("light", func(b *testing.B) {
		l := &benchLab{lab: startLab(b, kubeadm, 3, "3.6"), probe: probe}
		b.Run("latency", l.latency)
		b.Run("1GB", func(b *testing.B) {
			l.grow(b, 1e9, unserved)
			b.Run("backup", l.backups)
			b.Run("staging", l.staging)
		})
	})
}

type benchLab struct {
	*lab
	probe     string
	hasWorker bool
	// ballast is how many keys grow has added under ballastPrefix.
	ballast       int
	ballastPrefix string
}

// samples has each measurement's seconds.
type samples map[string][]float64

func (s samples) add(name string, seconds float64) { s[name] = append(s[name], seconds) }

func (s samples) time(name string, work func()) {
	began := time.Now()
	work()
	s.add(name, time.Since(began).Seconds())
}

func (s samples) median(name string) float64 {
	return slices.Sorted(slices.Values(s[name]))[len(s[name])/2]
}

// compare prints the ratio of two medians, and fails above the limit if there is one.
func (s samples) compare(b *testing.B, ours, baseline string, limit float64) {
	b.Helper()
	ratio := s.median(ours) / s.median(baseline)
	fmt.Printf("%s: %.1f s %.1f / %s: %.1f s %.1f = %.3f\n", ours, s.median(ours), s[ours], baseline, s.median(baseline), s[baseline], ratio)
	if limit > 0 && ratio > limit {
		b.Errorf("%s is %.3f of %s; the target is %.2f", ours, ratio, baseline, limit)
	}
}

func (l *benchLab) grow(b *testing.B, size int64, kind ballast) {
	grown, added := l.grownSnapshot(b, size, kind)
	l.ballastPrefix = kind.prefix
	l.ballast += added
	l.etcdRestore(b, "restore", grown, "--node", "master-0", "--yes")
	check(b, os.Remove(grown))
	l.cleanup(b)
}

func (l *benchLab) cleanup(b *testing.B) {
	l.must(b, "run", l.product, "cleanup", "--node", "master-0", "--yes")
	l.onAll(b, "rm -rf /var/lib/etcd-old ~core/snapshot.db /var/tmp/snapshot.db; sync")
}

// rest waits out the work that kubelets and controllers have for a while after they first answer.
func (l *benchLab) rest(b *testing.B) {
	l.settle(b)
	time.Sleep(10 * time.Second)
}

func (l *benchLab) assertBallast(b *testing.B) {
	b.Helper()
	for _, master := range l.masters {
		if count := l.etcdctl(b, master, "get", cmp.Or(l.ballastPrefix, unservedPrefix), "--prefix", "--limit=1", "--keys-only").Count; count != l.ballast {
			b.Fatalf("%s has %d of the %d keys of ballast", master, count, l.ballast)
		}
	}
}

// backupFloorScript hashes and compresses an earlier copy while etcdctl downloads. That is less than a backup does, and no part waits for another.
const backupFloorScript = `openssl sha256 "$0" & hashing=$!; zstd -1 -c "$0" >/dev/null & packing=$!; "$@"; wait $hashing; wait $packing`

func (l *benchLab) backups(b *testing.B) {
	l.rest(b)
	s, dir := samples{}, b.TempDir()
	save := func(name string, command ...string) {
		l.must(b, "run", "sh", "-c", `rm -rf "$0"/*; sync`, dir)
		s.time(name, func() { l.must(b, append([]string{"run"}, command...)...) })
	}
	identity, err := age.GenerateX25519Identity()
	check(b, err)
	ours := []string{l.product, "backup", "--to", dir, "--recipient", identity.Recipient().String()}
	download := slices.Concat([]string{"etcdctl", "snapshot", "save", filepath.Join(dir, "plain.db")}, l.etcdFlags("master-0"))
	earlier := l.plainSnapshot(b)
	plain := sizeOf(b, earlier)
	for range *rounds {
		save("etcdctl", download...)
		save("floor", append([]string{"sh", "-ec", backupFloorScript, earlier}, download...)...)
		save("backup by endpoints", slices.Concat(ours, l.etcdFlags("master-0"))...)
		save("backup over SSH", append(ours, "--node", "master-0")...)
		if ratio := float64(plain) / float64(sizeOf(b, dir)); ratio < 5 || ratio > 8 {
			b.Fatalf("the data compresses %.1f times, and Kubernetes' 5 to 8", ratio)
		} else {
			fmt.Printf("%d keys of ballast, %d MB, compressed %.1f times\n", l.ballast, plain/1e6, ratio)
		}
	}
	check(b, os.Remove(earlier))
	s.compare(b, "floor", "etcdctl", 0)
	s.compare(b, "backup by endpoints", "floor", 1.05)
	s.compare(b, "backup over SSH", "backup by endpoints", 1.5)
}

func sizeOf(b *testing.B, path string) (size int64) {
	check(b, filepath.Walk(path, func(_ string, info os.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			size += info.Size()
		}
		return err
	}))
	return size
}

// staging counts all that a restore does before the outage, so also its verification, survey and plan.
func (l *benchLab) staging(b *testing.B) {
	s, plain := samples{}, l.plainSnapshot(b)
	throttled := func(work func()) {
		l.must(b, strings.Fields("run tc qdisc add dev eth0 root tbf rate 100mbit burst 256k latency 20ms")...)
		defer l.must(b, strings.Fields("run tc qdisc del dev eth0 root")...)
		work()
	}
	for range *rounds {
		throttled(func() {
			s.time("scp", func() {
				l.must(b, "run", "sh", "-ec", `for i in $(seq 0 $1); do scp -q "$0" master-$i:snapshot.db & all="$all $!"; done; for p in $all; do wait $p; done`,
					plain, strconv.Itoa(len(l.masters)-1))
			})
			l.measure(b, s, "throttled", l.backup, l.restoreCommand()...)
		})
	}
	s.compare(b, "throttled before", "scp", 0.25)
}
