package simulation

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/platform/all"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/rebuild"
	"github.com/etcd-restore/etcd-restore/internal/repair"
	"github.com/etcd-restore/etcd-restore/internal/restore"
	"github.com/etcd-restore/etcd-restore/internal/resume"
	"github.com/etcd-restore/etcd-restore/internal/settle"
)

// The commands that the operators type.
const (
	restoreAll    = "restore"
	restoreSingle = "restore --strategy single"
	restoreRenew  = "restore --renew-certificates"
	restoreFresh  = "restore --fresh-hosts"
	recoverQuorum = "recover-quorum"
	replaceMember = "replace-member"
	resumeRun     = "resume"
	rollBack      = "rollback"
)

// session is one command of one operator. It is that command's dialer and its screen.
type session struct {
	*world
	name, command string
	first         *host
	connections   map[*host]*connection
	interrupt     context.CancelCauseFunc
	isKilled      bool
	hangsUntil    time.Time
	// points counts those at which a fault could have struck. The next one strikes at faultAt.
	points, faultAt int

	isPlanning, hasChanged, hasEnded bool
	// hadRival is true if another command ran at the same time.
	hadRival bool
	code     outcome.Code
}

func (w *world) newSession(command string) *session {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := &session{world: w, name: fmt.Sprintf("%s #%d", command, len(w.sessions)+1), command: command, connections: map[*host]*connection{}, isPlanning: true}
	s.first = pick(w.random, w.presentHosts()...)
	for _, other := range w.sessions {
		if !other.hasEnded && !other.isKilled {
			s.hadRival, other.hadRival = true, true
		}
	}
	w.sessions = append(w.sessions, s)
	s.armFault()
	return s
}

func (w *world) presentHosts() []*host {
	return slices.DeleteFunc(slices.Clone(w.hosts), func(h *host) bool { return slices.Contains(w.gone, h.name) })
}

// access names one master, any of them, and the command must find the others. A repair has no backup that lists them,
// and kubeadm's first master knows of no other once its data is ruined. So that gets them all, as its hint would ask.
func (s *session) access() cluster.Access {
	access := cluster.Access{Dialer: s, Platforms: all.Detectors(""), Addresses: []string{s.first.address}}
	for _, h := range s.presentHosts() {
		if (s.command == recoverQuorum || s.command == replaceMember) && h != s.first {
			access.Addresses = append(access.Addresses, h.address)
		}
	}
	access.Addresses = append(access.Addresses, s.hinted...)
	for _, name := range s.gone {
		access.Without = append(access.Without, s.hostAt(name).memberName())
	}
	return access
}

func (s *session) plan(ctx context.Context) (*job.Job, error) {
	var common job.Options
	s.locked(func() { common.Access = s.access() })
	if len(s.gone) > 0 {
		common.Waive = []string{checks.Fenced}
	}
	steps := restore.RunOptions{Timeout: 40 * time.Second, KubeletTimeout: 20 * time.Second, RolloutTimeout: time.Minute}
	fromBackup := restore.Options{Options: common, RunOptions: steps, Backup: backup.OpenOptions{Location: s.backup}, Cordons: settle.CordonOptions{Uncordon: settle.UncordonAll}}
	earlier := resume.Options{Options: common, FollowOptions: restore.FollowOptions{RunOptions: steps}}
	switch s.command {
	case restoreSingle:
		fromBackup.Strategy = "single"
	case restoreRenew:
		fromBackup.Files.RenewCertificates = true
	case restoreFresh:
		return rebuild.Rebuild(ctx, rebuild.Options{Options: fromBackup}, s)
	case recoverQuorum:
		return repair.RecoverQuorum(ctx, repair.RecoverOptions{Options: common, RunOptions: steps}, s)
	case replaceMember:
		return repair.ReplaceMember(ctx, repair.ReplaceOptions{Options: common, Member: s.target.memberName(), Timeout: steps.Timeout}, s)
	case resumeRun:
		return resume.Resume(ctx, earlier, s)
	case rollBack:
		return resume.Rollback(ctx, earlier, "", s)
	}
	return restore.Restore(ctx, fromBackup, s)
}

// run is the command from start to end, with --yes. A killed one winds down here, and reaches no master.
func (s *session) run() {
	ctx, interrupt := context.WithCancelCause(context.Background())
	defer interrupt(nil)
	s.locked(func() {
		s.interrupt = interrupt
		s.log("%s begins at %s", s.name, s.first.name)
	})
	j, err := s.plan(ctx)
	if err == nil {
		defer j.Close()
		for _, f := range j.Preview.Findings {
			s.Note("%s %s %s: %s -> %s", f.Severity, f.Check, f.Node, f.Message, f.Hint)
			if _, address, isNamed := strings.Cut(f.Hint.Command, "--node "); isNamed && f.Check == checks.UnfinishedRun {
				s.locked(func() { s.hinted = []string{address} })
			}
		}
		s.locked(func() { s.isPlanning = false })
		_, err = j.Run(ctx)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.hasEnded = true; err != nil {
		s.code = outcome.Of(err).Code
	}
	s.log("%s exits %d after %d points: %v", s.name, s.code, s.points, err)
	for _, h := range s.hosts {
		s.disconnect(h)
	}
	s.judgeExit()
}

// Note implements progress.Reporter.
func (s *session) Note(format string, args ...any) {
	s.locked(func() {
		if !s.isKilled {
			s.log("%s: "+format, append([]any{s.name}, args...)...)
		}
	})
}

// Warn implements progress.Reporter.
func (s *session) Warn(format string, args ...any) { s.Note("warning: "+format, args...) }

// Begin implements progress.Reporter.
func (s *session) Begin(title string, _ int64) progress.Task {
	s.Note("%s", title)
	return progress.Silent{}.Begin(title, 0)
}
