//go:build stores

package stores

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/pkg/v3/traceutil"
	"go.etcd.io/etcd/server/v3/lease"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

const (
	benchObjects      = 100_000
	maxTimeOverVerify = 2
	maxObjectsMemory  = 300e6
)

// BenchmarkObjects times get and diff beside verify, on a backup and on its bare snapshot, which is quicker to verify.
func BenchmarkObjects(b *testing.B) {
	etcd, source := startEtcd(b), rand.NewChaCha8([32]byte{})
	endpoint := "http://" + etcd.Clients[0].Addr().String()
	write := func(from, to int) {
		for ; from < to; from += 1000 {
			txn := etcd.Server.KV().Write(traceutil.TODO())
			txn.Put([]byte("/registry/namespaces/kube-system"), stored("Namespace", &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "kube-system", UID: "bench"}}), lease.NoLease)
			for i := from; i < from+1000; i++ {
				noise := make([]byte, 1500)
				must(source.Read(noise))
				o := corev1.ConfigMap{
					ObjectMeta: metav1.ObjectMeta{Namespace: fmt.Sprint("namespace-", i%500), Name: fmt.Sprint("settings-", i)},
					Data:       map[string]string{"noise": base64.StdEncoding.EncodeToString(noise), "text": strings.Repeat("listen 80; root /srv/www;\n", 290)},
				}
				txn.Put([]byte("/registry/configmaps/"+o.Namespace+"/"+o.Name), stored("ConfigMap", &o), lease.NoLease)
			}
			txn.End()
			etcd.Server.KV().Commit()
		}
	}
	type form struct{ name, first, second string }
	forms := []form{{name: "backup"}, {name: "snapshot"}}
	save := func() (backup, snapshot string) {
		taken, dir := must(cluster.Run(b.Context(), "backup", "--endpoints", endpoint, "--to", b.TempDir())), b.TempDir()
		backup = strings.TrimSpace(taken.Stdout)
		must(cluster.Run(b.Context(), "extract", backup, "--to", dir))
		return backup, dir + "/snapshot.db"
	}
	write(0, benchObjects)
	forms[0].first, forms[1].first = save()
	b.Logf("%d objects in %.2f GB", benchObjects, float64(etcd.Server.Backend().Size())/1e9)
	write(0, 2000)
	write(benchObjects, benchObjects+1000)
	forms[0].second, forms[1].second = save()

	for _, f := range forms {
		commands := []struct {
			name, prints string
			args         []string
		}{
			{"verify", "is valid", []string{"verify", f.first}},
			{"get", "settings-77777", []string{"get", f.first, "cm", "settings-77777", "-n", "namespace-277", "-o", "yaml"}},
			{"diff", "1,000 objects deleted, 0 re-created, 2,000 changed back", []string{"diff", f.first, "--endpoints", endpoint}},
			{"diff-of-two", "1,000 objects deleted, 0 re-created, 2,000 changed back", []string{"diff", f.first, f.second}},
		}
		seconds, memory := make([][]float64, len(commands)), make([]float64, len(commands))
		for range 3 {
			for i, c := range commands {
				var out strings.Builder
				cmd, began := must(cluster.Command(b.Context(), c.args...)), time.Now()
				cmd.Stdout, cmd.Stderr = &out, &out
				must(0, cmd.Start())
				memory[i] = max(memory[i], peakMemory(cmd.Process.Pid))
				if err := cmd.Wait(); err != nil || !strings.Contains(out.String(), c.prints) {
					b.Fatalf("%v: %v\n%s", c.args, err, &out)
				}
				seconds[i] = append(seconds[i], time.Since(began).Seconds())
			}
		}
		median := func(i int) float64 { return slices.Sorted(slices.Values(seconds[i]))[1] }
		for i, c := range commands {
			ratio := median(i) / median(0)
			fmt.Printf("%-8s  %-11s  %5.2f s  %.2f of verify  %3.0f MB\n", f.name, c.name, median(i), ratio, memory[i]/1e6)
			if ratio > maxTimeOverVerify || memory[i] > maxObjectsMemory {
				b.Errorf("%s of a %s misses its target", c.name, f.name)
			}
		}
	}
}

func stored(kind string, object interface{ Marshal() ([]byte, error) }) []byte {
	envelope := runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: "v1", Kind: kind}, Raw: must(object.Marshal())}
	return append([]byte("k8s\x00"), must(envelope.Marshal())...)
}
