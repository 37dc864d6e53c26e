// Package kubeadm is the platform of masters that kubeadm made, whose static pods have their settings as flags.
package kubeadm

import (
	"context"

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
func (Platform) Plan(ctx context.Context, in platform.Input, spec *runs.Spec, findings *checks.Findings) (platform.Extension, error) {
	if in.Strategy == platform.StrategySingle {
		findings.Fault(checks.Strategy, "", outcome.Hintf("leave the lost masters out with --without"), "--strategy single needs OpenShift's operators to add the other members, and this is not OpenShift")
	}
	var err error
	if in.Facts, err = planPutBack(ctx, in, spec, findings); err != nil || in.Check == nil {
		return extension{}, err
	}
	for _, m := range in.Facts.Masters {
		if m.LayoutErr == nil {
			checkRunnable(m, *in.Check, findings)
		}
	}
	return extension{}, checkSettings(ctx, in, *spec, findings)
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

// extension adds no step to a run. kubeadm has no operator, so a master starts again from its own manifests, unless others are put back.
type extension struct{}

func (extension) Manifest(_ context.Context, dir datadir.Dir, component staticpods.Component) (staticpods.Manifest, error) {
	if text, isPutBack := dir.Host.Spec.Manifests[component]; isPutBack {
		return staticpods.Parse(dir.Host.Pods[component].File, []byte(text))
	}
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
