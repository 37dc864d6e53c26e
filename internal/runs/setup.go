package runs

import (
	"cmp"
	"net"
	"net/url"
	"path"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Setup is how a run changes the masters' own files, before anything else. It holds no file and no key:
// a resume makes the files again from it.
type Setup struct {
	// Places has every master of the cluster, before and after, also those whose files stay as they are.
	Places []Place `json:"places"`
	// RenewCertificates renews every certificate. Otherwise only a blank host's are renewed, and only if they expire soon.
	RenewCertificates bool `json:"renewCertificates,omitempty"`
	// DropsVirtualIP is true if the API moves to an address that no static pod is to hold.
	DropsVirtualIP bool `json:"dropsVirtualIP,omitempty"`
	// Copy is set for a rehearsal, and is the UID that the copy gets.
	Copy string `json:"copy,omitempty"`
}

// Place is one master's place in a cluster. Old is zero if the master is added, and New if it is dropped.
type Place struct {
	Old Machine `json:"old,omitzero"`
	New Machine `json:"new,omitzero"`
	// Written is true if the run writes files on the machine, and Blank if that was no master before.
	Written bool `json:"written,omitempty"`
	Blank   bool `json:"blank,omitempty"`
	// Parks lists the manifests that leave the kubelet's folder for that, and that an undo puts back.
	Parks []string `json:"parks,omitempty"`
}

// Machine is the names and addresses that a master's files have for it.
type Machine struct {
	Name string `json:"name"`
	// Node is the name of its Node, and "" on a host that runs only etcd.
	Node string `json:"node,omitempty"`
	// URL is its peer URL, or its API server's URL if it runs no etcd.
	URL string `json:"url"`
	// APIAddress and NodeAddress are set if the API server and the kubelet use another address than URL.
	APIAddress  string `json:"apiAddress,omitempty"`
	NodeAddress string `json:"nodeAddress,omitempty"`
}

// MachineOf describes a master that exists.
func MachineOf(m *cluster.Master) Machine {
	machine := Machine{Name: m.Name, URL: cmp.Or(m.Member().PeerURLs...), APIAddress: m.Pods[staticpods.APIServer].Flags()["advertise-address"]}
	if m.Role != cluster.EtcdOnly {
		machine.Node = m.Kubelet.NodeName
	}
	return machine.Simplified()
}

// Simplified leaves out the addresses that go without saying, so that equal machines compare equal.
func (m Machine) Simplified() Machine {
	if m.NodeAddress == m.ServesAt() {
		m.NodeAddress = ""
	}
	if m.APIAddress == m.Address() {
		m.APIAddress = ""
	}
	return m
}

// IsZero reports whether there is no such machine.
func (m Machine) IsZero() bool { return m == Machine{} }

// Address is the host in URL.
func (m Machine) Address() string { return cluster.Host(m.URL) }

// Addresses returns those of etcd, the API server and the kubelet, in that order.
func (m Machine) Addresses() [3]string {
	return [3]string{m.Address(), cmp.Or(m.APIAddress, m.Address()), cmp.Or(m.NodeAddress, m.APIAddress, m.Address())}
}

// ServesAt is the API server's address.
func (m Machine) ServesAt() string { return m.Addresses()[1] }

// Member is the machine as a member list has it.
func (m Machine) Member() snapshot.Member {
	return snapshot.Member{Name: m.Name, PeerURLs: []string{m.URL}}
}

// At returns a machine with the same role and port that has one address. It takes the host's name, unless
// its member is not named after its Node.
func (m Machine) At(name, address string) Machine {
	moved := Machine{Name: m.Name, URL: m.URL}
	if m.Node != "" {
		moved.Node = name
	}
	if m.Name == m.Node {
		moved.Name = name
	}
	if parsed, err := url.Parse(m.URL); err == nil {
		parsed.Host = net.JoinHostPort(address, cluster.Port(m.URL))
		moved.URL = parsed.String()
	}
	return moved
}

// Moves reports whether a machine takes the place under another name or address.
func (p Place) Moves() bool { return !p.New.IsZero() && p.Old != p.New }

// Place finds a place by the name of its new machine. It returns a zero one if there is none, or if s is nil.
func (s *Setup) Place(name string) Place {
	if s == nil {
		return Place{}
	}
	if i := slices.IndexFunc(s.Places, func(p Place) bool { return p.New.Name == name }); i >= 0 {
		return s.Places[i]
	}
	return Place{}
}

// Written returns the places whose files the run writes. s may be nil.
func (s *Setup) Written() []Place {
	if s == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.Places), func(p Place) bool { return !p.Written })
}

// IsCopy reports whether the run makes a rehearsal. s may be nil.
func (s *Setup) IsCopy() bool { return s != nil && s.Copy != "" }

// Replaced lists the old machines that must stay off, since other machines have taken their places. s may be nil.
func (s *Setup) Replaced() (members []snapshot.Member) {
	if s == nil || s.IsCopy() {
		return nil
	}
	for _, p := range s.Places {
		isReused := slices.ContainsFunc(s.Places, func(other Place) bool { return other.New.Address() == p.Old.Address() })
		if !p.Old.IsZero() && !isReused && (p.Blank || p.New.IsZero()) {
			members = append(members, p.Old.Member())
		}
	}
	return members
}

// SetupFolder is where a run notes, on each master, which files it has written there.
func SetupFolder(run string) string { return path.Join(cluster.StateWorkDir, run, "host") }

// IsSetUp reports whether the journal shows that every machine has its files. An undo may have done more than it records.
func (j *Journal) IsSetUp() bool {
	written := j.Spec.Setup.Written()
	return len(written) == 0 || j.State == engine.Unfinished && !slices.ContainsFunc(written, func(p Place) bool { return !j.Done(PrepareHosts + "/" + p.New.Name) })
}

// OnlySetupIsLeft reports whether an undo has nothing to take back but the files. The machines may then be half-made masters.
func (j *Journal) OnlySetupIsLeft() bool {
	stands := func(record engine.Record) bool { return !record.Undone }
	return j.Spec.Setup != nil && !slices.ContainsFunc(slices.Concat(j.Records(Stage), j.Records(AddNode), j.Records(Stop)), stands)
}
