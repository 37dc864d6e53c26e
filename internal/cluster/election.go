package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

// electionTime allows for two elections with etcd's default settings.
const electionTime = 4 * time.Second

// AskEndpoints returns a master for each endpoint, with only its name, its Etcd and its status.
func AskEndpoints(ctx context.Context, endpoints []etcd.Endpoint) []*Master {
	masters := make([]*Master, len(endpoints))
	wait.Each(endpoints, func(i int, endpoint etcd.Endpoint) error {
		m := &Master{Name: endpoint.URL, Etcd: endpoint}
		status, err := endpoint.Status(ctx)
		if masters[i], m.StatusErr = m, err; err == nil {
			m.Status = &status
		}
		return nil
	})
	awaitElection(ctx, masters, len(masters))
	return masters
}

// awaitElection asks the members again that have no leader although a majority of their cluster may be running. A leader that has
// just died leaves them so for a second or two, and that must not be taken for a lost quorum. asked counts those that did not answer too.
func awaitElection(ctx context.Context, masters []*Master, asked int) {
	wait.Each(mayBeElecting(masters, asked), func(_ int, m *Master) error {
		return wait.Until(ctx, "a leader", electionTime, func(ctx context.Context) error {
			status, err := m.Etcd.Status(ctx)
			if err != nil || !status.Quorum {
				return errors.Join(err, errors.New("the member has no quorum"))
			}
			m.Status = &status
			return nil
		})
	})
}

func mayBeElecting(masters []*Master, asked int) []*Master {
	return slices.DeleteFunc(slices.Clone(masters), func(m *Master) bool {
		if !m.Serves() || m.HasQuorum() {
			return true
		}
		voters := MemberIDs(Voters(m.Members()))
		running := max(len(voters)-asked, 0)
		for _, id := range voters {
			if slices.ContainsFunc(masters, func(other *Master) bool { return other.Serves() && other.MemberID() == id }) {
				running++
			}
		}
		return 2*running <= len(voters)
	})
}
