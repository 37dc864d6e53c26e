package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
)

// source is a member that answers.
type source struct {
	etcd.Endpoint
	etcd.Status
}

// ErrNoMember means that there is no live data to read.
var ErrNoMember = errors.New("no etcd member can be reached")

// chooseSources returns the members to read from, best first, and any reasons to doubt them.
func chooseSources(ctx context.Context, endpoints []etcd.Endpoint, facts *cluster.Facts, report progress.Reporter) (ranked []source, doubts []string, err error) {
	sources, failures := findSources(ctx, endpoints, facts)
	if len(sources) == 0 {
		for _, absent := range facts.Missing {
			failures = append(failures, fmt.Errorf("%s: %w", absent.Name, absent.Err))
		}
		return nil, nil, outcome.New(outcome.Failed, "%w:\n%w", ErrNoMember, errors.Join(failures...)).Hint("fix the error shown for each member above, or name another member with --node or --endpoints")
	}
	for _, failure := range failures {
		report.Warn("%v", failure)
	}
	if ranked, doubts, err = rank(sources); err != nil {
		return nil, nil, err
	}
	if identity := facts.Identity(); len(endpoints) > 0 && identity.UID != "" && identity.UID != ranked[0].ClusterUID {
		return nil, nil, outcome.New(outcome.Refused, "the endpoints and the masters belong to different clusters").Hint("check --endpoints and --node")
	}
	return ranked, doubts, nil
}

// findSources asks the given endpoints, or else takes the masters' answers. It also returns each failure.
// If no etcd static pod was found, it uses the API server's --etcd-servers.
func findSources(ctx context.Context, endpoints []etcd.Endpoint, facts *cluster.Facts) (sources []source, failures []error) {
	if !slices.ContainsFunc(facts.Masters, func(m *cluster.Master) bool { return m.ClientURL != "" }) {
		for _, m := range facts.Masters {
			if len(endpoints) == 0 {
				endpoints = m.EtcdServers
			}
		}
	}
	if len(endpoints) > 0 {
		endpoints = slices.Clone(endpoints)
		for i := range endpoints {
			endpoints[i].Keys = endpoints[i].Keys.With(facts.Keyring())
			endpoints[i].Prefix = cmp.Or(facts.Prefix(), endpoints[i].Prefix)
		}
		for _, m := range cluster.AskEndpoints(ctx, endpoints) {
			if m.Status == nil {
				failures = append(failures, m.StatusErr)
			} else {
				sources = append(sources, source{m.Etcd, *m.Status})
			}
		}
		return sources, failures
	}
	for _, m := range facts.EtcdHosts() {
		if m.Status != nil {
			sources = append(sources, source{m.Etcd, *m.Status})
		} else {
			failures = append(failures, fmt.Errorf("%s: %w", m.Name, m.StatusErr))
		}
	}
	return sources, failures
}

// doubt ranks a member as a source. Lower is better.
func (s source) doubt() (doubt int) {
	if s.Corrupt {
		doubt += 2
	}
	if !s.Quorum {
		doubt++
	}
	return doubt
}

// rank puts the best source first and drops those that must not be used. It also says why a backup from them is suspect.
func rank(sources []source) (ranked []source, suspect []string, err error) {
	ranked = slices.DeleteFunc(slices.Clone(sources), func(s source) bool { return s.Learner })
	if len(ranked) == 0 {
		return nil, nil, errors.New("only learners answer, and a learner does not serve snapshots")
	}
	slices.SortStableFunc(ranked, func(a, b source) int {
		return cmp.Or(a.doubt()-b.doubt(), cmp.Compare(b.Revision, a.Revision))
	})
	// A master that lost its data may have started a cluster of its own, with a quorum of one. A backup cannot ask the
	// operator which cluster is real, so it chooses by the number of members, and is marked suspect.
	groups := cluster.GroupBy(ranked, func(group []source, s source) bool { return group[0].DataID() == s.DataID() })
	cluster.Rank(groups, func(group []source) cluster.Claim {
		return cluster.Claim{Masters: len(group), Members: len(group[0].Members)}
	})
	best := groups[0][0]
	if !best.Quorum {
		suspect = append(suspect, "the backup was taken without quorum, so it may lack the latest writes")
	}
	if best.Corrupt {
		suspect = append(suspect, "the backup was taken under a CORRUPT alarm")
	}
	if len(groups) > 1 {
		suspect = append(suspect, "the members belong to more than one etcd cluster")
	}
	// The other members are fallbacks for the best one, if they are equally good.
	return slices.DeleteFunc(groups[0], func(s source) bool {
		return s.Corrupt != best.Corrupt || !s.Quorum && (best.Quorum || s.Revision < best.Revision)
	}), suspect, nil
}
