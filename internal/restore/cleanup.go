package restore

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

// Cleanup plans the deletion of the data that runs have kept. The journals stay: they record the highest revision.
func Cleanup(ctx context.Context, o Options, report progress.Reporter) (*Job, error) {
	j := newJob("cleanup", o, report)
	return j.ready(j.planCleanup(ctx))
}

func (j *Job) planCleanup(ctx context.Context) error {
	if err := j.surveyRun(ctx); err != nil {
		return err
	}
	j.findings.Idle(j.facts)
	if current := standing(j.journals); current != nil && current.Open() {
		j.findings.Fault(checks.Journal, "", strings.Join(j.nextSteps(current, j.unusableMasters()), "\n"), "the %s %s is unfinished, and needs its data", noun(current.Kind), current.ID)
	}
	kept, err := j.listKept(ctx)
	if j.Preview.Deletes = kept; err != nil || len(kept) == 0 {
		return err
	}
	j.checkKeptDataIsSpare()
	j.Preview.Steps = []Step{{Name: "delete", Title: "Deleting the kept data", Nodes: []string{}, Irreversible: "no run so far can be rolled back afterwards"}}
	j.work = append(j.work, j.recheckMembers, j.deleteKept)
	return nil
}

// checkKeptDataIsSpare wants positive evidence that the cluster's own data is alive. A quorum is none: a master that has
// lost its data founds an empty cluster, and that is healthy.
func (j *Job) checkKeptDataIsSpare() {
	const risk = "so the kept data may be the last good copy"
	started := lastStartedRevision(j.facts, j.journals)
	groups := cluster.Groups(j.facts.EtcdHosts())
	doctor := "see what is wrong: " + j.options.command("doctor")
	if len(j.facts.EtcdHosts()) == 0 {
		j.findings.Fault(checks.KeptData, "", doctor, "no etcd member was found, %s", risk)
	}
	for _, m := range j.facts.EtcdHosts() {
		switch {
		case !m.HasQuorum():
			j.findings.Fault(checks.KeptData, m.Name, doctor, "etcd is not healthy there, %s", risk)
		case m.Status.Corrupt:
			j.findings.Fault(checks.KeptData, m.Name, doctor, "etcd has a CORRUPT alarm, %s", risk)
		case !slices.Contains(groups[0], m):
			j.findings.Fault(checks.KeptData, m.Name, doctor, "etcd serves other data there than on %s, %s", groups[0][0].Name, risk)
		case m.Emptied || m.Unconfigured || m.Revision() < started:
			hints := []string{"restore a backup: " + j.options.command("restore BACKUP")}
			hints = append(hints, "or see which runs have kept data to go back to: "+j.options.command("status"))
			j.findings.Fault(checks.KeptData, m.Name, strings.Join(hints, "\n"),
				"etcd has been emptied or set back there since the last run, and is at revision %d, %s", m.Revision(), risk)
		}
	}
}

// recheckMembers is the last look before the deletion, since the plan may have waited long for an answer.
func (j *Job) recheckMembers(ctx context.Context) error {
	err := wait.All(j.facts.EtcdHosts(), func(_ int, m *cluster.Master) error {
		now, err := m.Etcd.Status(ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", m.Name, err)
		}
		if !now.Quorum || now.Corrupt || now.DataID() != m.Status.DataID() || now.Revision < m.Status.Revision {
			return fmt.Errorf("etcd on %s is no longer as it was when the plan was made", m.Name)
		}
		return nil
	})
	if err == nil {
		return nil
	}
	failure := &outcome.Error{Code: outcome.Refused, Err: err, State: []string{"nothing was deleted"}}
	return failure.Hint("see what is wrong: %s", j.options.command("doctor"))
}

const listKeptScript = `
for dir in "$1"/*; do
  if [ -d "$dir" ] && [ ! -L "$dir" ]; then size=$(du -sk "$dir"); printf '%s %s\n' "${size%%[!0-9]*}" "${dir##*/}"; fi
done`

// listKept finds the runs' folders on the masters themselves, so that those whose journal is lost count too.
func (j *Job) listKept(ctx context.Context) ([]Kept, error) {
	found := make([][]Kept, len(j.facts.Masters))
	err := wait.All(j.facts.Masters, func(i int, m *cluster.Master) error {
		dirs := []string{m.DataDir, m.WALDir}
		for _, run := range j.journals {
			dirs = append(dirs, run.spec.master(m.Name).DataDir, run.spec.master(m.Name).WALDir)
		}
		var parents []string
		for _, dir := range dirs {
			if dir != "" {
				parents = append(parents, path.Join(dir, workFolder))
			}
		}
		if m.OpenShift != nil {
			parents = append(parents, workBeside)
		}
		slices.Sort(parents)
		for _, parent := range slices.Compact(parents) {
			node := m.Kubelet.Node
			out, err := node.Run(ctx, nodes.Command{Script: listKeptScript, Args: []string{node.Path(parent)}, ReadOnly: true})
			if err != nil {
				return fmt.Errorf("list %s on %s: %w", parent, m.Name, err)
			}
			for line := range strings.Lines(string(out)) {
				kept := Kept{Node: m.Name}
				if _, err := fmt.Sscanf(line, "%d %s\n", &kept.Size, &kept.Run); err == nil && engine.IsRunID(kept.Run) {
					kept.Path, kept.Size = path.Join(parent, kept.Run), kept.Size<<10
					found[i] = append(found[i], kept)
				}
			}
		}
		return nil
	})
	return append([]Kept{}, slices.Concat(found...)...), err
}

func (j *Job) deleteKept(ctx context.Context) error {
	// Recorded first, so that no rollback trusts half-deleted data.
	for _, earlier := range j.journals {
		if r := j.newRun(earlier); !r.Cleaned {
			r.Cleaned = true
			if err := r.runner().Save(ctx); err != nil {
				return err
			}
		}
	}
	return progress.Do(j.report, "Deleting the kept data", 0, func(io.Writer) error {
		for _, kept := range j.Preview.Deletes {
			node := j.lock.Node(kept.Node)
			err := j.lock.Persist(ctx, kept.Node, func() error {
				_, err := node.Run(ctx, nodes.Command{Script: `rm -rf "$1"; rmdir "${1%/*}" 2>/dev/null || :`, Args: []string{node.Path(kept.Path)}})
				return err
			})
			if err != nil {
				return fmt.Errorf("delete %s on %s: %w", kept.Path, kept.Node, err)
			}
			j.result.Deleted = append(j.result.Deleted, kept)
		}
		return nil
	})
}
