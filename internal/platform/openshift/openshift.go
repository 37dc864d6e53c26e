// Package openshift is the platform of OpenShift 4, whose operators own the four static pods, and install each in numbered revisions.
package openshift

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/ocp"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Platform implements platform.Platform.
type Platform struct{}

// part is the platform's part of a run's spec. It is stored because it comes from the run's data, which a resume may not have.
type part struct {
	Version     string `json:"version,omitempty"`
	NetworkType string `json:"networkType,omitempty"`
	// Revisions has each operator's latest revision in the data.
	Revisions map[staticpods.Component]int `json:"revisions"`
	// Current has the revision that each node runs according to the data.
	Current map[staticpods.Component]map[string]int `json:"current,omitempty"`
	// Recovery names the one master that is restored, if the others are left to the operators.
	Recovery string `json:"recovery,omitempty"`
	// Changes are the reasons for putting static pod resources back.
	Changes []string `json:"changes,omitempty"`
	// Guard is set if the run turns the quorum guard off for a while.
	Guard *guardState `json:"guard,omitempty"`
}

// guardState records the quorum guard's override as it is in the data.
type guardState struct {
	Was json.RawMessage `json:"was,omitempty"`
	// NoOverrides is true if the data has no unsupportedConfigOverrides at all.
	NoOverrides bool `json:"noOverrides,omitempty"`
}

// readPart returns an empty part for a run that has none, such as a replacement or a nil run.
func readPart(run *runs.Journal) (p part, err error) {
	if run == nil || run.Spec.Platform == nil {
		return p, nil
	}
	if err := json.Unmarshal(run.Spec.Platform, &p); err != nil {
		return p, fmt.Errorf("the journal of run %s is damaged: %w; move its file out of %s/runs on every master", run.ID, err, engine.StateDir)
	}
	return p, nil
}

// Open implements platform.Platform.
func (Platform) Open(run *runs.Journal) (platform.Extension, error) {
	p, err := readPart(run)
	return &extension{part: p}, err
}

// HostMaker implements platform.Platform.
func (Platform) HostMaker(b backup.Blueprint) (platform.HostMaker, error) {
	if !b.HasResources && b.Summary.OpenShift.Version == "" {
		return nil, cluster.ErrNotMine
	}
	return nil, cluster.UnsupportedError{
		Problem: "this is an OpenShift backup, and only kubeadm masters can be rebuilt from a backup",
		Hint:    "remove --fresh-hosts, and leave the lost masters out with --without",
	}
}

// Plan implements platform.Platform.
func (Platform) Plan(ctx context.Context, in platform.Input, spec *runs.Spec, findings *checks.Findings) (platform.Extension, error) {
	e := &extension{}
	if !slices.ContainsFunc(in.Facts.Masters, func(m *cluster.Master) bool { return hostOf(m) != nil }) {
		return e, nil // The topology is refused.
	}
	checkLeftovers(in.Facts, findings)
	e.part = newPart(in, *spec, findings)
	kept, err := readPart(in.Keeper)
	if err != nil {
		return nil, err
	}
	if e.Changes, err = e.choosePutBack(ctx, in, kept.Changes, findings); err != nil {
		return nil, err
	}
	// That run's data has the guard as the run left it.
	if in.Resumed != nil && in.Resumed.Began(runs.GuardOff) && !in.Resumed.Done(runs.GuardBack) {
		resumed, err := readPart(in.Resumed)
		if err != nil {
			return nil, err
		}
		e.Guard = resumed.Guard
	}
	if in.Backup != nil {
		e.checkBackup(in.Facts, findings)
	}
	for _, m := range in.Facts.Masters {
		switch {
		case m.LayoutErr != nil:
		case hostOf(m) == nil:
			findings.Fault(checks.AllMasters, m.Name, outcome.Hintf("name only the masters of one cluster with --node"), "this machine is not an OpenShift master, and the others are")
		case in.Check != nil:
			e.checkRunnable(m, *in.Check, findings)
		}
	}
	for i, m := range spec.Masters {
		spec.Masters[i].Joins = e.Recovery != "" && e.Recovery != m.Name
		if spec.Masters[i].Joins {
			spec.Masters[i].Refuses = "" // Its kubelet gets its pods from the API.
		}
		spec.Masters[i].PutBack = e.putBack[m.Name].Folders()
	}
	spec.Platform, err = json.Marshal(e.part)
	return e, err
}

// newPart decides what a run does about the operators.
func newPart(in platform.Input, spec runs.Spec, findings *checks.Findings) part {
	state, masters := in.Summary.OpenShift, len(in.Facts.Masters)
	p := part{Version: state.Version, NetworkType: state.NetworkType, Revisions: map[staticpods.Component]int{}}
	p.Current = map[staticpods.Component]map[string]int{}
	for component, operator := range state.Operators {
		p.Revisions[component] = operator.Status.LatestAvailableRevision
		p.Current[component] = map[string]int{}
		for _, node := range operator.Status.NodeStatuses {
			p.Current[component][node.NodeName] = node.CurrentRevision
		}
	}
	members := masters
	if in.Strategy == platform.StrategySingle {
		p.Recovery, members = chooseRecovery(in.Facts, findings), 1
	}
	if etcd, ok := state.Operators[staticpods.Etcd]; ok && members < 3 && members < masters+len(spec.Excluded) {
		overrides := etcd.Spec.UnsupportedConfigOverrides
		p.Guard = &guardState{Was: overrides[ocp.GuardOverride], NoOverrides: overrides == nil}
	}
	for _, gone := range spec.Excluded {
		findings.Warn(checks.AllMasters, cluster.Label(gone), "the operators will wait for this master: once the API is back, replace the machine or delete its Node")
	}
	if masters < 3 {
		findings.Warn(checks.Strategy, "", "with fewer than three members, the API is down again for a while whenever a rollout restarts a member")
	}
	return p
}

// chooseRecovery takes the master that the operator named first.
func chooseRecovery(facts *cluster.Facts, findings *checks.Findings) string {
	named := slices.DeleteFunc(slices.Clone(facts.Named), func(name string) bool { return facts.Master(name) == nil })
	recovery := cmp.Or(cmp.Or(named...), facts.Masters[0].Name)
	if m := facts.Master(recovery); m.LayoutErr == nil && m.APIURL == "" {
		findings.Fault(checks.Strategy, recovery, outcome.Hintf("give another master as the first --node"), "this master runs no API server, so it cannot be the one that is restored")
	}
	checkVirtualIP(facts, recovery, findings)
	return recovery
}

// checkBackup is for a restore only. A rollback accepts the data as it is.
func (p part) checkBackup(facts *cluster.Facts, findings *checks.Findings) {
	switch {
	case len(p.Revisions) < len(ocp.Operands()):
		findings.Fault(checks.KubernetesData, "", outcome.Hintf("check that this is the right file"), "the masters run OpenShift, but the backup does not have OpenShift's static pod operators")
	case p.Recovery == "" && len(facts.Masters) > 1 && !ocp.AllMembersDocumented(p.Version):
		findings.Warn(checks.Strategy, "", "Red Hat documents a restore of all members at once only for 4.12 to 4.20, and this is %s; --strategy single follows Red Hat's main procedure",
			cmp.Or(p.Version, "an unknown version"))
	}
}
