package cluster

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

func etcdPod(t *testing.T, flags string) map[staticpods.Component]staticpods.Manifest {
	t.Helper()
	pod, err := staticpods.Parse("etcd.yaml", fmt.Appendf(nil, `
kind: Pod
metadata: {name: etcd, namespace: kube-system}
spec:
  containers:
  - name: etcd
    command: [etcd, --name=a, "--initial-advertise-peer-urls=https://[fd00::1]:2380", "--advertise-client-urls=https://[fd00::1]:2379", %s]
    volumeMounts: [{name: data, mountPath: /var/lib/etcd}, {name: wal, mountPath: /wal}]
  volumes: [{name: data, hostPath: {path: /data/etcd}}, {name: wal, hostPath: {path: /ssd}}]`, flags))
	if err != nil {
		t.Fatal(err)
	}
	return map[staticpods.Component]staticpods.Manifest{staticpods.Etcd: pod}
}

func TestLayoutMapsPathsThroughMounts(t *testing.T) {
	for flags, want := range map[string]string{
		"--data-dir=/var/lib/etcd":                                     "data /data/etcd, log .",
		"--data-dir, /var/lib/etcd/a/":                                 "data /data/etcd/a, log .",
		"--data-dir=/var/lib/etcd, --wal-dir=/wal/a":                   "data /data/etcd, log /ssd/a.",
		"--data-dir=/var/lib/etcd, --wal-dir=/var/lib/etcd/member/wal": "data /data/etcd, log .",
		"--data-dir=/var/lib/etcd-other":                               "does not mount",
		"--data-dir=/var/lib/etcd, --wal-dir=/tmp":                     "does not mount",
		"--data-dir=/var/lib/etcd, --wal-dir=/var/lib/etcd/member/x":   "unusual",
		"--data-dir=/var/lib/etcd/$(NODE)":                             "variable",
		"--config-file=/etc/etcd.yaml":                                 "--config-file",
	} {
		_, layout, err := readLayout(etcdPod(t, flags))
		got := fmt.Sprintf("data %s, log %s.", layout.DataDir, layout.WALDir)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", flags, got, want)
		}
	}
}

func member(name, host string) snapshot.Member {
	return snapshot.Member{ID: host, Name: name, PeerURLs: []string{"https://" + host + ":2380"}}
}

func TestAddressesMatchWhole(t *testing.T) {
	for _, c := range []struct {
		a, b snapshot.Member
		same bool
	}{
		{member("", "10.1.10.3"), member("", "10.1.10.31"), false},
		{member("", "10.1.10.3"), member("b", "10.1.10.3"), true},
		{member("a", "[fd00:0::1]"), member("b", "[FD00::1]"), true},
		{member("a", "Master.example."), member("b", "master.example"), true},
	} {
		if SameMember(c.a, c.b) != c.same {
			t.Errorf("%v and %v: want %t", c.a, c.b, c.same)
		}
	}
	if Names("10.1.10.3", member("a", "10.1.10.31")) || Names("", member("", "10.1.10.3")) || !Names("fd00::1", member("a", "[fd00::1]")) {
		t.Error("--without would pick the wrong member")
	}
}

func TestCandidates(t *testing.T) {
	a, b, c := member("a", "10.0.0.1"), member("b", "10.0.0.2"), member("c", "10.0.0.3")
	for name, row := range map[string]struct {
		live, past []snapshot.Member
		want       []string
	}{
		"a master that joined after the backup":    {[]snapshot.Member{a, b, c}, []snapshot.Member{a}, []string{"a", "b", "c"}},
		"a first master that came back alone":      {[]snapshot.Member{a}, []snapshot.Member{a, b, c}, []string{"a", "b", "c"}},
		"a backup from another cluster's machines": {[]snapshot.Member{a}, []snapshot.Member{b, c}, []string{"a"}},
		"a member restored with default options":   {[]snapshot.Member{member("default", "localhost")}, nil, []string{"a"}},
	} {
		s := surveyor{purpose: ForRestore, past: Past{Members: row.past}}
		s.facts.Masters = []*Master{{Name: "a", Layout: Layout{PeerURLs: a.PeerURLs}, Status: &etcd.Status{ID: a.ID, Members: row.live}}}
		var got []string
		for _, candidate := range s.candidates() {
			got = append(got, candidate.Name)
		}
		if !slices.Equal(got, row.want) {
			t.Errorf("%s: it looks for %v, want %v", name, got, row.want)
		}
	}
}

func FuzzParseInitialCluster(f *testing.F) {
	f.Add("a=https://10.0.0.1:2380,a=https://[fd00::1]:2380, b=,=,c=http://c")
	f.Fuzz(func(t *testing.T, list string) {
		for _, m := range parseInitialCluster(list) {
			if len(m.PeerURLs) == 0 || !SameMember(m, m) {
				t.Errorf("%+v has no usable address", m)
			}
		}
	})
}
