// Package settle does what follows through the API once etcd runs on new data: it frees the leader leases, uncordons nodes,
// handles the kubelets' certificate requests, and tries the API servers. It touches no file on a master.
package settle

import (
	"context"
	"errors"
	"net/url"
	"strconv"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

// Attempt is one attempt at something in the API.
type Attempt func(context.Context, *kube.Client) error

// ErrNoAPIServer means that there is none to call.
var ErrNoAPIServer = errors.New("none of the restored masters runs an API server")

// API calls the masters' API servers at their own addresses, since a shared one may depend on the API that is being restored.
type API struct {
	Admin *cluster.Admin
	// Servers returns the masters whose API servers the run has started.
	Servers func() []runs.Host
	// Failed hears of each attempt that fails. It may be nil.
	Failed func(error)
	// sessions has a session for each master's name.
	sessions sync.Map
}

type session struct {
	client  *kube.Client
	created time.Time
	tries   int
}

// Call makes one attempt on one master. The restored data can replace the CAs, so it tries other credentials if the first ones fail.
func (a *API) Call(ctx context.Context, m *cluster.Master, attempt Attempt) error {
	stored, known := a.sessions.Load(m.Name)
	if !known {
		stored, _ = a.sessions.LoadOrStore(m.Name, session{client: m.API(m.APIURL, a.Admin), created: time.Now()})
	}
	s, _ := stored.(session)
	err := attempt(ctx, s.client)
	if err != nil && a.Failed != nil {
		a.Failed(err)
	}
	if kube.CredentialsRejected(err) && time.Since(s.created) > time.Second && m.ReadAdmins != nil {
		if admins := m.ReadAdmins(ctx); len(admins) > 0 {
			a.sessions.Store(m.Name, session{m.API(m.APIURL, admins[s.tries%len(admins)]), time.Now(), s.tries + 1})
		}
	}
	return err
}

// Retry repeats an attempt until it succeeds, on one API server after another.
func (a *API) Retry(ctx context.Context, what string, timeout time.Duration, attempt Attempt) error {
	servers, tries := a.Servers(), 0
	if len(servers) == 0 {
		return ErrNoAPIServer
	}
	return wait.Until(ctx, what, timeout, func(ctx context.Context) error {
		tries++
		return a.Call(ctx, servers[tries%len(servers)].Master, attempt)
	})
}

// Shared returns a client for the address that the kubelets use, as a master sees it.
func (a *API) Shared(from *cluster.Master) *kube.Client { return from.API(from.APIAddress, a.Admin) }

// Ready is the Attempt that asks whether an API server is ready.
func Ready(ctx context.Context, api *kube.Client) error { return api.Get(ctx, "/readyz", nil) }

// WrittenAfter reports whether an object was written after a revision. That trusts no clock (invariant 9).
func WrittenAfter(object metav1.ObjectMeta, revision int64) bool {
	written, err := strconv.ParseInt(object.ResourceVersion, 10, 64)
	return err == nil && written > revision
}

// SpecPatch is a merge patch that sets one field of an object's spec. nil removes the field.
func SpecPatch(field string, value any) map[string]any {
	return map[string]any{"spec": map[string]any{field: value}}
}

func leasesPath(namespace string) string {
	return "/apis/coordination.k8s.io/v1/namespaces/" + url.PathEscape(namespace) + "/leases"
}

func nodePath(name string) string { return "/api/v1/nodes/" + url.PathEscape(name) }
