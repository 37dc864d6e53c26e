package kubeadm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/platform/kubeadm/masterfiles"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// An external etcd's host has no kubeconfig, so this file distinguishes it from a blank host.
const etcdPeerCertificate = "/etc/kubernetes/pki/etcd/peer.crt"

// Signs implements cluster.Detector.
func (Platform) Signs() []string {
	return []string{masterfiles.KubeletKubeconfig, masterfiles.AdminKubeconfig, masterfiles.SuperAdminKubeconfig, etcdPeerCertificate}
}

// Detect implements cluster.Detector. It accepts any machine, since a master that has lost its files shows no sign of any platform.
func (p Platform) Detect(ctx context.Context, m *cluster.Master, files cluster.Files) error {
	m.Name, m.Layout, m.LayoutErr = readLayout(m.Pods)
	m.Name = cmp.Or(m.Name, m.Address)
	m.Role = roleOf(m.Pods, files[masterfiles.AdminKubeconfig] != nil)
	if m.Role == cluster.APIOnly {
		m.APIURL = apiURL(m.Pods[staticpods.APIServer].Flags(), "localhost")
		m.LayoutErr = nil
	} else if errors.Is(m.LayoutErr, cluster.ErrNoEtcd) {
		m.LayoutErr = fmt.Errorf("%w in %s", cluster.ErrNoEtcd, m.Kubelet.ManifestDir)
		if len(m.Pods) == 0 && files[masterfiles.KubeletKubeconfig] == nil && files[masterfiles.AdminKubeconfig] == nil && files[etcdPeerCertificate] == nil {
			m.LayoutErr = fmt.Errorf("%w, and %w", m.LayoutErr, cluster.ErrBlank)
		}
	}
	m.Conventions = conventionsOf(m)
	if err := readCredentials(ctx, m, files); err != nil {
		return err
	}
	if _, hasEtcd := m.Pods[staticpods.Etcd]; !hasEtcd {
		m.Name = m.Kubelet.NodeName
	} else if m.Role == cluster.EtcdOnly && files[masterfiles.KubeletKubeconfig] == nil {
		return m.ReadHostname(ctx)
	}
	return nil
}

func conventionsOf(m *cluster.Master) cluster.Conventions {
	c := cluster.Conventions{ConfigPaths: masterfiles.Paths(m), MoreConfigPaths: masterfiles.KubeletPaths, AddressFiles: masterfiles.AddressFiles(m), Advice: advice}
	byKubeadm := m.Pods[staticpods.Etcd].Annotation("kubeadm.kubernetes.io/etcd.advertise-client-urls") != ""
	if prefix := cmp.Or(m.Pods[staticpods.APIServer].Flags()["etcd-prefix"], "/registry"); byKubeadm && prefix == "/registry" {
		c.SetupKey = "/registry/configmaps/kube-system/kubeadm-config"
	}
	for _, component := range []staticpods.Component{staticpods.ControllerManager, staticpods.Scheduler} {
		// A configuration file may name any lease, or none.
		if flags := m.Pods[component].Flags(); m.Role != cluster.EtcdOnly && flags["leader-elect"] != "false" && flags["config"] == "" {
			c.LeaderLeases = append(c.LeaderLeases, cluster.Lease{
				Namespace: cmp.Or(flags["leader-elect-resource-namespace"], "kube-system"),
				Name:      cmp.Or(flags["leader-elect-resource-name"], string(component)),
			})
		}
	}
	return c
}

// roleOf must not mistake a master that has lost manifests for an etcd-only or API-only host.
func roleOf(pods map[staticpods.Component]staticpods.Manifest, hasAdmin bool) cluster.Role {
	_, hasEtcd := pods[staticpods.Etcd]
	if hasEtcd && len(pods) == 1 && !hasAdmin {
		return cluster.EtcdOnly
	}
	flags := pods[staticpods.APIServer].Flags()
	servers := cluster.SplitList(flags["etcd-servers"])
	isHere := func(url string) bool {
		host := cluster.Host(url)
		address, err := netip.ParseAddr(host)
		return host == "localhost" || err == nil && address.IsLoopback() || host == cluster.Host(apiURL(flags, ""))
	}
	if !hasEtcd && len(servers) > 0 && !slices.ContainsFunc(servers, isHere) {
		return cluster.APIOnly
	}
	return cluster.Stacked
}
