package cluster

import "testing"

func TestKubeconfigNamesFilesOnTheNode(t *testing.T) {
	const entries = `
clusters:
- {name: a, cluster: {server: "https://a:6443", certificate-authority: pki/ca.crt}}
- {name: b, cluster: {server: "https://b:6443", certificate-authority-data: Y2E=}}
users:
- {name: a, user: {client-certificate: /pki/a.crt, client-key: ../a.key}}
- {name: b, user: {exec: {command: /no/such/plugin}}}
contexts:
- {name: b, context: {cluster: b, user: b}}
`
	const file = "/etc/kubernetes/admin.conf"
	for name, c := range map[string]struct {
		text, server string
		files        KeyFiles
	}{
		"a context with a plugin": {entries + "current-context: b", "https://b:6443", KeyFiles{CA: file + "\x00ca"}},
		"no current context":      {entries, "https://a:6443", KeyFiles{CA: "/etc/kubernetes/pki/ca.crt", Cert: "/pki/a.crt", Key: "/etc/a.key"}},
		"an empty file":           {},
		"not YAML":                {text: "{"},
	} {
		if server, files := (Files{file: []byte(c.text)}).Kubeconfig(file); server != c.server || files != c.files {
			t.Errorf("%s: got %q and %q", name, server, files)
		}
	}
}
