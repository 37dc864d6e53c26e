package restore

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

func TestWithoutIsOfferedOnlyWhereItCanHelp(t *testing.T) {
	lost := fmt.Errorf("master-1: %w", nodes.ErrConnectionLost)
	for _, c := range []struct {
		masters int
		err     error
		want    bool
	}{{3, lost, true}, {2, lost, false}, {3, errors.New("the disk is full"), false}} {
		var open journal
		open.Kind, open.spec.Masters = kindRestore, make([]masterSpec, c.masters)
		hints := strings.Join(outcome.Of(new(Job).partWay(&open, c.err)).Hints, "\n")
		if strings.Contains(hints, "--without") != c.want {
			t.Errorf("with %d masters, %q gives:\n%s", c.masters, c.err, hints)
		}
	}
}
