package platform

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/datadir"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// NoSteps is the Extension of a platform that adds nothing to a run. A master starts again from its own manifests and units.
type NoSteps struct{}

// Reload implements Extension.
func (NoSteps) Reload(context.Context, Input, runs.Spec, *checks.Findings) error { return nil }

// Edits implements Extension.
func (NoSteps) Edits(context.Context, Input, runs.Spec, *snapshot.File, *checks.Findings) ([]snapshot.Edit, error) {
	return nil, nil
}

// Stage implements Extension.
func (NoSteps) Stage(context.Context, datadir.Dir) error { return nil }

// Swap implements Extension.
func (NoSteps) Swap(context.Context, datadir.Dir) error { return nil }

// Unswap implements Extension.
func (NoSteps) Unswap(context.Context, datadir.Dir) error { return nil }

// Manifest implements Extension.
func (NoSteps) Manifest(_ context.Context, dir datadir.Dir, component staticpods.Component) (staticpods.Manifest, error) {
	return dir.Host.Pods[component], nil
}

// Tidy implements Extension.
func (NoSteps) Tidy(context.Context, datadir.Dir) (string, error) { return "", nil }

// BeforeControllers implements Extension.
func (NoSteps) BeforeControllers(context.Context, *kube.Client, runs.Spec) error { return nil }

// KeepsCordon implements Extension.
func (NoSteps) KeepsCordon(context.Context, *kube.Client, corev1.Node) string { return "" }

// Phases implements Extension.
func (NoSteps) Phases(Run) []engine.Phase { return nil }

// Report implements Extension.
func (NoSteps) Report(context.Context, Run) {}

// Explain implements Extension.
func (NoSteps) Explain(*runs.Journal, bool) ([]string, []outcome.Hint) { return nil, nil }
