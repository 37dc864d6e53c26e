//go:build lab

package lab

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"
)

const maxOutageRatio = 0.30

// BenchmarkOutage compares how long the API refuses writes under the runbook and under the
// product. They take turns on one lab, so that a noisy machine slows both alike.
func BenchmarkOutage(b *testing.B) {
	l := startLab(b, kubeadm, 3, "3.6")
	probe := build(b, "./outage-probe")
	measure := func(name string, backup func(testing.TB) string, restore ...string) float64 {
		l.settle(b)
		time.Sleep(15 * time.Second) // Kubelets and controllers stay busy for a while after they first answer.
		d := l.seed(b)
		command := slices.Concat([]string{"run", probe}, restore, []string{backup(b)})
		l.diverge(b, d)
		var result struct {
			Outage float64 `json:"outage_s"`
			Total  float64 `json:"total_s"`
		}
		check(b, json.Unmarshal([]byte(l.must(b, command...)), &result))
		l.assertDataRestored(b, d)
		if result.Outage == 0 {
			b.Fatalf("the probe saw no outage under %s", name)
		}
		fmt.Printf("%-12s  outage %5.1f s  whole command %5.1f s\n", name, result.Outage, result.Total)
		return result.Outage
	}

	var runbook, product []float64
	for range 3 {
		runbook = append(runbook, measure("runbook", l.plainSnapshot, "./runbook"))
		product = append(product, measure("etcd-restore", l.backup, l.product, "restore", "--node", "master-0", "--yes"))
	}
	ratio := median(product) / median(runbook)
	fmt.Printf("median outage: runbook %.1f s, etcd-restore %.1f s, ratio %.2f\n", median(runbook), median(product), ratio)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ratio, "outage-ratio")
	if ratio > maxOutageRatio {
		b.Fatalf("the outage is %.3f of the runbook's; the limit is %.2f", ratio, maxOutageRatio)
	}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
