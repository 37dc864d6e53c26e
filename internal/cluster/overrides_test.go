package cluster

import (
	"slices"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/ocp"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

func TestASecondEtcdsDataIsNoConfiguration(t *testing.T) {
	pod, err := staticpods.Parse("events.yaml", []byte(`
kind: Pod
metadata: {name: etcd-events}
spec:
  containers:
  - command: [etcd, --data-dir=/data]
    volumeMounts: [{name: data, mountPath: /data}, {name: keys, mountPath: /keys}]
  volumes: [{name: data, hostPath: {path: /var/lib/events}}, {name: keys, hostPath: {path: /etc/events}}]`))
	if err != nil {
		t.Fatal(err)
	}
	paths := (&Master{Others: []staticpods.Manifest{pod}}).ConfigPaths()
	if slices.Contains(paths, "/var/lib/events") || !slices.Contains(paths, "/etc/events") {
		t.Errorf("a backup would keep %v", paths)
	}
}

func TestOtherEtcdOnOpenShift(t *testing.T) {
	config := `{"apiServerArguments": {"etcd-servers": ["https://a:2379"], "etcd-servers-overrides": ["/events#https://b:2379", "/pods#https://a:2379"]}}`
	revision := ocp.Revision{Files: ocp.Files{"configmaps/config/config.yaml": {Data: []byte(config)}}}
	m := &Master{OpenShift: &OpenShiftHost{Resources: ocp.Resources{staticpods.APIServer: revision}}}
	if got := m.otherEtcdOnOpenShift().String(); got != "events" {
		t.Errorf("got %q", got)
	}
}
