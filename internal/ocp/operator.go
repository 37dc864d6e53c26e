package ocp

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// GuardOverride is the key among the etcd operator's overrides that lets it make revisions with fewer than three healthy members.
const GuardOverride = "useUnsupportedUnsafeNonHANonProductionUnstableEtcd"

// Operator is what we read of a static pod operator's object.
type Operator struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		ManagementState            string
		ForceRedeploymentReason    string
		UnsupportedConfigOverrides map[string]json.RawMessage
	}
	Status struct {
		LatestAvailableRevision int
		NodeStatuses            []NodeStatus
		Conditions              Conditions
	}
}

// NodeStatus is where a rollout stands on one node.
type NodeStatus struct {
	NodeName                        string
	CurrentRevision, TargetRevision int
	LastFailedRevision              int
	LastFailedReason                string
	LastFailedRevisionErrors        []string
}

// Condition is one of an operator's.
type Condition struct{ Type, Status, Reason, Message string }

// Conditions is a list of conditions.
type Conditions []Condition

// Find returns the zero Condition if there is none of that type.
func (c Conditions) Find(kind string) Condition {
	if i := slices.IndexFunc(c, func(condition Condition) bool { return condition.Type == kind }); i >= 0 {
		return c[i]
	}
	return Condition{}
}

// Behind returns the nodes that have not finished moving to the latest revision. The node being updated comes first.
func (o Operator) Behind() []NodeStatus {
	behind := slices.DeleteFunc(slices.Clone(o.Status.NodeStatuses), func(n NodeStatus) bool {
		return n.CurrentRevision == o.Status.LatestAvailableRevision && n.TargetRevision == 0
	})
	slices.SortStableFunc(behind, func(a, b NodeStatus) int { return b.TargetRevision - a.TargetRevision })
	return behind
}

// Revisions shows each node's revision, as in "master-0 at 7, master-1 at 6 -> 7".
func (o Operator) Revisions() string {
	var parts []string
	for _, n := range o.Status.NodeStatuses {
		part := fmt.Sprintf("%s at %d", n.NodeName, n.CurrentRevision)
		if n.TargetRevision != 0 {
			part += fmt.Sprintf(" -> %d", n.TargetRevision)
		}
		parts = append(parts, part)
	}
	slices.Sort(parts)
	return strings.Join(parts, ", ")
}

// RevisionPath is the ConfigMap of one revision. Its key forceRedeploymentReason has the reason that was set when it was made.
func (o Operand) RevisionPath(revision int) string {
	return fmt.Sprintf("/api/v1/namespaces/%s/configmaps/%s-%d", o.Namespace(), o.revisionPrefix(), revision)
}

// ClusterOperatorsPath lists every operator's summary of itself.
const ClusterOperatorsPath = "/apis/config.openshift.io/v1/clusteroperators"

// ClusterOperator is what we read of such a summary.
type ClusterOperator struct {
	Metadata metav1.ObjectMeta
	Status   struct {
		Conditions Conditions
		Versions   []struct{ Name, Version string }
	}
}

// Problems says how the operator is unavailable, degraded or not at the given version, which may be unknown.
func (c ClusterOperator) Problems(version string) []string {
	var problems []string
	describe := func(state string, condition Condition) {
		if line, _, _ := strings.Cut(condition.Message, "\n"); line != "" {
			state += fmt.Sprintf(" (%.200s)", line)
		}
		problems = append(problems, state)
	}
	if available := c.Status.Conditions.Find("Available"); available.Status != "True" {
		describe("unavailable", available)
	}
	if degraded := c.Status.Conditions.Find("Degraded"); degraded.Status == "True" {
		describe("degraded", degraded)
	}
	running := "no version"
	for _, v := range c.Status.Versions {
		if v.Name == "operator" {
			running = v.Version
		}
	}
	if version != "" && running != version {
		problems = append(problems, fmt.Sprintf("at %s, not %s", running, version))
	}
	return problems
}
