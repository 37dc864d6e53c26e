package ocp

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
)

const (
	etcdCertsDir = ResourcesDir + "/etcd-certs"
	// EnvFile describes the etcd cluster. A machine that has it is an OpenShift master.
	EnvFile = etcdCertsDir + "/configmaps/etcd-scripts/etcd.env"

	certsInContainer = "/etc/kubernetes/static-pod-certs/"
)

// Member is a machine that runs etcd. The ports are the same on every cluster.
type Member struct {
	Name string
	Host string
}

// PeerURL is written exactly as the pod writes it: the pod compares the strings at start-up, and archives the data if they differ.
func (m Member) PeerURL() string { return m.url("2380") }

// ClientURL is where the member serves.
func (m Member) ClientURL() string { return m.url("2379") }

// APIURL is where the machine's API server serves.
func (m Member) APIURL() string { return m.url("6443") }

func (m Member) url(port string) string { return "https://" + net.JoinHostPort(m.Host, port) }

// KeyPair is a certificate, its key and the CAs that go with it, as paths on the host.
type KeyPair struct{ CA, Cert, Key string }

// Env is what etcd.env says.
type Env struct {
	Self    Member
	Members []Member
	// Peer is also the client certificate.
	Peer, Serving KeyPair
	DataDir       string
	Quota         int64
}

// ParseEnv reads etcd.env. Nothing in it is run.
func ParseEnv(text []byte) (Env, error) {
	values, err := parseExports(string(text))
	if err != nil {
		return Env{}, err
	}
	env := Env{DataDir: cmp.Or(values["ETCD_DATA_DIR"], "/var/lib/etcd")}
	env.Quota, _ = strconv.ParseInt(values["ETCD_QUOTA_BACKEND_BYTES"], 10, 64)
	if env.Members, err = members(values); err != nil {
		return Env{}, err
	}
	var paths [3]string
	for i, variable := range []string{"ETCDCTL_CACERT", "ETCDCTL_CERT", "ETCDCTL_KEY"} {
		rest, ok := strings.CutPrefix(path.Clean(values[variable]), certsInContainer)
		if !ok {
			return Env{}, fmt.Errorf("%s is %q, which is not under %s", variable, values[variable], certsInContainer)
		}
		paths[i] = path.Join(etcdCertsDir, rest)
	}
	// No variable says which member this is, but the client's certificate is named after it.
	self := slices.IndexFunc(env.Members, func(m Member) bool { return path.Base(paths[1]) == "etcd-peer-"+m.Name+".crt" })
	if self < 0 {
		return Env{}, fmt.Errorf("the certificate %s belongs to none of the nodes that the file lists", path.Base(paths[1]))
	}
	env.Self = env.Members[self]
	env.Peer, env.Serving = keyPairs(KeyPair{paths[0], paths[1], paths[2]}, env.Self.Name)
	return env, nil
}

// keyPairs tells the three layouts apart by the client's files. Up to 4.7 each kind of certificate has
// a folder, and up to 4.16 peers have a CA file of their own.
func keyPairs(client KeyPair, node string) (peer, serving KeyPair) {
	peer = client
	peer.CA = strings.Replace(client.CA, "/etcd-serving-ca/", "/etcd-peer-client-ca/", 1)
	stem := path.Join(strings.Replace(path.Dir(client.Cert), "/etcd-all-peer", "/etcd-all-serving", 1), "etcd-serving-"+node)
	return peer, KeyPair{CA: client.CA, Cert: stem + ".crt", Key: stem + ".key"}
}

func parseExports(text string) (map[string]string, error) {
	values := map[string]string{}
	for i, line := range strings.Split(text, "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		name, quoted, _ := strings.Cut(strings.TrimPrefix(line, "export "), "=")
		value, err := strconv.Unquote(quoted)
		if err != nil {
			return nil, fmt.Errorf(`line %d is not of the form export NAME="value"`, i+1)
		}
		values[name] = value
	}
	return values, nil
}

// members takes each name from its value: the variable's own name has lost the dots and dashes.
func members(values map[string]string) ([]Member, error) {
	var found []Member
	for _, variable := range slices.Sorted(maps.Keys(values)) {
		prefix, isName := strings.CutSuffix(variable, "_ETCD_NAME")
		if !isName || !strings.HasPrefix(prefix, "NODE_") {
			continue
		}
		m := Member{Name: values[variable], Host: strings.Trim(cmp.Or(values[prefix+"_ETCD_URL_HOST"], values[prefix+"_IP"]), "[]")}
		if address, err := netip.ParseAddr(m.Host); err != nil || address.Zone() != "" || m.Name == "" {
			return nil, fmt.Errorf("%s_* gives the name %q and the address %q", prefix, m.Name, m.Host)
		}
		found = append(found, m)
	}
	if len(found) == 0 {
		return nil, errors.New("the file lists no nodes")
	}
	return found, nil
}
