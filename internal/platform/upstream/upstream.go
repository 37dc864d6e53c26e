// Package upstream is what the platforms share that run Kubernetes' and etcd's own programs, whose flags say where everything is.
// It is the same for a program whether a static pod or a unit runs it.
package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/launch"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/platform/kubeadm/masterfiles"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Signs lists the files that Describe needs first.
func Signs() []string {
	return []string{masterfiles.AdminKubeconfig, masterfiles.SuperAdminKubeconfig}
}

// Describe fills in a master's name, role, layout and credentials from its programs. It fails only if files cannot be read.
func Describe(ctx context.Context, m *cluster.Master, files cluster.Files) error {
	resolveNodeFields(ctx, m)
	m.Name, m.Layout, m.LayoutErr = ReadLayout(m)
	m.Name = cmp.Or(m.Name, m.Address)
	m.Role = roleOf(m, files[masterfiles.AdminKubeconfig] != nil)
	api := m.Flags(staticpods.APIServer)
	if m.Has(staticpods.APIServer) && api["advertise-address"] == "" {
		// The API server then takes the address of the default route, as any address that is for examples does.
		if address := cluster.SourceAddress(ctx, m.Kubelet.Node, "192.0.2.1"); address != "" {
			m.APIURL = apiURL(api, address)
		}
	}
	if m.Role == cluster.APIOnly {
		m.APIURL, m.LayoutErr = cmp.Or(m.APIURL, apiURL(api, "localhost")), nil
	} else if unread := m.KubeletSettings.Unread; errors.Is(m.LayoutErr, cluster.ErrNoEtcd) && unread != nil && len(m.Pods) == 0 {
		m.LayoutErr = fmt.Errorf("the kubelet's folder of static pods is unknown, since %w; give the kubelet its --config in that unit", unread)
	} else if errors.Is(m.LayoutErr, cluster.ErrNoEtcd) {
		m.APIURL, m.LayoutErr = "", fmt.Errorf("%w in %s", cluster.ErrNoEtcd, m.Kubelet.ManifestDir)
	}
	if m.LayoutErr == nil {
		m.LayoutErr = checkResolved(m)
	}
	if err := readCredentials(ctx, m, files); err != nil {
		return err
	}
	nameNode(ctx, m)
	return nil
}

// resolveNodeFields asks for the hostname only if a pod's flags wait for something.
func resolveNodeFields(ctx context.Context, m *cluster.Master) {
	if !slices.ContainsFunc(m.ControlPlane(), func(pod staticpods.Manifest) bool {
		return pod.Unresolved(slices.Collect(maps.Keys(pod.Flags()))...) != nil
	}) {
		return
	}
	name := kubeletName(ctx, m)
	for component, pod := range m.Pods {
		m.Pods[component] = pod.OnNode(name, m.KubeletSettings.NodeIP)
	}
}

// kubeletName is the name that a kubelet gives its node. It is "" in a pod with no shell, where nothing needs it.
func kubeletName(ctx context.Context, m *cluster.Master) string {
	if m.KubeletSettings.NodeName != "" {
		return m.KubeletSettings.NodeName
	}
	hostname, _ := m.Hostname(ctx)
	return strings.ToLower(hostname)
}

// nameNode is for a kubelet whose certificate has not given its name. kubeadm names the member after the node, and others do not.
func nameNode(ctx context.Context, m *cluster.Master) {
	switch {
	case m.Kubelet.NodeName != "":
	case m.Role == cluster.EtcdOnly && !m.UsesKubelet():
	case m.Role == cluster.EtcdOnly || len(m.Units) > 0 || m.KubeletSettings.NodeName != "":
		m.Kubelet.NodeName = kubeletName(ctx, m)
	default:
		m.Kubelet.NodeName = m.Name
	}
	if !m.Has(staticpods.Etcd) {
		m.Name = cmp.Or(m.Kubelet.NodeName, m.Name)
	}
}

// roleOf must not mistake a master that has lost manifests for an etcd-only or API-only host.
func roleOf(m *cluster.Master, hasAdmin bool) cluster.Role {
	hasEtcd := m.Has(staticpods.Etcd)
	if hasEtcd && len(m.Components()) == 1 && !hasAdmin {
		return cluster.EtcdOnly
	}
	flags := m.Flags(staticpods.APIServer)
	servers := cluster.SplitList(flags["etcd-servers"])
	isHere := func(url string) bool {
		return cluster.IsLoopback(url) || cluster.Host(url) == cluster.Host(apiURL(flags, ""))
	}
	if !hasEtcd && len(servers) > 0 && !slices.ContainsFunc(servers, isHere) {
		return cluster.APIOnly
	}
	return cluster.Stacked
}

// LeaderLeases returns those of a master's controller manager and scheduler.
func LeaderLeases(m *cluster.Master) (leases []cluster.Lease) {
	for _, component := range []staticpods.Component{staticpods.ControllerManager, staticpods.Scheduler} {
		// A configuration file may name any lease, or none.
		flags := m.Flags(component)
		elects := launch.IsOn(cmp.Or(flags["leader-elect"], "true"))
		if m.Role != cluster.EtcdOnly && elects && flags["config"] == "" && m.Program(component).Unresolved() == nil {
			leases = append(leases, cluster.Lease{
				Namespace: cmp.Or(flags["leader-elect-resource-namespace"], "kube-system"),
				Name:      cmp.Or(flags["leader-elect-resource-name"], string(component)),
			})
		}
	}
	return leases
}

// SetupKey returns the key that kubeadm writes into every cluster that it sets up, or "" if kubeadm has not made the master's pods.
func SetupKey(m *cluster.Master) string {
	byKubeadm := m.Pods[staticpods.Etcd].Annotation("kubeadm.kubernetes.io/etcd.advertise-client-urls") != "" ||
		m.IsUnit(staticpods.Etcd) && m.Pods[staticpods.APIServer].Annotation("kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint") != ""
	if byKubeadm {
		return "configmaps/kube-system/kubeadm-config"
	}
	return ""
}

// Check checks that the masters' programs can run on a new run's data.
func Check(ctx context.Context, in platform.Input, spec runs.Spec, findings *checks.Findings) error {
	if in.Strategy == platform.StrategySingle {
		findings.Fault(checks.Strategy, "", outcome.Hintf("leave the lost masters out with --without"), "--strategy single needs OpenShift's operators to add the other members, and this is not OpenShift")
	}
	if in.Check == nil {
		return nil
	}
	for _, m := range in.Facts.Masters {
		if m.LayoutErr == nil {
			checkRunnable(m, *in.Check, findings)
		}
	}
	return checkSettings(ctx, in, spec, findings)
}

func checkRunnable(m *cluster.Master, data checks.Backup, findings *checks.Findings) {
	if m.Role != cluster.APIOnly {
		findings.EtcdVersion(m, data)
	}
	if m.Role != cluster.EtcdOnly && data.HasKubernetes {
		findings.KubernetesVersion(m, data)
	}
	if m.Role != cluster.EtcdOnly {
		findings.Keys(m.Name, m.Keyring, m.KeyringErr, data.Samples, encryptionFix(m))
		findings.EtcdUser(m, data)
	}
}
