package simulation

import (
	"bytes"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/runs"
)

// These check the invariants of docs/design.md as things happen. model_test.go judges the outcome.

const lockDir, journalDir = engine.StateDir + "/lock", engine.StateDir + "/runs"

func (w *world) violated(format string, values ...any) {
	w.log("VIOLATION: "+format, values...)
	w.violations = append(w.violations, fmt.Sprintf(format, values...))
}

func (p *process) judgeChange(what, name string) {
	if p.session.isPlanning {
		p.violated("invariant 8: %s would %s %s on %s while it plans", p.session.name, what, name, p.name)
	}
	if !strings.HasPrefix(name, lockDir) {
		p.session.hasChanged = true
	}
	if p.function == "write_journal" {
		p.noteRun(p.args[1])
	}
}

func (s *session) judgeExit() {
	if s.code == outcome.Refused && s.hasChanged && !s.isKilled {
		s.violated("%s says that it has changed nothing, and it has", s.name)
	}
}

// judgeLock requires that a command which moves, deletes or stops something still has the lock.
func (p *process) judgeLock(name string) {
	if strings.HasPrefix(name, lockDir) {
		return
	}
	_, ours, _ := strings.Cut(p.text, "lock_ours='")
	epoch, _, _ := strings.Cut(ours, " ")
	if file := p.disk.find(path.Join(lockDir, epoch)); epoch == "" || file == nil {
		p.violated("%s of %s has changed %s on %s without the lock", p.function, p.session.name, name, p.name)
	}
}

// judgeRemoval lets a command that has lost the lock delete its own draft.
func (p *process) judgeRemoval(name string) {
	if !strings.HasSuffix(name, ".draft-"+strconv.Itoa(p.id)) {
		p.judgeLock(name)
	}
	if path.Dir(name) == manifestDir && !strings.HasPrefix(path.Base(name), ".") {
		p.judgeParking()
	}
	if name == manifestDir+"/keepalived.yaml" && p.plot != restoreFresh {
		p.violated("invariant 1: %s has taken keepalived's manifest from %s", p.function, p.name)
	}
	p.disk.walk(name, func(name string, n *inode) {
		if p.served[n] {
			p.violated("invariant 3: %s has deleted %s on %s, which etcd has run on", p.function, name, p.name)
		}
	})
}

func (p *process) judgeRename(from, to string) {
	p.judgeLock(from)
	if strings.HasSuffix(to, "-parked.conf") {
		p.judgeParking()
	}
	p.disk.walk(from, func(name string, n *inode) {
		if p.member != nil && (n == p.member.db || n == p.member.file) {
			p.violated("invariant 4: %s has moved %s on %s from under a running etcd", p.function, name, p.name)
		}
	})
}

// judgeParking requires that a power cut could take neither the run's record nor its data from any master.
func (p *process) judgeParking() {
	if p.hasParked {
		return
	}
	p.hasParked = true
	run := p.journals().Current()
	if run == nil {
		p.violated("invariant 7: %s is being stopped with no journal", p.name)
		return
	}
	if run.State != engine.Unfinished || run.Began(runs.Swap) || run.Began(runs.PrepareHosts) && !run.Done(runs.Stage+"/"+p.memberName()) {
		return
	}
	for _, h := range p.presentHosts() {
		m := run.Spec.Master(h.memberName())
		if stored, err := engine.ParseRun(syncedContent(h.disk.findSynced(path.Join(journalDir, run.ID+".json")))); m.Name != "" && (err != nil || !stored.Began(runs.Stop)) {
			p.violated("invariant 7: %s is being stopped, and the disk of %s has no record of that", p.name, h.name)
		}
		if run.Kind != runs.KindReplace && !m.Joins && len(syncedContent(h.disk.findSynced(m.WorkIn(run.ID)+"/new/member/snap/db"))) == 0 {
			p.violated("invariant 2: %s is being stopped, and the disk of %s has no staged data", p.name, h.name)
		}
	}
}

func syncedContent(n *inode) []byte {
	if n == nil {
		return nil
	}
	return n.syncedData
}

// journals returns those on all masters together.
func (w *world) journals() runs.Journals {
	var copies []engine.Run
	for _, h := range w.presentHosts() {
		folder := h.disk.find(journalDir)
		for _, name := range folder.names() {
			if run, err := engine.ParseRun(folder.entries[name].data); err == nil && !strings.HasPrefix(name, ".") {
				copies = append(copies, run)
			}
		}
	}
	return must(runs.Read(engine.Merge(copies)))
}

func (p *process) judgeStop(t *task) {
	p.judgeLock("what runs")
	if t != nil && t.component == "" && p.plot != restoreFresh {
		p.violated("invariant 1: %s has stopped a pod on %s that is not of the control plane", p.function, p.name)
	}
}

func (h *host) judgeStart(m *member) {
	h.served[m.db], h.served[m.file] = true, true
	for _, other := range h.hosts {
		if other.member != nil && other.member.clusterID != m.clusterID {
			h.violated("invariant 4: %s starts in cluster %x while %s runs in cluster %x", h.name, m.clusterID, other.name, other.member.clusterID)
		}
	}
}

// ailment says what is wrong with a master that should be at work, or is "".
func (h *host) ailment() string {
	for _, component := range h.components() {
		if h.running[component] == nil {
			return string(component) + " does not run"
		}
	}
	parked := slices.DeleteFunc(h.disk.find(cluster.ParkingDir).names(), func(name string) bool { return strings.HasPrefix(name, ".") })
	switch keepalived := h.newestContainer("keepalived.yaml"); {
	case h.member == nil || h.member.ownLeader() == nil || h.member.isLearner():
		return "etcd does not vote in a cluster with a leader"
	case len(parked) > 0:
		return strings.Join(parked, ", ") + " is still parked"
	case slices.ContainsFunc(h.units, func(u *unit) bool { return bytes.Contains(u.text, []byte("etcd-restore")) }):
		return "a unit still has a run's drop-in"
	case h.platform != plainEtcd && (keepalived == nil || keepalived.hasEnded):
		return "keepalived does not run"
	}
	return ""
}
