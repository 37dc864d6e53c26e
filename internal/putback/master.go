package putback

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
)

// ThroughMaster finds an API server that is ready, and authenticates with the masters' own credentials. Call disconnect even after an error.
func ThroughMaster(ctx context.Context, access cluster.Access, report progress.Reporter) (client *kube.Client, disconnect func() error, err error) {
	var facts *cluster.Facts
	err = progress.Do(report, "Finding an API server", 0, func(io.Writer) error {
		facts = cluster.Survey(ctx, access, cluster.ForBackup, cluster.Past{})
		var failures []error
		for _, absent := range facts.Missing {
			failures = append(failures, fmt.Errorf("%s: %w", absent.Name, absent.Err))
		}
		for _, m := range facts.Masters {
			err := errors.Join(errors.New("this master runs no API server"), m.LayoutErr)
			if m.APIURL != "" {
				client = m.API(m.APIURL, facts.Admin())
				err = client.Get(ctx, "/readyz", nil)
			}
			if err == nil {
				return nil
			}
			failures = append(failures, fmt.Errorf("%s: %w", m.Name, err))
		}
		return outcome.New(outcome.Failed, "no API server is ready:\n%w", errors.Join(failures...)).
			Hint("put-back needs a working control plane; see what is wrong with: %s", outcome.Command("etcd-restore doctor"))
	})
	return client, func() error { facts.Close(); return nil }, err
}
