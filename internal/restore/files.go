package restore

import (
	"context"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/setup"
)

// SurveyMasters surveys masters that exist. If a run must first write some of their files, it surveys them again as they
// will be, and returns the part of the spec that says so.
func SurveyMasters(ctx context.Context, j *job.Job, o setup.Options, purpose cluster.Purpose, past cluster.Past) (runs.Spec, error) {
	// A plan that is made again starts from the masters as they are.
	j.Access.Connected = slices.DeleteFunc(j.Access.Connected, func(c cluster.Connected) bool { return c.Planned != nil })
	before := len(j.Findings)
	if err := j.Survey(ctx, purpose, past); err != nil {
		return runs.Spec{}, err
	}
	surveyed := len(j.Findings)
	spec, err := setup.ForMasters(ctx, j, o)
	if err != nil || spec.Setup == nil {
		return spec, err
	}
	j.Findings = slices.Delete(j.Findings, before, surveyed)
	return spec, j.Survey(ctx, purpose, past)
}

// warnOfGaps is for a run that needs none of the backup's files. A backup that has none at all is not expected to rebuild anything.
func warnOfGaps(j *job.Job, b *backup.Backup) {
	if b.Manifest == nil || b.Manifest.Files == nil || b.Manifest.Rebuild == nil {
		return
	}
	for _, gap := range b.Manifest.Rebuild.Gaps {
		j.Findings.Warn(checks.HostFiles, "", "this restore does not need it, but %s, so it cannot rebuild a lost master", gap)
	}
}

// offerRenewal makes the checks' hint for an expired certificate the command that renews it.
func offerRenewal(j *job.Job, o setup.Options) {
	hint := outcome.Hintf("have the run renew them all: %s", outcome.Command("%s --renew-certificates", j.Typed.SameCommand))
	for _, m := range j.Facts.Masters {
		if j.Facts.Advice().CanRebuild && !o.RenewCertificates && !m.IsBlank() {
			m.Advice.Renew, m.Advice.KubeletClient = hint, hint
		}
	}
}

// planAPIMove completes a run's move of the API's address. Data from before an earlier run's move has the old address too, so that move is made again.
func planAPIMove(j *job.Job, data objects.Summary, spec *runs.Spec) {
	if spec.APIMove != nil {
		for _, node := range data.Nodes {
			if !node.Master && !spec.Setup.IsCopy() {
				spec.APIMove.Workers = append(spec.APIMove.Workers, node.Name)
			}
		}
		return
	}
	for _, run := range j.Journals {
		move := run.Spec.APIMove
		if move == nil || !slices.ContainsFunc(j.Facts.Masters, func(m *cluster.Master) bool { return cluster.HostPort(m.APIAddress) == move.To }) {
			continue
		}
		for _, server := range data.Needs.APIAddresses {
			if cluster.HostPort(server) == move.From {
				spec.APIMove = &runs.APIMove{Move: move.Move}
			}
		}
	}
}
