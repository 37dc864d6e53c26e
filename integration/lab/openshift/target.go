package main

import (
	"embed"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/template"
)

//go:embed templates
var templateFiles embed.FS

var templates = template.Must(template.ParseFS(templateFiles, "templates/*"))

func expand(name string, data any) (string, error) {
	var text strings.Builder
	err := templates.ExecuteTemplate(&text, name, data)
	return text.String(), err
}

// target is all that decides what an operand's next revision holds.
type target struct {
	release   string
	reason    string
	etcdMinor string
	masters   []master
	endpoints files // the address of each etcd voter, by its ID in hex
}

func (t target) configMaps(o operand) (map[string]files, error) {
	if !slices.Contains(releases, t.release) {
		return nil, fmt.Errorf("the lab has images for %v, and none for %q", releases, t.release)
	}
	env := t.etcdEnv()
	pod, err := expand(o.podConfigMap()+".yaml", map[string]any{
		"Name": o.Name, "Image": image(o, t.release), "Masters": t.masters, "EtcdEnv": env,
		"EtcdHasFeatureGates": t.etcdMinor >= "3.6",
	})
	if err != nil {
		return nil, err
	}
	all := map[string]files{
		o.podConfigMap(): {"pod.yaml": pod, "forceRedeploymentReason": t.reason, "version": t.release},
	}
	if o.Name == etcd.Name {
		all["etcd-endpoints"] = t.endpoints
		all["etcd-scripts"] = files{"etcd.env": exports(env)}
	}
	return all, nil
}

func (t target) etcdEnv() map[string]string {
	const certs = "/etc/kubernetes/static-pod-certs"
	var voters []string
	for _, ip := range slices.Sorted(maps.Values(t.endpoints)) {
		voters = append(voters, master{IP: ip}.clientURL())
	}
	env := map[string]string{
		"ALL_ETCD_ENDPOINTS":         strings.Join(voters, ","),
		"ETCDCTL_API":                "3",
		"ETCDCTL_CACERT":             certs + "/configmaps/etcd-all-bundles/server-ca-bundle.crt",
		"ETCDCTL_CERT":               certs + "/secrets/etcd-all-certs/etcd-peer-NODE_NAME.crt",
		"ETCDCTL_ENDPOINTS":          strings.Join(voters, ","),
		"ETCDCTL_KEY":                certs + "/secrets/etcd-all-certs/etcd-peer-NODE_NAME.key",
		"ETCD_DATA_DIR":              "/var/lib/etcd",
		"ETCD_ELECTION_TIMEOUT":      "1000",
		"ETCD_ENABLE_PPROF":          "true",
		"ETCD_HEARTBEAT_INTERVAL":    "100",
		"ETCD_IMAGE":                 image(etcd, t.release),
		"ETCD_INITIAL_CLUSTER_STATE": "existing",
		"ETCD_QUOTA_BACKEND_BYTES":   "8589934592",
	}
	for _, m := range t.masters {
		prefix := "NODE_" + envVarName(m.Name)
		env[prefix+"_ETCD_NAME"] = m.Name
		env[prefix+"_ETCD_URL_HOST"] = m.IP
		env[prefix+"_IP"] = m.IP
	}
	return env
}

func envVarName(node string) string { return strings.NewReplacer("-", "_", ".", "_").Replace(node) }

func exports(env map[string]string) string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(env)) {
		fmt.Fprintf(&text, "export %s=%q\n", name, env[name])
	}
	return text.String()
}
