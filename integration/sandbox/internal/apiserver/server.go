// Package apiserver stands in for kube-apiserver. It serves a few resources as
// JSON and keeps them in etcd as Kubernetes does: under the same keys, as
// protobuf, with Secrets encrypted. It has no watches, admission or RBAC.
package apiserver

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Version is the release of Kubernetes that the server claims to be.
const Version = "v1.34.3"

// etcdTimeout is short because etcd drops requests in an election without a word.
const etcdTimeout = 2 * time.Second

// Server is the API's HTTP handler. Its listener must verify client certificates.
type Server struct {
	Etcd clientv3.KV
	Keys Keys
	// Prefix is its --etcd-prefix.
	Prefix string
}

// ServeHTTP implements http.Handler.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), etcdTimeout)
	defer cancel()
	switch r.URL.Path {
	case "/readyz", "/livez", "/healthz":
		if _, err := s.Etcd.Get(ctx, s.Prefix+"/health"); err != nil {
			http.Error(w, "[-]etcd failed: "+err.Error(), http.StatusInternalServerError)
			return
		}
		_, _ = io.WriteString(w, "ok")
	case "/version":
		reply(w, http.StatusOK, map[string]string{"major": "1", "minor": "34", "gitVersion": Version})
	default:
		result, err := s.handle(ctx, r)
		switch {
		case err != nil:
			replyError(w, err)
		case r.Method == http.MethodPost:
			reply(w, http.StatusCreated, result)
		default:
			reply(w, http.StatusOK, result)
		}
	}
}

func (s *Server) handle(ctx context.Context, r *http.Request) (any, error) {
	if r.TLS == nil || len(r.TLS.VerifiedChains) == 0 {
		return nil, apierrors.NewUnauthorized("Unauthorized")
	}
	st, name, ok := s.route(r.URL.Path)
	if !ok {
		return nil, statusError(http.StatusNotFound, metav1.StatusReasonNotFound, "the server could not find the requested resource")
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	query := r.URL.Query()
	st.dryRun = query.Has("dryRun")
	switch {
	case query.Has("watch") || query.Has("fieldSelector"):
		return nil, apierrors.NewBadRequest("the sandbox has no watches or field selectors")
	case r.Method == http.MethodGet && name == "":
		return st.list(ctx, query.Get("labelSelector"))
	case r.Method == http.MethodGet:
		o, _, err := st.get(ctx, name)
		return o, err
	case r.Method == http.MethodPost && name == "":
		o, err := st.parse(body)
		if err != nil {
			return nil, apierrors.NewBadRequest(err.Error())
		}
		return st.create(ctx, o)
	case r.Method == http.MethodPut && name != "":
		return st.update(ctx, name, func(object) (object, error) { return st.parse(body) })
	case r.Method == http.MethodPatch && name != "":
		if r.Header.Get("Content-Type") != string(types.MergePatchType) {
			return nil, statusError(http.StatusUnsupportedMediaType, metav1.StatusReasonUnsupportedMediaType, "the sandbox takes only merge patches")
		}
		return st.update(ctx, name, func(old object) (object, error) { return st.patched(old, body) })
	case r.Method == http.MethodDelete && name != "":
		var options struct{ Preconditions metav1.ObjectMeta }
		if len(body) > 0 && json.Unmarshal(body, &options) != nil {
			return nil, apierrors.NewBadRequest("the body is not DeleteOptions")
		}
		return st.delete(ctx, name, options.Preconditions.UID, options.Preconditions.ResourceVersion)
	}
	return nil, apierrors.NewMethodNotSupported(st.groupResource(), r.Method)
}

// route parses /api/v1/[namespaces/NS/]RESOURCE[/NAME], and the same under /apis.
func (s *Server) route(path string) (st store, name string, ok bool) {
	apiVersion := "v1"
	rest, ok := strings.CutPrefix(path, "/api/v1/")
	if !ok {
		apiVersion = "coordination.k8s.io/v1"
		rest = strings.TrimPrefix(path, "/apis/"+apiVersion+"/")
	}
	parts := strings.Split(rest, "/")
	if len(parts) > 2 && parts[0] == "namespaces" {
		st.namespace, parts = parts[1], parts[2:]
	}
	if len(parts) == 2 {
		name = parts[1]
	}
	st.Server, st.plural, st.resource = s, parts[0], resources[parts[0]]
	return st, name, len(parts) <= 2 && st.apiVersion == apiVersion && (st.namespaced || st.namespace == "")
}

func (s store) parse(body []byte) (object, error) {
	o := s.empty()
	return o, json.Unmarshal(body, o)
}

func (s store) patched(old object, patch []byte) (object, error) {
	body, err := json.Marshal(old)
	if err != nil {
		return nil, err
	}
	var document, changes any
	if err := errors.Join(json.Unmarshal(body, &document), json.Unmarshal(patch, &changes)); err != nil {
		return nil, err
	}
	if body, err = json.Marshal(merge(document, changes)); err != nil {
		return nil, err
	}
	return s.parse(body)
}

// merge applies a JSON merge patch (RFC 7386).
func merge(document, patch any) any {
	changes, ok := patch.(map[string]any)
	if !ok {
		return patch
	}
	fields, ok := document.(map[string]any)
	if !ok {
		fields = map[string]any{}
	}
	for name, change := range changes {
		if change == nil {
			delete(fields, name)
		} else {
			fields[name] = merge(fields[name], change)
		}
	}
	return fields
}

func statusError(code int32, reason metav1.StatusReason, message string) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{Status: metav1.StatusFailure, Code: code, Reason: reason, Message: message}}
}

func replyError(w http.ResponseWriter, err error) {
	var known *apierrors.StatusError
	if !errors.As(err, &known) {
		known = apierrors.NewInternalError(err)
	}
	status := known.ErrStatus
	status.APIVersion, status.Kind = "v1", "Status"
	reply(w, int(status.Code), status)
}

func reply(w http.ResponseWriter, code int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // fails only when the client has gone
}
