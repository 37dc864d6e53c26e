package checks

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// Examination is a survey, with the results of the probes that were then run from each master.
type Examination struct {
	*cluster.Facts
	Now time.Time
	// Given are the endpoints that the operator named, with only a name and a status. If there are no masters, these are used instead.
	Given []*cluster.Master
	// Groups has the real cluster first.
	Groups []cluster.Group
	// OwnWrites says, by master, why it may hold writes that the real cluster lacks.
	OwnWrites map[string]string
	// LeftOut are the members that earlier runs left out. Strays names those of them that could not be examined, but whose etcd answers.
	LeftOut []snapshot.Member
	Strays  []string
	// Hashes are the data hashes of the real cluster's voting members, by master.
	Hashes  map[string]uint32
	HashErr error
	Probes  map[string]*Probes
	// Unreached has the result of connecting from another master to etcd on each missing machine.
	Unreached map[string]error
	// API is nil if no API server could be read.
	API *APIView
	// EtcdFlags is how the operator named the masters and the endpoints.
	EtcdFlags string
	// CurrentSize is at least how much the keys take without their old revisions. It is 0 unless the database is nearly full.
	CurrentSize int64
}

// Probes are the results of the probes that were run from one master.
type Probes struct {
	// NoForwarding is true if sshd forbids forwarding, so that nothing can be tried from there.
	NoForwarding bool
	// Ready is the answer of the master's own API server, and Shared the answer at the API's shared address.
	Ready, Shared error
	// EtcdServers has one result for each of Master.EtcdServers. Peers has one for each other master's peer port.
	EtcdServers []error
	Peers       map[string]error
	Service     error
	// Resolved has the addresses of each name that could be looked up there, and none for one that does not resolve.
	Resolved map[string][]string
	// SRV has the hosts in the records that etcd is told to discover its peers by.
	SRVName string
	SRV     []string
	SRVErr  error
	// LogSummaries has the last lines of the log of each pod that is not running, by manifest.
	LogSummaries map[string]string
}

// APIView is what the API says. It may be stale, so it is only compared with what was just observed (invariant 9).
type APIView struct {
	// Masters is nil if the list could not be read.
	Masters []corev1.Node
	// Heartbeats is when each kubelet last renewed its lease. ReadyWorkers are the workers that stopped renewing it, but
	// whose Node still says Ready.
	Heartbeats   map[string]time.Time
	ReadyWorkers []string
	// Service is the address of the kubernetes Service, and HasProxy says that a DaemonSet is meant to route it.
	Service  string
	HasProxy bool
	// DeadServers are the addresses behind that Service which no master has, and which do not answer.
	DeadServers []string
	// Unregistered are the masters that have no Node, and Unmarked those whose Node lacks a master's role.
	Unregistered, Unmarked []*cluster.Master
	// Judge has the platform's own checks, or is nil.
	Judge Judge
}

// Judge adds a platform's findings. etcdHint is the next step for a master whose etcd does not answer.
type Judge func(e Examination, etcdHint func(*cluster.Master) outcome.Hint, f *Findings)

// Main is the real cluster. It is empty if no master has that cluster's data.
func (e *Examination) Main() cluster.Group {
	if len(e.Groups) == 0 || e.Groups[0][0].Emptied {
		return nil
	}
	return e.Groups[0]
}

// diagnosis gathers the findings of one examination.
type diagnosis struct {
	Examination
	Findings
}

// worstFirst puts what stops the cluster ahead of causes, and causes ahead of their symptoms.
var worstFirst = []string{
	UnfinishedRun, Topology, Login, SplitBrain, Quorum, Alarm, Quota, DataDir, DiskSpace, ClockSkew, AddressChanged, Certificates, DNS, UnstartedMember, NotAMember, StaleMember,
	Sudo, AllMasters, APIServerEtcd, ServiceNetwork, DrainBlocked, Nodes, Kubelet, Endpoint, Runtime, Manifests, DuplicateManifest, StoppedPods, Units, StaticPods,
}

// Diagnose adds to what is known already, and returns every finding, worst first.
func Diagnose(e Examination, known Findings) Findings {
	d := &diagnosis{e, known}
	if d.refusesTopology() {
		return d.WithWaivers(nil)
	}
	// Causes come first, so that their symptoms can give the same advice.
	d.clocks()
	d.Logins(d.Facts)
	d.members()
	d.reach()
	for _, m := range d.Masters {
		d.certificates(m)
		d.dns(m)
		d.disk(m)
	}
	d.splitBrain()
	d.neverWritten()
	d.alarms()
	d.kubelets()
	d.quorum()
	d.endpoints()
	for _, m := range d.Masters {
		d.apiServerEtcd(m)
		d.staticPods(m)
	}
	d.sharedAddress()
	d.serviceNetwork()
	d.machines()
	if d.API != nil && d.API.Judge != nil {
		d.API.Judge(d.Examination, d.etcdHint, &d.Findings)
	}
	d.twoMembers()
	d.otherEtcd()
	d.skipHopelessFixes()
	d.parkFirst(d.Facts)
	rank := func(f Finding) int { return cmp.Or(slices.Index(worstFirst, f.Check)+1, len(worstFirst)+1) }
	slices.SortStableFunc(d.Findings, func(a, b Finding) int { return rank(a) - rank(b) })
	for i := range d.Findings {
		d.Findings[i].Waivable = false
	}
	return d.WithWaivers(nil)
}

// refusesTopology is true if the machines are of a kind that nothing else can be said of.
func (d *diagnosis) refusesTopology() bool {
	for _, m := range d.Masters {
		if unsupported, ok := errors.AsType[cluster.UnsupportedError](m.LayoutErr); ok && unsupported.HasEndpoints {
			d.Fault(Topology, m.Name, outcome.Hintf("examine its members with --endpoints, and no --node\n%s", unsupported.Hint), "%s", unsupported.Problem)
			return true
		}
	}
	return false
}

// share runs a restore's checks, and gives each finding a next step.
func (d *diagnosis) share(judge func(*Findings)) {
	var found Findings
	judge(&found)
	for _, f := range found {
		f.Hint = cmp.Or(f.Hint, outcome.Hintf("fix this on %s, then run: %s", f.Node, d.Command("doctor")))
		d.Findings = append(d.Findings, f)
	}
}

// cause returns the hint of a known fault that would keep a master's pods from running, if there is one.
func (d *diagnosis) cause(node string) outcome.Hint {
	for _, check := range []string{UnfinishedRun, Login, AddressChanged, Certificates, DNS, Quota, DataDir, DiskSpace, SplitBrain, UnstartedMember, NotAMember, Kubelet} {
		if i := slices.IndexFunc(d.Findings, func(f Finding) bool {
			return f.Severity == Fault && f.Check == check && (f.Node == node || check == UnfinishedRun)
		}); i >= 0 {
			return d.Findings[i].Hint
		}
	}
	return outcome.Hint{}
}

// rebuild returns the least harmful hint that gives a master a working member.
func (d *diagnosis) rebuild(name string, flags ...string) outcome.Hint {
	others := slices.DeleteFunc(slices.Clone(d.Main()), func(m *cluster.Master) bool { return m.Name == name || !m.HasQuorum() })
	if len(others) == 0 {
		return d.lastResort()
	}
	return d.Command(append([]string{"replace-member", name}, flags...)...)
}

// lastResort returns the hint for a cluster with no quorum.
func (d *diagnosis) lastResort() outcome.Hint {
	if answering := d.answering(); len(answering) > 0 {
		return outcome.Hintf("fix SSH access to %s, where etcd answers, and run: %s", strings.Join(answering, ", "), d.Command("doctor"))
	}
	words := []string{"recover-quorum"}
	if len(d.Main()) == 0 && len(d.Masters) > 0 && len(d.unread()) == 0 || d.Main().HasQuorum() {
		words = []string{"restore", "BACKUP"}
	}
	var gone []string
	for _, absent := range d.Missing {
		if absent.Member.PeerURLs != nil {
			gone = append(gone, cluster.Label(absent.Member))
		}
	}
	slices.Sort(gone)
	if len(gone) > 0 {
		words = append(words, "--without", strings.Join(gone, ","))
	}
	if len(gone) > len(d.Masters) {
		// Leave --waive out, so that nobody pastes it without reading. That command's refusal names it.
		return outcome.Hintf("first %s; then: %s", powerOff(gone), d.Command(words...))
	}
	return d.Command(words...)
}

// rebuildAll is advice, and not a verdict: nothing that doctor sees shows that every master is gone for good.
func (d *diagnosis) rebuildAll() outcome.Hint {
	return outcome.Hintf("if every kubeadm master is lost, run this against new hosts, with --map if they have other names or addresses: %s", d.Command("restore", "BACKUP", "--fresh-hosts"))
}

// answering names the machines that could not be logged in to, and whose etcd answers.
func (d *diagnosis) answering() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.Unreached)), func(label string) bool { return d.Unreached[label] != nil })
}

// unread names the masters that may have data, although it could not be read, or not in time.
func (d *diagnosis) unread() []string {
	return cluster.Group(slices.DeleteFunc(d.EtcdHosts(), func(m *cluster.Master) bool {
		return m.Status != nil || m.Stored != nil || m.Disk.DatabaseSize == 0 && m.DiskErr == nil
	})).Names()
}

// etcdIsAService reports whether the API servers reach an etcd that no host's manifests or units describe.
func (d *diagnosis) etcdIsAService() bool {
	return !slices.ContainsFunc(d.Masters, func(m *cluster.Master) bool { return m.ClientURL != "" }) &&
		slices.ContainsFunc(d.Masters, func(m *cluster.Master) bool { return slices.Contains(d.probes(m).EtcdServers, nil) })
}

func (d *diagnosis) probes(m *cluster.Master) *Probes {
	return cmp.Or(d.Probes[m.Name], &Probes{NoForwarding: true})
}
