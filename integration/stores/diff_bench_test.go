//go:build stores

package stores

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/etcd-restore/etcd-restore/integration/servers"
)

const maxTimeOverKnownKeys = 2

var newKeys = flag.Int("keys", 1_000_000, "how many keys BenchmarkDiffOfNewKeys writes")

// BenchmarkDiffOfNewKeys compares etcd's processor time for a diff with a backup that lacks the keys, and with one that has them.
func BenchmarkDiffOfNewKeys(b *testing.B) {
	endpoint := servers.Etcd(b, "3.6")
	client := must(clientv3.NewFromURL(endpoint))
	defer func() { _ = client.Close() }()
	must(client.Put(b.Context(), "/registry/namespaces/kube-system", string(stored("Namespace", &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "kube-system", UID: "bench"}}))))
	lacks := backUp(b, endpoint)
	for from := 0; from < *newKeys; from += 2000 {
		var puts []clientv3.Op
		for i := from; i < from+2000; i++ {
			o := corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: fmt.Sprint("namespace-", i%20), Name: fmt.Sprint("settings-", i)}}
			puts = append(puts, clientv3.OpPut("/registry/configmaps/"+o.Namespace+"/"+o.Name, string(stored("ConfigMap", &o))))
		}
		must(client.Txn(b.Context()).Then(puts...).Commit())
	}
	has := backUp(b, endpoint)

	cost := func(backup string, deleted int) float64 {
		before := processorTime(endpoint)
		diff := must(cluster.Run(b.Context(), "diff", backup, "--endpoints", endpoint, "-o", "json"))
		if !regexp.MustCompile(fmt.Sprintf(`"vanish": ?%d,`, deleted)).MatchString(diff.Stdout) {
			b.Fatalf("want %d deleted objects; got %+v", deleted, diff)
		}
		return processorTime(endpoint) - before
	}
	var unknown, known []float64
	for range 3 {
		unknown, known = append(unknown, cost(lacks, *newKeys)), append(known, cost(has, 0))
	}
	slices.Sort(unknown)
	slices.Sort(known)
	ratio := unknown[1] / known[1]
	fmt.Printf("etcd's processor time: %.2f s if the backup lacks the keys, %.2f s if it has them, a ratio of %.2f\n", unknown[1], known[1], ratio)
	if ratio > maxTimeOverKnownKeys {
		b.Error("the diff misses its target")
	}
}

func backUp(b *testing.B, endpoint string) string {
	taken := must(cluster.Run(b.Context(), "backup", "--endpoints", endpoint, "--to", b.TempDir()))
	if taken.Stdout == "" {
		b.Fatalf("the backup failed: %+v", taken)
	}
	return strings.TrimSpace(taken.Stdout)
}

var processorSeconds = regexp.MustCompile(`(?m)^process_cpu_seconds_total (\S+)`)

func processorTime(endpoint string) float64 {
	answer, err := http.Get(endpoint + "/metrics")
	must(0, err)
	defer func() { _ = answer.Body.Close() }()
	return must(strconv.ParseFloat(string(processorSeconds.FindSubmatch(must(io.ReadAll(answer.Body)))[1]), 64))
}
