package checks

import (
	"encoding/base64"
	"slices"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/ocp"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

func TestOpenShiftJudgesTheAPIServerThatWillStart(t *testing.T) {
	revision := func(image, providers string) ocp.Revision {
		pod, err := staticpods.Parse("a", []byte("{kind: Pod, metadata: {name: kube-apiserver, namespace: openshift-kube-apiserver}, spec: {containers: [{image: "+image+"}]}}"))
		if err != nil {
			t.Fatal(err)
		}
		return ocp.Revision{Manifest: pod, Files: ocp.Files{ocp.EncryptionConfig: {Data: []byte("resources: [{providers: [" + providers + "]}]")}}}
	}
	const oldKey = "{kms: {name: old}}"
	newKey := "{aescbc: {keys: [{name: new, secret: " + base64.StdEncoding.EncodeToString(make([]byte, 32)) + "}]}}"
	putBack := map[string]ocp.Resources{"a": {staticpods.APIServer: revision("old", oldKey)}}
	for name, c := range map[string]struct {
		running ocp.Revision
		putBack map[string]ocp.Resources
		faults  []string
	}{
		"nothing changed":              {revision("old", oldKey), nil, nil},
		"upgraded":                     {revision("new", oldKey), nil, []string{KubernetesVersion}},
		"reads, but writes a new key":  {revision("old", newKey+","+oldKey), nil, []string{EncryptionKeys}},
		"both, and the old comes back": {revision("new", newKey), putBack, nil},
	} {
		m := &cluster.Master{Name: "a", OpenShift: &cluster.OpenShiftHost{Resources: ocp.Resources{staticpods.APIServer: c.running}}}
		m.Keyring, m.KeyringErr = kube.ParseKeyring(c.running.Files[ocp.EncryptionConfig].Data)
		var f Findings
		f.Runnable(&cluster.Facts{Masters: []*cluster.Master{m}}, Backup{
			HasKubernetes: true, APIServerImages: []string{"old"}, Sealed: []kube.Sealed{{Provider: "kms", Name: "old"}}, PutBack: c.putBack, HasResources: c.putBack != nil,
		})
		if !slices.Equal(f.Faults(), c.faults) {
			t.Errorf("%s: got %+v", name, f)
		}
	}
}

func TestTopologyInTheDataIsRefused(t *testing.T) {
	for topology, refused := range map[string]bool{"External": true, "DualReplica": true, "HighlyAvailable": false, "HighlyAvailableArbiter": false, "SingleReplica": false, "": false} {
		var f Findings
		if f.Topology("", topology); slices.Contains(f.Settle(Waivable()).Faults(), Topology) != refused {
			t.Errorf("%s: got %+v", topology, f)
		}
	}
}
