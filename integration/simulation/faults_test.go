package simulation

import (
	"slices"
	"syscall"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// faults is what is still to strike in a run, and what has.
type faults struct {
	faultsLeft int
	struck     []string
	// calmAt is when the last of them is over.
	calmAt time.Time
}

// fault strikes while a session works on a host. p is nil if that work is a request to etcd or to the API.
type fault struct {
	name   string
	strike func(s *session, h *host, p *process)
}

var allFaults []fault

func init() {
	allFaults = []fault{
		{"the command is killed", func(s *session, _ *host, _ *process) { s.kill() }},
		{"Ctrl-C", func(s *session, _ *host, _ *process) { s.interrupt(outcome.ErrInterrupted) }},
		{"a connection is lost", func(s *session, h *host, _ *process) { s.disconnect(h) }},
		{"a connection is lost, and its script goes on much later", func(s *session, h *host, p *process) {
			s.disconnect(h)
			s.stall(p)
		}},
		{"the command is killed, and its script goes on much later", func(s *session, _ *host, p *process) {
			s.kill()
			s.stall(p)
		}},
		{"a script is killed", func(_ *session, _ *host, p *process) {
			if p != nil {
				p.kill()
			}
		}},
		{"a write fails", func(_ *session, _ *host, p *process) {
			if p != nil {
				p.failure = syscall.EIO
			}
		}},
		{"a master loses power", func(s *session, h *host, _ *process) { h.cutPower(s.lasting(30 * time.Second)) }},
		{"any master loses power", func(s *session, _ *host, _ *process) {
			pick(s.random, s.hosts...).cutPower(s.lasting(30 * time.Second))
		}},
		{"everything loses power", func(s *session, _ *host, _ *process) {
			s.kill()
			for _, h := range s.hosts {
				h.cutPower(s.lasting(10 * time.Second))
			}
		}},
		{"a component will not start", func(s *session, h *host, _ *process) {
			h.brokenUntil[pick(s.random, staticpods.Etcd, pick(s.random, s.components()...))] = time.Now().Add(s.lasting(time.Minute))
		}},
		{"a second operator", func(s *session, _ *host, _ *process) { s.startRival(0) }},
		{"the network hangs, and a second operator takes over", func(s *session, _ *host, _ *process) {
			s.hangsUntil = time.Now().Add(8*time.Second + s.lasting(15*time.Second))
			s.startRival(4 * time.Second)
		}},
	}
}

// usualPoints is about how many points a command has that no fault strikes.
func (s *session) usualPoints() int {
	perMaster := map[string]int{kubeadm: 260, kubespray: 270, openShift: 310, allUnits: 190, plainEtcd: 140}[s.platform]
	switch s.plot {
	case replaceMember:
		return 380
	case restoreFresh:
		perMaster *= 2
	case restoreRenew:
		perMaster += 140
	}
	return perMaster * len(s.presentHosts())
}

// armFault makes later faults come sooner, since a resume is shorter than a restore and since faults should overlap.
func (s *session) armFault() {
	span := s.usualPoints()
	if len(s.struck) > 0 {
		span /= pick(s.random, 1, 2, 4, 16)
	}
	s.faultAt = s.points + 1 + s.random.IntN(span)
}

func (s *session) reach(h *host, p *process) {
	if s.hasEnded || s.isKilled {
		return
	}
	if s.points++; s.points != s.faultAt || s.faultsLeft == 0 {
		return
	}
	f := pick(s.random, allFaults...)
	s.faultsLeft, s.struck = s.faultsLeft-1, append(s.struck, f.name)
	if p == nil {
		s.log("FAULT in a request of %s to %s: %s", s.name, h.name, f.name)
	} else {
		s.log("FAULT in %s of %s on %s: %s", p.function, s.name, h.name, f.name)
	}
	f.strike(s, h, p)
	s.armFault()
}

// reachInAllSessions is for a request, which does not say whose it is.
func (h *host) reachInAllSessions() {
	for _, s := range slices.Clone(h.sessions) {
		s.reach(h, nil)
	}
}

// lasting returns how long a fault lasts.
func (w *world) lasting(longest time.Duration) time.Duration {
	duration := time.Second + time.Duration(w.random.Int64N(int64(longest)))
	if end := time.Now().Add(duration); end.After(w.calmAt) {
		w.calmAt = end
	}
	return duration
}

func (s *session) stall(p *process) {
	if p != nil {
		p.delay = s.lasting(25 * time.Second)
	}
}

func (s *session) kill() {
	s.isKilled = true
	s.interrupt(errKilled)
	for _, h := range s.hosts {
		s.disconnect(h)
	}
}

// startRival starts a second operator's command, which may be the first operator's own.
func (s *session) startRival(after time.Duration) {
	command := pick(s.random, resumeRun, rollBack, s.plot)
	s.hadRival = true
	s.rivals.Go(func() {
		time.Sleep(after + tick/3)
		s.newSession(command).run()
	})
}
