package checks

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

const fixFirst = "if the faults below can be fixed, nothing is lost; otherwise: "

func (d *diagnosis) quorum() {
	main := d.Main()
	if main.HasQuorum() {
		for _, m := range main {
			if m.Serves() && !m.HasQuorum() {
				d.Fault(Quorum, m.Name, cmp.Or(d.cause(m.Name), outcome.Hintf("check the network and the firewall between the masters; if those work: %s", d.rebuild(m.Name))),
					"this master's etcd is running but has no leader, although the other members have one")
			}
		}
		return
	}
	switch answering := d.answering(); {
	case slices.Contains(d.Faults(), Login): // The members may well have one.
	case len(answering) > 0 && !slices.ContainsFunc(main, (*cluster.Master).Serves):
		d.Advise(Quorum, "", d.lastResort(), "the quorum is not known: etcd answers only on machines that could not be examined")
	case len(main) == 0 && len(d.unread()) > 0:
		d.Fault(Quorum, "", outcome.Hintf("allow more time with --ssh-timeout; if the faults below cannot be fixed: %s", d.lastResort()),
			"there is no leader, and the data on %s is damaged or could not be read in time", strings.Join(d.unread(), ", "))
	case len(main) > 0:
		voters := slices.DeleteFunc(slices.Clone(main.Members()), func(m snapshot.Member) bool { return m.Learner })
		running := slices.DeleteFunc(slices.Clone(main), func(m *cluster.Master) bool { return !m.Serves() })
		first := fixFirst
		if slices.ContainsFunc(d.Findings, func(f Finding) bool { return f.Check == UnfinishedRun }) {
			first = "the unfinished run may have stopped etcd, so resume it or roll it back first; only if neither works: "
		}
		d.Fault(Quorum, "", outcome.Hintf("%s%s", first, d.lastResort()),
			"there is no leader: a quorum needs %d of %d members; etcd answers on %s, and the cluster's data is on %s",
			len(voters)/2+1, len(voters), cmp.Or(strings.Join(running.Names(), ", "), "none"), strings.Join(main.Names(), ", "))
	case len(d.Groups) > 0 && len(d.Masters) == 1: // This master has bootstrapped its own cluster, and lists no other master.
	case len(d.Masters) > 0 && !slices.ContainsFunc(d.Masters, hasControlPlane):
		d.Fault(Quorum, "", outcome.Hintf("if another master is left, name that one with --node; if etcd is neither a static pod nor a unit, give --endpoints\n%s", d.rebuildAll()),
			"no machine that was reached has any of the control plane's manifests")
	case len(d.Masters) > 0 && !slices.ContainsFunc(d.EtcdHosts(), func(m *cluster.Master) bool { return m.LayoutErr == nil && m.DiskErr == nil }):
		d.Advise(Quorum, "", outcome.Hintf("name etcd's members with --endpoints"), "no etcd was found whose settings can be read, so the members and their quorum are not checked")
	case len(d.Masters) == 1 && len(d.Missing) == 0:
		// kubeadm's first master lists no other, so with its data gone it looks like a cluster of one.
		d.Fault(Quorum, "", outcome.Hintf("if the cluster has other masters, they may be well, so name one of them with --node; otherwise: %s", d.lastResort()),
			"there is no leader, and the one master that was found does not have the cluster's data")
	case len(d.Masters) > 0:
		d.Fault(Quorum, "", d.lastResort(), "there is no leader, and no master that was reached has the cluster's data")
	}
}

// skipHopelessFixes stops the quorum's advice from pointing to other faults, if those only point back to the last resort.
func (d *diagnosis) skipHopelessFixes() {
	resort := d.lastResort()
	advice := outcome.Hintf("%s%s", fixFirst, resort)
	if slices.ContainsFunc(d.Findings, func(f Finding) bool { return f.Severity == Fault && f.Hint != advice && f.Hint != resort }) {
		return
	}
	for i, f := range d.Findings {
		if f.Hint == advice {
			d.Findings[i].Hint = resort
		}
	}
}

// twoMembers warns of the one size at which either member's failure stops the cluster, and neither can be replaced.
func (d *diagnosis) twoMembers() {
	voters := slices.DeleteFunc(slices.Clone(d.Main().Members()), func(m snapshot.Member) bool { return m.Learner })
	if len(voters) != 2 || !d.Main().HasQuorum() {
		return
	}
	leftOut := d.stillLeftOut()
	isUp := func(member snapshot.Member) bool { return d.Master(cluster.Label(member)) != nil }
	outside := slices.DeleteFunc(d.EtcdHosts(), func(m *cluster.Master) bool {
		return len(m.PeerURLs) == 0 || d.mustChoose(m) || slices.ContainsFunc(d.Main().Members(), m.Is)
	})
	hint := outcome.Hintf("add a third master, as you added the second")
	if i := slices.IndexFunc(d.Former, isBlank); i >= 0 {
		hint = outcome.Hintf("add a third master; for %s, %s", d.Former[i].Name, d.blankHost(d.Former[i]))
	} else if i := slices.IndexFunc(leftOut, isUp); i >= 0 {
		hint = outcome.Hintf("bring back the third master: %s", d.rebuild(cluster.Label(leftOut[i])))
	} else if len(outside) > 0 {
		hint = outcome.Hintf("make %s the third member: %s", outside[0].Name, d.rebuild(outside[0].Name))
	} else if keepOff := KeepOff(d.Facts, leftOut); !keepOff.IsZero() {
		hint = outcome.Hintf("add a third master\n%s", keepOff)
	}
	d.Advise(Quorum, "", hint, "the cluster has only two voting members, so it stops if either fails, and neither can be replaced")
}

func hasControlPlane(m *cluster.Master) bool {
	return len(m.Components()) > 0 || !errors.Is(m.LayoutErr, cluster.ErrNoEtcd)
}

func (d *diagnosis) splitBrain() {
	main := d.Main()
	for _, other := range d.Groups {
		for _, m := range other {
			switch {
			case m.Emptied && len(main) == 0 && len(d.Masters) == 1:
				d.Fault(SplitBrain, m.Name, outcome.Hintf("the real data may be on the other masters; name one of them: %s", d.Command("doctor", "--node", "OTHER-MASTER")),
					"this master has started an empty cluster of its own, as kubeadm's first master does when its data is gone")
			case m.Emptied:
				d.Fault(SplitBrain, m.Name, d.rebuild(m.Name), "this master has started an empty cluster of its own, and its API server serves that empty cluster")
			case d.mustChoose(m):
				d.twoClusters(m, other)
			case other[0] == main[0] || m.Status == nil && !d.cause(m.Name).IsZero():
			default:
				d.Fault(SplitBrain, m.Name, d.rebuild(m.Name), "this master holds %s, but %s holds %s", describeData(m), main[0].Name, describeData(main[0]))
			}
		}
	}
	for _, name := range d.Strays {
		d.Fault(SplitBrain, name, outcome.Hintf("power this master off and keep it off; or fix SSH to it, and run: %s", d.Command("doctor")),
			"an earlier run left this master out, but its etcd answers, so a second cluster may be taking writes")
	}
	if d.HashErr != nil {
		d.Advise(SplitBrain, "", outcome.Hintf("allow more time for a large database: %s", d.Command("doctor", "--ssh-timeout", "60s")), "the members' hashes could not be compared: %v", d.HashErr)
	}
	votes := map[uint32]int{}
	for _, hash := range d.Hashes {
		votes[hash]++
	}
	var all []string
	for _, name := range slices.Sorted(maps.Keys(d.Hashes)) {
		all = append(all, fmt.Sprintf("%s has %d", name, d.Hashes[name]))
	}
	majority := slices.ContainsFunc(slices.Collect(maps.Values(votes)), func(n int) bool { return 2*n > len(d.Hashes) })
	if len(votes) > 1 && !majority {
		d.Fault(SplitBrain, "", outcome.Hintf("no majority of the members has the same data, so restore a backup: %s", d.Command("restore", "BACKUP")), "the members' data differs at the same revision; hashes: %s", strings.Join(all, ", "))
	}
	for _, m := range main {
		if hash, asked := d.Hashes[m.Name]; asked && majority && 2*votes[hash] <= len(d.Hashes) {
			d.Fault(SplitBrain, m.Name, d.rebuild(memberName(m)), "this member's data differs from the others' at the same revision; hashes: %s", strings.Join(all, ", "))
		}
	}
}

// mustChoose is true of a master in a second cluster, unless its data is known to be useless.
func (d *diagnosis) mustChoose(m *cluster.Master) bool {
	main := d.Main()
	isOutside := slices.ContainsFunc(d.Groups, func(h cluster.Group) bool { return slices.Contains(h, m) }) && !slices.Contains(main, m)
	return len(main) > 0 && isOutside && !m.Emptied && (cluster.Contested(d.Groups) || d.OwnWrites[m.Name] != "")
}

func (d *diagnosis) twoClusters(m *cluster.Master, other cluster.Group) {
	main := d.Main()
	message := fmt.Sprintf("this master holds %s, but %s holds %s", describeData(m), main[0].Name, describeData(main[0]))
	if main.HasQuorum() && other.HasQuorum() {
		message = "two clusters take writes: " + message
	} else if why := d.OwnWrites[m.Name]; why != "" {
		message += "; " + why
	}
	var waiver []string
	if d.OwnWrites[other.Names()[0]] != "" {
		waiver = []string{"--waive", LostWrites}
	}
	hint := outcome.Hintf("choose whose data to keep; the other cluster's writes will be lost\n%s\n%s", d.keep(main, other, waiver...), d.keep(other, main, "--waive", LostWrites))
	d.Fault(SplitBrain, m.Name, hint, "%s", message)
}

// keep returns the hint that keeps one of two clusters and discards the other.
func (d *diagnosis) keep(winner, loser cluster.Group, flags ...string) outcome.Hint {
	advice := "to keep the data of " + strings.Join(winner.Names(), ", ")
	if !winner.HasQuorum() {
		return outcome.Hintf("%s: %s", advice, d.Command("recover-quorum", "--data-from", winner[0].Name))
	}
	return outcome.Hintf("%s, replace each of the other masters, starting with: %s", advice, d.Command(append([]string{"replace-member", loser.Names()[0]}, flags...)...))
}

// memberName returns a master's member name. An endpoint needs this, since its Name is its URL.
func memberName(m *cluster.Master) string {
	if m.PeerURLs == nil && m.Status != nil {
		return cmp.Or(m.Status.Name, m.Status.ID)
	}
	return m.Name
}

func describeData(m *cluster.Master) string {
	if m.Status != nil {
		return fmt.Sprintf("the data of cluster %s, with %d members, at revision %d", m.Status.ClusterID, len(m.Members()), m.Revision())
	}
	return fmt.Sprintf("the data of the member %s, in a cluster of %d, at revision %d", cmp.Or(m.MemberID(), "that was removed"), len(m.Members()), m.Revision())
}

func (d *diagnosis) alarms() {
	main := d.Main()
	if len(main) == 0 || main[0].Status == nil {
		return
	}
	for _, alarm := range main[0].Status.Alarms {
		name, at := "", main[0]
		if i := slices.IndexFunc(main.Members(), func(m snapshot.Member) bool { return m.ID == alarm.Member }); i >= 0 {
			name, at = cluster.Label(main.Members()[i]), cmp.Or(d.MasterOf(main.Members()[i]), at)
		}
		switch {
		case alarm.Kind != etcd.Corrupt:
			d.Fault(Alarm, name, d.defragment(),
				"a %s alarm blocks every write; the database is %s", alarm.Kind, humanize.IBytes(uint64(max(at.Disk.DatabaseSize, main[0].Status.Size))))
		case name != "":
			d.Fault(Alarm, name, d.rebuild(name), "a CORRUPT alarm blocks every write, since this member's data differs from the others'")
		default:
			d.Fault(Alarm, "", outcome.Hintf("replace the member that a split-brain finding names; if there is none: %s", d.etcdctl(at, "alarm disarm")),
				"a CORRUPT alarm blocks every write, and names no member that is in the member list")
		}
	}
}

// etcdctl is a command that needs no API and nothing installed.
func (d *diagnosis) etcdctl(m *cluster.Master, verb string) outcome.Hint {
	pod := m.Pods[staticpods.Etcd]
	i := slices.IndexFunc(m.Containers, func(c staticpods.Container) bool { return c.File == pod.File && c.Running && !c.Auxiliary })
	switch flags := pod.Flags(); {
	case m.Advice.Etcdctl != "":
		return outcome.Hintf("on %s: %s", m.Name, outcome.Command("%s --command-timeout 5m %s", m.Advice.Etcdctl, verb))
	case m.IsUnit(staticpods.Etcd) && m.Flags(staticpods.Etcd)["trusted-ca-file"] != "":
		flags = m.Flags(staticpods.Etcd)
		return outcome.Hintf("on %s: %s", m.Name, outcome.Command("sudo etcdctl %s %s", shell.Quote(
			"--endpoints", m.ClientURL, "--cacert", flags["trusted-ca-file"], "--cert", flags["cert-file"], "--key", flags["key-file"]), verb))
	case i >= 0:
		return outcome.Hintf("on %s: %s", m.Name, outcome.Command("sudo crictl exec %.13s etcdctl %s %s", m.Containers[i].ID, shell.Quote(
			"--endpoints", m.ClientURL, "--cacert", flags["trusted-ca-file"], "--cert", flags["peer-cert-file"], "--key", flags["peer-key-file"], "--command-timeout", "5m"), verb))
	}
	return outcome.Command("etcdctl %s %s", shell.Quote("--endpoints", m.Etcd.URL), verb)
}

func (d *diagnosis) disk(m *cluster.Master) {
	if len(m.ReadOnly) > 0 {
		// If etcd still serves, the folder may be read-only only for us, as in a container.
		report := d.Advise
		if !m.HasQuorum() {
			report = d.Fault
		}
		report(DataDir, m.Name, outcome.Hintf("fix the disk and mount it read-write; dmesg on that master shows what happened"), "%s", ReadOnlyMessage(m))
	}
	if m.LayoutErr != nil || m.Role == cluster.APIOnly {
		return
	}
	if m.DiskErr != nil {
		d.Fault(DiskSpace, m.Name, outcome.Hintf("check on that master whether the disk hangs: %s", outcome.Command("df; sudo dmesg")), "%v", m.DiskErr)
		return
	}
	size := m.Disk.DatabaseSize
	if m.Status != nil {
		size = m.Status.Size
	}
	if report := d.Advise; NearQuota(size, m.Quota) {
		// A fault here would become the advice for a member that is down, which defrag cannot help.
		if size >= m.Quota/100*95 && m.Status != nil {
			report = d.Fault
		}
		report(Quota, m.Name, d.defragment(), "the database is %s, and etcd refuses writes above %s", humanize.IBytes(uint64(size)), humanize.IBytes(uint64(m.Quota)))
	}
	hint := outcome.Hintf("free some disk space there")
	if len(d.Runs) > 0 {
		hint = outcome.Hintf("%s; to delete the data that earlier runs kept: %s", hint, d.Command("cleanup"))
	}
	for dir, free := range map[string]int64{m.DataDir: m.Disk.Free, m.WALDir: m.Disk.WALFree} {
		if dir != "" && free < walSpace {
			d.Fault(DiskSpace, m.Name, hint, "%s has %s free, and etcd stops when it cannot create a new WAL file of 64 MB", dir, humanize.IBytes(uint64(max(free, 0))))
		} else if dir == m.DataDir && free < size+walSpace+headroom {
			d.Advise(DiskSpace, m.Name, hint, "%s has %s free, too little to defragment or restore a database of %s", dir, humanize.IBytes(uint64(free)), humanize.IBytes(uint64(size)))
		}
	}
}

// ReadOnlyMessage says which of a master's folders are read-only.
func ReadOnlyMessage(m *cluster.Master) string {
	return "nothing can be written to " + strings.Join(m.ReadOnly, ", ") + "; the filesystem may have become read-only"
}

// endpoints reports why each endpoint fails, where a client would say only that a deadline passed.
func (d *diagnosis) endpoints() {
	for _, m := range d.Given {
		if m.StatusErr != nil {
			d.Fault(Endpoint, m.Name, outcome.Hintf("fix the error above, or look for the cause on the endpoint's master: %s", d.Command("doctor")), "%v", m.StatusErr)
		} else if main := d.Main(); len(d.Masters) > 0 && len(main) > 0 && main[0].Serves() && m.Serves() && m.Status.DataID() != main[0].Status.DataID() {
			d.Fault(Endpoint, m.Name, outcome.Hintf("remove this endpoint from the client's list"), "this endpoint serves %s, but the masters serve %s", describeData(m), describeData(main[0]))
		}
	}
	for _, label := range slices.Sorted(maps.Keys(d.Unreached)) {
		i := slices.IndexFunc(d.Findings, func(f Finding) bool { return f.Node == label && f.Severity == Fault })
		if i >= 0 && d.Unreached[label] != nil && d.Findings[i].Check == AllMasters {
			d.Fault(Endpoint, label, d.Findings[i].Hint, "%v", d.Unreached[label])
		}
	}
	for _, m := range d.EtcdHosts() {
		if m.Status == nil && m.ClientURL != "" && !etcd.NeedsLogin(m.StatusErr) {
			d.Fault(Endpoint, m.Name, d.etcdHint(m), "%v", m.StatusErr)
		}
		for _, peer := range d.EtcdHosts() {
			if err := d.probes(m).Peers[peer.Name]; err != nil && peer.Status != nil && m.LostAddress() == "" {
				d.Fault(Endpoint, m.Name, cmp.Or(d.cause(m.Name), outcome.Hintf("open that port in the firewalls between the two masters")), "this master cannot reach the peer port of %s, although etcd runs there: %v", peer.Name, err)
			}
		}
	}
}

// etcdHint is the next step for a master whose etcd does not answer.
func (d *diagnosis) etcdHint(m *cluster.Master) outcome.Hint {
	switch {
	case !d.cause(m.Name).IsZero():
		return d.cause(m.Name)
	case m.IsParked(staticpods.Etcd) || !m.IsUnit(staticpods.Etcd) && m.OnDisk(staticpods.Etcd) == nil:
		return d.rebuild(m.Name)
	case !d.Main().HasQuorum() && m.IsRunning(staticpods.Etcd):
		return outcome.Hintf("this etcd may only be waiting for the other members; if they cannot be fixed: %s", d.lastResort())
	case m.IsUnit(staticpods.Etcd):
		return d.etcdUnitHint(m)
	}
	return outcome.Hintf("fix the error in the etcd pod's log; if this member's data is damaged or gone: %s", d.rebuild(m.Name))
}
