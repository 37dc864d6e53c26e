package repair

import (
	"fmt"
	"slices"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

func TestPodsThatAReplacementLeavesRunningAreNotMissed(t *testing.T) {
	m := &cluster.Master{Name: "a", Pods: map[staticpods.Component]staticpods.Manifest{}, Conventions: cluster.Conventions{UsesEveryMember: true}}
	for _, component := range staticpods.Components() {
		pod, err := staticpods.Parse("pod.yaml", fmt.Appendf(nil, "{kind: Pod, metadata: {name: %[1]s, namespace: kube-system}, spec: {containers: [{name: %[1]s}]}}", component))
		if err != nil {
			t.Fatal(err)
		}
		m.Pods[component] = pod
	}
	facts := &cluster.Facts{Masters: []*cluster.Master{m}}
	host, spared, _ := targetOf(facts, &runs.Journal{Spec: runs.Spec{Replace: &runs.Replacement{Name: m.Name}}})
	var findings checks.Findings
	findings.Stoppable(facts.Only(host.Master))
	if len(spared) != 3 || slices.Contains(findings.Faults(), checks.Manifests) {
		t.Errorf("it spares %v, and finds %+v", spared, findings)
	}
}
