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
		members, apiHosts int
		err               error
		want              bool
	}{{3, 0, lost, true}, {2, 0, lost, false}, {2, 2, lost, false}, {3, 0, errors.New("the disk is full"), false}} {
		var open journal
		open.Kind, open.spec.Masters = kindRestore, make([]masterSpec, c.members)
		for range c.apiHosts {
			open.spec.Masters = append(open.spec.Masters, masterSpec{APIURL: "https://127.0.0.1:6443"})
		}
		hints := strings.Join(outcome.Of(new(Job).partWay(&open, c.err)).Hints, "\n")
		if strings.Contains(hints, "--without") != c.want {
			t.Errorf("%+v gives:\n%s", c, hints)
		}
	}
}
