package objects

import (
	"cmp"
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
func (k Keyspace) idOf(key string) ID {
	kind, path := k.split(key)
	if namespace, name, namespaced := strings.Cut(path, "/"); namespaced {
		return ID{kind, namespace, name}
	}
	return ID{Type: kind, Name: path}
}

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
func (k Keyspace) split(key string) (kind, name string) { return splitRelative(k.relative(key)) }

// splitRelative is split for a key without its prefix.
func splitRelative(relative string) (kind, name string) {
	kind, name, hasName := strings.Cut(relative, "/")
	if !hasName {
		return "", ""
	}
	second, rest, nested := strings.Cut(name, "/")
	twoFolders := relative[:len(kind)+1+len(second)]
	switch {
	case nested && strings.Contains(kind, "."):
		return second + "." + kind, rest
	case nested && storedAs[twoFolders] != "":
		return storedAs[twoFolders], rest
	case kind == "masterleases" || kind == "peerserverleases" || kind == "ranges":
		return "", "" // The API servers' own bookkeeping.
	}
	return cmp.Or(storedAs[kind], kind), name
}
