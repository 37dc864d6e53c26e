package staticpods

import (
	"fmt"
	"maps"
	"strings"
	"testing"
)

const etcdManifest = `# Written by kubeadm.
apiVersion: v1
kind: Pod
metadata:
  annotations:
    revision: "1" # raised by each restore
  creationTimestamp: null
  name: etcd
  namespace: kube-system
spec:
  containers:
  - name: metrics
    command: [proxy, --name=sidecar]
    volumeMounts:
    - {name: logs, mountPath: /logs}
  - name: etcd
    image: registry.k8s.io/etcd:3.6.4-0
    workingDir: /var/lib
    command:
    - etcd
    - --name=old
    # The last one wins.
    - --name=master-0
    - --client-cert-auth
    - --data-dir
    - /var/lib/etcd
    args:
    - -wal-dir=/wal
    - --listen-peer-urls=$(PEER),$(UNSET),$$(IP)
    env:
    - {name: IP, value: 10.1.10.3}
    - {name: PEER, value: "https://$(IP):2380"}
    - {name: ETCD_QUOTA_BACKEND_BYTES, value: "8589934592"}
    - {name: ETCD_LOGGER, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
    securityContext: {runAsUser: 1001}
    volumeMounts:
    - {name: scratch, mountPath: /var/lib/etcd/tmp}
    - {name: data, mountPath: /var/lib/etcd/}
    - {name: data, mountPath: /wal, subPath: log}
    - {name: data, mountPath: /each, subPathExpr: $(IP)}
  securityContext: {runAsUser: 1000}
  fieldFromTheFuture: [0600, yes, 9007199254740993]
  volumes:
  - {name: data, hostPath: {path: /data/etcd}}
  - {name: logs, hostPath: {path: /var/log/etcd}}
  - {name: scratch, emptyDir: {}}
`

func TestComponentIsKnownByNamespaceAndName(t *testing.T) {
	for _, component := range Components() {
		equal(t, parse(t, "any", pod("kube-system", string(component))).Component, component)
	}
	for _, c := range [][2]string{{"kube-system", "etcd-backup"}, {"kube-system", "kube-vip"}, {"kube-system", "kube-apiserver-proxy"}, {"tenant", "etcd"}, {"", "etcd"}} {
		m := parse(t, "etcd.yaml", pod(c[0], c[1]))
		equal(t, m.Component, "")
		equal(t, m.SamePod(parse(t, "etcd.yaml", etcdManifest)), false)
	}
	// The kubelet's parser minds case, so to it this pod is in the default namespace.
	m := parse(t, "etcd.yaml", strings.Replace(pod("kube-system", "etcd"), "namespace", "Namespace", 1))
	equal(t, m.Namespace+"/"+string(m.Component), "default/")
}

func TestParseRejectsWhatIsNotAPod(t *testing.T) {
	for _, text := range []string{"", "null", "just text", "- a list", "\x00\xff", "kind: Pod", "kind: Pod\nmetadata: {name: etcd}", pod("kube-system", `a" b`), strings.Replace(etcdManifest, "kind: Pod", "kind: Deployment", 1)} {
		_, err := Parse("odd.yaml", []byte(text))
		wantError(t, err, "odd.yaml")
	}
}

func TestMainContainer(t *testing.T) {
	m := parse(t, "etcd.yaml", etcdManifest)
	equal(t, m.Image(), "registry.k8s.io/etcd:3.6.4-0")
	equal(t, fmt.Sprint(m.User()), "1001 true")
	equal(t, fmt.Sprint(parse(t, "etcd.yaml", strings.Replace(etcdManifest, "runAsUser: 1001", "", 1)).User()), "1000 true")
	equal(t, fmt.Sprint(parse(t, "etcd.yaml", pod("kube-system", "etcd")).User()), "0 false")
	equal(t, Manifest{}.Image(), "")
}

func TestFlags(t *testing.T) {
	want := map[string]string{
		"name":                "master-0",
		"client-cert-auth":    "true",
		"data-dir":            "/var/lib/etcd",
		"wal-dir":             "/wal",
		"listen-peer-urls":    "https://10.1.10.3:2380,$(UNSET),$(IP)",
		"quota-backend-bytes": "8589934592",
		"logger":              "$(ETCD_LOGGER)",
	}
	equal(t, fmt.Sprint(parse(t, "etcd.yaml", etcdManifest).Flags()), fmt.Sprint(want))

	// Only etcd reads those variables, and takes a long flag with one dash.
	maps.DeleteFunc(want, func(name, _ string) bool {
		return name == "quota-backend-bytes" || name == "logger" || name == "wal-dir"
	})
	other := parse(t, "api.yaml", strings.ReplaceAll(etcdManifest, "name: etcd", "name: kube-apiserver"))
	equal(t, fmt.Sprint(other.Flags()), fmt.Sprint(want))
}

func TestFlagsThatDependOnTheNodeOrAFile(t *testing.T) {
	m := parse(t, "etcd.yaml", etcdManifest)
	wantError(t, m.Unresolved("name", "logger"), "takes --logger from $(ETCD_LOGGER)")
	annotated, _ := m.OnNode("master-0", "").WithAnnotation("a", "b")
	equal(t, annotated.Flags()["logger"], "etcd-master-0")
	equal(t, annotated.Unresolved("name", "logger"), nil)

	m = parse(t, "etcd.yaml", strings.Replace(etcdManifest, "--name=old", "--config-file=etcd/etcd.yaml", 1))
	equal(t, m.ConfigFile(), "/data/etcd/etcd.yaml")
	wantError(t, m.Unresolved(), "etcd/etcd.yaml, which is missing")
	equal(t, fmt.Sprint(m.WithConfig([]byte("name: filed")).Flags()), "map[config-file:etcd/etcd.yaml name:filed]")
}

func TestHostPath(t *testing.T) {
	m := parse(t, "etcd.yaml", etcdManifest)
	for inside, want := range map[string]string{
		"/var/lib/etcd":          "/data/etcd",
		"/var/lib/etcd/a//b/":    "/data/etcd/a/b",
		"etcd/member":            "/data/etcd/member",
		"/wal/0.wal":             "/data/etcd/log/0.wal",
		"/var/lib/etcd2":         "",
		"/var/lib/etcd/../other": "",
		"/var/lib/etcd/tmp/x":    "", // Another volume covers it.
		"/each":                  "",
		"/logs":                  "", // Only the sidecar has it.
		"":                       "",
	} {
		if got := m.HostPath(inside); got != want {
			t.Errorf("%q is at %q, want %q", inside, got, want)
		}
	}
	equal(t, strings.Join(m.HostPaths(), " "), "/var/log/etcd /data/etcd /data/etcd/log")
}
