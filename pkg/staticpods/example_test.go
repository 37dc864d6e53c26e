package staticpods_test

import (
	"fmt"

	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Find out where on its node etcd keeps its data.
func Example() {
	manifest, err := staticpods.Parse("etcd.yaml", []byte(`
apiVersion: v1
kind: Pod
metadata: {name: etcd, namespace: kube-system}
spec:
  containers:
  - name: etcd
    command: [etcd, --data-dir=/var/lib/etcd]
    volumeMounts:
    - {name: data, mountPath: /var/lib/etcd}
  volumes:
  - {name: data, hostPath: {path: /mnt/fast/etcd}}
`))
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(manifest.Component, "keeps its data in", manifest.HostPath(manifest.Flags()["data-dir"]))
	// Output: etcd keeps its data in /mnt/fast/etcd
}
