package restore

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/memberdata"
	"github.com/etcd-restore/etcd-restore/internal/objects"
)

// The fixtures are journals as format 1 wrote them. They must never be edited.
func TestJournalFormat1(t *testing.T) {
	checkJournal(t, "testdata/journal-format-1.json", []string{"master-1"}, "start-controllers uncordon verify")
	checkJournal(t, "testdata/journal-format-1-openshift.json", nil,
		"redeploy-etcd guard-back redeploy-kubeapiserver redeploy-kubecontrollermanager redeploy-kubescheduler verify")
	checkJournal(t, "testdata/journal-format-1-external.json", nil, "start-etcd agree start-api release-leases start-controllers uncordon verify")
	checkJournal(t, "testdata/journal-format-1-recover.json", nil, "start-api release-leases start-controllers uncordon verify")
	checkJournal(t, "testdata/journal-format-1-replace.json", nil, "readdress add-learner start-etcd promote agree start-api start-controllers verify")
}

func checkJournal(t *testing.T, fixture string, uncordon []string, stepsLeft string) {
	text, err := os.ReadFile(fixture)
	if err != nil {
		t.Fatal(err)
	}
	parsed, err := engine.ParseRun(text)
	if err != nil {
		t.Fatal(err)
	}
	journals, err := readJournals([]engine.Run{parsed})
	if err != nil {
		t.Fatal(err)
	}
	j := journals[0]
	facts := &cluster.Facts{}
	for _, m := range j.spec.Masters {
		facts.Masters = append(facts.Masters, &cluster.Master{Name: m.Name, Layout: cluster.Layout{APIURL: "https://" + m.Name}})
	}
	r := (&Job{facts: facts}).newRun(j)
	r.previewForward()
	var left []string
	for _, step := range r.Preview.Steps {
		left = append(left, step.Name)
	}
	if strings.Join(left, " ") != stepsLeft || !slices.Equal(r.Preview.Uncordon, uncordon) {
		t.Errorf("the steps left are %v, and uncordon %v", left, r.Preview.Uncordon)
	}

	// Whatever a release wrote must survive being read and written again.
	j.Spec, _ = json.Marshal(j.spec)
	again, _ := json.Marshal(j.Run)
	var was, is any
	if _, _ = json.Unmarshal(text, &was), json.Unmarshal(again, &is); !reflect.DeepEqual(was, is) {
		t.Errorf("the journal came back as %s", again)
	}
}

func TestUnknownKindOfRunIsRefused(t *testing.T) {
	if _, err := readJournals([]engine.Run{{Kind: "reshard"}}); err == nil || !strings.Contains(err.Error(), "newer") {
		t.Errorf("got %v", err)
	}
}

func TestStanding(t *testing.T) {
	run := func(id string, state engine.State, supersedes string) journal {
		return journal{Run: engine.Run{ID: id, State: state}, spec: spec{Supersedes: supersedes}}
	}
	for want, journals := range map[string][]journal{
		"b": {run("a", engine.Finished, ""), run("b", engine.Undone, "")},
		"c": {run("c", engine.Unfinished, ""), run("d", engine.Undone, "c"), run("e", engine.Undone, "c")},
		"g": {run("f", engine.Unfinished, ""), run("g", engine.Finished, "f")},
		"h": {run("h", engine.Finished, ""), run("i", engine.Undone, "h"), run("j", engine.Undone, "i")},
	} {
		if got := standing(journals).ID; got != want {
			t.Errorf("run %s stands, want %s", got, want)
		}
	}
}

func TestChooseHistory(t *testing.T) {
	at := func(name string, members int, revision int64, term, index uint64) dataCopy {
		return dataCopy{name: name, members: make([]string, members), revision: revision, Position: memberdata.Position{ClusterID: "same", Term: term, Index: index}}
	}
	deposed, behind, best := at("deposed", 3, 40, 2, 60), at("behind", 3, 40, 3, 50), at("best", 3, 39, 3, 51)
	emptied, forced := at("emptied", 1, 5, 9, 900), at("forced", 1, 70, 4, 80)
	for _, c := range []struct {
		copies     []dataCopy
		from, want string
	}{
		{[]dataCopy{emptied, deposed, behind, best}, "", "[best behind deposed] []"},
		{[]dataCopy{emptied, behind}, "", "[behind] []"},
		{[]dataCopy{forced, behind}, "", "[forced] [kept-data]"},
		{[]dataCopy{forced, behind, best}, "", "[best behind] [kept-data]"},
		{[]dataCopy{forced, behind, best}, "forced", "[forced] []"},
		{[]dataCopy{best}, "typo", "[best] [kept-data]"},
		{nil, "", "[] []"},
	} {
		var findings checks.Findings
		var names []string
		chosen, _ := chooseHistory(c.copies, c.from, checks.KeptData, &findings)
		for _, kept := range chosen {
			names = append(names, kept.name)
		}
		if got := fmt.Sprint(names, findings.Faults()); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestPlanCordons(t *testing.T) {
	summary := objects.Summary{Nodes: []objects.Node{
		{Name: "master", Master: true, Cordoned: true}, {Name: "worker", Cordoned: true}, {Name: "leaving", Cordoned: true, Deleting: true}, {Name: "free"},
	}}
	for _, c := range []struct {
		scope, keep string
		live        map[string]bool
		want        string
	}{
		{UncordonAll, "", nil, "uncordon [master worker], cordon [], 1 stay, 0 findings"},
		{UncordonMasters, "", nil, "uncordon [master], cordon [], 2 stay, 0 findings"},
		{UncordonNone, "", map[string]bool{"free": true}, "uncordon [], cordon [], 3 stay, 1 findings"},
		{UncordonAll, "worker free", map[string]bool{"free": true}, "uncordon [master], cordon [free], 3 stay, 0 findings"},
		{UncordonAll, "free", map[string]bool{"free": false}, "uncordon [master worker], cordon [], 1 stay, 0 findings"},
		{UncordonAll, "free typo", nil, "uncordon [master worker], cordon [free], 2 stay, 1 findings"},
	} {
		p := planCordons(Options{Uncordon: c.scope, KeepCordoned: strings.Fields(c.keep)}, summary, c.live)
		if got := fmt.Sprintf("uncordon %v, cordon %v, %d stay, %d findings", p.uncordon, p.cordon, len(p.stay), len(p.findings)); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
