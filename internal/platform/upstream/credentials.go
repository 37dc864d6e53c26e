package kubeadm

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/platform/kubeadm/masterfiles"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

func keyFilesOf(pod staticpods.Manifest, ca, cert, key string) cluster.KeyFiles {
	flags := pod.Flags()
	return cluster.KeyFiles{CA: pod.HostPath(flags[ca]), Cert: pod.HostPath(flags[cert]), Key: pod.HostPath(flags[key])}
}

// readCredentials loads what it takes to reach the master's etcd and API server.
func readCredentials(ctx context.Context, m *cluster.Master, files cluster.Files) error {
	node, etcdPod, apiPod := m.Kubelet.Node, m.Pods[staticpods.Etcd], m.Pods[staticpods.APIServer]
	server := keyFilesOf(etcdPod, "trusted-ca-file", "cert-file", "key-file")
	peer := keyFilesOf(etcdPod, "peer-trusted-ca-file", "peer-cert-file", "peer-key-file")
	client := keyFilesOf(apiPod, "etcd-cafile", "etcd-certfile", "etcd-keyfile")
	api := keyFilesOf(apiPod, "client-ca-file", "tls-cert-file", "tls-private-key-file")
	_, kubelet := files.Kubeconfig(masterfiles.KubeletKubeconfig)
	apiAddress, admin := files.Kubeconfig(masterfiles.AdminKubeconfig)
	_, superAdmin := files.Kubeconfig(masterfiles.SuperAdminKubeconfig)
	controllers := masterfiles.ControllerKubeconfigs(m)
	wanted := append([]string{encryptionFile(m)}, controllers...)
	for _, l := range []cluster.KeyFiles{server, peer, client, api, kubelet, admin, superAdmin} {
		wanted = append(wanted, l.CA, l.Cert, l.Key)
	}
	slices.Sort(wanted)
	if err := files.Read(ctx, m, slices.DeleteFunc(slices.Compact(wanted), func(p string) bool { return files[p] != nil })...); err != nil {
		return err
	}

	m.APIAddress, m.CAs, m.EtcdCAs = apiAddress, kube.Fingerprints(files[api.CA]), kube.Fingerprints(files[peer.CA])
	m.Etcd = etcd.Endpoint{URL: m.ClientURL, TLS: files.TLS(client), Dial: node.Dial, Via: node.Address()}
	for _, url := range cluster.SplitList(apiPod.Flags()["etcd-servers"]) {
		m.EtcdServers = append(m.EtcdServers, etcd.Endpoint{URL: url, TLS: m.Etcd.TLS, Dial: node.Dial, Via: node.Address()})
	}
	if m.OwnEtcdTLS = files.TLS(cluster.KeyFiles{CA: cmp.Or(server.CA, peer.CA), Cert: peer.Cert, Key: peer.Key}); len(m.Etcd.TLS.Certificates) == 0 {
		m.Etcd.TLS = m.OwnEtcdTLS
	}
	if len(m.PeerURLs) > 0 {
		m.Peer = etcd.Endpoint{URL: m.PeerURLs[0], TLS: files.TLS(peer), Dial: node.Dial, Via: node.Address()}
	}
	add := func(l cluster.KeyFiles, url string) {
		if l.Cert != "" && !slices.ContainsFunc(m.Certificates, func(c cluster.Certificate) bool { return c.Path == l.Cert && c.Host == cluster.Host(url) }) {
			m.Certificates = append(m.Certificates, files.Certificate(l, cluster.Host(url)))
		}
	}
	add(cluster.KeyFiles{Cert: peer.CA}, "")
	add(cluster.KeyFiles{Cert: api.CA}, "")
	add(server, m.ClientURL)
	add(peer, m.Peer.URL)
	add(client, "")
	add(api, m.APIURL)
	for _, file := range controllers {
		if _, l := files.Kubeconfig(file); files[l.Cert] != nil {
			add(l, "")
		}
	}
	for _, l := range []cluster.KeyFiles{admin, superAdmin} {
		if c := files.Certificate(l, ""); c.Err == nil {
			m.Admin = cluster.BetterAdmin(m.Admin, &cluster.Admin{TLS: files.TLS(l), Super: l == superAdmin, Certificate: c}, time.Now())
		}
	}
	// The API admits a kubelet only under the name in its certificate, so that is the node's name.
	m.Kubelet.NodeName = m.Name
	m.KubeletStandalone = files[masterfiles.KubeletKubeconfig] == nil
	if c := files.Certificate(kubelet, "").Cert; c != nil {
		m.KubeletExpired = time.Now().After(c.NotAfter)
		if name, ok := strings.CutPrefix(c.Subject.CommonName, "system:node:"); ok {
			m.Kubelet.NodeName = name
		}
	}
	readKeyring(m, files)
	return nil
}
