package settle

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/runs"
)

// nodesOf takes words of the form NAME:UID:POD-NETWORK, with :silent after some. A name that starts with m is a master's.
func nodesOf(words string) (nodes []objects.Node) {
	for word := range strings.FieldsSeq(words) {
		parts := strings.Split(word, ":")
		node := corev1.Node{Spec: corev1.NodeSpec{PodCIDR: parts[2], Taints: []corev1.Taint{{Key: corev1.TaintNodeNotReady}}}}
		node.Name, node.UID = parts[0], types.UID(parts[1])
		if role := "node-role.kubernetes.io/control-plane"; word[0] == 'm' {
			node.Labels = map[string]string{role: ""}
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: role})
		}
		if len(parts) > 3 {
			node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
		}
		nodes = append(nodes, objects.NodeOf(node))
	}
	return nodes
}

func TestCompare(t *testing.T) {
	const data = "m0:1:a m1:2:b w0:3:c"
	for name, c := range map[string]struct {
		live            string
		otherCluster    bool
		masters, former string
		want            string
	}{
		"nothing has changed":              {live: data},
		"a worker and a master joined":     {live: data + " w1:4:d m2:5:e", masters: "m2", want: "+w1:d +m2:e:master"},
		"a worker was deleted":             {live: "m0:1:a m1:2:b", want: "?w0"},
		"its network has been given on":    {live: "m0:1:a m1:2:b w1:4:c", want: "+w1:c -w0"},
		"a silent Node has its network":    {live: "m0:1:a m1:2:b w1:4:c:silent", want: "+w1: ?w0"},
		"a silent Node has its name":       {live: "m0:1:a m1:2:b w0:4:d:silent"},
		"a new machine has its name":       {live: "m0:1:a m1:2:b w0:4:d", want: "+w0:d -w0"},
		"it has only registered again":     {live: "m0:1:a m1:2:b w0:4:c"},
		"a running master was deleted":     {live: "m0:1:a w0:3:c", masters: "m0 m1"},
		"that one's network was too":       {live: "m0:1:a w0:3:c w1:4:b", masters: "m0 m1", want: "+w1:"},
		"the live data cannot be read":     {masters: "m0 m2", former: "m1", want: "+m2::master ?m1"},
		"the live data is not the same":    {live: "w1:4:c", otherCluster: true, want: "+w1:"},
		"a master registered with no role": {live: "x:4:", otherCluster: true, masters: "x", want: "+x::master"},
	} {
		machines := Machines{Live: nodesOf(c.live), SameCluster: c.live != "" && !c.otherCluster, Masters: strings.Fields(c.masters), Former: strings.Fields(c.former)}
		late, gone := machines.Compare(nodesOf(data))
		var got []string
		for _, node := range late {
			word := fmt.Sprintf("+%s:%s", node.Name, node.Spec.PodCIDR)
			if objects.NodeOf(node).Master {
				word += ":master"
			}
			if got = append(got, word); node.UID != "" || len(node.Spec.Taints) != strings.Count(word, "master") {
				t.Errorf("%s: got %+v", name, node)
			}
		}
		for _, node := range gone {
			if node.Superseded {
				got = append(got, "-"+node.Name)
			} else {
				got = append(got, "?"+node.Name)
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}

func TestWithJoined(t *testing.T) {
	const kept = "m0:1:a w0:2:b"
	stale := []runs.GoneNode{{UID: "9"}}
	for live, want := range map[string]string{
		"m0:1:a w0:2:b w1:3:c": kept + " w1:3:c",
		"m0:1:a w0:3:c":        "m0:1:a w0:3:c",
		// The run has not yet registered w0, or has not yet deleted the machine before it.
		"m0:1:a":        kept,
		"m0:1:a w0:9:c": kept,
		"m0:1:a w1:9:c": kept,
		"w0:3:c:silent": kept,
	} {
		if got := WithJoined(nodesOf(kept), nodesOf(live), stale); !reflect.DeepEqual(got, nodesOf(want)) {
			t.Errorf("%s: got %+v, want %s", live, got, want)
		}
	}
}
