// Package cluster surveys a control plane, read-only, and states what it finds as plain facts.
package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/hostfiles"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/internal/units"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// ErrNoEtcd means that a machine has no etcd static pod.
var ErrNoEtcd = errors.New("there is no etcd manifest")

// ErrBlank goes with ErrNoEtcd for a machine that has none of a master's files.
var ErrBlank = errors.New("the host has no kubeconfig either, as after a reinstall")

// Facts is a control plane at one moment.
type Facts struct {
	// Masters are the machines that were reached, by name.
	Masters []*Master
	// Named are the names of the masters that the operator gave, in the order given.
	Named []string
	// Missing are the members and the given addresses that were not reached.
	Missing []Absent
	// Former are machines that an old list names and that the cluster's own member list does not.
	Former []Absent
	// Excluded are the members that the operator asked to leave out.
	Excluded []Excluded
	// Confirmed is true if the masters agree with the member list in the cluster's own data.
	Confirmed bool
	// Runs are the journals on the masters, oldest first.
	Runs []engine.Run

	connections []*nodes.Node
	accessFlags string
	detector    Detector
}

// Absent is a machine that is not among the masters.
type Absent struct {
	Name string
	Err  error
	// Member is empty for an address that the operator gave and that is in no member list.
	Member snapshot.Member
}

// Excluded is a member that is left out.
type Excluded struct {
	Member snapshot.Member
	// Answers lists the member's ports that some master can connect to.
	Answers []string
}

// Master is one machine. Each error field says why the facts beside it are missing.
type Master struct {
	// Name is the etcd member's name, or the address if the machine has no etcd manifest.
	Name    string
	Address string
	// Planned is what a run is about to write on the machine, or nil. The other facts are as they will be afterwards.
	Planned *hostfiles.Change
	// Kubelet holds a read-only view of the node (invariant 8).
	Kubelet staticpods.Kubelet

	// Units are the components that systemd runs. OtherUnits names the units of other etcd clusters.
	Units      map[staticpods.Component]units.Unit
	OtherUnits []string
	// UnitsErr says why systemd could not be asked about them.
	UnitsErr error
	// Pods are the components that the kubelet runs. Others are all other static pods.
	Pods     map[staticpods.Component]staticpods.Manifest
	Others   []staticpods.Manifest
	Unparsed []error
	// Duplicates are pairs of files that define the same control plane pod. OtherDuplicates is the same for other static pods.
	Duplicates, OtherDuplicates [][2]string
	Role                        Role

	Layout
	LayoutErr error
	Conventions
	// StandIns are the pods that will run from a copy of their manifest. Stopped are the other static pods' manifests that
	// a script moved away.
	StandIns map[staticpods.Component]StandIn
	Stopped  []string
	// Detail holds facts that only the platform's package understands.
	Detail any

	Etcd, Peer etcd.Endpoint
	// EtcdServers are the API server's etcd endpoints, with its own client certificate.
	EtcdServers []etcd.Endpoint
	// OwnEtcdTLS connects to the master's etcd without the API server's certificates. It may be nil.
	OwnEtcdTLS *tls.Config
	// EtcdLoginErr says why the master has no certificate that its etcd would accept from a client.
	EtcdLoginErr error
	Certificates []Certificate
	// CAs and EtcdCAs are the fingerprints in a bundle, which holds several during a rotation.
	CAs, EtcdCAs []string
	// EtcdTrusts are the CAs whose certificates the master's etcd accepts, from clients or from peers.
	EtcdTrusts []*x509.Certificate
	Keyring    kube.Keyring
	KeyringErr error
	Admin      *Admin
	// ReadAdmins reads the credentials again. It is nil unless a restore rewrites them on this platform.
	ReadAdmins func(context.Context) []*Admin
	// APIAddress is where clients find the API: the virtual address, if there is one.
	APIAddress string
	// KubeletServer is the URL at which the kubelet finds the API.
	KubeletServer string
	// KubeletExpired is true if the kubelet could not authenticate again after a restart.
	KubeletExpired bool
	// KubeletStandalone is true if the kubelet has no kubeconfig, and so no Node.
	KubeletStandalone bool
	// RestartRisk says why the running kubelet may be unable to start again, or is "".
	RestartRisk     string
	KubeletSettings KubeletSettings

	Status    *etcd.Status
	StatusErr error
	// Stored is read from the database file of a member that does not answer.
	Stored *Stored
	// APIServers are the API servers listed in the master's data. Emptied is true if it has bootstrapped a new, empty cluster.
	APIServers []kube.APIServer
	Emptied    bool
	// Unconfigured is true if its etcd serves data that the installer has not set up.
	Unconfigured bool

	// Machine is read for a repair or a diagnosis, and for a restore if etcd does not answer.
	Machine    Machine
	MachineErr error
	Disk       Disk
	DiskErr    error
	Containers []staticpods.Container
	RuntimeErr error
	KubeletErr error
	// HasVolumes is true if some pod there has a volume that the kubelet manages.
	HasVolumes bool
	// CanRefuse is true if the master has the programs for a firewall rule that ends by itself.
	CanRefuse bool
	// ReadOnly lists the folders that a run must write to, and cannot.
	ReadOnly []string
	// PortsErr says why the control plane's ports cannot be probed. The probes are needed to prove that it has stopped.
	PortsErr error
	// Listening lists the control plane's addresses that accept connections.
	Listening []string

	LockHolder string
	// Runs are this master's own copies of the journals.
	Runs       []engine.Run
	JournalErr error
	connection *nodes.Node
	detector   Detector
	// reader has the files that Identify has read.
	reader *units.Reader
}

// Layout is where a master's etcd and API server live, on the node.
type Layout struct {
	PeerURLs  []string
	ClientURL string
	APIURL    string
	DataDir   string
	// WALDir is empty when the WAL is in DataDir/member/wal.
	WALDir string
	Quota  int64
	// InitialCluster is the members that the manifest lists. It may lack new members, or list removed ones.
	InitialCluster []snapshot.Member
}

// Stored is what a member's database file says. It may lag the member's WAL.
type Stored struct {
	Members  []snapshot.Member
	Revision int64
}

// Certificate is one that the control plane needs.
type Certificate struct {
	Path string
	Cert *x509.Certificate
	Err  error
	// Host is the address that the certificate must be valid for, if any.
	Host string
	// CAFile is the CA file that its peers trust.
	CAFile string
}

// Admin is an administrator's credentials for the API.
type Admin struct {
	TLS *tls.Config
	// Token is set for credentials that have no certificate.
	Token string
	// Super is true if the credentials need no role binding in the restored data.
	Super bool
	Certificate
}

// Expired reports whether the certificate has expired. It is always false for a token.
func (a *Admin) Expired(now time.Time) bool { return a.Cert != nil && now.After(a.Cert.NotAfter) }

// Connection returns the node without the read-only restriction. It is for taking the lock.
func (m *Master) Connection() *nodes.Node { return m.connection }

// ControlPlane returns the master's control plane pods, in the order in which they start.
func (m *Master) ControlPlane() []staticpods.Manifest {
	var pods []staticpods.Manifest
	for _, component := range staticpods.Components() {
		if pod, ok := m.Pods[component]; ok {
			pods = append(pods, pod)
		}
	}
	return pods
}

// Running returns the sorted IDs of a pod's running containers.
func Running(containers []staticpods.Container, file string) []string {
	ids := []string{}
	for _, c := range containers {
		if c.Running && c.File == file {
			ids = append(ids, c.ID)
		}
	}
	slices.Sort(ids)
	return ids
}

// Runs reports whether a pod's main container is running.
func Runs(containers []staticpods.Container, file string) bool {
	return slices.ContainsFunc(containers, func(c staticpods.Container) bool { return c.File == file && c.Running && !c.Auxiliary })
}

// EtcdVersion is what the member reports, or else the installed version, or else "".
func (m *Master) EtcdVersion() string {
	if m.Status != nil && m.Status.Version != "" {
		return m.Status.Version
	}
	return m.Version(staticpods.Etcd)
}

// Revision is the highest revision that the master is known to have reached.
func (m *Master) Revision() int64 {
	switch {
	case m.Status != nil:
		return m.Status.Revision
	case m.Stored != nil:
		return m.Stored.Revision
	}
	return 0
}

// Members is the member list in the master's data, if that could be read.
func (m *Master) Members() []snapshot.Member {
	switch {
	case m.Status != nil:
		return m.Status.Members
	case m.Stored != nil:
		return m.Stored.Members
	}
	return nil
}

// Member is the master as its manifest describes it. A master without etcd is identified by its API server's URL.
func (m *Master) Member() snapshot.Member {
	if m.Role == APIOnly {
		return snapshot.Member{Name: m.Name, PeerURLs: []string{m.APIURL}}
	}
	return snapshot.Member{Name: m.Name, PeerURLs: m.PeerURLs}
}

// Is reports whether an entry of a member list refers to this machine.
func (m *Master) Is(entry snapshot.Member) bool {
	return SameMember(entry, m.Member()) || SharePeerURL(entry, snapshot.Member{PeerURLs: []string{m.ClientURL, m.APIURL}})
}

// OtherEtcdCA reports whether two masters are known to have no etcd CA in common.
func (m *Master) OtherEtcdCA(other *Master) bool {
	return len(m.EtcdCAs) > 0 && len(other.EtcdCAs) > 0 && !slices.ContainsFunc(m.EtcdCAs, func(ca string) bool { return slices.Contains(other.EtcdCAs, ca) })
}

// Ports are the addresses that the master's etcd and API server listen on.
func (l Layout) Ports() []string {
	var addresses []string
	for _, u := range append([]string{l.ClientURL, l.APIURL}, l.PeerURLs...) {
		if address := HostPort(u); address != "" {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// Master finds a master by name. It returns nil if there is none.
func (f *Facts) Master(name string) *Master {
	for _, m := range f.Masters {
		if m.Name == name {
			return m
		}
	}
	return nil
}

// MasterOf finds the machine that an entry of a member list refers to. It returns nil if that machine was not reached.
func (f *Facts) MasterOf(entry snapshot.Member) *Master {
	if i := slices.IndexFunc(f.Masters, func(m *Master) bool { return m.Is(entry) }); i >= 0 {
		return f.Masters[i]
	}
	return nil
}

// AccountsFor reports whether the survey knew of a machine, reached or not.
func (f *Facts) AccountsFor(entry snapshot.Member) bool {
	return f.MasterOf(entry) != nil ||
		slices.ContainsFunc(f.Missing, func(a Absent) bool { return SameMember(entry, a.Member) }) ||
		slices.ContainsFunc(f.Excluded, func(e Excluded) bool { return SameMember(entry, e.Member) })
}

// Identity returns the cluster's identity, taken from the member with the highest revision.
func (f *Facts) Identity() kube.Identity {
	var identity kube.Identity
	var revision int64
	for _, m := range f.Masters {
		identity.CAFingerprint = cmp.Or(identity.CAFingerprint, cmp.Or(m.CAs...))
		if m.Status != nil && m.Status.ClusterUID != "" && m.Status.Revision > revision {
			identity.UID, revision = m.Status.ClusterUID, m.Status.Revision
		}
	}
	return identity
}

// KubernetesVersion is that of the newest API server, or "".
func (f *Facts) KubernetesVersion() (version string) {
	for _, m := range f.Masters {
		version = kube.LaterVersion(version, m.Version(staticpods.APIServer))
	}
	return version
}

// Trusts reports whether a CA is in any master's bundle.
func (f *Facts) Trusts(fingerprint string) bool {
	return slices.ContainsFunc(f.Masters, func(m *Master) bool { return slices.Contains(m.CAs, fingerprint) })
}

// Excludes reports whether the operator has left out the member of this name.
func (f *Facts) Excludes(name string) bool {
	return slices.ContainsFunc(f.Excluded, func(e Excluded) bool { return e.Member.Name == name })
}

// Only returns the facts of one master, for the checks that look at each master separately.
func (f *Facts) Only(m *Master) *Facts {
	return &Facts{Masters: []*Master{m}, accessFlags: f.accessFlags, detector: f.detector}
}

// Admin returns the best credentials for the API that any master holds, or nil.
func (f *Facts) Admin() *Admin {
	var best *Admin
	for _, m := range f.Masters {
		best = BetterAdmin(best, m.Admin, time.Now())
	}
	return best
}

// Command returns an etcd-restore command line that reaches these masters, for a hint.
func (f *Facts) Command(words ...string) outcome.Hint {
	return outcome.Command("etcd-restore %s %s", shell.Quote(words...), cmp.Or(f.accessFlags, "--node MASTER"))
}

// Latest returns the newest run, or nil.
func (f *Facts) Latest() *engine.Run {
	if len(f.Runs) == 0 {
		return nil
	}
	return &f.Runs[len(f.Runs)-1]
}

// Close ends every connection.
func (f *Facts) Close() {
	for _, node := range f.connections {
		_ = node.Close()
	}
}
