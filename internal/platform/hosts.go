package platform

import (
	"context"
	"errors"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/hostfiles"
	"github.com/etcd-restore/etcd-restore/internal/readdress"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

// HostMaker makes masters' files from one blueprint.
type HostMaker interface {
	// Machines lists the masters that the blueprint's cluster had.
	Machines() []runs.Machine
	// Gaps says what keeps the blueprint from rebuilding each of them.
	Gaps() []string
	// PlanAddress returns the API's shared address before and after, and notes in the setup what follows from it.
	// wanted is the operator's HOST:PORT, or "".
	PlanAddress(ctx context.Context, setup *runs.Setup, wanted string, hosts []*Host, findings *checks.Findings) readdress.Move
	// Plan gives each host that is not finished its Change, or else a finding. It only reads the hosts.
	Plan(context.Context, Setting, []*Host, *checks.Findings) error
}

// Setting is what all hosts of one run have in common.
type Setting struct {
	runs.Setup
	// API may be zero if the address stays.
	API readdress.Move
	// Joins is true if the cluster keeps serving. A blank host's other static pods are then parked too, since one could take the API's address.
	Joins bool
}

// Host is a machine whose files a run writes.
type Host struct {
	Place   runs.Place
	Node    *nodes.Node
	Machine cluster.Machine
	// Progress is what an earlier attempt of the same run has done there.
	Progress hostfiles.Progress
	Change   *hostfiles.Change
}

// HostMakerFor asks each platform in turn.
func HostMakerFor(detectors []cluster.Detector, blueprint backup.Blueprint) (HostMaker, error) {
	for _, detector := range detectors {
		if p, ok := detector.(Platform); ok {
			if maker, err := p.HostMaker(blueprint); !errors.Is(err, cluster.ErrNotMine) {
				return maker, err
			}
		}
	}
	return nil, cluster.ErrNotMine
}
