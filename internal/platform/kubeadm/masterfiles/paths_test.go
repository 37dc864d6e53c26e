package masterfiles

import (
	"slices"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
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
	paths := Paths(&cluster.Master{Others: []staticpods.Manifest{pod}})
	if slices.Contains(paths, "/var/lib/events") || !slices.Contains(paths, "/etc/events") {
		t.Errorf("a backup would keep %v", paths)
	}
}
