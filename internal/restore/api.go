package restore

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

// apiWork is one attempt at something in the API.
type apiWork func(context.Context, *kube.Client) error

// session is the client for one master's API server.
type session struct {
	client  *kube.Client
	created time.Time
	logins  int
}

// sharedAPI returns a client for the address that the kubelets use, as a master sees it.
func (j *Job) sharedAPI(from *cluster.Master) *kube.Client {
	return from.API(from.APIAddress, j.facts.Admin())
}

// callAPI uses the master's own address: a virtual one may depend on the API that is being restored.
// On OpenShift the restored data can replace the authorities, so a login that fails gives way to another.
func (j *Job) callAPI(ctx context.Context, m *cluster.Master, work apiWork) error {
	stored, _ := j.sessions.LoadOrStore(m.Name, session{client: m.API(m.APIURL, j.facts.Admin()), created: time.Now()})
	s, _ := stored.(session)
	err := work(ctx, s.client)
	if kube.LoginFailed(err) && time.Since(s.created) > time.Second {
		if admins := m.CurrentAdmins(ctx); len(admins) > 0 {
			j.sessions.Store(m.Name, session{m.API(m.APIURL, admins[s.logins%len(admins)]), time.Now(), s.logins + 1})
		}
	}
	return err
}

// apiServers are the masters whose API server the run itself starts.
func (r *run) apiServers() []master {
	return slices.DeleteFunc(r.restored(), func(m master) bool { return m.APIURL == "" || r.isDown(m) })
}

// withAPI repeats work until it succeeds, on one API server after another.
func (r *run) withAPI(ctx context.Context, what string, limit time.Duration, work apiWork) error {
	servers, attempt := r.apiServers(), 0
	if len(servers) == 0 {
		return errNoAPIServer
	}
	return wait.Until(ctx, what, limit, func(ctx context.Context) error {
		attempt++
		return r.callAPI(ctx, servers[attempt%len(servers)].Master, work)
	})
}

var errNoAPIServer = errors.New("none of the restored masters runs an API server")

func ready(ctx context.Context, api *kube.Client) error { return api.Get(ctx, "/readyz", nil) }

func leasesPath(namespace string) string {
	return "/apis/coordination.k8s.io/v1/namespaces/" + url.PathEscape(namespace) + "/leases"
}

func nodePath(name string) string { return "/api/v1/nodes/" + url.PathEscape(name) }

func specPatch(field string, value any) map[string]any {
	return map[string]any{"spec": map[string]any{field: value}}
}

// fresh reports whether an object was written after the restore. Its revision says so without trusting any clock (invariant 9).
func (r *run) fresh(object metav1.ObjectMeta) bool {
	revision, err := strconv.ParseInt(object.ResourceVersion, 10, 64)
	return err == nil && revision > r.spec.Revision
}
