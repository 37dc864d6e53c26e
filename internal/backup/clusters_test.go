package backup

import (
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/seal"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/store"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

// withCA is a cluster whose controllers have written its CA into the data.
func withCA(name string) trait {
	return func(m *Manifest) {
		m.Cluster.CAFingerprint, m.ControlPlane = name, ControlPlane{CAs: []string{name}, EtcdCA: "etcd-" + name}
	}
}

func withStaleData(m *Manifest) { m.Cluster.CAFingerprint = "ca" }
func fromEndpoints(m *Manifest) { m.ControlPlane.CAs = nil }
func withoutTLS(m *Manifest)    { m.ControlPlane = ControlPlane{} }

var spare = []trait{withCA("spare"), onMasters("x", "y", "z"), inEtcd("2")}

func TestWhatStaysTheSameCluster(t *testing.T) {
	for name, change := range map[string][]trait{
		"a restore":                  {inEtcd("2")},
		"a recovery on one member":   {inEtcd("2"), onMasters("b")},
		"a replaced member":          {onMasters("a", "b", "d")},
		"every member replaced":      {onMasters("x", "y", "z")},
		"a CA rotation":              {withCA("new")},
		"a CA rotation, and restore": {withCA("new"), inEtcd("2")},
		"a rebuild with the same CA": {onMasters("x", "y", "z"), inEtcd("2")},
	} {
		for way, traits := range map[string][2][]trait{
			"masters": {}, "endpoints": {{fromEndpoints}, {fromEndpoints}}, "both": {nil, {fromEndpoints}}, "no TLS": {{withoutTLS}, {withoutTLS}},
			"uncounted": {{uncounted}, {uncounted}}, "upgraded": {{uncounted}, nil},
		} {
			t.Run(name+"/"+way, func(t *testing.T) {
				s := newSchedule(t, day)
				s.take(100, traits[0]...)
				after := s.take(100, slices.Concat(change, traits[1])...)
				s.keepLast(1)
				s.wantOnly(after)
				if got := s.choice("uid"); got != after.ID {
					t.Errorf("the store stands for: %s", got)
				}
			})
		}
	}
}

func TestACopyIsAnotherCluster(t *testing.T) {
	for name, traits := range map[string][2][]trait{
		"masters":                  {nil, nil},
		"stale data":               {nil, {withStaleData}},
		"endpoints":                {{fromEndpoints}, {withStaleData, fromEndpoints}},
		"endpoints for the copy":   {nil, {withStaleData, fromEndpoints}},
		"no TLS":                   {{withoutTLS}, {withoutTLS}},
		"a cloned disk":            {nil, {inEtcd("1")}},
		"a retired master":         {nil, {onMasters("c")}},
		"uncounted":                {{uncounted}, {uncounted}},
		"upgraded":                 {{uncounted}, {withStaleData}},
		"upgraded, with endpoints": {{uncounted}, {withStaleData, fromEndpoints}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSchedule(t, day)
			original := s.take(100, traits[0]...)
			s.take(30, slices.Concat(spare, traits[1])...)
			copied := s.take(30, slices.Concat(spare, traits[1])...)
			id := s.entry(copied).ClusterID()[:8]
			s.keepLast(1)
			s.wantOnly(original, copied)
			if got := s.choice(""); !strings.Contains(got, "more than one cluster") {
				t.Errorf("the store stands for: %s", got)
			}
			if ours, theirs := s.choice("uid"), s.choice(id); ours != original.ID || theirs != copied.ID {
				t.Errorf("--cluster picks %s and %s", ours, theirs)
			}
			if err := must(readEntry(t.Context(), store.Local(s.dir).Join(copied.ID), signature.Trust{})).checkCluster(t.Context(), OpenOptions{Cluster: id}); err != nil {
				t.Errorf("the copy's backup cannot be named beside its ID: %v", err)
			}
		})
	}
}

func TestIDsOutlastPruning(t *testing.T) {
	s := newSchedule(t, day)
	s.take(100)
	id := s.entry(s.take(100, spare...)).ClusterID()
	copied := s.take(100, append(slices.Clone(spare), withCA("rotated"))...)
	original := s.take(100)
	s.keepLast(1)
	if ours, theirs := s.choice("uid"), s.choice(id); ours != original.ID || theirs != copied.ID {
		t.Errorf("with the copy's backup now the oldest, --cluster picks %s and %s", ours, theirs)
	}
}

func TestAClusterStaysOneWhenTheBackupsBetweenAreGone(t *testing.T) {
	s := newSchedule(t, day)
	first := s.take(100)
	s.take(100, withCA("spare"))
	last := s.take(100, spare...)
	entries := assessed(s.clock, s.entry(first), s.entry(last))
	if groups := byCluster(entries); len(groups) != 1 {
		t.Errorf("got %s", describeClusters(entries))
	}
}

func TestClustersThatRanAtOnceAreTwo(t *testing.T) {
	s := newSchedule(t, day)
	s.take(100, uncounted)
	copied := s.take(100, append(slices.Clone(spare), withStaleData, uncounted)...)
	original := s.take(100, uncounted)
	s.keepLast(1)
	s.wantOnly(original, copied)
}

func TestEachClusterHasItsOwnChangeLog(t *testing.T) {
	s := newSchedule(t, day)
	original, copied := s.take(100), s.take(100, spare...)
	log := changelog.Log{{Cluster: "uid", EtcdClusterID: "0"}, {Cluster: "uid", EtcdClusterID: "1"}, {Cluster: "uid", EtcdClusterID: "2"}}
	if got := logOf(log, []Entry{s.entry(original)}); !slices.Equal(got, log[:2]) {
		t.Errorf("the original has %v", got)
	}
	if got := logOf(log, []Entry{s.entry(copied)}); !slices.Equal(got, log[2:]) {
		t.Errorf("the copy has %v", got)
	}
}

func TestTheMastersFilesTellWhatAManifestDoesNot(t *testing.T) {
	for secondCA, clusters := range map[string]int{"ca": 1, "spare": 2} {
		s := newSchedule(t, day)
		take := func(ca string, traits ...trait) {
			certificate := nodes.File{Path: "/etc/kubernetes/pki/ca.crt", Data: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte(ca)})}
			packed := filepath.Join(t.TempDir(), filesFile)
			files := must(writeArchive(packed, seal.Recipients{}, []masterFiles{{name: "a", Config: cluster.Config{Files: []nodes.File{certificate}}}}, s.clock))
			m := s.take(100, append(traits, uncounted, func(m *Manifest) { m.Files, m.Masters = files, []Covered{{Name: "a"}} })...)
			must(0, os.Rename(packed, filepath.Join(s.dir, m.ID, filesFile)))
		}
		take("ca")
		take(secondCA, onMasters("x", "y", "z"), inEtcd("2"))
		if s.keepLast(1); len(s.list()) != clusters {
			t.Errorf("with the CA %q, the store holds %s", secondCA, describeClusters(s.list()))
		}
	}
}
