package simulation

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/runs"
)

// model is what a client of etcd has been told. It writes whenever there is a leader, during the runs too.
//
// A restore or a recovery starts a new line of history, and a rollback returns to an earlier one. The client marks each
// line with a key, and whichever line the cluster ends on must have every write that was acknowledged on it.
type model struct {
	isClientOn bool
	// acknowledged has each line's keys. line and clusterID are those that the client saw last.
	acknowledged    [][]string
	line            int
	clusterID       uint64
	highestRevision int64
	before          map[string]moment
	// served has every file that etcd has run on.
	served     map[*inode]bool
	violations []string
}

// moment is the model at the start of a run.
type moment struct {
	line, lines  int
	acknowledged []string
}

func newModel() model { return model{before: map[string]moment{}, served: map[*inode]bool{}} }

func (l layout) clientKey(name string) string {
	if l.platform == plainEtcd {
		return "/app/client-" + name
	}
	return l.prefix() + "/configmaps/client/" + name
}

func (w *world) clientWrites(leader *member) {
	if leader.revision < w.highestRevision {
		w.violated("invariant 6: the client saw revision %d, and now sees %d", w.highestRevision, leader.revision)
	}
	if leader.clusterID != w.clusterID {
		w.clusterID = leader.clusterID
		w.findLine(leader)
	}
	name := fmt.Sprint("write-", leader.revision)
	w.clientPuts(leader, name)
	w.acknowledged[w.line], w.highestRevision = append(w.acknowledged[w.line], w.clientKey(name)), leader.revision
}

func (w *world) clientPuts(leader *member, name string) {
	leader.put(w.clientKey(name), object("v1", "ConfigMap", "client", name, ""))
}

// findLine starts a new line if the data is the backup's, or if a recovery has just made it. That one inherits the old line's writes.
func (w *world) findLine(leader *member) {
	var inherited []string
	if marks := leader.between(w.clientKey("line-"), w.clientKey("line.")); len(marks) > 0 {
		w.line = must(strconv.Atoi(strings.TrimPrefix(string(marks[len(marks)-1].Key), w.clientKey("line-"))))
		before := w.before[w.lastOwnRun().ID]
		isRecovered := slices.ContainsFunc(w.journals(), func(run runs.Journal) bool {
			return run.Kind == runs.KindRecover && run.Spec.ClusterID == strconv.FormatUint(leader.clusterID, 16)
		})
		if inherited = slices.Clip(before.acknowledged); !isRecovered || w.line >= before.lines {
			return
		}
	}
	w.line, w.acknowledged = len(w.acknowledged), append(w.acknowledged, inherited)
	w.clientPuts(leader, fmt.Sprintf("line-%03d", w.line))
}

func (w *world) noteRun(id string) {
	if _, isKnown := w.before[id]; !isKnown {
		w.before[id] = moment{w.line, len(w.acknowledged), w.acknowledged[w.line]}
	}
}

// lastOwnRun returns the newest run that an operator began, as against one that turns another back. It is nil if there is none.
func (w *world) lastOwnRun() *runs.Journal {
	for _, run := range slices.Backward(w.journals()) {
		if run.Spec.Source.KeptBy == "" {
			return &run
		}
	}
	return nil
}

// judgeData is for a cluster that has a leader. isForward says whether the last run's work should be in place.
func (w *world) judgeData(isForward bool) {
	leader, run := w.leader(), w.lastOwnRun()
	w.clientWrites(leader)
	switch {
	case run == nil && isForward:
		w.violated("no run is on record")
	case run != nil && run.Kind != runs.KindReplace && isForward:
		if w.line < w.before[run.ID].lines {
			w.violated("the cluster is not on the run's data, but still on line %d", w.line)
		}
		if run.Kind == runs.KindRestore && bytes.Contains(leader.keys[w.workerKey()].GetValue(), []byte("unschedulable")) {
			w.violated("the worker is still cordoned")
		}
	case run != nil && w.line != w.before[run.ID].line, run == nil && w.line != 0:
		w.violated("the cluster is on line %d, and not on the data from before the run", w.line)
	}
	wanted := slices.Concat(w.acknowledged[w.line], slices.Collect(maps.Keys(w.firstObjects())))
	for _, m := range leader.fellows() {
		m.catchUp(leader)
		if lost := slices.DeleteFunc(slices.Clone(wanted), func(key string) bool { return m.keys[key] != nil }); len(lost) > 0 {
			w.violated("%s has lost %d acknowledged writes, such as %s", m.host.name, len(lost), lost[0])
		}
	}
}
