// Package platform is what the rest of the program knows of kubeadm, OpenShift and their like: the interfaces, and nothing else.
// What differs only in a value is among a master's cluster.Conventions instead.
package platform

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/datadir"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/settle"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Platform is one way of installing a control plane.
type Platform interface {
	cluster.Detector
	// Plan checks a new run that replaces the data, and fills in the platform's part of its spec.
	Plan(context.Context, Input, *runs.Spec, *checks.Findings) (Extension, error)
	// Open returns the extension of a run that is on record.
	Open(*runs.Journal) (Extension, error)
	// Examine reads from the API what doctor's checks of this platform need, and returns those checks, or nil.
	Examine(context.Context, *kube.Client) checks.Judge
	// HostMaker returns cluster.ErrNotMine for another platform's blueprint, and a cluster.UnsupportedError if it cannot make masters.
	HostMaker(backup.Blueprint) (HostMaker, error)
}

// Of returns the masters' platform. At least one master must have been reached.
func Of(facts *cluster.Facts) Platform {
	platform, _ := facts.Platform().(Platform)
	return platform
}

// The values of Input.Strategy.
const (
	StrategyAll    = "all"
	StrategySingle = "single"
)

// Input is what a new run is made from.
type Input struct {
	Facts    *cluster.Facts
	Strategy string
	Waive    []string
	Summary  objects.Summary
	// LiveNodes is nil if the live cluster's Nodes are not known.
	LiveNodes []objects.Node
	// Check is the data that the masters must be able to run on. It is nil if nothing can have changed since they last ran on it.
	Check *checks.Backup
	// Backup is set if the data comes from a backup, and Keeper if it comes from what that run kept.
	Backup *backup.Backup
	Keeper *runs.Journal
	// Keepers are the runs whose folders may hold the kept data, earliest first.
	Keepers []string
	// Resumed is the unfinished run whose data the new one returns to, or nil.
	Resumed *runs.Journal
}

// Extension is what a platform adds to one run. Each step's method can be repeated, also after it was cut off half-way.
type Extension interface {
	// Reload gathers again what Stage sends, for a run whose staging did not finish.
	Reload(context.Context, Input, runs.Spec, *checks.Findings) error
	// Edits returns what must change in the data before it is built. It gives the same result every time.
	Edits(context.Context, Input, runs.Spec, *snapshot.File, *checks.Findings) ([]snapshot.Edit, error)
	// Stage runs before a master's data is staged, Swap after it is swapped, and Unswap before that is undone.
	Stage(context.Context, datadir.Dir) error
	Swap(context.Context, datadir.Dir) error
	Unswap(context.Context, datadir.Dir) error
	// Manifest returns what a component is to start from.
	Manifest(context.Context, datadir.Dir, staticpods.Component) (staticpods.Manifest, error)
	// Tidy runs on a master once its etcd serves. It returns anything that the operator should be told.
	Tidy(context.Context, datadir.Dir) (note string, err error)
	// BeforeControllers runs with the API up, and the controllers down.
	BeforeControllers(context.Context, *kube.Client, runs.Spec) error
	// KeepsCordon returns a reason to leave a node cordoned, or "".
	KeepsCordon(context.Context, *kube.Client, corev1.Node) string
	// Phases come after the nodes are uncordoned, and Report at the very end. A report never fails the run.
	Phases(Run) []engine.Phase
	Report(context.Context, Run)
	// Explain is for people: why the masters' own files are replaced, and what is left to do. started is false for a plan.
	Explain(run *runs.Journal, started bool) (changes []string, advice []outcome.Hint)
}

// Run is what an extension's phases may use.
type Run struct {
	Journal *runs.Journal
	// Hosts are the run's masters. Any change to them goes through Lock.
	Hosts []runs.Host
	Lock  *engine.Lock
	API   *settle.API
	Nodes *settle.Nodes
	// Timeout is how long a pod has to start, KubeletTimeout how long a kubelet has to report, and RolloutTimeout how long a rollout may stand still.
	Timeout, KubeletTimeout, RolloutTimeout time.Duration
	// Report shows progress. A message to Warn is also repeated in the result.
	Report progress.Reporter
	Warn   func(format string, args ...any)
}
