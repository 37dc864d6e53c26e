// Package kubeadm is the platform of masters that kubeadm made, whose static pods have their settings as flags.
package kubeadm

import (
	"context"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/datadir"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/platform/upstream"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Platform implements platform.Platform.
type Platform struct{}

// Plan implements platform.Platform.
func (Platform) Plan(ctx context.Context, in platform.Input, spec *runs.Spec, findings *checks.Findings) (platform.Extension, error) {
	var err error
	if in.Facts, err = planPutBack(ctx, in, spec, findings); err != nil {
		return nil, err
	}
	return extension{}, upstream.Check(ctx, in, *spec, findings)
}

// Open implements platform.Platform.
func (Platform) Open(*runs.Journal) (platform.Extension, error) { return extension{}, nil }

// Examine implements platform.Platform.
func (Platform) Examine(context.Context, *kube.Client) checks.Judge { return nil }

// extension adds no step to a run. kubeadm has no operator, so a master starts again from its own manifests, unless others are put back.
type extension struct{ platform.NoSteps }

func (extension) Manifest(_ context.Context, dir datadir.Dir, component staticpods.Component) (staticpods.Manifest, error) {
	if text, isPutBack := dir.Host.Spec.Manifests[component]; isPutBack {
		return staticpods.Parse(dir.Host.Pods[component].File, []byte(text))
	}
	return dir.Host.Pods[component], nil
}
