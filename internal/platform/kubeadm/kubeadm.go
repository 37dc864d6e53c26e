// Package kubeadm is the platform of masters that kubeadm made, whose static pods have their settings as flags.
package kubeadm

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/datadir"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Platform implements platform.Platform.
type Platform struct{}

// Plan implements platform.Platform.
func (Platform) Plan(ctx context.Context, in platform.Input, _ *runs.Spec, findings *checks.Findings) (platform.Extension, error) {
	if in.Strategy == platform.StrategySingle {
		findings.Fault(checks.Strategy, "", outcome.Hintf("leave the lost masters out with --without"), "--strategy single needs OpenShift's operators to add the other members, and this is not OpenShift")
	}
	if in.Check == nil {
		return extension{}, nil
	}
	for _, m := range in.Facts.Existing().Masters {
		if m.LayoutErr == nil {
			checkRunnable(m, *in.Check, findings)
		}
	}
	return extension{}, checkSettings(ctx, in, findings)
}

// checkRunnable checks that a master's etcd and API server can run on the data.
func checkRunnable(m *cluster.Master, data checks.Backup, findings *checks.Findings) {
	if m.Role != cluster.APIOnly {
		findings.EtcdVersion(m, data)
	}
	if m.Role != cluster.EtcdOnly && data.HasKubernetes {
		findings.KubernetesVersion(m, data)
	}
	if m.Role != cluster.EtcdOnly {
		findings.Keys(m.Name, m.Keyring, m.KeyringErr, data.Samples, encryptionFix(m))
		findings.EtcdUser(m, data)
	}
}

// Open implements platform.Platform.
func (Platform) Open(*runs.Journal) (platform.Extension, error) { return extension{}, nil }

// Examine implements platform.Platform.
func (Platform) Examine(context.Context, *kube.Client) checks.Judge { return nil }

// extension adds nothing to a run. kubeadm has no operator, so a master starts again from its own manifests.
type extension struct{}

func (extension) Manifest(_ context.Context, dir datadir.Dir, component staticpods.Component) (staticpods.Manifest, error) {
	return dir.Host.Pods[component], nil
}

func (extension) Reload(context.Context, platform.Input, runs.Spec, *checks.Findings) error {
	return nil
}
func (extension) Stage(context.Context, datadir.Dir) error                         { return nil }
func (extension) Swap(context.Context, datadir.Dir) error                          { return nil }
func (extension) Unswap(context.Context, datadir.Dir) error                        { return nil }
func (extension) Tidy(context.Context, datadir.Dir) (string, error)                { return "", nil }
func (extension) BeforeControllers(context.Context, *kube.Client, runs.Spec) error { return nil }
func (extension) KeepsCordon(context.Context, *kube.Client, corev1.Node) string    { return "" }
func (extension) Phases(platform.Run) []engine.Phase                               { return nil }
func (extension) Report(context.Context, platform.Run)                             {}

// Explain tells of old data that is kept inside the data directory. kubeadm upgrades no external etcd.
func (extension) Explain(run *runs.Journal, started bool) (changes []string, advice []outcome.Hint) {
	isExternal := slices.ContainsFunc(run.Spec.Masters, func(m runs.Master) bool { return !m.HasEtcd() })
	inside := slices.IndexFunc(run.Spec.Masters, func(m runs.Master) bool { return m.HadData && m.WorkDir == "" })
	if !started || run.Cleaned || isExternal || inside < 0 {
		return nil, nil
	}
	const text = "Run cleanup before kubeadm upgrade. That copies all of %s to /etc/kubernetes/tmp, with the old data that is kept in it."
	return nil, []outcome.Hint{outcome.Hintf(text, run.Spec.Masters[inside].DataDir)}
}
