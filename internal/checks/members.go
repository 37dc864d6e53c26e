package checks

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// members compares the member list with the machines.
func (d *diagnosis) members() {
	listed := d.Main().Members()
	for _, m := range d.EtcdHosts() {
		if len(m.PeerURLs) > 0 {
			d.master(m, listed)
		}
	}
	for _, member := range listed {
		m := d.MasterOf(member)
		isReal := func(other snapshot.Member) bool {
			return other.ID != member.ID && cluster.SharePeerURL(other, m.Member())
		}
		switch {
		case m != nil && !cluster.SharePeerURL(member, m.Member()) && slices.ContainsFunc(listed, isReal):
			d.Fault(StaleMember, m.Name, d.removal(member), "this master is in the member list a second time, as %s at %s", member.ID, member.PeerURLs[0])
		case m == nil && len(member.PeerURLs) > 0:
			d.memberWithoutMaster(member)
		}
	}
	for _, node := range d.nodesWithoutMember() {
		d.nodeWithoutMember(node)
	}
}

// nodesWithoutMember are the control-plane Nodes whose machines are neither reached nor in the member list.
func (d *diagnosis) nodesWithoutMember() []corev1.Node {
	if d.API == nil || d.External() || len(d.Main().Members()) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(d.API.Masters), func(node corev1.Node) bool {
		return slices.ContainsFunc(d.Masters, func(m *cluster.Master) bool { return m.Kubelet.NodeName == node.Name }) ||
			slices.ContainsFunc(d.Main().Members(), func(member snapshot.Member) bool { return isNodeOf(node, member) })
	})
}

func (d *diagnosis) nodeWithoutMember(node corev1.Node) {
	const message = "this machine has a control-plane Node, but is not an etcd member and was not reached"
	isItsHost := func(host cluster.Absent) bool { return isNodeOf(node, host.Member) }
	if i := slices.IndexFunc(d.Former, isItsHost); i >= 0 && isBlank(d.Former[i]) {
		d.Fault(NotAMember, node.Name, d.blankHost(d.Former[i]), "this machine has a control-plane Node, but is not an etcd member: %v", d.Former[i].Err)
		return
	}
	if stillOut := d.stillLeftOut(); slices.ContainsFunc(stillOut, func(member snapshot.Member) bool { return isNodeOf(node, member) }) {
		d.Advise(NotAMember, node.Name, outcome.Hintf("if the machine is gone for good, delete its Node; otherwise:\n%s", KeepOff(d.Facts, stillOut)), message)
		return
	}
	d.Advise(NotAMember, node.Name, outcome.Hintf("if the machine is gone for good, delete its Node; otherwise: %s", d.Command("doctor", "--node", cmp.Or(cmp.Or(internalIPs(node)...), node.Name))), message)
}

// stillLeftOut are the members that a run left out, and that have not joined since.
func (d *diagnosis) stillLeftOut() []snapshot.Member {
	return slices.DeleteFunc(slices.Clone(d.LeftOut), func(out snapshot.Member) bool {
		return slices.ContainsFunc(d.Main().Members(), func(member snapshot.Member) bool { return cluster.SameMember(member, out) })
	})
}

func (d *diagnosis) master(m *cluster.Master, listed []snapshot.Member) {
	byURL := slices.IndexFunc(listed, func(member snapshot.Member) bool { return cluster.SharePeerURL(member, m.Member()) })
	byName := slices.IndexFunc(listed, func(member snapshot.Member) bool { return member.Name == m.Name })
	moveHint := d.rebuild(m.Name)
	if m.Advice.FixedAddress != "" {
		moveHint = outcome.Hintf("give the master its old address back; or %s, after: %s", m.Advice.ReplaceMachine, d.rebuild(m.Name, "--remove-only"))
	} else if !d.Main().HasQuorum() {
		moveHint = outcome.Hintf("give the master its old address back; or move it to its new one, with its data: %s", d.lastResort())
	}
	switch lost := m.LostAddress(); {
	case lost != "":
		d.Fault(AddressChanged, m.Name, moveHint, "etcd's settings have the address %s, but the machine now has only %s", lost, strings.Join(m.Machine.Reachable(), ", "))
	case len(listed) == 0 || m.Emptied || d.mustChoose(m):
	case byURL < 0 && byName >= 0:
		d.Fault(AddressChanged, m.Name, moveHint, "the member list has this master at %s, but its etcd's settings have %s", strings.Join(listed[byName].PeerURLs, ", "), m.PeerURLs[0])
	case byURL < 0:
		state := "its etcd cannot join the cluster"
		if m.IsRunning(staticpods.Etcd) && m.Status == nil {
			state = "its etcd runs but does not serve; it serves only after the master is added as a member"
		}
		d.Fault(NotAMember, m.Name, d.rebuild(m.Name), "no member has this master's peer URL %s, so %s", m.PeerURLs[0], state)
	// A restored member of etcd 3.5 also has no name until it starts. Only a running cluster can tell the two cases apart.
	case listed[byURL].Name == "" && d.Main()[0].Status != nil:
		evidence := "the master has no data yet"
		if m.Disk.HasData {
			evidence = fmt.Sprintf("%s/member holds old data, which keeps the member from joining", m.DataDir)
		}
		d.Fault(UnstartedMember, m.Name, d.rebuild(m.Name), "the member %s at %s has no name, so it never started; %s", listed[byURL].ID, m.PeerURLs[0], evidence)
	case listed[byURL].Learner:
		d.Advise(NotAMember, m.Name, outcome.Hintf("if the member is still a learner in a few minutes: %s", d.rebuild(m.Name)), "this member is a learner, so it has no vote")
	}
}

func (d *diagnosis) removal(member snapshot.Member) outcome.Hint {
	name := member.ID
	if member.Name != "" && !slices.ContainsFunc(d.Main().Members(), func(o snapshot.Member) bool { return o.Name == member.Name && o.ID != member.ID }) {
		name = member.Name
	}
	return d.rebuild(name, "--remove-only")
}

func (d *diagnosis) memberWithoutMaster(member snapshot.Member) {
	label, host := cluster.Label(member), cluster.Host(member.PeerURLs[0])
	if i := slices.IndexFunc(d.Missing, func(a cluster.Absent) bool { return cluster.SameMember(a.Member, member) }); i >= 0 {
		label = cluster.Label(d.Missing[i].Member) // Another list may have its name.
	}
	if member.Name == "" && d.Main()[0].Status != nil {
		d.Fault(UnstartedMember, label, outcome.Hintf("start the member's machine, or remove the member: %s", d.removal(member)),
			"the member %s at %s has no name, so it never started, and no master that was reached has that address", member.ID, member.PeerURLs[0])
		return
	}
	if why := d.whyStale(member, label); why != "" {
		d.Fault(StaleMember, label, d.removal(member), "the member %s at %s is still in the list and counts towards the quorum, but %s", member.ID, member.PeerURLs[0], why)
		return
	}
	if _, err := netip.ParseAddr(host); err != nil || d.API == nil || d.Unreached[label] == nil {
		return
	}
	for _, node := range d.API.Masters {
		if now := internalIPs(node); node.Name == member.Name && len(now) > 0 && !slices.Contains(now, host) && d.nodesHavePeerAddresses() {
			d.Fault(AddressChanged, label, d.rebuild(label, "--node", now[0]), "the member list has this master at %s, which does not answer, but its Node has the address %s", host, now[0])
		}
	}
}

// nodesHavePeerAddresses is false where etcd has a network of its own.
func (d *diagnosis) nodesHavePeerAddresses() bool {
	return slices.ContainsFunc(d.API.Masters, func(node corev1.Node) bool {
		return slices.ContainsFunc(d.Main().Members(), func(member snapshot.Member) bool { return hasAddressOf(node, member) })
	})
}

// whyStale says why a member has no master, or returns "". That the member does not answer is not enough evidence.
func (d *diagnosis) whyStale(member snapshot.Member, label string) string {
	isUsed := func(m *cluster.Master) bool {
		return slices.ContainsFunc(m.EtcdServers, func(server etcd.Endpoint) bool { return cluster.Names(cluster.Host(server.URL), member) })
	}
	inEnv := func(m *cluster.Master) bool {
		return slices.ContainsFunc(m.InitialCluster, func(node snapshot.Member) bool { return cluster.SameMember(node, member) })
	}
	isNode := func(entry snapshot.Member) bool {
		return slices.ContainsFunc(d.API.Masters, func(node corev1.Node) bool { return isNodeOf(node, entry) })
	}
	switch {
	case len(d.Masters) == 0:
	case member.Name != "" && member.Name == d.Conventions().BootstrapMember:
		return "it belonged to the installer's bootstrap machine"
	case d.External():
		// API servers that go through a load balancer name no member at all.
		if !slices.ContainsFunc(d.Masters, isUsed) && d.Unreached[label] != nil && d.apiServersNameMembers() {
			return "no API server uses it, and it does not answer"
		}
	case d.API != nil && slices.ContainsFunc(d.Main().Members(), isNode):
		if !isNode(member) {
			return "no control-plane Node has its name or address"
		}
	case d.Conventions().MemberFile != "" && !slices.ContainsFunc(d.Masters, inEnv):
		return "no master's " + d.Conventions().MemberFile + " lists it"
	}
	return ""
}

func (d *diagnosis) apiServersNameMembers() bool {
	return slices.ContainsFunc(d.Masters, func(m *cluster.Master) bool {
		return slices.ContainsFunc(m.EtcdServers, func(server etcd.Endpoint) bool { return d.serverOf(m, server) != nil })
	})
}

func isNodeOf(node corev1.Node, member snapshot.Member) bool {
	return node.Name == member.Name || hasAddressOf(node, member)
}

func hasAddressOf(node corev1.Node, member snapshot.Member) bool {
	return slices.ContainsFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool {
		address, _ := netip.ParseAddr(a.Address) // A loopback address tells no machine from another.
		return !address.IsLoopback() && cluster.Names(a.Address, snapshot.Member{PeerURLs: member.PeerURLs})
	})
}

func internalIPs(node corev1.Node) (addresses []string) {
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeInternalIP {
			addresses = append(addresses, address.Address)
		}
	}
	return addresses
}

// reach reports the machines that could not be surveyed, unless a finding about the member list already explains that.
func (d *diagnosis) reach() {
	for _, absent := range d.Missing {
		label := cmp.Or(cluster.Label(absent.Member), absent.Name)
		explained := slices.ContainsFunc(d.Findings, func(f Finding) bool { return f.Node == label && f.Check != ClockSkew && f.Severity == Fault })
		_, tried := d.Unreached[label]
		listed := slices.IndexFunc(d.Main().Members(), func(member snapshot.Member) bool { return cluster.SameMember(member, absent.Member) })
		switch {
		case explained || d.etcdIsAService() && absent.Member.PeerURLs != nil && !d.IsAPIHost(absent.Member):
		case errors.Is(absent.Err, nodes.ErrSudo) || len(d.Masters) == 0:
			d.Reach(&cluster.Facts{Missing: []cluster.Absent{absent}})
			if last := &d.Findings[len(d.Findings)-1]; last.Check == AllMasters {
				last.Hint = outcome.Join(last.Hint, d.rebuildAll())
			}
		case isBlank(absent):
			d.Fault(StaticPods, label, d.blankHost(absent), "%v", absent.Err)
		case errors.Is(absent.Err, cluster.ErrNoEtcd):
			d.Fault(StaticPods, label, parkManifests(d.Facts), "%v", absent.Err)
		case listed < 0 || tried && d.Unreached[label] == nil:
			d.Fault(AllMasters, absent.Name, outcome.Hintf("fix the error above, or give the machine's SSH address: %s", d.Command("doctor", "--node", "ADDRESS")), "this machine cannot be examined: %v", absent.Err)
		default:
			d.Fault(AllMasters, label, outcome.Hintf("start this master, or give its new address with --node; %sif it is gone for good: %s", OrAnotherMachine(d.Facts, label), d.removal(d.Main().Members()[listed])),
				"this master cannot be reached: %v", absent.Err)
		}
	}
	for _, m := range d.Masters {
		if err := cmp.Or(m.JournalErr, m.MachineErr); err != nil {
			d.Fault(AllMasters, m.Name, outcome.Hintf("fix the error above, or allow more time: %s", d.Command("doctor", "--ssh-timeout", "20s")), "this master was only partly examined: %v", err)
		}
		if d.probes(m).NoForwarding {
			d.Advise(Ports, m.Name, outcome.Hintf("allow TCP forwarding in this master's sshd"), "sshd does not forward connections, so this master's connections to etcd, the API and the Service network are not checked")
		}
	}
}
