package kubeadm

import (
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/platform/kubeadm/masterfiles"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/shell"
)

// Explain implements platform.Extension.
func (extension) Explain(run *runs.Journal, started bool) (changes []string, advice []outcome.Hint) {
	if slices.ContainsFunc(run.Spec.Masters, func(m runs.Master) bool { return len(m.Manifests) > 0 }) {
		changes = []string{"a change of the Kubernetes version"}
	}
	if move := run.Spec.APIMove; move != nil && run.Spec.Setup != nil && !run.Spec.Setup.IsCopy() {
		advice = append(advice, adviseOnAddress(*move)...)
	}
	if started {
		advice = append(advice, adviseOnKeptData(run)...)
	}
	return changes, advice
}

func adviseOnAddress(move runs.APIMove) (advice []outcome.Hint) {
	if len(move.Workers) > 0 {
		command := outcome.Command("sudo sed -i %s %s && sudo systemctl restart kubelet", shell.Quote("s#server: .*#server: https://"+move.To+"#"), masterfiles.KubeletKubeconfig)
		advice = append(advice, outcome.Hintf("Run this on each worker (%.300s), which still looks for the API at %s: %s", strings.Join(move.Workers, ", "), move.From, command))
	}
	return append(advice, outcome.Hintf("Put https://%s as the server in your own kubeconfigs. The masters' %s has it.", move.To, masterfiles.AdminKubeconfig))
}

// adviseOnKeptData tells of old data that is kept inside the data directory. kubeadm upgrades no external etcd.
func adviseOnKeptData(run *runs.Journal) []outcome.Hint {
	isExternal := slices.ContainsFunc(run.Spec.Masters, func(m runs.Master) bool { return !m.HasEtcd() })
	inside := slices.IndexFunc(run.Spec.Masters, func(m runs.Master) bool { return m.HadData && m.WorkDir == "" })
	if run.Cleaned || isExternal || inside < 0 {
		return nil
	}
	const text = "Run cleanup before kubeadm upgrade. That copies all of %s to /etc/kubernetes/tmp, with the old data that is kept in it."
	return []outcome.Hint{outcome.Hintf(text, run.Spec.Masters[inside].DataDir)}
}
