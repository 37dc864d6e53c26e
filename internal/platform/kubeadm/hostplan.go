package kubeadm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// preparingMark is a file that exists on a host while its files are being written.
const preparingMark = engine.StateDir + "/preparing"

// HostMaker implements platform.Platform.
func (Platform) HostMaker(b *backup.Backup) (platform.HostMaker, error) {
	files, err := b.MasterFiles()
	return hostMaker{files, b.Summary.KubeadmConfig, b.File.Info().Members}, err
}

type hostMaker struct {
	// covered has the files of each master that the backup covers.
	covered       map[string][]nodes.File
	clusterConfig string
	members       []snapshot.Member
}

type hostPlan struct {
	platform.BlankHost
	name, address string
	members       []snapshot.Member
	// files are at the paths that they will have, in the order in which they are written.
	files       []nodes.File
	manifestDir string
	// pods and others are the manifests that the host will have, or the template's equivalents.
	pods   map[staticpods.Component]staticpods.Manifest
	others []staticpods.Manifest
	// template names the master whose shared files this host gets, if kubeadm generates the rest from config.
	template string
	config   []byte
}

// Plan implements platform.HostMaker.
func (k hostMaker) Plan(ctx context.Context, host platform.BlankHost, findings *checks.Findings) (platform.HostPlan, error) {
	p := &hostPlan{BlankHost: host, name: cluster.Label(host.Member), address: cluster.Host(host.Member.PeerURLs[0]), members: k.members}
	present, err := host.Node.ReadFiles(ctx, 1, manifestDir, cluster.ParkingDir, preparingMark, cluster.KubeletConfig)
	has := func(file string) bool {
		return slices.ContainsFunc(present, func(f nodes.File) bool { return f.Path == file })
	}
	if err != nil || len(controlPlane(present)) > 0 && !has(preparingMark) {
		return nil, err
	}
	files, isCovered := k.covered[p.name]
	p.pods = controlPlane(files)
	if !isCovered {
		if files, err = k.useTemplate(ctx, p, findings); err != nil {
			return nil, err
		}
		if has(cluster.KubeletConfig) && !has(preparingMark) {
			findings.Fault(checks.FreshHosts, p.name, outcome.Hintf("run on that host: %s", outcome.Command("kubeadm reset")), "this host's kubelet is already configured, and would start an etcd with no data")
		}
	}
	p.arrange(files)
	// A kubelet names its pods and its Node after the hostname, which may differ from the member's name.
	ownName := slices.ContainsFunc(files, func(f nodes.File) bool { return bytes.Contains(f.Data, []byte("--hostname-override")) })
	if host.Machine.Lacks(p.address) || !ownName && len(controlPlane(files)) != 1 && !host.Machine.IsNamed(p.name) {
		findings.Fault(checks.FreshHosts, p.name, outcome.Hintf("give the host its old name and address"), "this host must be %s at %s, but is %s at %s",
			p.name, p.address, host.Machine.Hostname, strings.Join(host.Machine.Reachable(), ", "))
	}
	return p, p.checkNothingInTheWay(ctx, findings)
}

// useTemplate is for a master whose files are not in the backup. It returns the shared files of a master whose files are.
func (k hostMaker) useTemplate(ctx context.Context, p *hostPlan, findings *checks.Findings) ([]nodes.File, error) {
	if len(k.covered) == 0 {
		return nil, errors.New("the backup holds no master's files, so the host cannot be rebuilt from it")
	}
	if _, err := netip.ParseAddr(p.address); err != nil {
		return nil, fmt.Errorf("%s's files are not in this backup, and kubeadm needs an IP address in place of %s", p.name, p.address)
	}
	var reasons []string
	for _, name := range slices.Sorted(maps.Keys(k.covered)) {
		sibling, err := newSibling(k.covered[name], k.clusterConfig, p.name, p.address)
		if err != nil {
			reasons = append(reasons, fmt.Sprintf("%s: %v", name, err))
			continue
		}
		if _, err := p.Node.Run(ctx, nodes.Command{Script: scripts.Call("require_kubeadm"), ReadOnly: true}); err != nil {
			findings.Fault(checks.FreshHosts, p.name, outcome.Hintf("install the cluster's version of kubeadm on that host"), "this master's files are not in the backup, and the host has no kubeadm to create them")
		}
		p.template, p.config = name, sibling.Config
		p.pods = controlPlane(k.covered[name])
		findings.Warn(checks.FreshHosts, p.name, "this master's files are not in the backup, so it gets no other static pods, such as keepalived, and no changes that were made to its manifests by hand")
		return sibling.Files, nil
	}
	return nil, fmt.Errorf("%s's files are not in this backup, and no other master's can serve as a template (%s)", p.name, strings.Join(reasons, "; "))
}

// arrange parks the four manifests, so that no etcd starts before it has data (invariant 5). The kubelet's configuration comes last, since that starts it.
func (p *hostPlan) arrange(files []nodes.File) {
	p.manifestDir = manifestDir
	for _, file := range files {
		switch pod, err := staticpods.Parse(path.Base(file.Path), file.Data); {
		case err != nil:
		case pod.Component == "":
			if path.Base(path.Dir(file.Path)) == path.Base(manifestDir) && pod.File[0] != '.' {
				p.others = append(p.others, pod)
			}
		case p.pods[pod.Component].File != pod.File || !bytes.Equal(p.pods[pod.Component].Text(), file.Data):
			continue // It is a stray copy.
		default:
			if path.Dir(file.Path) != cluster.ParkingDir {
				p.manifestDir = path.Dir(file.Path)
			}
			file.Path = path.Join(cluster.ParkingDir, pod.File)
		}
		p.files = append(p.files, file)
	}
	if i := slices.IndexFunc(p.files, func(f nodes.File) bool { return f.Path == cluster.KubeletConfig }); i >= 0 {
		config := p.files[i]
		p.files = append(slices.Delete(p.files, i, i+1), config)
	}
}

// checkNothingInTheWay refuses a host that has another cluster's files. No file is ever overwritten (invariant 3).
func (p *hostPlan) checkNothingInTheWay(ctx context.Context, findings *checks.Findings) error {
	wanted := map[string][]byte{}
	for _, file := range p.files {
		wanted[file.Path] = file.Data
	}
	present, err := p.Node.ReadFiles(ctx, 0, slices.Sorted(maps.Keys(wanted))...)
	var foreign, own []string
	for _, file := range present {
		switch {
		case bytes.Equal(file.Data, wanted[file.Path]):
		case strings.HasPrefix(file.Path, "/etc/kubernetes/") || file.Path == kubeletCertificate:
			foreign = append(foreign, file.Path)
		default:
			own = append(own, file.Path)
		}
	}
	if len(foreign) > 0 {
		findings.Fault(checks.FreshHosts, p.name, outcome.Hintf("move those files away, or run on that host: %s", outcome.Command("kubeadm reset")), "this host is not fresh: %d of its files differ from the backup's, such as %s", len(foreign), foreign[0])
	}
	if len(own) > 0 {
		findings.Warn(checks.FreshHosts, p.name, "these files differ from the backup's copies, and are left as they are since they belong to the host: %.300s", strings.Join(own, ", "))
	}
	return err
}

// Describe implements platform.HostPlan.
func (p *hostPlan) Describe() (files int, template string) { return len(p.files), p.template }

// Expect implements platform.HostPlan.
func (p *hostPlan) Expect(ctx context.Context) *cluster.Master {
	m := &cluster.Master{Name: p.name, Pods: p.pods, Others: p.others, Role: roleOf(p.pods, len(p.pods) > 1)}
	if m.Role == cluster.APIOnly {
		m.APIURL = p.Member.PeerURLs[0]
	} else {
		_, m.Layout, m.LayoutErr = readLayout(p.pods)
		m.PeerURLs = p.Member.PeerURLs // The manifests may be the template's.
	}
	m.Conventions = conventionsOf(m)
	m.Expect(ctx, p.Node, Platform{})
	return m
}
