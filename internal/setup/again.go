package setup

import (
	"context"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/hostfiles"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

// Source returns what blank hosts are made from, or nil with a finding.
type Source func(context.Context) (*backup.Blueprint, error)

// Again makes the files that a run has not finished writing, and surveys the masters as they will be.
// The survey before it has only served to find the journal.
func Again(ctx context.Context, j *job.Job, run *runs.Journal, source Source) error {
	j.Findings = nil
	hosts := Find(ctx, j, slices.DeleteFunc(slices.Clone(run.Spec.Setup.Places), func(p runs.Place) bool {
		return p.New.IsZero() || run.Spec.Master(p.New.Name).Name == ""
	}))
	err := wait.All(hosts, func(_ int, h *platform.Host) (err error) {
		h.Progress, err = hostfiles.Record{Node: h.Node, Folder: runs.SetupFolder(run.ID)}.Progress(ctx)
		return err
	})
	if err != nil || j.Refused() {
		return err
	}
	blueprint := &backup.Blueprint{}
	if slices.ContainsFunc(hosts, func(h *platform.Host) bool { return h.Place.Blank && !h.Progress.Finished }) {
		if blueprint, err = source(ctx); err != nil || j.Refused() {
			return err
		}
	}
	maker, err := makerFor(ctx, j, *blueprint, hosts)
	if maker == nil {
		return err
	}
	setting := platform.Setting{Setup: *run.Spec.Setup, Joins: run.Kind == runs.KindReplace}
	if move := run.Spec.APIMove; move != nil {
		setting.API = move.Move
	}
	if err := makeFiles(ctx, j, maker, setting, hosts); err != nil || !IsComplete(hosts) {
		return err
	}
	return j.SurveyRun(ctx)
}

// UndoAlone plans the undoing of a run that has nothing left but its files. It needs no machine to be a master.
func UndoAlone(ctx context.Context, j *job.Job, stored *runs.Journal, extension platform.Extension) error {
	j.Findings = nil
	j.Access.Connected = nil
	for _, h := range Find(ctx, j, stored.Spec.Setup.Written()) {
		planned := &hostfiles.Change{Tree: hostfiles.NewTree(nil, hostfiles.Layout{})}
		j.Access.Connected = append(j.Access.Connected, cluster.Connected{Node: h.Node, Planned: planned, Name: h.Place.New.Name})
	}
	if j.Refused() {
		return nil
	}
	if err := j.SurveyRun(ctx); err != nil {
		return err
	}
	j.CheckWithout(stored)
	run := stored.Copy()
	j.Undo(job.Execution{Journal: run, Plan: Phases(j, run, 0), Platform: extension})
	return nil
}
