package restore

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/ocp"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// The values of Options.Strategy.
const (
	StrategyAll    = "all"
	StrategySingle = "single"
)

// openShiftSpec is the part of a spec that only OpenShift has. It comes from the run's data, which a resume may not have at hand.
type openShiftSpec struct {
	Version     string `json:"version,omitempty"`
	NetworkType string `json:"networkType,omitempty"`
	// Revisions has each operator's latest revision in the data.
	Revisions map[staticpods.Component]int `json:"revisions"`
	// Recovery names the one master that is restored, if the others are left to the operators.
	Recovery string `json:"recovery,omitempty"`
	// Changes are the reasons for putting static pod resources back.
	Changes []string `json:"changes,omitempty"`
	// Guard is set if the run turns the quorum guard off for a while.
	Guard *guardSpec `json:"guard,omitempty"`
}

// guardSpec is how the data has the guard's key.
type guardSpec struct {
	Was json.RawMessage `json:"was,omitempty"`
	// NoOverrides is true if the data has no unsupportedConfigOverrides at all.
	NoOverrides bool `json:"noOverrides,omitempty"`
}

// planOpenShift decides what a run does about the operators. It returns nil on kubeadm. source has the resources that go with the
// data. changes and leftOut are what an earlier run knew: its reasons for putting resources back, and the members that it did without.
func (j *Job) planOpenShift(ctx context.Context, state ocp.State, source map[string]ocp.Resources, changes []string, leftOut []snapshot.Member) (*openShiftSpec, error) {
	j.findings.Topology("", state.Topology)
	if !j.facts.OpenShift() {
		if j.options.Strategy == StrategySingle && len(j.facts.Masters) > 0 {
			j.findings.Fault(checks.Strategy, "", "leave the lost masters out with --without", "--strategy single needs OpenShift's operators to add the other members, and this is not OpenShift")
		}
		return nil, nil
	}
	j.findings.Leftovers(j.facts)
	s := &openShiftSpec{Version: state.Version, NetworkType: state.NetworkType, Revisions: map[staticpods.Component]int{}}
	for component, operator := range state.Operators {
		s.Revisions[component] = operator.Status.LatestAvailableRevision
	}
	leftOut = slices.Clone(leftOut)
	for _, gone := range j.facts.Excluded {
		leftOut = append(leftOut, gone.Member)
	}
	members := len(j.facts.Masters)
	if j.options.Strategy == StrategySingle {
		s.Recovery, members = j.chooseRecovery(), 1
	}
	if etcd, ok := state.Operators[staticpods.Etcd]; ok && members < 3 && members < len(j.facts.Masters)+len(leftOut) {
		overrides := etcd.Spec.UnsupportedConfigOverrides
		s.Guard = &guardSpec{Was: overrides[ocp.GuardOverride], NoOverrides: overrides == nil}
	}
	for _, gone := range leftOut {
		j.findings.Warn(checks.AllMasters, cluster.Label(gone), "the operators will wait for it: once the API is back, replace the machine or delete its Node")
	}
	if len(j.facts.Masters) < 3 {
		j.findings.Warn(checks.Strategy, "", "with fewer than three members, the API goes away again for a while whenever a rollout restarts one")
	}
	var err error
	s.Changes, err = j.choosePutBack(ctx, source, changes, s.Recovery)
	return s, err
}

// chooseRecovery takes the master that the operator named first.
func (j *Job) chooseRecovery() string {
	named := slices.DeleteFunc(slices.Clone(j.facts.Named), func(name string) bool { return j.facts.Master(name) == nil })
	recovery := cmp.Or(cmp.Or(named...), j.facts.Masters[0].Name)
	if m := j.facts.Master(recovery); m.LayoutErr == nil && m.APIURL == "" {
		j.findings.Fault(checks.Strategy, recovery, "name another master first", "it runs no API server, so it cannot be the one that is restored")
	}
	j.findings.VirtualIP(j.facts, recovery)
	return recovery
}

// checkOpenShiftBackup is for a restore only. A rollback takes the data as it finds it.
func (j *Job) checkOpenShiftBackup(s *openShiftSpec) {
	switch {
	case s == nil:
	case len(s.Revisions) < len(ocp.Operands()):
		j.findings.Fault(checks.KubernetesData, "", "check that this is the right file", "the masters are OpenShift's, and the backup lacks its static pod operators")
	case s.Recovery == "" && len(j.facts.Masters) > 1 && !ocp.AllMembersDocumented(s.Version):
		j.findings.Warn(checks.Strategy, "", "the vendor documents a restore of all members at once for 4.12 to 4.20, and this is %s; --strategy single follows its main procedure",
			cmp.Or(s.Version, "an unknown version"))
	}
}
