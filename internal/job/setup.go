package job

import (
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/readdress"
	"github.com/etcd-restore/etcd-restore/internal/runs"
)

// SetupPlan is what a run does to the masters' own files.
type SetupPlan struct {
	// FreshHosts are made masters first, and Rewritten are masters that get some new files. Both are among Masters too.
	FreshHosts []HostPlan `json:"freshHosts,omitempty"`
	Rewritten  []HostPlan `json:"rewritten,omitempty"`
	// Dropped are the backup's masters whose places no machine takes.
	Dropped    []string        `json:"dropped,omitempty"`
	APIAddress *readdress.Move `json:"apiAddress,omitempty"`
	// Copy is the UID of a rehearsal.
	Copy string `json:"copy,omitempty"`
}

// HostPlan is the files that one machine gets.
type HostPlan struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	// Replaces and OldAddress are set if the machine takes a master's place under another name or address.
	Replaces   string `json:"replaces,omitempty"`
	OldAddress string `json:"oldAddress,omitempty"`
	// Files counts those that are written, and Paths lists them.
	Files int      `json:"files"`
	Paths []string `json:"paths"`
	// Signed lists the files that get a new certificate.
	Signed []string `json:"signed,omitempty"`
	// MadeAfter names the master whose files serve as a template, if those are not the place's own.
	MadeAfter string `json:"madeAfter,omitempty"`
	// Restarts names the other static pods that are restarted, since their files change.
	Restarts []string `json:"restarts,omitempty"`
}

func previewSetup(spec runs.Spec, facts *cluster.Facts) (p SetupPlan) {
	if spec.APIMove != nil {
		p.APIAddress = &spec.APIMove.Move
	}
	if spec.Setup == nil {
		return p
	}
	p.Copy = spec.Setup.Copy
	for _, place := range spec.Setup.Places {
		if place.New.IsZero() {
			p.Dropped = append(p.Dropped, place.Old.Name)
		}
		m := facts.Master(place.New.Name)
		if m == nil || m.Planned == nil {
			continue
		}
		host := HostPlan{Name: m.Name, Address: place.New.Address(), Paths: []string{}, Signed: m.Planned.Signed, MadeAfter: m.Planned.Template, Restarts: m.Planned.RestartPods}
		for _, file := range m.Planned.Files() {
			host.Paths = append(host.Paths, file.Path)
		}
		if host.Files = len(host.Paths); place.Moves() {
			host.Replaces, host.OldAddress = place.Old.Name, place.Old.Address()
		}
		if place.Blank {
			p.FreshHosts = append(p.FreshHosts, host)
		} else {
			p.Rewritten = append(p.Rewritten, host)
		}
	}
	return p
}

// adviseOnSetup says what is left to do about machines that the run does not touch.
func adviseOnSetup(run *runs.Journal) (advice []outcome.Hint) {
	setup := run.Spec.Setup
	if setup == nil {
		return nil
	}
	if setup.IsCopy() {
		return []outcome.Hint{{Text: runs.CopyWarning}}
	}
	var names, moves []string
	for _, member := range setup.Replaced() {
		names = append(names, member.Name+" at "+cluster.Host(member.PeerURLs[0]))
	}
	if len(names) > 0 {
		advice = append(advice, outcome.Hintf("Never boot the old machines again without reinstalling them: %s. Their pods could take the API's address, and serve the old data.", strings.Join(names, ", ")))
	}
	for _, place := range setup.Places {
		if place.Moves() && !place.Old.IsZero() && place.Old.Address() != place.New.Address() {
			moves = append(moves, place.New.Address()+" in place of "+place.Old.Address())
		}
	}
	where := "DNS, firewalls, and any load balancer that is not on the masters"
	if slices.ContainsFunc(setup.Places, func(p runs.Place) bool { return !p.New.IsZero() && !p.Written }) {
		where = "the other masters' load balancer and --etcd-servers, " + where
	}
	if len(moves) > 0 {
		advice = append(advice, outcome.Hintf("Put %s wherever other machines use the old address: %s.", strings.Join(moves, ", "), where))
	}
	return advice
}
