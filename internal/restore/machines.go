package restore

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/salvage"
	"github.com/etcd-restore/etcd-restore/internal/scratch"
	"github.com/etcd-restore/etcd-restore/internal/settle"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

const clusterType = "clusters.cluster.x-k8s.io"

var restartWorkers = outcome.Hintf("afterwards, restart the kubelet on each such worker, and set its labels and taints again")

// planMachines plans what older data needs so that it fits the machines of today. It returns the live Nodes, or nil.
func planMachines(ctx context.Context, j *job.Job, data objects.Summary, spec *runs.Spec) []objects.Node {
	if isOnlyEtcd(j, data) {
		checkNoNodes(ctx, j)
		return nil
	}
	successors, replaced := settle.Succession(spec.Setup, data.Nodes)
	if spec.Setup.IsCopy() {
		spec.LateNodes = successors
		return nil
	}
	machines := settle.Machines{Masters: settle.NodeNames(j.Facts.Masters)}
	var uid string
	machines.Live, uid = existingNodes(ctx, j, data, spec.Source.KeptBy)
	machines.SameCluster = machines.Live != nil && uid != "" && uid == data.Identity.UID
	for _, former := range j.Facts.Former {
		machines.Former = append(machines.Former, former.Member.Name)
	}
	if machines.Live == nil && !j.Refused() {
		j.Findings.Advise(checks.Nodes, "", restartWorkers,
			"the live Nodes cannot be read, so a worker that joined after the backup will have no Node")
	}
	if data.UnreadNodes == 0 {
		spec.LateNodes, spec.GoneNodes = machines.Compare(data.Nodes)
		spec.LateNodes = slices.DeleteFunc(spec.LateNodes, func(late corev1.Node) bool {
			return slices.ContainsFunc(successors, func(successor corev1.Node) bool { return successor.Name == late.Name })
		})
		spec.GoneNodes = slices.DeleteFunc(spec.GoneNodes, func(gone runs.GoneNode) bool {
			return slices.ContainsFunc(replaced, func(old runs.GoneNode) bool { return old.Name == gone.Name })
		})
		spec.LateNodes, spec.GoneNodes = fitJournal(j, append(spec.LateNodes, successors...), machines.Masters), append(spec.GoneNodes, replaced...)
	}
	checkClusterAPI(j, slices.Concat(machines.Live, data.Nodes), data.Counts[clusterType] > 0)
	return machines.Live
}

// checkNoNodes is for hosts that show nothing of Kubernetes. If no member answers, only their data on disk can show an
// API server elsewhere, which the run would leave running.
func checkNoNodes(ctx context.Context, j *job.Job) {
	if slices.ContainsFunc(j.Facts.Masters, (*cluster.Master).Serves) {
		return
	}
	if live, uid := nodesFromDisk(ctx, j); len(live) > 0 || uid != "" {
		j.Findings.Fault(checks.KubernetesData, "", outcome.Hintf("check that this is the right file"), "the members' data is a Kubernetes cluster's, and the data to be restored holds none")
	}
}

// withoutReplaced leaves out the Nodes that a run's new machines replace, whose cordons then mean nothing.
func withoutReplaced(data objects.Summary, spec runs.Spec) objects.Summary {
	_, replaced := settle.Succession(spec.Setup, data.Nodes)
	data.Nodes = slices.DeleteFunc(slices.Clone(data.Nodes), func(node objects.Node) bool {
		return spec.Setup.IsCopy() || slices.ContainsFunc(replaced, func(gone runs.GoneNode) bool { return gone.Name == node.Name })
	})
	return data
}

// existingNodes returns the Nodes of the machines that exist now, or nil, and the UID of their cluster.
// data is what the run restores, and keptBy is the run that kept it, if any.
func existingNodes(ctx context.Context, j *job.Job, data objects.Summary, keptBy string) (existing []objects.Node, uid string) {
	unsettled := j.Journals.FirstUnsettled()
	switch {
	case unsettled == nil:
		return liveNodes(ctx, j)
	case unsettled.ID == keptBy:
		existing, uid = data.Nodes, data.Identity.UID
	default:
		existing, uid = nodesFromDisk(ctx, j, unsettled.ID)
	}
	// A cluster whose controllers run can serve for months with its run unfinished.
	var stale []runs.GoneNode
	hasServed := false
	for _, run := range j.Journals {
		if run.Number >= unsettled.Number {
			stale = append(stale, run.Spec.GoneNodes...)
			hasServed = hasServed || run.Began(runs.StartControllers)
		}
	}
	if hasServed && existing != nil {
		if live, liveUID := liveNodes(ctx, j); liveUID == uid {
			existing = settle.WithJoined(existing, live, stale)
		}
	}
	return existing, uid
}

func liveNodes(ctx context.Context, j *job.Job) (live []objects.Node, uid string) {
	if live, uid = NodesFromAPI(ctx, j.Facts); live != nil {
		return live, uid
	}
	return nodesFromDisk(ctx, j)
}

// fitJournal leaves out the workers that would make the journal too large to be read back from a master.
func fitJournal(j *job.Job, late []corev1.Node, masters []string) []corev1.Node {
	const indent = "        "
	space, dropped := nodes.MaxFileSize/2, 0
	late = slices.DeleteFunc(late, func(node corev1.Node) bool {
		text, _ := json.MarshalIndent(node, indent, "  ") // A Node always encodes.
		if space -= len(text); space >= 0 || slices.Contains(masters, node.Name) {
			return false
		}
		dropped++
		return true
	})
	if dropped > 0 {
		j.Findings.Advise(checks.Nodes, "", restartWorkers, "so many nodes have joined since the backup that %d of them will have no Node; the plan lists the others", dropped)
	}
	return late
}

// mayServeAPI saves waiting for an API server that the survey shows cannot answer.
func mayServeAPI(m *cluster.Master) bool {
	return (m.Role == cluster.APIOnly || m.HasQuorum()) && slices.Contains(m.Listening, cluster.HostPort(m.APIURL))
}

// NodesFromAPI asks the first API server that can answer. It also returns the cluster's UID.
func NodesFromAPI(ctx context.Context, facts *cluster.Facts) (live []objects.Node, uid string) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	for _, m := range facts.Masters {
		if !mayServeAPI(m) || m.Emptied {
			continue
		}
		api := m.API(m.APIURL, facts.Admin())
		var list corev1.NodeList
		var system corev1.Namespace
		if api.Get(ctx, "/api/v1/nodes", &list) != nil || api.Get(ctx, "/api/v1/namespaces/kube-system", &system) != nil {
			continue
		}
		live = []objects.Node{}
		for _, node := range list.Items {
			live = append(live, objects.NodeOf(node))
		}
		return live, string(system.UID)
	}
	return nil, ""
}

// nodesFromDisk reads a copy of the members' own data, or of what a run has kept. Damaged data is a common reason for a restore, and a slow link
// must not hold one up for long, so any failure only means that the Nodes stay unknown.
func nodesFromDisk(ctx context.Context, j *job.Job, keptBy ...string) (live []objects.Node, uid string) {
	const bytesASecond = 10e6
	var size int64
	for _, m := range j.Facts.Existing().Masters {
		size = max(size, m.Disk.DatabaseSize)
	}
	if size == 0 && len(keptBy) == 0 || j.Refused() {
		return nil, ""
	}
	dir, err := scratch.New()
	if err != nil {
		return nil, ""
	}
	defer dir.Remove()
	ctx, cancel := context.WithTimeout(ctx, time.Duration(60+size/bytesASecond)*time.Second)
	defer cancel()
	search, _ := salvage.Live(j.Facts.Existing(), "")
	if len(keptBy) > 0 {
		search.Runs = keptBy
	}
	search.Noun = "live Nodes from the members' data"
	found, err := search.Run(ctx, dir.Path, j.Report)
	if err != nil || found.File == nil {
		return nil, ""
	}
	defer found.Close()
	summary, err := objects.Summarize(ctx, found.File, j.Facts.Keyring(), j.Facts.Prefix())
	if err != nil || summary.UnreadNodes > 0 {
		return nil, ""
	}
	return summary.Nodes, summary.Identity.UID
}

// checkClusterAPI cannot see whether the Cluster is paused, since that object is in a management cluster.
func checkClusterAPI(j *job.Job, known []objects.Node, managesItself bool) {
	for _, node := range known {
		name, namespace := node.Object.Annotations["cluster.x-k8s.io/cluster-name"], node.Object.Annotations["cluster.x-k8s.io/cluster-namespace"]
		if name == "" {
			continue
		}
		setPaused := func(paused bool) outcome.Hint {
			return outcome.Command("kubectl -n %s", shell.Quote(cmp.Or(namespace, "default"), "patch", clusterType, name, "--type", "merge", "-p", fmt.Sprintf(`{"spec":{"paused":%t}}`, paused)))
		}
		hint := outcome.Hintf("first pause the Cluster; in the management cluster, run: %s", setPaused(true))
		if managesItself {
			hint = outcome.Hintf("%s\nif this cluster manages itself, the restore undoes that; so add --pause-before controllers, and pause the Cluster again as soon as the API is up", hint)
		}
		hint = outcome.Hintf("%s\nafter the restore, once all Nodes are Ready, undo that with: %s", hint, setPaused(false))
		j.Findings.Fault(checks.ClusterAPI, "", hint,
			"Cluster API manages %s, and deletes a machine whose Node is missing or not ready; whether its Cluster is paused cannot be seen from here", node.Name)
		return
	}
}

// formerAPIServers returns the data's keys for API servers that the run does not start. Each would get a share of the
// pods' requests until its lease ends, and a key that has lost its lease would stay for good.
func formerAPIServers(facts *cluster.Facts, data objects.Summary) []string {
	return slices.DeleteFunc(slices.Clone(data.Needs.APIServerKeys), func(key string) bool {
		return slices.ContainsFunc(facts.Masters, func(m *cluster.Master) bool { return cluster.Host(m.APIURL) == path.Base(key) })
	})
}

// planWebhooks names the data's webhooks that can refuse what the run writes.
func planWebhooks(j *job.Job, data objects.Summary, spec *runs.Spec) {
	writesNodes := len(spec.Uncordon)+len(spec.Cordon)+len(spec.LateNodes)+len(spec.GoneNodes) > 0
	names := map[string]bool{}
	for _, hook := range data.Needs.Webhooks {
		if !spec.Setup.IsCopy() && (writesNodes || slices.Contains(hook.Blocks, "leases")) {
			spec.Webhooks = append(spec.Webhooks, hook)
			names[hook.Name+" ("+strings.Join(hook.Blocks, ", ")+")"] = true
		}
	}
	if len(names) > 0 {
		j.Findings.Warn(checks.Webhooks, "", "these admission webhooks in the data fail closed, and are called for what the run writes: %s; if one is down, the run starts the controllers anyway, and says how to go on",
			strings.Join(slices.Sorted(maps.Keys(names)), ", "))
	}
}
