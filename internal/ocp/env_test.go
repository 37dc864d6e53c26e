package ocp

import (
	"net/url"
	"strings"
	"testing"
)

const env = `export ETCDCTL_CACERT="/etc/kubernetes/static-pod-certs/configmaps/ca.crt"
export ETCDCTL_CERT="/etc/kubernetes/static-pod-certs/secrets/etcd-peer-a.b.crt"
export ETCDCTL_KEY="/etc/kubernetes/static-pod-certs/secrets/etcd-peer-a.b.key"
export NODE_a_b_ETCD_NAME="a.b"
export NODE_a_b_ETCD_URL_HOST="[fd00::1]"
`

func TestEnvErrorsNameTheCause(t *testing.T) {
	for want, text := range map[string]string{
		"lists no nodes":               "",
		"line 6 is not of the form":    env + "export A=$(reboot)",
		"belongs to none of the nodes": strings.Replace(env, `"a.b"`, `"a"`, 1),
		`the address "a;b"`:            strings.Replace(env, "[fd00::1]", "a;b", 1),
		"ETCDCTL_KEY is":               strings.Replace(env, "secrets/etcd-peer-a.b.key", "../../shadow", 1),
	} {
		if _, err := ParseEnv([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func FuzzParseEnv(f *testing.F) {
	f.Add(env)
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := ParseEnv([]byte(text))
		if err != nil {
			return
		}
		for _, m := range append(parsed.Members, parsed.Self) {
			if u, err := url.Parse(m.PeerURL()); err != nil || u.Hostname() != m.Host || m.Name == "" {
				t.Errorf("%+v has the peer URL %s", m, m.PeerURL())
			}
		}
		for _, path := range []string{parsed.Peer.CA, parsed.Peer.Cert, parsed.Peer.Key, parsed.Serving.Cert} {
			if !strings.HasPrefix(path, etcdCertsDir+"/") {
				t.Errorf("%s is outside the certificates' folder", path)
			}
		}
	})
}
