package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/hostfiles"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Purpose decides how much is read and which machines are looked for.
type Purpose int

// The purposes.
const (
	// ForBackup reads only manifests, credentials and etcd's status, on the current members.
	ForBackup Purpose = iota
	// ForRestore looks for every machine that any list names.
	ForRestore
	// ForRun looks for the members that Past.Wanted names.
	ForRun
	// ForRepair is ForRestore, and also looks for masters that have dropped out of every member list.
	ForRepair
	// ForDiagnosis is ForRepair with short timeouts.
	ForDiagnosis
)

func (p Purpose) repairs() bool { return p == ForRepair || p == ForDiagnosis }

// Dialer connects to machines, as a nodes.Dialer does.
type Dialer interface {
	Connect(ctx context.Context, address string) (*nodes.Node, error)
	ConnectPeer(ctx context.Context, like *nodes.Node, name, host string) (*nodes.Node, error)
	Local(ctx context.Context) (*nodes.Node, error)
}

// Access is how to reach the masters.
type Access struct {
	Dialer Dialer
	// Platforms are tried on each machine in this order.
	Platforms []Detector
	// Addresses are the machines that the operator named, and Local adds this one.
	Addresses []string
	Local     bool
	// Connected are machines that already have a connection. With Only, no other machine is looked for.
	Connected []Connected
	Only      bool
	// Without names the members to leave out.
	Without []string
	// Flags is how the operator named the masters, without --without, which most commands do not take.
	Flags string
	// EtcdUser and EtcdPassword log in to etcd's own authentication. Without them, a client certificate names the user.
	EtcdUser, EtcdPassword string
	// ProbeTimeout is the timeout of each probe, for ForDiagnosis.
	ProbeTimeout time.Duration

	early *earlyVisits
}

// Connected is a machine whose files a run writes, or that was found along with those.
type Connected struct {
	Node *nodes.Node
	// Planned is nil if nothing is to be written there.
	Planned *hostfiles.Change
	// Name, if set, is the master's name whatever its files say, since a half-made master's may say nothing.
	Name string
}

// Connect connects to a machine that the operator named, or to this machine if address is empty.
func (a Access) Connect(ctx context.Context, address string) (*nodes.Node, error) {
	if v, found := a.early.takeConnection(address); found {
		return v.node, v.err
	}
	if address == "" {
		return a.Dialer.Local(ctx)
	}
	return a.Dialer.Connect(ctx, address)
}

// named returns the machines to start from, with "" for this one.
func (a Access) named() []string {
	addresses := slices.DeleteFunc(slices.Clone(a.Addresses), func(address string) bool { return slices.Contains(a.Without, address) })
	if a.Local {
		return slices.Insert(addresses, 0, "")
	}
	return addresses
}

// Past is what a backup or a journal knows of its cluster.
type Past struct {
	Members  []snapshot.Member
	Revision int64
	UID      string
	// APIServers matter only with external etcd.
	APIServers []kube.APIServer
	// Wanted names the members to look for, given what has been found so far. With ForRun, other lists are used only if
	// Wanted returns nothing.
	Wanted func(*Facts) []snapshot.Member
}

type surveyor struct {
	Access
	purpose Purpose
	past    Past

	mu     sync.Mutex
	facts  Facts
	tried  []snapshot.Member
	failed []error // by index of tried
}

// Survey reads the named machines, and then the machines that those list. Unreachable machines are recorded in the
// facts, so that the checks can report everything at once. The caller closes the facts.
func Survey(ctx context.Context, access Access, purpose Purpose, past Past) *Facts {
	s := &surveyor{Access: access, purpose: purpose, past: past, facts: Facts{accessFlags: access.Flags}}
	s.visitConnected(ctx)
	s.visitNamed(ctx)
	s.shareKeys(ctx)
	// A scheduled --local backup has no SSH key.
	var spent time.Duration
	for len(s.facts.Masters) > 0 && (purpose != ForBackup || len(access.Addresses) > 0) {
		untried := slices.DeleteFunc(s.candidates(), func(m snapshot.Member) bool {
			return s.found(m) || s.excluded(m) || slices.ContainsFunc(s.tried, func(t snapshot.Member) bool {
				return SharePeerURL(m, t) && (t.Name != "" || m.Name == "") // A name that is found later may be an SSH alias.
			})
		})
		// A diagnosis waits for unresponsive machines only once. Later rounds use old lists, mostly of machines that are gone.
		if len(untried) == 0 || purpose == ForDiagnosis && spent >= access.ProbeTimeout {
			break
		}
		began := time.Now()
		s.visitMembers(ctx, untried)
		s.shareKeys(ctx)
		// A round in which all answered may only have had slow logins.
		if errors.Join(s.failed[len(s.failed)-len(untried):]...) != nil {
			spent += time.Since(began)
		}
	}
	awaitElection(ctx, s.facts.Masters, len(s.named())+len(s.Connected)+len(s.tried)+len(s.Without))
	s.conclude(ctx)
	return &s.facts
}

func (s *surveyor) visitNamed(ctx context.Context) {
	addresses := slices.DeleteFunc(s.named(), func(address string) bool {
		return s.Only || slices.ContainsFunc(s.Connected, func(c Connected) bool { return c.Node.Address() == cmp.Or(address, "local") })
	})
	masters := make([]*Master, len(addresses))
	errs := wait.Each(addresses, func(i int, address string) (err error) {
		masters[i], err = s.visit(ctx, func() (*nodes.Node, error) { return s.Connect(ctx, address) })
		return err
	})
	for i, m := range masters {
		switch {
		case errs[i] != nil && addresses[i] == "":
			s.facts.Missing = append(s.facts.Missing, Absent{Name: "this machine", Err: errs[i]})
		case errs[i] != nil:
			s.facts.Missing = append(s.facts.Missing, Absent{Name: addresses[i], Err: errs[i]})
		default:
			s.add(m)
			s.facts.Named = append(s.facts.Named, m.Name)
		}
	}
}

func (s *surveyor) visitConnected(ctx context.Context) {
	masters := make([]*Master, len(s.Connected))
	errs := wait.Each(s.Connected, func(i int, c Connected) (err error) {
		masters[i], err = s.surveyMaster(ctx, c.Node, c.Planned)
		return err
	})
	for i, m := range masters {
		if errs[i] != nil {
			s.facts.Missing = append(s.facts.Missing, Absent{Name: s.Connected[i].Node.Address(), Err: errs[i]})
			continue
		}
		m.Name = cmp.Or(s.Connected[i].Name, m.Name)
		s.add(m)
		if slices.Contains(s.Addresses, m.Address) {
			s.facts.Named = append(s.facts.Named, m.Name)
		}
	}
}

func (s *surveyor) visit(ctx context.Context, connect func() (*nodes.Node, error)) (*Master, error) {
	node, err := connect()
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	s.facts.connections = append(s.facts.connections, node)
	s.mu.Unlock()
	if s.purpose == ForDiagnosis {
		// The time starts here, since logging in may wait for a person's answer.
		limit := s.ProbeTimeout * 5 / 3
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, limit, fmt.Errorf("the machine does not answer within %s", limit.Round(time.Second)))
		defer cancel()
	}
	return s.surveyMaster(ctx, node, nil)
}

// add ignores a machine that was reached already by another address.
func (s *surveyor) add(m *Master) {
	if !slices.ContainsFunc(s.facts.Masters, func(o *Master) bool {
		return o.Name == m.Name && !o.OtherEtcdCA(m) && (o.Planned != nil || slices.Equal(o.PeerURLs, m.PeerURLs))
	}) {
		s.facts.Masters = append(s.facts.Masters, m)
		if s.facts.detector == nil || slices.Index(s.Platforms, m.detector) < slices.Index(s.Platforms, s.facts.detector) {
			s.facts.detector = m.detector
		}
		s.facts.Runs = engine.Merge(append(s.facts.Runs, m.Runs...))
	}
}

func (s *surveyor) visitMembers(ctx context.Context, members []snapshot.Member) {
	first := s.facts.Masters[0]
	like := first.connection
	if i := slices.IndexFunc(s.facts.Masters, func(m *Master) bool { return slices.Contains(s.Addresses, m.Address) }); i >= 0 {
		like = s.facts.Masters[i].connection
	}
	masters := make([]*Master, len(members))
	errs := wait.Each(members, func(i int, member snapshot.Member) error {
		m, err := s.visitMember(ctx, like, member)
		switch {
		case err != nil:
			return err
		case errors.Is(m.LayoutErr, ErrBlank), errors.Is(m.LayoutErr, ErrNoEtcd) && (!s.purpose.repairs() || !m.Is(member)):
			return m.LayoutErr
		case !m.Is(member), isNamesake(m, member) && len(first.EtcdCAs) == 0:
			return fmt.Errorf("%s is the address of %s, which is not this member", m.Address, m.Name)
		case m.OtherEtcdCA(first):
			return fmt.Errorf("%s has a different etcd CA from %s, so it belongs to another cluster", m.Address, first.Name)
		}
		masters[i] = m
		return nil
	})
	s.tried, s.failed = append(s.tried, members...), append(s.failed, errs...)
	for _, m := range masters {
		if m != nil {
			s.add(m)
		}
	}
}

// visitMember goes by the address if the name leads to a namesake. The spare machines of a copy may have the original's names.
func (s *surveyor) visitMember(ctx context.Context, like *nodes.Node, member snapshot.Member) (*Master, error) {
	address := Host(member.PeerURLs[0])
	by := func(name string) (*Master, error) {
		return s.visit(ctx, func() (*nodes.Node, error) { return s.Dialer.ConnectPeer(ctx, like, name, address) })
	}
	m, err := by(member.Name)
	if err == nil && isNamesake(m, member) {
		if other, err := by(address); err == nil {
			return other, nil
		}
	}
	return m, err
}

// isNamesake reports whether a master has a member's name, and lives at an address of its own that is not the member's.
func isNamesake(m *Master, member snapshot.Member) bool {
	return m.Name == member.Name && len(m.PeerURLs) > 0 && Host(m.PeerURLs[0]) != Host(member.PeerURLs[0]) && !m.Machine.Lacks(Host(m.PeerURLs[0])) && m.Machine.Lacks(Host(member.PeerURLs[0]))
}

func (s *surveyor) found(member snapshot.Member) bool { return s.facts.MasterOf(member) != nil }

func (s *surveyor) excluded(member snapshot.Member) bool {
	return slices.ContainsFunc(s.Without, func(name string) bool { return Names(name, member) })
}

// conclude sorts the members that were not reached into missing, former and excluded ones.
func (s *surveyor) conclude(ctx context.Context) {
	f := &s.facts
	f.findEmptied()
	f.setBlankHostsApart()
	f.findUnconfigured()
	current, confirmed := s.current()
	for _, member := range s.candidates() {
		i := slices.IndexFunc(s.tried, func(t snapshot.Member) bool { return SharePeerURL(member, t) })
		err := errors.New("the machine was not contacted")
		if i >= 0 && s.failed[i] != nil {
			err = s.failed[i]
		}
		// No list of API servers is reliable, so no API server is left out automatically.
		isCurrent := slices.ContainsFunc(current, func(c snapshot.Member) bool { return SameMember(c, member) }) ||
			f.External() && slices.ContainsFunc(s.apiHosts(), func(host snapshot.Member) bool { return SameMember(host, member) })
		switch named := slices.IndexFunc(f.Missing, func(a Absent) bool { return Names(a.Name, member) }); {
		case s.excluded(member):
			f.Excluded = append(f.Excluded, Excluded{Member: member})
		case s.found(member):
		case confirmed && !isCurrent && named >= 0 && errors.Is(f.Missing[named].Err, ErrBlank):
			f.Former = append(f.Former, Absent{Label(member), f.Missing[named].Err, member})
			f.Missing = slices.Delete(f.Missing, named, named+1)
		case confirmed && !isCurrent:
			f.Former = append(f.Former, Absent{Label(member), err, member})
		case named < 0 || f.Missing[named].Member.PeerURLs != nil:
			f.Missing = append(f.Missing, Absent{Label(member), err, member})
		default:
			f.Missing[named].Member = member
		}
	}
	f.Confirmed = confirmed || s.Only
	f.Masters = slices.DeleteFunc(f.Masters, func(m *Master) bool { return s.excluded(m.Member()) })
	slices.SortFunc(f.Masters, func(a, b *Master) int { return strings.Compare(a.Name, b.Name) })
	for i := range f.Excluded {
		f.Excluded[i].Answers = f.Answers(ctx, f.Excluded[i].Member)
	}
}

// setBlankHostsApart counts a blank host as missing even if the operator named it. If no real master was reached, the
// blank host stays among the masters.
func (f *Facts) setBlankHostsApart() {
	if !slices.ContainsFunc(f.Masters, func(m *Master) bool { return (m.Role == Stacked || m.IsUnit(staticpods.Etcd)) && m.LayoutErr == nil }) {
		return
	}
	var masters []*Master
	for _, m := range f.Masters {
		if errors.Is(m.LayoutErr, ErrBlank) && m.Planned == nil {
			f.Missing = append(f.Missing, Absent{Name: m.Name, Err: m.LayoutErr})
		} else {
			masters = append(masters, m)
		}
	}
	f.Masters = masters
}

// findUnconfigured is for a host that was reinstalled with a package whose etcd takes the host's name, and so may seem to be the member.
func (f *Facts) findUnconfigured() {
	for _, m := range f.Masters {
		if m.LayoutErr == nil && len(f.EtcdHosts()) > 1 && slices.Equal(m.PeerURLs, []string{DefaultPeerURL}) {
			m.LayoutErr = fmt.Errorf("%s gives etcd no address for its peers, so it is not set up as a member of this cluster; stop it, and put its settings back", m.DefinedBy(staticpods.Etcd))
		}
	}
}

// Answers lists a member's etcd and API ports that some master can connect to.
func (f *Facts) Answers(ctx context.Context, member snapshot.Member) []string {
	type probe struct {
		from    *Master
		address string
	}
	var probes []probe
	for _, from := range f.Masters {
		for _, peer := range member.PeerURLs {
			addresses := []string{HostPort(peer)}
			// The member's other ports are not recorded, so assume that they are the same as this master's.
			for _, ours := range []string{from.ClientURL, from.APIURL} {
				if host, port, err := net.SplitHostPort(HostPort(ours)); err == nil && host != Host(peer) {
					addresses = append(addresses, net.JoinHostPort(Host(peer), port))
				}
			}
			for _, address := range addresses {
				probes = append(probes, probe{from, address})
			}
		}
	}
	answers := make([]string, len(probes))
	wait.Each(probes, func(i int, p probe) error {
		if open, _ := Listens(ctx, p.from.Kubelet.Node, p.address); open {
			answers[i] = p.address
		}
		return nil
	})
	slices.Sort(answers)
	return slices.DeleteFunc(slices.Compact(answers), func(address string) bool { return address == "" })
}
