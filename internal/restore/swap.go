package restore

import (
	"context"
	"errors"
	"fmt"

	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

// Every move names the folder to move into, so a repeated one fails rather than nests. A member/ that
// is in the way was made by an etcd that someone started in mid-swap; it is kept like any other.
//
// A log's own directory may be a mount point, so its files move one by one. While the file "cleared"
// exists the files there are the new ones, and otherwise the old.
//
// OpenShift's revision.json has the cluster ID of the data beside it, and its start-up trusts that file first.
const moves = `
move() { mv "$1" "$2/"; }
clear_the_way() { if [ -e "$data/member" ]; then mkdir "$work/stray-$$"; move "$data/member" "$work/stray-$$"; fi; }
move_if_there() { [ ! -e "$1" ] || move "$1" "$2"; }
set_aside() {
  if [ -e "$data/member" ] && [ ! -e "$work/old/member" ]; then move "$data/member" "$work/old"; sync "$work/old"; fi
  clear_the_way
  if [ -e "$work/old/revision.json" ]; then rm -f "$data/revision.json"; else move_if_there "$data/revision.json" "$work/old"; fi
  move_if_there "$data/revision.json.tmp" "$work/old"
}
move_log() {
  for file in "$1"/*.wal "$1"/*.tmp "$1"/*.broken; do [ ! -e "$file" ] || move "$file" "$2"; done
  sync "$1" "$2"
}
`

const swapScript = moves + `
[ -d "$work/new" ] || fail "the staged data is gone from $work"
if [ -n "$wal" ]; then
  if [ ! -e "$walwork/cleared" ]; then
    move_log "$wal" "$walwork/old"
    held; : >"$walwork/cleared"; sync "$walwork"
  fi
  move_log "$walwork/new" "$wal"
fi
if [ -d "$work/new/member" ]; then
  set_aside
  move "$work/new/member" "$data"
fi
sync "$data" "$work/new" "$work/old"`

// emptyScript is the swap of a master that the operators will add. Its pod waits for that only if it has no data.
const emptyScript = moves + `
[ -d "$work/pods" ] || fail "the run's folder $work is gone"
set_aside
[ ! -d "$data" ] || sync "$data" "$work/old"`

const unswapScript = moves + `
if [ -d "$work/new" ] && [ ! -e "$work/new/member" ]; then
  move_if_there "$data/revision.json" "$work/new"
  move "$data/member" "$work/new"; sync "$work/new"
fi
if [ -n "$wal" ] && [ -d "$walwork/old" ]; then
  if [ -e "$walwork/cleared" ]; then
    move_log "$wal" "$walwork/new"
    rm "$walwork/cleared"; sync "$walwork"
  fi
  move_log "$walwork/old" "$wal"
fi
move_if_there "$work/old/revision.json.tmp" "$data"
move_if_there "$work/old/revision.json" "$data"
if [ -e "$work/old/member" ]; then clear_the_way; move "$work/old/member" "$data"; sync "$work/old"; fi
sync "$data"`

// swap proves the stop again, since a reboot, a restarted kubelet or a person may have come between.
func (r *run) swap(ctx context.Context, m master) error {
	if err := r.proveStopped(ctx, m); err != nil || !m.spec.hasEtcd() {
		return err
	}
	script := swapScript
	if m.spec.Joins {
		script = emptyScript
	}
	if _, err := r.onData(ctx, m, script); err != nil {
		return err
	}
	return r.onPutBack(ctx, m, placeScript)
}

func (r *run) unswap(ctx context.Context, m master) error {
	// With nothing to move there is no need to stop what an earlier undo has started.
	if state, err := r.dataState(ctx, m); err != nil || !state.moved {
		return err
	}
	if err := r.halt(ctx, m); err != nil {
		return err
	}
	if err := r.onPutBack(ctx, m, unplaceScript); err != nil {
		return err
	}
	_, err := r.onData(ctx, m, unswapScript)
	return err
}

// dataState is where a master's data stands in a run.
type dataState struct {
	staged   bool // the new data is whole, in place or not
	moved    bool // the swap has begun
	swapped  bool // the new data is in place
	complete bool // whatever is in place has both a database and a log
	kept     bool // old/ holds the data from before
}

const stateTests = `
any() { [ -e "$1" ]; }
swapped() { [ -d "$work/new" ] && [ ! -e "$work/new/member" ]; }
moved() { swapped || any "$work/old"/* || { [ -n "$wal" ] && { [ -e "$walwork/cleared" ] || any "$walwork/old"/*; }; }; }
complete_member() { [ -s "$data/member/snap/db" ] && any "${wal:-$data/member/wal}"/*.wal; }
`

const stateScript = stateTests + `
is() { if "$@"; then printf 'true '; else printf 'false '; fi; }
is [ -d "$work/$1" ]; is moved; is swapped; is complete_member; is [ -d "$work/old/member" ]`

func (r *run) dataState(ctx context.Context, m master) (dataState, error) {
	var s dataState
	if !m.spec.hasEtcd() {
		return dataState{staged: true, complete: true}, nil
	}
	node, lastStaged := m.Kubelet.Node, "new"
	if m.spec.Joins {
		lastStaged = "pods"
	}
	out, err := node.Run(ctx, nodes.Command{Script: folders + stateScript, Args: folderArgs(node, m.spec, r.ID, lastStaged), ReadOnly: true})
	if err != nil {
		return s, fmt.Errorf("look at %s: %w", m.spec.DataDir, err)
	}
	if _, err := fmt.Sscan(string(out), &s.staged, &s.moved, &s.swapped, &s.complete, &s.kept); err != nil {
		return s, errors.New("the node's answer about its data is malformed")
	}
	return s, nil
}
