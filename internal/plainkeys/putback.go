package plainkeys

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// Status is what a put-back does with a key.
type Status string

// The statuses. Scripts depend on them.
const (
	Created     Status = "created"
	Overwritten Status = "overwritten"
	// Exists has the backup's value already, and Differs has another that stays.
	Exists  Status = "exists"
	Differs Status = "differs"
	LeftOut Status = "left-out"
	Failed  Status = "failed"
)

// Result is what becomes of one of the backup's keys.
type Result struct {
	Name   Bytes  `json:"key"`
	Status Status `json:"result"`
	// Reason is set if the key is left out, or has failed.
	Reason string `json:"reason,omitempty"`
}

// Results are in the order of their keys.
type Results []Result

// Count returns how many results have one of the statuses.
func (results Results) Count(statuses ...Status) (n int) {
	for _, r := range results {
		if slices.Contains(statuses, r.Status) {
			n++
		}
	}
	return n
}

// PutBack is a plan to write a backup's keys to a live etcd. It never deletes.
type PutBack struct {
	Member etcd.Endpoint
	Plan   Results

	file   *snapshot.File
	writes []write
}

// write is one planned transaction.
type write struct {
	// result is the index in the plan.
	result int
	backup *Version
	// replaces is the revision of the value that the plan saw, or 0 if the key was missing.
	replaces int64
}

// PlanPutBack decides on each of the backup's keys. Both lists are in order.
func PlanPutBack(file *snapshot.File, backup, live []Key, member etcd.Endpoint, overwrite bool) *PutBack {
	p := &PutBack{Member: member, file: file}
	for i, then := range backup {
		r := Result{Name: then.Name}
		switch now := find(live, then.Name); {
		case now != nil && now.sum == then.sum:
			r.Status = Exists
		// Without its lease, a lock or a leader key would be held for good, by a client that may be gone.
		case then.Leased:
			r.Status, r.Reason = LeftOut, "the key had a lease, so only its client may write it again"
		case now == nil:
			r.Status, p.writes = Created, append(p.writes, write{i, &backup[i].Version, 0})
		case now.Leased:
			r.Status, r.Reason = LeftOut, "the key now has a lease, so a running client holds it"
		case overwrite:
			r.Status, p.writes = Overwritten, append(p.writes, write{i, &backup[i].Version, now.Revision})
		default:
			r.Status = Differs
		}
		p.Plan = append(p.Plan, r)
	}
	// Watchers then see the keys in the order in which they were last written.
	slices.SortFunc(p.writes, func(a, b write) int {
		return cmp.Or(cmp.Compare(a.backup.at.Main, b.backup.at.Main), cmp.Compare(a.backup.at.Sub, b.backup.at.Sub))
	})
	return p
}

// RefuseKubernetes fails if a prefix overlaps that of a Kubernetes cluster, or one of the keys has an API server's value.
// The values are for a cluster that the credentials or a bounded search could not find.
func RefuseKubernetes(prefix string, clusters []kube.Prefix, keys []Key) error {
	const hint = "Kubernetes objects must go through the API: leave --prefix off, and name them with -n or a TYPE; for other keys, give a prefix that has only those"
	for _, cluster := range clusters {
		for _, own := range cluster.WithCompanions() {
			if root := own.Key(""); strings.HasPrefix(root, prefix) || strings.HasPrefix(prefix, root) {
				return outcome.New(outcome.Refused, "--prefix %s overlaps Kubernetes' own keys, which are under %s", Bytes(prefix), root).Hint(hint)
			}
		}
	}
	for _, k := range keys {
		if k.byAPIServer || k.Name == kube.CompactionKey {
			return outcome.New(outcome.Refused, "--prefix %s includes %s, which a Kubernetes API server has written", Bytes(prefix), k.Name).Hint(hint)
		}
	}
	return nil
}

// Check asks etcd whether it would take the first write, and changes nothing.
func (p *PutBack) Check(ctx context.Context) error {
	if len(p.writes) == 0 {
		return nil
	}
	err := p.Member.CheckWrite(ctx, string(p.Plan[p.writes[0].result].Name))
	if err == nil || ctx.Err() != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	refusal := outcome.New(outcome.Refused, "etcd would not take the writes: %w", err)
	if etcd.Denied(err) {
		return refusal.Hint("use the credentials of a user who may read and write the keys under this prefix")
	}
	return refusal.Hint("fix that, and run the same command again")
}

// Run makes the planned writes, each only if its key is still as the plan saw it.
func (p *PutBack) Run(ctx context.Context) (Results, error) {
	results := slices.Clone(p.Plan)
	for _, w := range p.writes {
		results[w.result].Status, results[w.result].Reason = Failed, "the command ended before this key"
	}
	writer, err := p.Member.Writer(ctx)
	if err != nil {
		return results, err
	}
	defer writer.Close()
	for _, w := range p.writes {
		if results[w.result], err = p.write(ctx, writer, w); err != nil {
			break
		}
	}
	if failed := results.Count(Failed); err == nil && failed > 0 {
		err = fmt.Errorf("%d of %d keys were not put back", failed, len(p.writes))
	}
	if err == nil {
		return results, nil
	}
	failure := &outcome.Error{Code: outcome.PartWay, Err: err, State: []string{"the keys that were put back stay in etcd"}}
	return results, failure.Hint("fix the errors listed above, then run the same command again to see what is left, and put that back")
}

// write returns an error only if the keys that follow would fail too.
func (p *PutBack) write(ctx context.Context, writer *etcd.Writer, w write) (Result, error) {
	planned := p.Plan[w.result]
	failed := func(reason string) Result { return Result{planned.Name, Failed, reason} }
	_, value, err := p.file.At(ctx, w.backup.at)
	if err != nil {
		return failed("the backup could not be read"), err
	}
	swapped, now, err := writer.Swap(ctx, string(planned.Name), value, w.replaces)
	switch {
	case errors.Is(err, etcd.ErrKeyRefused):
		return failed(err.Error()), nil
	case err != nil:
		return failed("etcd did not confirm the write"), err
	case swapped:
		return planned, nil
	case now != nil && sha256.Sum256(now.Value) == w.backup.sum:
		return Result{Name: planned.Name, Status: Exists}, nil
	}
	return failed("another client has changed the key since the plan, so it is left as it is"), nil
}
