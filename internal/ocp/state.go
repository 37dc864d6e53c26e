package ocp

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// The topologies in which no static pod on a master runs etcd.
const (
	Hosted         = "External"
	TwoNodeFencing = "DualReplica"
)

// Unsupported explains a topology that cannot be backed up or restored through its masters. It returns "" for the others.
func Unsupported(topology string) (problem, hint string) {
	switch topology {
	case Hosted:
		return "this is a hosted control plane (topology External): its etcd runs as pods in a management cluster",
			"use the hosted cluster's own procedure there; backup --endpoints can still save a snapshot"
	case TwoNodeFencing:
		return "this is a two-node cluster with fencing (topology DualReplica): Pacemaker runs its etcd, and would fence a node whose etcd stops",
			"use Red Hat's scripts on the node; backup --endpoints can still save a snapshot"
	}
	return "", ""
}

const (
	configKeys        = "/kubernetes.io/config.openshift.io/"
	versionKey        = configKeys + "clusterversions/version"
	infrastructureKey = configKeys + "infrastructures/cluster"
	networkKey        = configKeys + "networks/cluster"
)

func (o Operand) key() string { return "/kubernetes.io/operator.openshift.io/" + o.Kind + "s/cluster" }

func (o Operand) summaryKey() string { return configKeys + "clusteroperators/" + string(o.Component) }

// State is what a cluster's data says of OpenShift. These objects are stored as JSON and never encrypted, so no API is needed.
type State struct {
	Version, Topology, NetworkType string
	ClusterName                    string
	Operators                      map[staticpods.Component]Operator
	progressing                    map[staticpods.Component]Condition
}

// StateKeys lists the keys in etcd that Add looks at.
func StateKeys() []string {
	keys := []string{versionKey, infrastructureKey, networkKey}
	for _, o := range Operands() {
		keys = append(keys, o.key(), o.summaryKey())
	}
	return keys
}

// Add takes in one key. What cannot be decoded stays unknown.
func (s *State) Add(key string, value []byte) {
	if !strings.HasPrefix(key, "/kubernetes.io/") || !strings.Contains(key, ".openshift.io/") {
		return
	}
	var config struct {
		Status struct {
			Desired                           struct{ Version string }
			ControlPlaneTopology, NetworkType string
			APIServerURL                      string
			Conditions                        Conditions
		}
	}
	decoded := func() bool { return json.Unmarshal(value, &config) == nil }
	if s.Operators == nil {
		s.Operators, s.progressing = map[staticpods.Component]Operator{}, map[staticpods.Component]Condition{}
	}
	switch {
	case key == versionKey && decoded():
		s.Version = config.Status.Desired.Version
	case key == infrastructureKey && decoded():
		s.Topology = config.Status.ControlPlaneTopology
		// The installer puts the API at api.NAME.DOMAIN. The infrastructure's own name is cut short, and has a random end.
		if host, isUsual := strings.CutPrefix(config.Status.APIServerURL, "https://api."); isUsual {
			s.ClusterName, _, _ = strings.Cut(host, ".")
		}
	case key == networkKey && decoded():
		s.NetworkType = config.Status.NetworkType
	}
	for _, o := range Operands() {
		var operator Operator
		if key == o.key() && json.Unmarshal(value, &operator) == nil {
			s.Operators[o.Component] = operator
		} else if key == o.summaryKey() && decoded() {
			s.progressing[o.Component] = config.Status.Conditions.Find("Progressing")
		}
	}
}

// Rollouts describes each of the four operators that is at work. onDisk, which may be nil, has what the masters run, by node.
func (s State) Rollouts(onDisk map[string]Resources) []string {
	var rollouts []string
	for _, o := range Operands() {
		operator, detail := s.Operators[o.Component], ""
		for _, n := range operator.Status.NodeStatuses {
			if running, ok := onDisk[n.NodeName][o.Component]; ok && running.Number != n.CurrentRevision {
				detail = fmt.Sprintf("%s has revision %d on disk, and the operator says %d", n.NodeName, running.Number, n.CurrentRevision)
			}
		}
		if progressing := s.progressing[o.Component]; progressing.Status == "True" {
			detail = "Progressing: " + progressing.Reason
		}
		if len(operator.Behind()) > 0 {
			detail = fmt.Sprintf("the latest revision is %d, with %s", operator.Status.LatestAvailableRevision, operator.Revisions())
		}
		if detail != "" {
			rollouts = append(rollouts, fmt.Sprintf("the %s operator is in the middle of a rollout (%s)", o.Component, detail))
		}
	}
	return rollouts
}
