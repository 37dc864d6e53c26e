package kubeadm

import (
	"fmt"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

func TestSiblingGetsOnlyWhatMastersShare(t *testing.T) {
	var model []nodes.File
	add := func(path, text string) { model = append(model, nodes.File{Path: path, Data: []byte(text)}) }
	for _, component := range staticpods.Components() {
		add(fmt.Sprintf("%s/%s.yaml", manifestDir, component), fmt.Sprintf(`{kind: Pod, metadata: {name: %[1]s, namespace: kube-system}, spec: {
  containers: [{name: %[1]s, command: [x, --advertise-address=10.1.10.3, --client-ca-file=/k/pki/ca.crt, --peer-trusted-ca-file=/k/pki/ca.crt], volumeMounts: [{name: k, mountPath: /k}]}],
  volumes: [{name: k, hostPath: {path: /etc/kubernetes}}]}}`, component))
	}
	for _, name := range []string{"admin.conf", "pki/apiserver.key", "pki/etcd/peer.crt", "enc/keys.yaml", "pki/sa.key"} {
		add("/etc/kubernetes/"+name, "")
	}
	add("/etc/keepalived/keepalived.conf", "")
	add(kubeletCertificate, "")
	add("/var/lib/kubelet/kubeadm-flags.env", `ARGS="--hostname-override=one --node-ip=10.1.10.3 --provider-id=aws://1"`)
	const config = "apiVersion: kubeadm.k8s.io/v1beta3\nkind: ClusterConfiguration"
	const address = "10.1.10.31"
	if _, err := newSibling(model, config, "two", address); err == nil || !strings.Contains(err.Error(), "ca.key") {
		t.Errorf("without the CA's key: %v", err)
	}
	add("/etc/kubernetes/pki/ca.key", "")
	s, err := newSibling(model, config, "two", address)
	var got []string
	for _, file := range s.Files {
		got = append(got, file.Path+string(file.Data))
	}
	want := `[/etc/kubernetes/enc/keys.yaml /etc/kubernetes/pki/sa.key /var/lib/kubelet/kubeadm-flags.envARGS="--hostname-override=two --node-ip=10.1.10.31 " /etc/kubernetes/pki/ca.key]`
	if err != nil || fmt.Sprint(got) != want || strings.Count(string(s.Config), "v1beta3") != 2 || !strings.Contains(string(s.Config), "advertiseAddress: 10.1.10.31") {
		t.Errorf("got %v and\n%s\n%v", got, s.Config, err)
	}
}
