package restore

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/objects"
)

// The values of Options.Uncordon.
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

const (
	reasonDeleting = "it is being deleted"
	reasonSilent   = "its kubelet has not reported since the restore"
)

// cordonPlan is what becomes of the cordons.
type cordonPlan struct {
	uncordon, cordon []string
	stay             []Cordoned
	findings         checks.Findings
}

// planCordons decides from the backup's nodes. live says which nodes are cordoned now, and is nil if the API does not answer.
func planCordons(o Options, summary objects.Summary, live map[string]bool) cordonPlan {
	var p cordonPlan
	var lost []string
	for _, node := range summary.Nodes {
		keep := slices.Contains(o.KeepCordoned, node.Name)
		switch {
		case keep && (node.Cordoned || live == nil || live[node.Name]):
			p.stay = append(p.stay, Cordoned{node.Name, "--keep-cordoned"})
			if !node.Cordoned {
				p.cordon = append(p.cordon, node.Name)
			}
		case !node.Cordoned:
			if live[node.Name] {
				lost = append(lost, node.Name)
			}
		case node.Deleting:
			p.stay = append(p.stay, Cordoned{node.Name, reasonDeleting})
		case node.Updating != "":
			p.stay = append(p.stay, Cordoned{node.Name, node.Updating})
		case o.Uncordon == UncordonAll || o.Uncordon == UncordonMasters && node.Master:
			p.uncordon = append(p.uncordon, node.Name)
		default:
			p.stay = append(p.stay, Cordoned{node.Name, "--uncordon " + o.Uncordon})
		}
	}
	if len(lost) > 0 {
		p.findings.Warn(checks.Uncordon, "", "cordons made after the backup go with the restore, unless --keep-cordoned names them: %s", strings.Join(lost, ", "))
	}
	if summary.UnreadNodes > 0 {
		p.findings.Warn(checks.Uncordon, "", "%d nodes in the backup cannot be read, so their cordons stay as the backup has them", summary.UnreadNodes)
	}
	for _, name := range o.KeepCordoned {
		if summary.UnreadNodes == 0 && !slices.ContainsFunc(summary.Nodes, func(n objects.Node) bool { return n.Name == name }) {
			p.findings.Fault(checks.Uncordon, "", "inspect lists the backup's nodes", "--keep-cordoned %s names no node in the backup", name)
		}
	}
	return p
}

// liveCordons asks the first API server that can answer. It returns nil if none does.
func (j *Job) liveCordons(ctx context.Context) map[string]bool {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for _, m := range j.facts.Masters {
		if m.Role != cluster.APIOnly && !m.HasQuorum() || !slices.Contains(m.Listening, cluster.HostPort(m.APIURL)) {
			continue
		}
		var list corev1.NodeList
		if m.API(m.APIURL, j.facts.Admin()).Get(ctx, "/api/v1/nodes", &list) == nil && len(list.Items) > 0 {
			cordoned := map[string]bool{}
			for _, node := range list.Items {
				cordoned[node.Name] = node.Spec.Unschedulable
			}
			return cordoned
		}
	}
	return nil
}
