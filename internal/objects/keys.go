package objects

import (
	"cmp"
	"slices"
	"strings"
)

// The types that other packages treat specially, as ID.Type names them.
const (
	Namespaces  = "namespaces"
	Nodes       = "nodes"
	Volumes     = "persistentvolumes"
	Claims      = "persistentvolumeclaims"
	Definitions = "customresourcedefinitions.apiextensions.k8s.io"
)

// ID names an object.
type ID struct {
	// Type is the plural, followed by the group if the key in etcd has one, as a custom resource's does.
	Type      string `json:"type"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// Path is NAMESPACE/NAME, or NAME.
func (id ID) Path() string { return strings.TrimPrefix(id.Namespace+"/"+id.Name, "/") }

func (id ID) String() string { return id.Type + " " + id.Path() }

// Compare orders by type, namespace and name.
func (id ID) Compare(other ID) int {
	return cmp.Or(strings.Compare(id.Type, other.Type), strings.Compare(id.Namespace, other.Namespace), strings.Compare(id.Name, other.Name))
}

// idOf has an empty Type for a key that holds no object.
func idOf(key string) ID {
	kind, path := split(key)
	if namespace, name, namespaced := strings.Cut(path, "/"); namespaced {
		return ID{kind, namespace, name}
	}
	return ID{Type: kind, Name: path}
}

// roots are the prefixes that API servers store under.
var roots = []string{"registry", "kubernetes.io", "openshift.io"}

// storedAs lists the types whose place in etcd is not their name.
var storedAs = map[string]string{
	"minions":                    Nodes,
	"controllers":                "replicationcontrollers",
	"ingress":                    "ingresses",
	"podsecuritypolicy":          "podsecuritypolicies",
	"services/specs":             "services",
	"services/endpoints":         "endpoints",
	"useridentities":             "identities",
	"oauth/accesstokens":         "oauthaccesstokens",
	"oauth/authorizetokens":      "oauthauthorizetokens",
	"oauth/clients":              "oauthclients",
	"oauth/clientauthorizations": "oauthclientauthorizations",
}

// split divides a key into a type, as kubectl names it, and NAMESPACE/NAME or NAME. The type is "" for other keys.
func split(key string) (kind, name string) {
	parts := strings.SplitN(key, "/", 4)
	if len(parts) < 4 || parts[0] != "" || !slices.Contains(roots, parts[1]) {
		return "", ""
	}
	kind, name = parts[2], parts[3]
	second, rest, nested := strings.Cut(name, "/")
	switch {
	case nested && strings.Contains(kind, "."):
		return second + "." + kind, rest
	case nested && storedAs[kind+"/"+second] != "":
		return storedAs[kind+"/"+second], rest
	case kind == "masterleases" || kind == "peerserverleases" || kind == "ranges":
		return "", "" // The API servers' own bookkeeping.
	}
	return cmp.Or(storedAs[kind], kind), name
}
