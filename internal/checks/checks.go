// Package checks turns facts into findings. It does no I/O.
package checks

import (
	"maps"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
)

// Severity says what a finding means for the command.
type Severity string

// The severities.
const (
	Fault   Severity = "fault"  // the command refuses
	Waived  Severity = "waived" // a fault that the operator has overridden
	Warning Severity = "warning"
)

// Finding is something that a check found wrong or could not tell.
type Finding struct {
	Check    string       `json:"check"`
	Severity Severity     `json:"severity"`
	Node     string       `json:"node"`
	Message  outcome.Hint `json:"message"`
	Hint     outcome.Hint `json:"hint"`
	Waivable bool         `json:"waivable"`
}

// The checks' names. Scripts and --waive depend on them.
const (
	Alarm             = "alarm"
	AllMasters        = "all-masters"
	ValidBackup       = "backup"
	Certificates      = "certificates"
	ClusterAPI        = "cluster-api"
	DataDir           = "data-dir"
	DataLogin         = "data-login"
	Diff              = "diff"
	DiskSpace         = "disk-space"
	DuplicateManifest = "duplicate-manifest"
	EncryptionKeys    = "encryption-keys"
	EtcdVersion       = "etcd-version"
	ExcludedStopped   = "excluded-stopped"
	Fenced            = "fenced"
	Journal           = "journal"
	KeptData          = "kept-data"
	Kubelet           = "kubelet"
	KubernetesData    = "kubernetes-data"
	KubernetesVersion = "kubernetes-version"
	Lock              = "lock"
	Login             = "login"
	LostWrites        = "lost-writes"
	Manifests         = "manifests"
	MasterCount       = "master-count"
	Nodes             = "nodes"
	NoChecksum        = "no-checksum"
	OtherEtcd         = "other-etcd"
	Ports             = "ports"
	Quota             = "quota"
	Resources         = "static-pod-resources"
	Rollout           = "rollout"
	Runtime           = "runtime"
	SharedEtcd        = "shared-etcd"
	SameCluster       = "same-cluster"
	Settings          = "settings"
	SharedAddress     = "shared-address"
	Signer            = "signer"
	StoppedPods       = "stopped-pods"
	Strategy          = "strategy"
	Sudo              = "sudo"
	SuspectBackup     = "suspect-backup"
	Topology          = "topology"
	Uncordon          = "uncordon"
	UnfinishedRun     = "unfinished-run"
	Units             = "units"
	VirtualIP         = "virtual-ip"
	Webhooks          = "webhooks"

	FreshHosts     = "fresh-hosts"
	HostFiles      = "host-files"
	Images         = "images"
	KubeletVersion = "kubelet-version"
	Member         = "member"
	Survivor       = "survivor"

	AddressChanged  = "address-changed"
	APIServerEtcd   = "apiserver-etcd"
	ClockSkew       = "clock-skew"
	DNS             = "dns"
	DrainBlocked    = "drain-blocked"
	Endpoint        = "endpoint"
	NotAMember      = "not-a-member"
	Quorum          = "quorum"
	ServiceNetwork  = "service-network"
	SplitBrain      = "split-brain"
	StaleMember     = "stale-member"
	StaticPods      = "static-pods"
	UnstartedMember = "unstarted-member"
)

// waivable lists the faults that an operator may override. A wrong checksum cannot be waived, nor can anything needed
// to prove that the control plane has stopped.
var waivable = map[string]bool{
	Alarm: true, Certificates: true, ClusterAPI: true, DiskSpace: true, EncryptionKeys: true, EtcdVersion: true, Fenced: true, HostFiles: true, Images: true,
	Kubelet: true, KubeletVersion: true, Login: true,
	KubernetesData: true, KubernetesVersion: true, LostWrites: true, MasterCount: true, NoChecksum: true, OtherEtcd: true,
	Quota: true, Rollout: true, SameCluster: true, Settings: true, SharedAddress: true, SharedEtcd: true, Signer: true, StoppedPods: true, UnfinishedRun: true,
}

// Waivable returns the names that --waive accepts.
func Waivable() []string { return slices.Sorted(maps.Keys(waivable)) }

// Findings is a list of findings.
type Findings []Finding

// Fault adds a reason to refuse.
func (f *Findings) Fault(check, node string, hint outcome.Hint, format string, args ...any) {
	*f = append(*f, Finding{Check: check, Severity: Fault, Node: node, Message: outcome.Hintf(format, args...), Hint: hint, Waivable: waivable[check]})
}

// Warn adds something that the operator should know.
func (f *Findings) Warn(check, node, format string, args ...any) {
	f.Advise(check, node, outcome.Hint{}, format, args...)
}

// Advise is Warn with a next step.
func (f *Findings) Advise(check, node string, hint outcome.Hint, format string, args ...any) {
	*f = append(*f, Finding{Check: check, Severity: Warning, Node: node, Message: outcome.Hintf(format, args...), Hint: hint})
}

// WithWaivers applies the waivers and puts the worst findings first.
func (f Findings) WithWaivers(waive []string) Findings {
	settled := append(Findings{}, f...)
	for i, finding := range settled {
		if finding.Waivable && slices.Contains(waive, finding.Check) {
			settled[i].Severity = Waived
		}
	}
	order := []Severity{Fault, Waived, Warning}
	slices.SortStableFunc(settled, func(a, b Finding) int { return slices.Index(order, a.Severity) - slices.Index(order, b.Severity) })
	return settled
}

// Faults returns the names of the checks that refuse, each once.
func (f Findings) Faults() []string {
	var names []string
	for _, finding := range f {
		if finding.Severity == Fault && !slices.Contains(names, finding.Check) {
			names = append(names, finding.Check)
		}
	}
	return names
}
