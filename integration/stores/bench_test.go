//go:build stores

package stores

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"filippo.io/age"
	"go.etcd.io/etcd/pkg/v3/traceutil"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/lease"
	"go.uber.org/zap"

	"github.com/etcd-restore/etcd-restore/integration/servers"
)

const memoryLimit = 200e6

// BenchmarkBackupMemory takes an encrypted backup to S3 as a real etcd grows. It needs Linux, and 30 GB of disk.
func BenchmarkBackupMemory(b *testing.B) {
	bucket, _ := servers.S3(b)
	etcd := startEtcd(b)

	keys, source := 0, rand.NewChaCha8([32]byte{})
	for _, gigabytes := range []int64{1, 8} {
		for etcd.Server.Backend().Size() < gigabytes*1e9 {
			txn := etcd.Server.KV().Write(traceutil.TODO())
			for range 5000 {
				// A sixth of each value is noise, so it compresses as Kubernetes' objects do.
				value := make([]byte, 1800)
				must(source.Read(value[:300]))
				txn.Put(fmt.Appendf(nil, "/registry/pods/namespace-%d/pod-%d", keys%500, keys), value, lease.NoLease)
				keys++
			}
			txn.End()
			etcd.Server.KV().Commit()
		}
		cmd := must(cluster.Command(b.Context(), "backup", "--endpoints", "http://"+etcd.Clients[0].Addr().String(),
			"--to", bucket.URL("bench"), "--recipient", must(age.GenerateX25519Identity()).Recipient().String()))
		cmd.Env, cmd.Stderr = append(cmd.Env, bucket.Env...), os.Stderr
		began := time.Now()
		if err := cmd.Start(); err != nil {
			b.Fatal(err)
		}
		peak := peakMemory(cmd.Process.Pid)
		if err := cmd.Wait(); err != nil || peak == 0 || peak > memoryLimit {
			b.Errorf("at %d GB the backup took %.0f MB: %v", gigabytes, peak/1e6, err)
		}
		b.Logf("%d GB, %d keys: %.0f MB at most, %s, of which %s on a CPU", gigabytes, keys, peak/1e6, time.Since(began).Round(time.Second),
			(cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Round(time.Second))
		b.ReportMetric(peak/1e6, fmt.Sprintf("MB-at-%dGB", gigabytes))
	}
}

func startEtcd(b *testing.B) *embed.Etcd {
	config := embed.NewConfig()
	config.Dir, config.ZapLoggerBuilder, config.UnsafeNoFsync, config.QuotaBackendBytes = b.TempDir(), embed.NewZapLoggerBuilder(zap.NewNop()), true, -1
	config.ListenPeerUrls, config.ListenClientUrls = nil, []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}
	config.AdvertiseClientUrls = config.ListenClientUrls
	etcd := must(embed.StartEtcd(config))
	b.Cleanup(etcd.Close)
	<-etcd.Server.ReadyNotify()
	return etcd
}

var highWaterMark = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

// peakMemory follows a process to its end. Its resource usage would not do: that starts from this large process's peak.
func peakMemory(pid int) (bytes float64) {
	for ; ; time.Sleep(20 * time.Millisecond) {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		match := highWaterMark.FindSubmatch(status)
		if match == nil {
			return bytes
		}
		bytes = 1024 * must(strconv.ParseFloat(string(match[1]), 64))
	}
}
