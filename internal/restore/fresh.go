package restore

import (
	"bytes"
	"cmp"
	"context"
	"errors"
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
	"github.com/etcd-restore/etcd-restore/internal/shell"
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
	// pods and others are the manifests that it will have, or the like of them.
	pods     map[staticpods.Component]staticpods.Manifest
	others   []staticpods.Manifest
	isFresh  bool
	findings checks.Findings
}

// preparingMark is on a host from the first file until the last.
const preparingMark = engine.StateDir + "/preparing"

// planOnFreshHosts plans the making of masters together with the restore that follows, on those and on any that exist.
func (j *Job) planOnFreshHosts(ctx context.Context, b *backup.Backup) error {
	brief := b.Brief()
	j.Preview.Backup = &brief
	if len(b.Resources) > 0 {
		j.findings.Fault(checks.FreshHosts, "", "leave --fresh-hosts off, and leave the lost masters out with --without", "the backup is OpenShift's, and only kubeadm's masters can be made from a backup")
		return nil
	}
	hosts, access, err := j.lookAtHosts(ctx, b)
	if err != nil || j.refused() {
		return err
	}
	var fresh []*freshHost
	prepare := Step{Name: "prepare-hosts", Title: "Making the hosts masters", Irreversible: "the files stay on the fresh hosts, whatever becomes of the restore"}
	for _, h := range hosts {
		if h.isFresh {
			fresh = append(fresh, h)
			access.Expected = append(access.Expected, cluster.Expect(ctx, h.node, h.entry, h.pods, h.others))
			j.Preview.FreshHosts = append(j.Preview.FreshHosts, h.FreshHost)
			prepare.Nodes = append(prepare.Nodes, h.Name)
		} else {
			access.Connected = append(access.Connected, h.node)
		}
	}
	j.options.Access = access
	if err := j.planRestoreOf(ctx, b); err != nil || len(fresh) == 0 {
		return err
	}
	for _, m := range access.Expected {
		if err := cmp.Or(m.LayoutErr, m.DiskErr); err != nil {
			j.findings.Fault(checks.FreshHosts, m.Name, j.leaveOutHint(m.Name, hosts), "%v", err)
		}
	}
	if groups := cluster.Groups(j.facts.Masters); len(groups) > 0 && groups[0].HasQuorum() && !groups[0][0].Emptied {
		j.findings.Advise(checks.Quorum, "", "to bring back only the fresh hosts, and lose nothing, see: "+j.options.command("doctor"),
			"the cluster still has a quorum on %s, and this restore replaces the data there too", strings.Join(groups[0].Names(), ", "))
	}
	j.Preview.Steps = slices.Insert(j.Preview.Steps, 0, prepare)
	j.instead = func(ctx context.Context) error { return j.prepareAndRestore(ctx, fresh, b) }
	return nil
}

// lookAtHosts finds the backup's machines, and decides what each fresh one gets.
// The access that it returns leads to the machines that the operator named and the backup does not know.
func (j *Job) lookAtHosts(ctx context.Context, b *backup.Backup) (hosts []*freshHost, rest cluster.Access, err error) {
	covered, err := b.MasterFiles()
	if err != nil {
		return nil, rest, err
	}
	err = progress.Do(j.report, "Looking at the fresh hosts", 0, func(io.Writer) error {
		hosts, rest = j.connectFresh(ctx, machinesIn(b))
		errs := wait.Each(hosts, func(_ int, h *freshHost) (err error) {
			h.isFresh, err = h.plan(ctx, covered, b.Summary.KubeadmConfig)
			return err
		})
		for i, h := range hosts {
			j.findings = append(j.findings, h.findings...)
			if errs[i] != nil {
				j.findings.Fault(checks.FreshHosts, h.Name, j.leaveOutHint(h.Name, hosts), "%v", errs[i])
			}
		}
		return context.Cause(ctx)
	})
	return hosts, rest, err
}

// leaveOutHint is for a host that cannot be made a master. The command keeps --fresh-hosts, which is what finds the others from a blank host.
func (j *Job) leaveOutHint(name string, hosts []*freshHost) string {
	const otherBackup = "use a backup that was taken with --node"
	if !slices.ContainsFunc(hosts, func(h *freshHost) bool { return h.Name != name && (!h.isFresh || h.pods != nil) }) {
		return otherBackup
	}
	return otherBackup + "\nor restore without " + name + ", and join it afterwards: " + j.options.SameCommand + " --without " + shell.Quote(name)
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

// connectFresh finds each machine among those that the operator named, or else at its old address. rest names the other machines.
func (j *Job) connectFresh(ctx context.Context, machines []snapshot.Member) (reached []*freshHost, rest cluster.Access) {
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
			return nil, access
		}
	}
	for _, entry := range machines {
		hosts = append(hosts, &freshHost{FreshHost: FreshHost{Name: cluster.Label(entry), Address: cluster.Host(entry.PeerURLs[0])}, entry: entry})
	}
	rest = access
	rest.Addresses, rest.Local = nil, false
	for i, address := range addresses {
		switch {
		case slices.ContainsFunc(hosts, func(h *freshHost) bool { return h.is(named[i].machine) }):
		case address == "":
			rest.Local = true
		default:
			rest.Addresses = append(rest.Addresses, address)
		}
	}
	hosts = slices.DeleteFunc(hosts, func(h *freshHost) bool {
		return slices.ContainsFunc(access.Without, func(name string) bool { return cluster.Names(name, h.entry) })
	})
	errs := wait.Each(hosts, func(_ int, h *freshHost) error {
		if i := slices.IndexFunc(named, func(n *freshHost) bool { return h.is(n.machine) }); i >= 0 {
			h.node, h.machine = named[i].node, named[i].machine
			return nil
		}
		node, err := access.Dialer.ConnectPeer(ctx, named[0].node, h.entry.Name, h.Address)
		return reach(h, node, err)
	})
	for i, h := range hosts {
		if errs[i] == nil {
			reached, facts.Masters = append(reached, h), append(facts.Masters, &cluster.Master{})
		} else {
			facts.Missing = append(facts.Missing, cluster.Absent{Name: h.Name, Err: errs[i]})
		}
	}
	j.findings.Reach(&facts)
	return reached, rest
}

// is reports whether a machine has the host's name or its address.
func (h *freshHost) is(machine cluster.Machine) bool {
	return h.isNamed(machine) || slices.Contains(machine.Reachable(), h.Address)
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
	if isCovered {
		h.pods = kubeadm.ControlPlane(files)
	}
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
	if len(covered) == 0 {
		return nil, errors.New("the backup holds no master's files, so there is nothing to make the host from")
	}
	if _, err := netip.ParseAddr(h.Address); err != nil {
		return nil, fmt.Errorf("%s's files are not in this backup, and kubeadm needs an IP address in place of %s", h.Name, h.Address)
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
		h.pods = kubeadm.ControlPlane(covered[name])
		h.findings.Warn(checks.FreshHosts, h.Name, "the backup does not cover it, so it gets no other static pods, such as keepalived, and none of the changes that were made to its manifests by hand")
		return sibling.Files, nil
	}
	return nil, fmt.Errorf("%s's files are not in this backup, and no other master's can serve as a template (%s)", h.Name, strings.Join(reasons, "; "))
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
		} else if err == nil && path.Base(path.Dir(file.Path)) == path.Base(kubeadm.ManifestDir) && pod.File[0] != '.' {
			h.others = append(h.others, pod)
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
