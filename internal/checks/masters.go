package checks

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

const notAStaticPod = "if etcd is neither a static pod nor a systemd unit, restore it with etcd's own tools, from the snapshot that etcd-restore extract writes out"

// Reach reports the masters that could not be surveyed.
func (f *Findings) Reach(facts *cluster.Facts) {
	for _, absent := range facts.Missing {
		switch {
		case errors.Is(absent.Err, nodes.ErrSudo):
			f.Fault(Sudo, absent.Name, outcome.Hintf("log in as root or as a user with sudo; if sudo asks for a password, run on a terminal or use --sudo-password-file"), "%v", absent.Err)
		case len(facts.Masters) > 0 && len(facts.EtcdHosts()) == 0:
			f.Fault(AllMasters, absent.Name, outcome.Hintf("name an etcd host with --node; %s\nif this host has lost its etcd manifest, %s", notAStaticPod, parkManifests(facts)), "%v", absent.Err)
		case isBlank(absent):
			f.Fault(AllMasters, absent.Name, blankHost(facts, absent), "%v", absent.Err)
		case errors.Is(absent.Err, cluster.ErrNoEtcd):
			f.Fault(AllMasters, absent.Name, outcome.Hintf("%s\n%s", parkManifests(facts), notAStaticPod), "%v", absent.Err)
		case len(facts.Masters) == 0:
			f.Fault(AllMasters, absent.Name, outcome.Hintf("check the address and the SSH settings, or name another master with --node"), "%v", absent.Err)
		default:
			hint := outcome.Hintf("start this master, or give its SSH address with another --node; if it cannot come back now, keep it powered off and add --without %s", shell.Quote(absent.Name))
			f.Fault(AllMasters, absent.Name, hint, "%v", absent.Err)
		}
	}
	if len(facts.Masters) == 0 && len(facts.Missing) == 0 {
		f.Fault(AllMasters, "", outcome.Hintf("use --node to name a master that is not in --without"), "--without leaves no master to start from")
	}
	for _, m := range facts.Masters {
		if m.JournalErr != nil {
			f.Fault(Journal, m.Name, outcome.Hint{}, "%v", m.JournalErr)
		}
	}
}

// Exclusions judges the members that are left out. Two clusters must never serve one API.
func (f *Findings) Exclusions(facts *cluster.Facts, without []string) {
	for _, name := range without {
		if len(facts.Masters) > 0 && !slices.ContainsFunc(facts.Excluded, func(e cluster.Excluded) bool { return cluster.Names(name, e.Member) }) {
			f.Fault(AllMasters, "", outcome.Hintf("run the command without --without, and use the name that the plan shows"), "--without %s names no known member", name)
		}
	}
	var names []string
	for _, excluded := range facts.Excluded {
		names = append(names, cluster.Label(excluded.Member))
		if len(excluded.Answers) > 0 {
			f.Fault(ExcludedStopped, cluster.Label(excluded.Member), outcome.Hintf("power this master off, or restore it with the others"),
				"this master is left out, but still answers on %s", strings.Join(excluded.Answers, ", "))
		}
	}
	if out, all := countMembers(facts); out > all/2 {
		f.Fault(Fenced, "", outcome.Hintf("%s", powerOff(names)), "%d of %d members are left out, enough to form a quorum of their own", out, all)
	}
}

// countMembers counts the machines that run etcd: those that are left out, and all.
func countMembers(facts *cluster.Facts) (out, all int) {
	for _, excluded := range facts.Excluded {
		if !facts.IsAPIHost(excluded.Member) {
			out++
		}
	}
	for _, absent := range facts.Missing {
		if !facts.IsAPIHost(absent.Member) {
			all++
		}
	}
	return out, all + out + len(facts.EtcdHosts())
}

// Idle refuses while another command is running on the masters.
func (f *Findings) Idle(facts *cluster.Facts) {
	for _, m := range facts.Masters {
		if m.LockHolder != "" {
			f.Fault(Lock, m.Name, outcome.Hintf("wait for that command to end; if it was killed, the lock expires in 5 seconds"), "%s holds the lock", m.LockHolder)
			return
		}
	}
}

// Membership reports any doubt that all masters were found.
func (f *Findings) Membership(facts *cluster.Facts, inBackup int) {
	for _, former := range facts.Former {
		f.Warn(AllMasters, former.Name, "this machine is no longer a member and is left out (%v)", former.Err)
	}
	if !slices.ContainsFunc(facts.Masters, func(m *cluster.Master) bool { return !errors.As(m.LayoutErr, new(cluster.UnsupportedError)) }) {
		return
	}
	if facts.External() && len(facts.Missing) == 0 {
		f.bothHalves(facts)
	}
	if _, known := countMembers(facts); known < inBackup {
		f.Fault(MasterCount, "", outcome.Hintf("name every master with --node, or those that are gone with --without"),
			"the backup's cluster had %d members, and only %d can be found", inBackup, known)
	} else if !facts.Confirmed {
		f.Warn(AllMasters, "", "no master has the cluster's current member list, so the masters are taken from the backup and the manifests; use --node to add any master that joined later")
	}
	f.sameData(facts)
	for i, m := range facts.Masters {
		for _, other := range facts.Masters[:i] {
			switch {
			case m.OtherEtcdCA(other):
				f.Fault(AllMasters, m.Name, outcome.Hintf("name only masters of the same cluster"), "this master's etcd CA differs from that of %s", other.Name)
			case m.Name == other.Name || cluster.SharePeerURL(m.Member(), other.Member()):
				f.Fault(Manifests, m.Name, outcome.Hintf("give each master its own --name and peer URL"), "%s and %s claim to be the same member", m.Address, other.Address)
			}
		}
	}
}

func (f *Findings) bothHalves(facts *cluster.Facts) {
	if len(facts.EtcdHosts()) == 0 {
		f.Fault(AllMasters, "", outcome.Hintf("name an etcd host with --node"), "etcd is external, and none of its hosts is left")
	}
	// An etcd that shows nothing of Kubernetes is judged once the run's data is known.
	if !slices.ContainsFunc(facts.Masters, func(m *cluster.Master) bool { return m.Has(staticpods.APIServer) }) && !facts.OnlyEtcd() {
		f.NoAPIServer()
	}
	for _, m := range facts.EtcdHosts() {
		if slices.ContainsFunc(facts.Masters, func(api *cluster.Master) bool {
			return m.LayoutErr == nil && cluster.ServingOf(api.Flags(staticpods.APIServer), m.Flags(staticpods.Etcd), api == m) == cluster.ServesOverrides
		}) {
			f.Fault(AllMasters, m.Name, outcome.Hintf("name an API server's host with --node, and no --etcd-unit"), "this etcd is in the API servers' --etcd-servers-overrides, so it is not the cluster's main one")
		}
	}
}

// NoAPIServer refuses to replace a Kubernetes cluster's data under API servers that would keep running.
func (f *Findings) NoAPIServer() {
	f.Fault(AllMasters, "", outcome.Hintf("name every API server's host with --node; if these masters have lost the manifests of their API server, controller manager and scheduler, put those back"), "only etcd runs on these hosts, and no API server was found")
}

func (f *Findings) sameData(facts *cluster.Facts) {
	serving := slices.DeleteFunc(slices.Clone(facts.Masters), func(m *cluster.Master) bool { return m.Status == nil || m.Status.Learner })
	slices.SortStableFunc(serving, func(a, b *cluster.Master) int { return cmp.Compare(b.Status.Revision, a.Status.Revision) })
	for _, m := range serving {
		if m.Status.DataID() != serving[0].Status.DataID() {
			f.Warn(SameCluster, m.Name, "this master serves different data from %s, which happens when a master starts again with no data", serving[0].Name)
		}
	}
}

// Stoppable checks that each master's components can be found, stopped and proven stopped.
func (f *Findings) Stoppable(facts *cluster.Facts) {
	for _, m := range facts.Masters {
		if f.manifests(m, facts); m.LayoutErr == nil {
			f.runtime(m)
			f.units(m, f.Fault)
		}
	}
}

// Startable checks that each master can take new data and run on it.
func (f *Findings) Startable(facts *cluster.Facts, now time.Time) {
	f.startable(facts, facts.Admin(), now)
}

// Rebuildable checks the one master of facts, whose member is to be replaced by a copy of the given size.
func (f *Findings) Rebuildable(facts *cluster.Facts, admin *cluster.Admin, size int64, now time.Time) {
	f.Stoppable(facts)
	f.startable(facts, admin, now)
	f.spaceOnMasters(facts, size, false)
}

func (f *Findings) startable(facts *cluster.Facts, admin *cluster.Admin, now time.Time) {
	for _, m := range facts.Masters {
		if m.LayoutErr != nil {
			continue
		}
		for _, c := range m.Certificates {
			f.certificate(m.Name, c, now, facts.Advice())
		}
		if m.EtcdLoginErr != nil {
			f.Fault(DataLogin, m.Name, outcome.Hint{}, "%v", m.EtcdLoginErr)
		}
		switch {
		case m.DiskErr != nil:
			f.Fault(DataDir, m.Name, outcome.Hint{}, "%v", m.DiskErr)
		case m.Disk.Obstacle != "":
			f.Fault(DataDir, m.Name, outcome.Hintf("mount the disk at the data directory itself, or use --wal-dir"), "in %s, %s, so the data cannot be swapped by renaming it", m.DataDir, m.Disk.Obstacle)
		}
	}
	switch advice := facts.Advice(); {
	case admin != nil && admin.Token == "":
		f.certificate("", admin.Certificate, now, advice)
	case admin == nil && slices.ContainsFunc(facts.Masters, func(m *cluster.Master) bool { return m.LayoutErr == nil && m.Role != cluster.EtcdOnly }):
		f.Fault(Certificates, "", advice.Admin, "no master has a usable %s, so the restore could not be finished or verified", advice.AdminFile)
	}
	f.parkFirst(facts)
}

// Topology refuses a cluster whose etcd cannot be reached through its masters. It does nothing if problem is "".
func (f *Findings) Topology(node, problem, hint string) {
	if problem != "" && !slices.Contains(f.Faults(), Topology) {
		f.Fault(Topology, node, outcome.Hintf("%s", hint), "%s", problem)
	}
}

// StoppedPods reports the other static pods that a script took away from a master.
func (f *Findings) StoppedPods(m *cluster.Master) {
	if stopped := m.Stopped; len(stopped) > 0 {
		var names []string
		for _, file := range stopped {
			names = append(names, path.Base(file))
		}
		f.Fault(StoppedPods, m.Name, outcome.Hintf("put the manifests back, on that master: %s", outcome.Command("sudo mv %s %s", shell.Quote(stopped...), m.Kubelet.ManifestDir)),
			"%s were stopped and never started again; without the network's pods, no kubelet reaches the API", strings.Join(names, ", "))
	}
}

func (f *Findings) manifests(m *cluster.Master, facts *cluster.Facts) {
	for _, problem := range m.Unparsed {
		f.Warn(Manifests, m.Name, "%v", problem)
	}
	if unsupported, ok := errors.AsType[cluster.UnsupportedError](m.LayoutErr); ok {
		f.Topology(m.Name, unsupported.Problem, unsupported.Hint)
		return
	}
	if errors.Is(m.LayoutErr, cluster.ErrBlank) {
		f.Fault(Manifests, m.Name, outcome.Hintf("%s\nif another master is left, name that one with --node; if every host is new, add --fresh-hosts to restore\n%s", neverPutBack, notAStaticPod), "%v", m.LayoutErr)
		return
	}
	if errors.Is(m.LayoutErr, cluster.ErrNoEtcd) {
		f.Fault(Manifests, m.Name, outcome.Hintf("if this host is a master, %s\n%s", parkManifests(facts), notAStaticPod), "%v", m.LayoutErr)
		return
	}
	if m.LayoutErr != nil {
		f.Fault(definitions(m), m.Name, outcome.Hint{}, "%v", m.LayoutErr)
	}
	for _, component := range staticpods.Components() {
		if pod, ok := m.Pods[component]; m.IsUnit(component) || !ok && (!m.Role.Wants(component) || m.OnlyEtcd) {
			continue
		} else if !ok && !m.UsesKubelet() {
			f.Fault(Units, m.Name, facts.Advice().Manifest, "there is neither a unit nor a manifest for %s", component)
		} else if !ok {
			f.Fault(Manifests, m.Name, facts.Advice().Manifest, "there is no %s manifest in %s", component, m.Kubelet.ManifestDir)
		} else if _, err := pod.WithAnnotation("etcd-restore/probe", "1"); err != nil {
			f.Fault(Manifests, m.Name, outcome.Hint{}, "%v", err)
		}
	}
	f.duplicates(m, m.Duplicates)
}

func (f *Findings) duplicates(m *cluster.Master, pairs [][2]string) {
	for _, pair := range pairs {
		f.Fault(DuplicateManifest, m.Name, outcome.Hintf("move the copy out of %s", m.Kubelet.ManifestDir), "%s and %s define the same pod, and the kubelet loads both", pair[0], pair[1])
	}
}

func (f *Findings) runtime(m *cluster.Master) {
	if m.KubeletErr != nil {
		f.Fault(Kubelet, m.Name, outcome.Hintf("start the kubelet, since only the kubelet can start the restored pods"), "the kubelet does not answer: %v", m.KubeletErr)
	}
	if err := m.KubeletSettings.Err; err != nil && m.UsesKubelet() {
		f.Fault(Manifests, m.Name, outcome.Hint{}, "%v", err)
	}
	if m.KubeletExpired {
		f.Advise(Kubelet, m.Name, m.Advice.KubeletClient, "the kubelet's certificate has expired, so the kubelet will not be restarted; a restore exits 5 until the kubelet reports to the API")
	} else if m.RestartRisk != "" {
		f.Advise(Kubelet, m.Name, outcome.Hintf("look into that before this master next boots"),
			"the kubelet may be unable to start again, because %s; so it will not be restarted, and the pods may take longer to start", m.RestartRisk)
	}
	if m.PortsErr != nil {
		f.Fault(Ports, m.Name, outcome.Hintf("allow TCP forwarding in sshd, or run from a machine that reaches the masters' ports"), "the etcd and API ports cannot be probed: %v", m.PortsErr)
	}
	if m.RuntimeErr != nil {
		f.Fault(Runtime, m.Name, outcome.Hintf("start the container runtime, which is needed to confirm that the pods have stopped"), "%v", m.RuntimeErr)
	} else if m.Status != nil && !m.IsUnit(staticpods.Etcd) && !slices.ContainsFunc(m.Containers, func(c staticpods.Container) bool { return c.File == m.Pods[staticpods.Etcd].File }) {
		f.Fault(Runtime, m.Name, outcome.Hintf("stop the etcd that runs outside the static pod"), "etcd answers, but the container runtime has no container for the pod etcd-%s", m.Kubelet.NodeName)
	}
}

func (f *Findings) certificate(node string, c cluster.Certificate, now time.Time, advice cluster.Advice) {
	switch {
	case c.Err != nil:
		f.Fault(Certificates, node, outcome.Hintf("put the file back; the extract command writes out a backup's copy"), "%s %v", c.Path, c.Err)
	case now.After(c.Cert.NotAfter) && c.Cert.IsCA:
		f.Fault(Certificates, node, outcome.Hintf("check the clocks; a CA that has expired must be replaced on every node, as Kubernetes' manual describes"), "the CA %s expired on %s", c.Path, c.Cert.NotAfter.UTC().Format(time.DateOnly))
	case now.After(c.Cert.NotAfter):
		f.Fault(Certificates, node, advice.Renew, "%s expired on %s", c.Path, c.Cert.NotAfter.UTC().Format(time.DateOnly))
	case now.Before(c.Cert.NotBefore):
		f.Fault(Certificates, node, outcome.Hintf("check the clocks"), "%s is not valid until %s", c.Path, c.Cert.NotBefore.UTC().Format(time.RFC3339))
	case c.Host != "" && c.Cert.VerifyHostname(c.Host) != nil:
		f.Fault(Certificates, node, advice.Reissue, "%s does not name the node's address, %s", c.Path, c.Host)
	}
}
