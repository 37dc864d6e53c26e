package simulation

import (
	"bytes"
	"math/rand/v2"
	"path"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// choose returns the cluster and the command of a seed.
func choose(seed uint64) (layout, string) {
	random := rand.New(rand.NewPCG(seed, 0))
	l := layout{platform: pick(random, kubeadm, kubeadm, kubeadm, openShift, openShift, kubespray, allUnits, plainEtcd), masters: pick(random, 1, 3, 3, 3, 3, 3, 3, 3, 3, 5)}
	l.hasWALDir = l.platform != openShift && pick(random, true, false, false)
	plots := []string{restoreAll, restoreAll, restoreAll}
	if l.masters > 1 {
		plots = append(plots, recoverQuorum, recoverQuorum, replaceMember, replaceMember)
	}
	if l.platform == kubeadm {
		plots = append(plots, restoreRenew, restoreFresh)
	}
	if l.platform == openShift && l.masters > 1 {
		plots = append(plots, restoreSingle)
	}
	return l, pick(random, plots...)
}

// strikeDisaster gives the command its reason. It spares a member that has every write, unless only a backup is to help.
func (w *world) strikeDisaster() {
	victims, minority := slices.Clone(w.hosts), (w.masters-1)/2
	w.random.Shuffle(len(victims), func(i, j int) { victims[i], victims[j] = victims[j], victims[i] })
	victims[w.masters-1].member.catchUp(w.leader())
	switch w.target = victims[0]; w.plot {
	case replaceMember:
		victims = victims[:pick(w.random, 0, 1)]
	case recoverQuorum:
		victims = victims[:minority+1]
	case restoreFresh:
		for _, h := range victims {
			h.reinstall()
		}
		return
	default:
		victims = victims[:pick(w.random, 0, 0, 0, minority, minority+1, w.masters)]
	}
	areGone := w.plot != replaceMember && len(victims) < w.masters && pick(w.random, true, false, false)
	for _, h := range victims {
		if areGone {
			w.log("%s is gone", h.name)
			w.gone = append(w.gone, h.name)
			h.cutPower(0)
		} else {
			h.ruinData()
		}
	}
	if w.platform == openShift && pick(w.random, true, false) {
		for _, h := range w.hosts {
			h.disk.install(path.Join(revisionDir(staticpods.ControllerManager, 1), signingKeyFile), []byte("a key that the backup lacks"))
		}
	}
}

func (h *host) ruinData() {
	h.log("the data of %s is ruined", h.name)
	h.damaged[h.member.file] = true
	for _, file := range []*inode{h.member.db, h.member.file} {
		file.data = bytes.Repeat([]byte("ruined"), 1000)
		file.syncedData = file.data
	}
	h.end(h.running[staticpods.Etcd])
}

func (h *host) reinstall() {
	h.cutPower(time.Second)
	h.disk = &disk{root: newFolder()}
	h.disk.install("/usr/lib/systemd/system/kubelet.service", []byte("[Service]\nExecStart=/usr/bin/kubelet --kubeconfig=/etc/kubernetes/kubelet.conf --config="+h.kubeletConfig()+"\n"))
}

// play has an operator carry out the plot under faults, going forward or back at random, and then finish in peace.
func (w *world) play() {
	w.locked(func() { w.isClientOn = true })
	time.Sleep(5*time.Second + w.jitter(4*time.Second, "", "disaster"))
	w.locked(w.strikeDisaster)
	time.Sleep(3 * time.Second)
	// Some runs keep their faults for the way back.
	command := w.plot
	if w.plot != replaceMember && w.chance(0.2) {
		if !w.conclude(w.operate(command)) {
			return
		}
		command = rollBack
	}
	w.locked(func() { w.faultsLeft = pick(w.random, 1, 1, 2, 2, 3, 5) })
	last := w.operate(command)
	for turns := 0; turns < 4 && w.hasFaultsLeft() && (last.code != outcome.Done || len(w.struck) == 0 || w.chance(0.3)); turns++ {
		time.Sleep(w.jitter(8*time.Second, "", "the operator"))
		if command = w.nextCommand(last); command == "" {
			break
		}
		last = w.operate(command)
	}
	w.locked(func() { w.faultsLeft = 0 })
	w.finish(last)
}

func (w *world) chance(of float64) (hit bool) {
	w.locked(func() { hit = w.random.Float64() < of })
	return hit
}

func (w *world) hasFaultsLeft() (has bool) {
	w.locked(func() { has = w.faultsLeft > 0 && len(w.violations) == 0 })
	return has
}

// nextCommand is "" if there is nothing more to try.
func (w *world) nextCommand(last *session) (command string) {
	w.locked(func() {
		switch current := w.journals().Current(); {
		case current != nil && current.Open():
			command = pick(w.random, resumeRun, resumeRun, rollBack)
		case last.code == outcome.Done && last.command != rollBack && w.plot != replaceMember:
			command = rollBack
		case w.plot != recoverQuorum || w.leader() == nil:
			command = w.plot
		}
	})
	return command
}

// operate runs a command, and waits for any second operator too.
func (w *world) operate(command string) *session {
	s := w.newSession(command)
	s.run()
	w.rivals.Wait()
	if s.isKilled {
		s.code = outcome.PartWay
	}
	return s
}

// awaitCalm waits until no fault is in effect, and whatever can start by itself has.
func (w *world) awaitCalm() {
	time.Sleep(max(time.Until(w.calmAt), 0) + gracePeriod + restartDelay)
}

// finish requires that resume or rollback, whichever the operator tries first, either works or refuses and leaves it to the other.
func (w *world) finish(last *session) {
	if last.code == outcome.Done && !last.hadRival || len(w.violations) > 0 {
		w.conclude(last)
		return
	}
	w.awaitCalm()
	// A blank host may know nothing of the run. resume then says to run the restore again, which must say where the run is.
	if w.plot == restoreFresh && w.isOnlyOnSomeHosts() {
		w.operate(w.plot)
	}
	commands := []string{resumeRun, rollBack}
	if w.chance(0.4) {
		slices.Reverse(commands)
	}
	for _, command := range commands {
		if s := w.operate(command); s.code != outcome.Refused {
			w.conclude(s)
			return
		}
	}
	w.locked(func() {
		if open := w.journals().Open(); open != nil {
			w.violated("run %s can be neither resumed nor rolled back", open.ID)
		}
	})
	w.judgeOutcome(false)
}

func (w *world) isOnlyOnSomeHosts() (is bool) {
	w.locked(func() {
		open := w.journals().Open()
		is = open != nil && slices.ContainsFunc(w.hosts, func(h *host) bool { return h.disk.find(path.Join(journalDir, open.ID+".json")) == nil })
	})
	return is
}

// conclude judges the cluster after a command that had to succeed. It reports whether all is well.
func (w *world) conclude(s *session) bool {
	if s.code != outcome.Done && len(w.violations) == 0 {
		w.locked(func() { w.violated("%s has failed with no fault in its way", s.name) })
	}
	if len(w.violations) == 0 {
		w.judgeOutcome(s.command != rollBack)
	}
	return len(w.violations) == 0
}

// judgeOutcome also requires that a disaster which is back after a rollback can be repaired by the same command again.
func (w *world) judgeOutcome(isForward bool) {
	w.awaitCalm()
	var ailing []*host
	w.locked(func() {
		ailing = slices.DeleteFunc(w.presentHosts(), func(h *host) bool { return h.ailment() == "" })
		if hadDisaster := len(w.damaged)+len(w.gone) > 0 || w.plot == restoreFresh; len(ailing) > 0 && (isForward || !hadDisaster) {
			w.violated("on %s, %s", ailing[0].name, ailing[0].ailment())
		} else if w.leader() != nil {
			w.judgeData(isForward)
		} else if 2*(len(w.damaged)+len(w.gone)) < w.masters && w.plot != restoreFresh {
			w.violated("the cluster had a quorum before the run, and has none after its rollback")
		}
	})
	if len(ailing) > 0 && len(w.violations) == 0 {
		w.conclude(w.operate(w.plot))
	}
}
