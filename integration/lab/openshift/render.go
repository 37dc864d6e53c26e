package main

import (
	"context"
	"crypto/sha1"
	"encoding/binary"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

const (
	firstToken        = "openshift-etcd-lab"
	firstRevisionFile = "first-revision.json"
)

// render does the work of OpenShift's bootstrap node, straight onto the masters' disks.
func render(_ context.Context, s site) error {
	c := newCredentials(s)
	all := c.byOperand()
	first := target{release: firstRelease, etcdMinor: s.etcdMinor, masters: s.Masters, endpoints: firstEndpoints(s.Masters)}
	for _, o := range operands {
		configMaps, err := first.configMaps(o)
		if err != nil {
			return err
		}
		maps.Copy(all[o.Name].ConfigMaps, configMaps)
	}
	for _, m := range s.Masters {
		if err := renderMaster(c, m, all); err != nil {
			return err
		}
	}
	return writeFiles("", files{
		s.adminKubeconfig():       c.throughVIP(c.admin),
		s.file(firstRevisionFile): string(must(json.Marshal(all))),
		s.file("etcd-ca.crt"):     c.etcdCA.cert,
		s.file("etcd-client.crt"): c.etcdClient.cert,
		s.file("etcd-client.key"): c.etcdClient.key,
	})
}

func renderMaster(c credentials, m master, all map[string]resources) error {
	root := filepath.Join(c.dir, m.Name)
	resourceDir := filepath.Join(root, "etc/kubernetes/static-pod-resources")
	for _, o := range operands {
		first := installation{
			node: m.Name, revision: "1", pod: o.podConfigMap(), resourceDir: resourceDir,
			certDir: filepath.Join(resourceDir, o.certDir()), manifestDir: filepath.Join(root, "etc/kubernetes/manifests"),
		}
		if err := first.write(all[o.Name].pick(o.revisioned), all[o.Name].pick(o.certs)); err != nil {
			return err
		}
	}
	if err := writeFiles(resourceDir, files{"etcd-pod-1/first-start.env": firstStartEnv(c.Masters)}); err != nil {
		return err
	}
	return renderKubeletLogins(c, m.Name, root)
}

func renderKubeletLogins(c credentials, node, root string) error {
	const (
		issued    = "/var/lib/kubelet/pki/kubelet-client-first.pem"
		current   = "/var/lib/kubelet/pki/kubelet-client-current.pem"
		namespace = "openshift-machine-config-operator"
	)
	kubelet := c.kubeCA.issueClient("system:node:"+node, "system:nodes")
	// A certificate in the service account's name stands in for its token.
	bootstrapper := c.kubeCA.issueClient("system:serviceaccount:"+namespace+":node-bootstrapper",
		"system:serviceaccounts", "system:serviceaccounts:"+namespace)
	err := writeFiles(root, files{
		issued:                           kubelet.cert + kubelet.key,
		"/var/lib/kubelet/kubeconfig":    kubeconfig(server(c.vipURL(), c.kubeCA), fileLogin(current, current)),
		"/etc/kubernetes/kubeconfig":     c.throughVIP(bootstrapper),
		"/etc/kubernetes/kubelet-ca.crt": c.kubeCA.cert,
	})
	if err != nil {
		return err
	}
	return os.Symlink(filepath.Base(issued), filepath.Join(root, current))
}

func firstStartEnv(masters []master) string {
	peers := urls(masters, func(m master) string { return m.Name + "=" + m.peerURL() })
	return exports(map[string]string{
		"ETCD_INITIAL_CLUSTER":       strings.Join(peers, ","),
		"ETCD_INITIAL_CLUSTER_STATE": "new",
		"ETCD_INITIAL_CLUSTER_TOKEN": firstToken,
	})
}

// firstEndpoints works out the IDs that etcd will give its members, so that revision 1 is already current.
func firstEndpoints(masters []master) files {
	endpoints := files{}
	for _, m := range masters {
		sum := sha1.Sum([]byte(m.peerURL() + firstToken))
		endpoints[strconv.FormatUint(binary.BigEndian.Uint64(sum[:]), 16)] = m.IP
	}
	return endpoints
}
