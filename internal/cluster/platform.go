package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/hostfiles"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// ErrNotMine is a Detector's answer for a machine of another platform.
var ErrNotMine = errors.New("the machine belongs to another platform")

// Detector is the part of a platform that a survey uses.
type Detector interface {
	// Signs lists the files that Detect needs first. The files of all platforms are read in one round trip.
	Signs() []string
	// Detect fills in a master's name, layout, conventions and credentials, from its manifests and its files.
	// It returns ErrNotMine for another platform's machine, and fails only if files cannot be read.
	Detect(ctx context.Context, m *Master, files Files) error
}

// Conventions are the ways in which platforms differ only in a value.
type Conventions struct {
	// WaitsToBeAdded is true if an etcd with no data waits for the platform to add it. Otherwise such an etcd bootstraps a
	// new cluster, unless its manifest says to join one.
	WaitsToBeAdded bool
	// UsesEveryMember is true if the API server needs no etcd on its own master.
	UsesEveryMember bool
	// StartTogether is true if the members must start at the same time, because a late start is worse than waiting for peers.
	StartTogether bool
	// StartWaits is how long the pods may wait on purpose before they start, on top of the operator's timeout.
	StartWaits time.Duration
	// EtcdExits is how often etcd's container may exit on purpose before it runs.
	EtcdExits int
	// OnlyEtcd is true of a master whose other three pods are not missed: it runs none, or the run leaves them alone.
	OnlyEtcd bool
	// SetupKey is an etcd key, below the API server's prefix, that the installer writes. Data without it was never set up.
	SetupKey string
	// MemberFile names the file that Layout.InitialCluster comes from, if that is kept up to date.
	MemberFile string
	// BootstrapMember is the name of a member that only the installer needs.
	BootstrapMember string
	// LeaderLeases are the leader election Leases of the controller manager and the scheduler.
	LeaderLeases []Lease
	// ConfigPaths are the files and folders that a backup keeps beside the snapshot: what it takes to run this master again.
	ConfigPaths []string
	// MoreConfigPaths returns those that the files themselves name. It may be nil.
	MoreConfigPaths func(hostfiles.Tree) []string
	// Omits says what the master's etcd holds that no snapshot has, or is "".
	Omits string
	// AddressFiles may contain the master's own address, in addition to the manifests and certificates.
	AddressFiles []string
	// OtherEtcd lists the types that the API server keeps in another etcd, by a setting outside its manifest.
	OtherEtcd kube.OtherEtcd
	Advice    Advice
}

// Lease names a Lease object. An optional Lease may not exist, since leader election can use another kind of lock.
type Lease struct {
	Namespace, Name string
	Optional        bool
}

// Advice is the hints that differ between platforms.
type Advice struct {
	// Renew is for an expired certificate, RenewEarly for one that expires soon, and Reissue for one that lacks the master's address.
	Renew, RenewEarly, Reissue outcome.Hint
	// Manifest is for a control plane manifest. Admin is for the administrator's kubeconfig, whose name is AdminFile.
	Manifest, Admin outcome.Hint
	AdminFile       string
	// These are for the API server's client certificate for etcd, and for the kubelet's.
	EtcdClient, KubeletClient outcome.Hint
	// FixedAddress says why a master's address cannot be changed, or is "" if it can. ReplaceMachine says what to do instead.
	FixedAddress, ReplaceMachine string
	// CanRebuild is true if a run can make a master of a blank host, and write a master's own files.
	CanRebuild bool
	// Etcdctl is a command that runs etcdctl on the master, if the platform has a container for that.
	Etcdctl string
	// Join lists the steps that make a blank host a master, with the help of a working master. It is nil with CanRebuild.
	Join func(through *Master, name string, member snapshot.Member) []outcome.Hint
}

// StandIn says where a manifest was copied from, when the master's own is missing or unusable. Replaces is the text of
// the unusable manifest, or nil.
type StandIn struct {
	From     string
	Replaces []byte
}

// OnDisk returns the text that a pod's manifest had when it was surveyed, or nil if there was none.
func (m *Master) OnDisk(component staticpods.Component) []byte {
	if standIn, ok := m.StandIns[component]; ok {
		return standIn.Replaces
	}
	return m.Pods[component].Text()
}

// WouldBootstrap reports whether etcd with these settings and no data would bootstrap a new cluster (invariant 5).
func (m *Master) WouldBootstrap(etcd Program) bool {
	return !m.WaitsToBeAdded && etcd.Flags()["initial-cluster-state"] != "existing"
}

// UnsupportedError is a machine that cannot be backed up or restored through SSH.
type UnsupportedError struct {
	Problem, Hint string
	// HasEndpoints is true if it can be backed up at its members' endpoints.
	HasEndpoints bool
}

func (e UnsupportedError) Error() string { return e.Problem }

// Conventions returns those of the cluster's platform. A master can be too broken to be recognised, or to have any.
func (f *Facts) Conventions() Conventions {
	var conventions Conventions
	for _, m := range f.Masters {
		if m.Advice.AdminFile == "" {
			continue
		}
		if conventions = m.Conventions; m.detector == f.detector {
			break
		}
	}
	return conventions
}

// Advice returns the hints of the cluster's platform.
func (f *Facts) Advice() Advice { return f.Conventions().Advice }

// Platform is the Detector that recognised the masters, or nil if none was reached. If the masters differ, the
// earliest in Access.Platforms wins, since the last Detector accepts any machine.
func (f *Facts) Platform() Detector { return f.detector }
