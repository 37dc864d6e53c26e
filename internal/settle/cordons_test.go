package settle

import (
	"fmt"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/objects"
)

func TestPlanCordons(t *testing.T) {
	summary := objects.Summary{Nodes: []objects.Node{
		{Name: "master", Master: true, Cordoned: true}, {Name: "worker", Cordoned: true}, {Name: "leaving", Cordoned: true, Deleting: true}, {Name: "free"},
	}}
	for _, c := range []struct {
		scope, keep string
		live        []objects.Node
		want        string
	}{
		{UncordonAll, "", nil, "uncordon [master worker], cordon [], 1 stay, 0 findings"},
		{UncordonMasters, "", nil, "uncordon [master], cordon [], 2 stay, 0 findings"},
		{UncordonNone, "", []objects.Node{{Name: "free", Cordoned: true}}, "uncordon [], cordon [], 3 stay, 1 findings"},
		{UncordonAll, "worker free", []objects.Node{{Name: "free", Cordoned: true}}, "uncordon [master], cordon [free], 3 stay, 0 findings"},
		{UncordonAll, "free", []objects.Node{{Name: "free"}}, "uncordon [master worker], cordon [], 1 stay, 0 findings"},
		{UncordonAll, "", []objects.Node{{Name: "worker", Cordoned: true}}, "uncordon [master worker], cordon [], 1 stay, 1 findings"},
		{UncordonAll, "late", []objects.Node{{Name: "late", Cordoned: true}}, "uncordon [master worker], cordon [], 1 stay, 0 findings"},
		{UncordonAll, "free typo", nil, "uncordon [master worker], cordon [free], 2 stay, 1 findings"},
	} {
		p := PlanCordons(CordonOptions{Uncordon: c.scope, KeepCordoned: strings.Fields(c.keep)}, summary, c.live)
		if got := fmt.Sprintf("uncordon %v, cordon %v, %d stay, %d findings", p.Uncordon, p.Cordon, len(p.Stay), len(p.Findings)); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
