package checks

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// healthy has what the sandbox cannot: masters at addresses of their own, and a Service network.
func healthy() Examination {
	e := Examination{Facts: &cluster.Facts{}, Now: time.Now(), Probes: map[string]*Probes{}, API: &APIView{Service: "10.96.0.1:443"}}
	var members []snapshot.Member
	hosts := []string{"10.1.10.2", "10.1.10.3", "10.1.10.31"}
	for i, host := range hosts {
		members = append(members, snapshot.Member{ID: fmt.Sprint(i + 1), Name: fmt.Sprint("m", i), PeerURLs: []string{"https://" + host + ":2380"}})
	}
	for i, member := range members {
		m := &cluster.Master{Name: member.Name, Status: &etcd.Status{ID: member.ID, Quorum: true, Members: members}}
		m.PeerURLs, m.Kubelet.NodeName, m.DataDir, m.Disk.Free = slices.Clone(member.PeerURLs), m.Name, "/data", 1<<40
		m.Machine = cluster.Machine{Hostname: m.Name, Addresses: []netip.Addr{netip.MustParseAddr(hosts[i])}, Proxy: "kube-proxy", MostAhead: time.Second}
		var node corev1.Node
		node.Name, node.Status.Addresses = m.Name, []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: hosts[i]}}
		e.Masters, e.Probes[m.Name] = append(e.Masters, m), &Probes{}
		e.API.Masters = append(e.API.Masters, node)
	}
	return e
}

func TestDiagnose(t *testing.T) {
	dead := errors.New("no answer")
	lose := func(e *Examination, i int) {
		e.Missing = []cluster.Absent{{Name: e.Masters[i].Name, Err: dead, Member: e.Masters[i].Member()}}
		e.Unreached, e.Masters = map[string]error{e.Masters[i].Name: dead}, slices.Delete(e.Masters, i, i+1)
	}
	for _, c := range []struct {
		name  string
		spoil func(*Examination)
		want  string
	}{
		{"healthy", func(*Examination) {}, ""},
		{"a new address", func(e *Examination) {
			e.Masters[1].Status, e.Masters[1].Machine.Addresses = nil, []netip.Addr{netip.MustParseAddr("10.1.10.32")}
		}, "fault address-changed m1: replace-member m1"},
		{"an address that a router translates", func(e *Examination) {
			e.Masters[1].Machine.Addresses = []netip.Addr{netip.MustParseAddr("192.168.0.3")}
		}, ""},
		{"a kubelet that is silent since its master has no etcd", func(e *Examination) {
			e.Masters[1].Status, e.Masters[1].ClientURL = nil, "https://10.1.10.3:2379"
			e.API.Heartbeats = map[string]time.Time{"m1": e.Now.Add(-time.Hour)}
		}, "fault kubelet m1: replace-member m1; fault endpoint m1: replace-member m1"},
		{"a kubelet that is silent by itself", func(e *Examination) {
			e.API.Heartbeats = map[string]time.Time{"m1": e.Now.Add(-time.Hour)}
		}, "fault kubelet m1: journalctl"},
		{"a new address that only its Node tells", func(e *Examination) {
			lose(e, 1)
			e.API.Masters[1].Status.Addresses[0].Address = "10.1.10.32"
		}, "fault address-changed m1: replace-member m1 --node 10.1.10.32"},
		{"a member at a prefix of a master's address", func(e *Examination) {
			e.Masters[0].Status.Members[1].Name = ""
			e.Masters[1].Status = nil
		}, "fault unstarted-member m1: replace-member m1"},
		{"a member with no Node", func(e *Examination) {
			lose(e, 1)
			e.API.Masters = slices.Delete(e.API.Masters, 1, 2)
		}, "fault stale-member m1: replace-member m1 --remove-only"},
		{"a name that leads to a prefix of the address", func(e *Examination) {
			e.Masters[2].PeerURLs = append(e.Masters[2].PeerURLs, "https://m2:2380")
			e.Probes["m0"].Resolved, e.Probes["m1"].Resolved = map[string][]string{"m2": {"10.1.10.3"}}, map[string][]string{"m2": {"10.1.10.31"}}
		}, "fault dns m0: /etc/hosts"},
		{"no proxy on one host", func(e *Examination) { e.Masters[2].Machine.Proxy, e.Probes["m2"].Service = "", dead }, "fault service-network m2: nodeName=m2"},
		{"no proxy anywhere", func(e *Examination) {
			for _, m := range e.Masters {
				m.Machine.Proxy, e.Probes[m.Name].Service = "", dead
			}
		}, "warning service-network : install"},
		{"a slow answer about the time", func(e *Examination) { e.Masters[0].Machine.LeastAhead = -9 * time.Second }, ""},
		{"a clock that is behind", func(e *Examination) {
			e.Masters[0].Machine.LeastAhead, e.Masters[0].Machine.MostAhead = -9*time.Second, -8*time.Second
		}, "fault clock-skew m0: chronyc"},
		{"two members", func(e *Examination) {
			e.Masters, e.API.Masters = e.Masters[:2], e.API.Masters[:2]
			for _, m := range e.Masters {
				m.Status.Members = m.Status.Members[:2]
			}
		}, "warning quorum : add a third master"},
		{"the Node of a member that has been removed", func(e *Examination) {
			e.Masters, e.API.Heartbeats = e.Masters[:2], map[string]time.Time{"m2": e.Now.Add(-time.Hour)}
			for _, m := range e.Masters {
				m.Status.Members = m.Status.Members[:2]
			}
		}, "fault kubelet m2: kubectl delete node m2; warning quorum : add a third master; warning not-a-member m2: delete its Node"},
		{"two members, and a master that is not a member", func(e *Examination) {
			e.Masters[2].Status = nil
			for _, m := range e.Masters[:2] {
				m.Status.Members = m.Status.Members[:2]
			}
		}, "fault not-a-member m2: replace-member m2; warning quorum : replace-member m2"},
		{"a member that --force-new-cluster has split off", func(e *Examination) {
			e.Masters[0].Status.Members, e.Masters[1].Status.Revision = e.Masters[0].Status.Members[:1], 9
		}, "fault split-brain m0: choose whose data to keep"},
		{"one restored master against two that were not", func(e *Examination) {
			e.Masters[0].Status = &etcd.Status{ID: "9", ClusterID: "new", Quorum: true, Revision: 9, Members: e.Masters[0].Status.Members}
		}, "fault split-brain m1: starting with: etcd-restore replace-member m1; fault split-brain m2: replace-member m0 --waive lost-writes"},
	} {
		t.Run(c.name, func(t *testing.T) {
			e := healthy()
			c.spoil(&e)
			e.Groups = cluster.Groups(e.Masters)
			// These masters have no manifests.
			got := slices.DeleteFunc(Diagnose(e, nil), func(f Finding) bool { return f.Check == Manifests })
			if !slices.EqualFunc(got, slices.DeleteFunc(strings.Split(c.want, "; "), func(s string) bool { return s == "" }), func(f Finding, want string) bool {
				head, hint, _ := strings.Cut(want, ": ")
				return head == fmt.Sprint(f.Severity, " ", f.Check, " ", f.Node) && strings.Contains(f.Hint.String(), hint)
			}) {
				t.Errorf("got %+v, want %s", got, c.want)
			}
		})
	}
}

func TestTheQuorumsAdviceLeadsInNoCircle(t *testing.T) {
	for _, canBeFixed := range []bool{true, false} {
		d := &diagnosis{Examination: healthy()}
		for _, m := range d.Masters {
			m.Status.Quorum = false
		}
		d.Groups = cluster.Groups(d.Masters)
		d.quorum()
		hint := d.rebuild("m1")
		if canBeFixed {
			hint = outcome.Hintf("start the kubelet")
		}
		d.Fault(Endpoint, "m1", hint, "etcd does not answer")
		d.skipHopelessFixes()
		if got := d.Findings[0].Hint.String(); !strings.Contains(got, "recover-quorum") || strings.Contains(got, "faults below") != canBeFixed {
			t.Errorf("if the other fault's advice is %q, the quorum's is %q", hint, got)
		}
	}
}
