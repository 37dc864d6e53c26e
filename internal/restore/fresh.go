package restore

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/kubeadm"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// FreshHost is a machine that is made a master again, ahead of a restore.
type FreshHost struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	// Files counts those that come from the backup.
	Files int `json:"files"`
	// MadeAfter names the master whose shared files it gets, if kubeadm is to make its own.
	MadeAfter string `json:"madeAfter,omitempty"`
}

type freshHost struct {
	FreshHost
	entry   snapshot.Member
	node    *nodes.Node
	machine cluster.Machine
	// files are at the paths that they will have, in the order in which they are written.
	files         []nodes.File
	manifestDir   string
	kubeadmConfig []byte
	findings      checks.Findings
}

// preparingMark is on a host from the first file until the last.
const preparingMark = engine.StateDir + "/preparing"

// planFreshHosts reports whether it has taken the plan over. It has not if every host is a master already.
func (j *Job) planFreshHosts(ctx context.Context, b *backup.Backup) (bool, error) {
	covered, err := b.MasterFiles()
	if err != nil {
		return true, err
	}
	brief := b.Brief()
	j.Preview.Backup = &brief
	if len(covered) == 0 || len(b.Resources) > 0 {
		j.findings.Fault(checks.FreshHosts, "", "use a kubeadm cluster's backup that was taken with --node or --local", "the backup holds no kubeadm master's files, so there is nothing to make the hosts from")
		return true, nil
	}
	var hosts []*freshHost
	err = progress.Do(j.report, "Looking at the fresh hosts", 0, func(io.Writer) error {
		hosts = j.connectFresh(ctx, machinesIn(b))
		isFresh := make([]bool, len(hosts))
		wait.Each(hosts, func(i int, h *freshHost) (err error) {
			if isFresh[i], err = h.plan(ctx, covered, b.Summary.KubeadmConfig); err != nil {
				h.findings.Fault(checks.FreshHosts, h.Name, "", "%v", err)
			}
			return nil
		})
		for i, h := range slices.Backward(hosts) {
			if j.findings = append(h.findings, j.findings...); !isFresh[i] {
				hosts = slices.Delete(hosts, i, i+1)
			}
		}
		return context.Cause(ctx)
	})
	if err != nil || len(hosts) == 0 {
		return err != nil || j.refused(), err
	}
	prepare := Step{Name: "prepare-hosts", Title: "Making the hosts masters", Irreversible: "the files stay on the hosts, whatever becomes of the restore"}
	for _, h := range hosts {
		j.Preview.FreshHosts, prepare.Nodes = append(j.Preview.FreshHosts, h.FreshHost), append(prepare.Nodes, h.Name)
	}
	j.Preview.Steps = []Step{prepare, {Name: "restore", Title: "Checking the masters, and restoring them", Nodes: []string{}}}
	j.instead = func(ctx context.Context) error { return j.prepareAndRestore(ctx, hosts, b) }
	return true, nil
}

// machinesIn lists the members, and with external etcd the API servers too.
func machinesIn(b *backup.Backup) []snapshot.Member {
	machines := slices.DeleteFunc(slices.Clone(b.File.Info().Members), func(m snapshot.Member) bool { return m.Name == "" || len(m.PeerURLs) == 0 })
	servers := cluster.APIHosts(b.Summary.APIServers.List())
	isStacked := func(server snapshot.Member) bool {
		return slices.ContainsFunc(machines, func(m snapshot.Member) bool {
			return m.Name == server.Name || cluster.Names(cluster.Host(server.PeerURLs[0]), m)
		})
	}
	if slices.ContainsFunc(servers, isStacked) {
		return machines
	}
	return append(machines, servers...)
}

// connectFresh finds each machine among those that the operator named, or else at its old address.
func (j *Job) connectFresh(ctx context.Context, machines []snapshot.Member) []*freshHost {
	access := j.options.Access
	reach := func(h *freshHost, node *nodes.Node, err error) error {
		if h.node = node; err == nil {
			h.machine, err = cluster.ReadMachine(ctx, node)
		}
		return err
	}
	var facts cluster.Facts
	var named, hosts []*freshHost
	defer func() {
		for _, h := range slices.Concat(named, hosts) {
			if h.node != nil {
				j.closers = append(j.closers, func() { _ = h.node.Close() })
			}
		}
	}()
	addresses := slices.Clone(access.Addresses)
	if access.Local {
		addresses = append(addresses, "")
	}
	for _, address := range addresses {
		h := &freshHost{}
		named = append(named, h)
		node, err := access.Connect(ctx, address)
		if err = reach(h, node, err); err != nil {
			j.findings.Reach(&cluster.Facts{Missing: []cluster.Absent{{Name: cmp.Or(address, "this machine"), Err: err}}})
			return nil
		}
	}
	for _, entry := range machines {
		if !slices.ContainsFunc(access.Without, func(name string) bool { return cluster.Names(name, entry) }) {
			hosts = append(hosts, &freshHost{FreshHost: FreshHost{Name: cluster.Label(entry), Address: cluster.Host(entry.PeerURLs[0])}, entry: entry})
		}
	}
	errs := wait.Each(hosts, func(_ int, h *freshHost) error {
		if i := slices.IndexFunc(named, func(n *freshHost) bool {
			return h.isNamed(n.machine) || slices.Contains(n.machine.Reachable(), h.Address)
		}); i >= 0 {
			h.node, h.machine = named[i].node, named[i].machine
			return nil
		}
		node, err := access.Dialer.ConnectPeer(ctx, named[0].node, h.entry.Name, h.Address)
		return reach(h, node, err)
	})
	var reached []*freshHost
	for i, h := range hosts {
		if errs[i] == nil {
			reached, facts.Masters = append(reached, h), append(facts.Masters, &cluster.Master{})
		} else {
			facts.Missing = append(facts.Missing, cluster.Absent{Name: h.Name, Err: errs[i]})
		}
	}
	j.findings.Reach(&facts)
	return reached
}

// isNamed allows for a domain on either side.
func (h *freshHost) isNamed(machine cluster.Machine) bool {
	ours, theirs := strings.ToLower(h.Name)+".", strings.ToLower(machine.Hostname)+"."
	return strings.HasPrefix(ours, theirs) || strings.HasPrefix(theirs, ours)
}

// plan decides what the host gets. It returns false for one that is a master already, which the restore's own checks then judge.
func (h *freshHost) plan(ctx context.Context, covered map[string][]nodes.File, clusterConfig string) (isFresh bool, err error) {
	node := h.node.ReadOnly()
	present, err := node.ReadFiles(ctx, 1, kubeadm.ManifestDir, cluster.ParkingDir, preparingMark, kubeadm.KubeletConfig)
	has := func(file string) bool {
		return slices.ContainsFunc(present, func(f nodes.File) bool { return f.Path == file })
	}
	if err != nil || len(kubeadm.ControlPlane(present)) > 0 && !has(preparingMark) {
		return false, err
	}
	files, isCovered := covered[h.Name]
	if !isCovered {
		if files, err = h.makeAfter(ctx, covered, clusterConfig); err != nil {
			return true, err
		}
		if has(kubeadm.KubeletConfig) && !has(preparingMark) {
			h.findings.Fault(checks.FreshHosts, h.Name, "run there: kubeadm reset", "its kubelet is set up already, and would start an etcd with no data")
		}
	}
	h.arrange(files)
	// A kubelet names its pods and its Node after the machine, and a member has its own name.
	pods := kubeadm.ControlPlane(files)
	ownName := slices.ContainsFunc(files, func(f nodes.File) bool { return bytes.Contains(f.Data, []byte("--hostname-override")) })
	if h.machine.Lacks(h.Address) || !ownName && len(pods) != 1 && !h.isNamed(h.machine) {
		h.findings.Fault(checks.FreshHosts, h.Name, "give the host its old name and address", "it must be %s at %s, and is %s at %s",
			h.Name, h.Address, h.machine.Hostname, strings.Join(h.machine.Reachable(), ", "))
	}
	return true, h.checkNothingInTheWay(ctx)
}

func (h *freshHost) makeAfter(ctx context.Context, covered map[string][]nodes.File, clusterConfig string) ([]nodes.File, error) {
	if _, err := netip.ParseAddr(h.Address); err != nil {
		return nil, fmt.Errorf("the backup does not cover it, and kubeadm needs an IP address in place of %s; leave it out with --without, and join it afterwards", h.Address)
	}
	var reasons []string
	for _, name := range slices.Sorted(maps.Keys(covered)) {
		sibling, err := kubeadm.NewSibling(covered[name], clusterConfig, h.Name, h.Address)
		if err != nil {
			reasons = append(reasons, fmt.Sprintf("%s: %v", name, err))
			continue
		}
		if _, err := h.node.Run(ctx, nodes.Command{Script: "command -v kubeadm", ReadOnly: true}); err != nil {
			h.findings.Fault(checks.FreshHosts, h.Name, "install the cluster's version of kubeadm there", "the backup does not cover it, and it has no kubeadm to make its files with")
		}
		h.MadeAfter, h.kubeadmConfig = name, sibling.Config
		h.findings.Warn(checks.FreshHosts, h.Name, "the backup does not cover it, so it gets no other static pods, such as keepalived, and none of the changes that were made to its manifests by hand")
		return sibling.Files, nil
	}
	return nil, fmt.Errorf("the backup does not cover it, and it cannot be made after another master (%s); leave it out with --without, and join it afterwards", strings.Join(reasons, "; "))
}

// arrange parks the four manifests, so that no etcd starts before it has data (invariant 5). The kubelet's configuration comes last, since that starts it.
func (h *freshHost) arrange(files []nodes.File) {
	pods := kubeadm.ControlPlane(files)
	h.manifestDir = kubeadm.ManifestDir
	for _, file := range files {
		if pod, err := staticpods.Parse(path.Base(file.Path), file.Data); err == nil && pod.Component != "" {
			if pods[pod.Component].File != pod.File || !bytes.Equal(pods[pod.Component].Text(), file.Data) {
				continue // A stray copy.
			}
			if path.Dir(file.Path) != cluster.ParkingDir {
				h.manifestDir = path.Dir(file.Path)
			}
			file.Path = path.Join(cluster.ParkingDir, pod.File)
		}
		h.files = append(h.files, file)
	}
	if i := slices.IndexFunc(h.files, func(f nodes.File) bool { return f.Path == kubeadm.KubeletConfig }); i >= 0 {
		config := h.files[i]
		h.files = append(slices.Delete(h.files, i, i+1), config)
	}
	h.Files = len(h.files)
}

// checkNothingInTheWay refuses a host that has another cluster's files. No file is ever overwritten (invariant 3).
func (h *freshHost) checkNothingInTheWay(ctx context.Context) error {
	wanted := map[string][]byte{}
	for _, file := range h.files {
		wanted[file.Path] = file.Data
	}
	present, err := h.node.ReadFiles(ctx, 0, slices.Sorted(maps.Keys(wanted))...)
	var foreign, own []string
	for _, file := range present {
		switch {
		case bytes.Equal(file.Data, wanted[file.Path]):
		case strings.HasPrefix(file.Path, "/etc/kubernetes/") || file.Path == kubeadm.KubeletCert:
			foreign = append(foreign, file.Path)
		default:
			own = append(own, file.Path)
		}
	}
	if len(foreign) > 0 {
		h.findings.Fault(checks.FreshHosts, h.Name, "move them away, or run there: kubeadm reset", "it is not fresh: %d of its files differ from the backup's, such as %s", len(foreign), foreign[0])
	}
	if len(own) > 0 {
		h.findings.Warn(checks.FreshHosts, h.Name, "these differ from the backup's copies and are left as they are, since they are the host's own: %.300s", strings.Join(own, ", "))
	}
	return err
}
