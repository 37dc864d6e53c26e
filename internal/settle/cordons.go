package settle

import (
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/shell"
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

// PlanCordons decides from the backup's nodes. live is nil if the live Nodes cannot be read.
func PlanCordons(o CordonOptions, summary objects.Summary, live []objects.Node) CordonPlan {
	var p CordonPlan
	var released []string
	for _, node := range summary.Nodes {
		keep := slices.Contains(o.KeepCordoned, node.Name)
		now, _ := named(live, node.Name)
		switch {
		case keep && (node.Cordoned || live == nil || now.Cordoned):
			p.Stay = append(p.Stay, Cordoned{node.Name, "--keep-cordoned"})
			if !node.Cordoned {
				p.Cordon = append(p.Cordon, node.Name)
			}
		case !node.Cordoned:
			if now.Cordoned {
				released = append(released, node.Name)
			}
		case node.Deleting:
			p.Stay = append(p.Stay, Cordoned{node.Name, ReasonDeleting})
		case node.Updating != "":
			p.Stay = append(p.Stay, Cordoned{node.Name, node.Updating})
		case o.Uncordon == UncordonAll || o.Uncordon == UncordonMasters && node.Master:
			p.Uncordon = append(p.Uncordon, node.Name)
			if now.Cordoned {
				released = append(released, node.Name)
			}
		default:
			p.Stay = append(p.Stay, Cordoned{node.Name, "--uncordon " + o.Uncordon})
		}
	}
	if len(released) > 0 {
		p.Findings.Advise(checks.Uncordon, "", outcome.Hintf("to keep them cordoned, add --keep-cordoned %s", shell.Quote(strings.Join(slices.Concat(o.KeepCordoned, released), ","))),
			"these nodes are cordoned in the live cluster, and the restore uncordons them: %s", strings.Join(released, ", "))
	}
	if summary.UnreadNodes > 0 {
		p.Findings.Warn(checks.Uncordon, "", "%d nodes in the backup cannot be read, so their cordons stay as the backup has them", summary.UnreadNodes)
	}
	for _, name := range o.KeepCordoned {
		// A node that joined after the backup keeps its cordon anyway.
		if _, known := named(slices.Concat(summary.Nodes, live), name); summary.UnreadNodes == 0 && !known {
			p.Findings.Fault(checks.Uncordon, "", outcome.Hintf("the inspect command lists the backup's nodes"), "--keep-cordoned %s names no node in the backup", name)
		}
	}
	return p
}
