package salvage

import (
	"fmt"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/memberdata"
)

func TestChoose(t *testing.T) {
	at := func(name string, members int, revision int64, term, index uint64) Copy {
		return Copy{Name: name, Members: make([]string, members), Revision: revision, Position: memberdata.Position{ClusterID: "same", Term: term, Index: index}}
	}
	deposed, behind, best := at("deposed", 3, 40, 2, 60), at("behind", 3, 40, 3, 50), at("best", 3, 39, 3, 51)
	emptied, forced := at("emptied", 1, 5, 9, 900), at("forced", 1, 70, 4, 80)
	for _, c := range []struct {
		copies     []Copy
		from, want string
	}{
		{[]Copy{emptied, deposed, behind, best}, "", "[best behind deposed] []"},
		{[]Copy{emptied, behind}, "", "[behind] []"},
		{[]Copy{forced, behind}, "", "[forced] [kept-data]"},
		{[]Copy{forced, behind, best}, "", "[forced] [kept-data]"},
		{[]Copy{forced, behind, best}, "forced", "[forced] []"},
		{[]Copy{best}, "typo", "[best] [kept-data]"},
		{nil, "", "[] []"},
	} {
		var findings checks.Findings
		var names []string
		chosen, _ := choose(c.copies, c.from, checks.KeptData, &findings)
		for _, kept := range chosen {
			names = append(names, kept.Name)
		}
		if got := fmt.Sprint(names, findings.Faults()); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}
