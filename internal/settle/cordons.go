package settle

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
)

// The values of CordonOptions.Uncordon.
const (
	UncordonAll     = "all"
	UncordonMasters = "masters"
	UncordonNone    = "none"
)

// Cordoned is a node that stays cordoned.
type Cordoned struct {
	Node   string `json:"node"`
	Reason string `json:"reason"`
}

// ReasonDeleting is for a node that is drained in order to be deleted.
const ReasonDeleting = "the node is being deleted"

const reasonSilent = "the node's kubelet has not reported since the restore"

// CordonOptions say which of the nodes that are cordoned in a backup are uncordoned.
type CordonOptions struct {
	Uncordon     string
	KeepCordoned []string
}

// CordonPlan is what becomes of the cordons.
type CordonPlan struct {
	Uncordon, Cordon []string
	Stay             []Cordoned
	Findings         checks.Findings
}

// PlanCordons decides from the backup's nodes. live says which nodes are cordoned now, and is nil if the API does not answer.
func PlanCordons(o CordonOptions, summary objects.Summary, live map[string]bool) CordonPlan {
	var p CordonPlan
	var lost []string
	for _, node := range summary.Nodes {
		keep := slices.Contains(o.KeepCordoned, node.Name)
		switch {
		case keep && (node.Cordoned || live == nil || live[node.Name]):
			p.Stay = append(p.Stay, Cordoned{node.Name, "--keep-cordoned"})
			if !node.Cordoned {
				p.Cordon = append(p.Cordon, node.Name)
			}
		case !node.Cordoned:
			if live[node.Name] {
				lost = append(lost, node.Name)
			}
		case node.Deleting:
			p.Stay = append(p.Stay, Cordoned{node.Name, ReasonDeleting})
		case node.Updating != "":
			p.Stay = append(p.Stay, Cordoned{node.Name, node.Updating})
		case o.Uncordon == UncordonAll || o.Uncordon == UncordonMasters && node.Master:
			p.Uncordon = append(p.Uncordon, node.Name)
		default:
			p.Stay = append(p.Stay, Cordoned{node.Name, "--uncordon " + o.Uncordon})
		}
	}
	if len(lost) > 0 {
		p.Findings.Warn(checks.Uncordon, "", "these nodes were cordoned after the backup, and the restore uncordons them unless --keep-cordoned names them: %s", strings.Join(lost, ", "))
	}
	if summary.UnreadNodes > 0 {
		p.Findings.Warn(checks.Uncordon, "", "%d nodes in the backup cannot be read, so their cordons stay as the backup has them", summary.UnreadNodes)
	}
	for _, name := range o.KeepCordoned {
		if summary.UnreadNodes == 0 && !slices.ContainsFunc(summary.Nodes, func(n objects.Node) bool { return n.Name == name }) {
			p.Findings.Fault(checks.Uncordon, "", outcome.Hintf("the inspect command lists the backup's nodes"), "--keep-cordoned %s names no node in the backup", name)
		}
	}
	return p
}

// LiveCordons asks the first API server that can answer. It returns nil if none does.
func LiveCordons(ctx context.Context, facts *cluster.Facts) map[string]bool {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for _, m := range facts.Masters {
		if m.Role != cluster.APIOnly && !m.HasQuorum() || !slices.Contains(m.Listening, cluster.HostPort(m.APIURL)) {
			continue
		}
		var list corev1.NodeList
		if m.API(m.APIURL, facts.Admin()).Get(ctx, "/api/v1/nodes", &list) == nil && len(list.Items) > 0 {
			cordoned := map[string]bool{}
			for _, node := range list.Items {
				cordoned[node.Name] = node.Spec.Unschedulable
			}
			return cordoned
		}
	}
	return nil
}
