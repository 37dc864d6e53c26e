package simulation

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"path"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/grpc/test/bufconn"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
)

// apiServer keeps objects in etcd as JSON, under the keys that Kubernetes uses.
type apiServer struct {
	host     *host
	server   *http.Server
	listener *bufconn.Listener
}

func newAPIServer(h *host) *apiServer { return &apiServer{host: h} }

func (a *apiServer) listen() *bufconn.Listener {
	if a.server == nil {
		a.server, a.listener = &http.Server{Handler: a, ErrorLog: log.New(io.Discard, "", 0)}, bufconn.Listen(bufferSize)
		go func() { _ = a.server.Serve(tls.NewListener(a.listener, a.host.apiTLS)) }()
	}
	return a.listener
}

func (a *apiServer) close() {
	if a.server != nil {
		_ = a.listener.Close()
		go a.server.Close()
	}
}

// etcd returns the leader, or nil if the API server cannot use it. kubeadm's API servers know only their own master's member.
func (a *apiServer) etcd() *member {
	if a == nil || a.host.api != a || a.host.platform == kubeadm && (a.host.member == nil || a.host.member.ownLeader() == nil) {
		return nil
	}
	return a.host.leader()
}

// workingAPI returns an API server that is ready, or nil.
func (w *world) workingAPI() *apiServer {
	for _, h := range w.hosts {
		if h.api.etcd() != nil {
			return h.api
		}
	}
	return nil
}

func (a *apiServer) ServeHTTP(reply http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body)
	time.Sleep(a.host.jitter(a.host.latency, a.host.name, request.URL.Path))
	a.host.mu.Lock()
	status, text := a.answer(request.Method, request.URL.Path, body)
	if request.Method != http.MethodGet {
		a.host.reachInAllSessions()
	}
	a.host.mu.Unlock()
	reply.WriteHeader(status)
	_, _ = reply.Write(text)
}

func (a *apiServer) answer(method, urlPath string, body []byte) (int, []byte) {
	leader := a.etcd()
	if leader == nil {
		return http.StatusServiceUnavailable, nil
	}
	if urlPath == "/readyz" || strings.HasSuffix(urlPath, "/proxy/pods") {
		return http.StatusOK, []byte("{}")
	}
	key, isCollection := a.host.keyOf(urlPath)
	if method == http.MethodPost {
		var created struct{ Metadata struct{ Name string } }
		if json.Unmarshal(body, &created) != nil || leader.keys[key+"/"+created.Metadata.Name] != nil {
			return http.StatusConflict, nil
		}
		leader.put(key+"/"+created.Metadata.Name, body)
		return http.StatusCreated, body
	}
	if isCollection {
		items := []json.RawMessage{}
		for _, pair := range leader.between(key+"/", key+"0") {
			items = append(items, served(pair))
		}
		return http.StatusOK, toJSON(map[string]any{"items": items})
	}
	pair := leader.keys[key]
	switch {
	case pair == nil:
		return http.StatusNotFound, nil
	case method == http.MethodPatch:
		leader.patch(key, body)
	case method == http.MethodDelete:
		leader.put(key, nil)
	}
	return http.StatusOK, served(pair)
}

// keyOf takes /api/v1/[namespaces/NAMESPACE/]RESOURCE[/NAME], or the same below /apis/GROUP.
func (l layout) keyOf(urlPath string) (key string, isCollection bool) {
	group, rest, _ := strings.Cut(strings.TrimPrefix(urlPath, "/apis/"), "/v1/")
	if !strings.HasSuffix(group, ".openshift.io") {
		group = ""
	}
	parts, namespace := strings.Split(rest, "/"), ""
	if len(parts) > 2 {
		namespace, parts = parts[1], parts[2:]
	}
	if parts[0] == "nodes" {
		parts[0] = "minions"
	}
	return path.Join(l.prefix(), group, parts[0], namespace, path.Join(parts[1:]...)), len(parts) == 1
}

func served(pair *mvccpb.KeyValue) []byte {
	return must(jsonpatch.MergePatch(pair.Value, fmt.Appendf(nil, `{"metadata":{"resourceVersion":"%d"}}`, pair.ModRevision)))
}

func (m *member) patch(key string, patch []byte) {
	m.put(key, must(jsonpatch.MergePatch(m.keys[key].Value, patch)))
}

// object returns a stored object. fields are more of its JSON, or "".
func object(apiVersion, kind, namespace, name, fields string) []byte {
	return fmt.Appendf(nil, `{%s"apiVersion":%q,"kind":%q,"metadata":{"name":%q,"namespace":%q,"uid":"uid-%[4]s"}}`, fields, apiVersion, kind, name, namespace)
}

func (l layout) leaseKey(namespace, name string) string {
	return path.Join(l.prefix(), "leases", namespace, name)
}

func lease(namespace, name string) []byte {
	return object("coordination.k8s.io/v1", "Lease", namespace, name, `"spec":{"holderIdentity":"someone"},`)
}

// renewLeases is what the kubelets, the controller managers and the schedulers do that a run looks for.
func (w *world) renewLeases(leader *member) {
	renew := func(namespace, name string) { leader.put(w.leaseKey(namespace, name), lease(namespace, name)) }
	renew("kube-node-lease", worker)
	for _, h := range w.hosts {
		if h.kubeletRuns() && time.Now().After(h.refusesUntil) {
			renew("kube-node-lease", h.name)
		}
	}
	for _, name := range []string{"kube-controller-manager", "kube-scheduler"} {
		if w.runsAnywhere(name) {
			renew("kube-system", name)
		}
	}
}
