package trial

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/etcd-restore/etcd-restore/internal/objects"
)

// isolation finds the changes without which an API server would depend on the rest of a cluster, and the settings that the data needs.
type isolation struct {
	// Changes are for the operator.
	Changes
	// flags are those of the cluster's own API server, from its mirror pod.
	flags map[string]string
	// serviceIP is that of the kubernetes Service.
	serviceIP netip.Addr
	// definitions names the custom types that must show up in discovery.
	definitions []string
	// stored counts the objects that are left, by type.
	stored map[string]int
}

// Changes say how the scratch copy differs from the backup.
type Changes struct {
	// LeftOut are the objects that cannot be read. One of them would make every list of its type fail.
	LeftOut objects.Unread
	// APIServices are left out, since their servers are pods.
	APIServices []string
	// OneVersion names the custom types that are served only as they are stored, since a webhook converts them.
	OneVersion []string
	// Unlistable names the custom types that are stored in several versions, and need their webhook.
	Unlistable []string
}

func newIsolation() *isolation {
	return &isolation{Changes: Changes{LeftOut: objects.Unread{}}, flags: map[string]string{}, stored: map[string]int{}}
}

func (s *isolation) edit(o *objects.Object) objects.Verdict {
	switch {
	case o.BreaksLists():
		s.LeftOut.Add(o)
		return objects.Delete
	case o.ID.Type == "apiservices.apiregistration.k8s.io" && objects.Map(o.Object, "spec", "service") != nil:
		s.APIServices = append(s.APIServices, o.ID.Name)
		return objects.Delete
	}
	s.stored[o.ID.Type]++
	switch {
	case o.ID.Type == objects.Definitions && o.Unread == nil:
		return s.editDefinition(o)
	case o.ID == objects.ID{Type: "services", Namespace: "default", Name: "kubernetes"}:
		s.serviceIP, _ = netip.ParseAddr(objects.Text(o.Object, "spec", "clusterIP"))
	case o.ID.Type == "pods" && o.ID.Namespace == "kube-system" && o.GetLabels()["component"] == "kube-apiserver":
		s.noteFlags(o)
	}
	return objects.Keep
}

func (s *isolation) noteFlags(pod *objects.Object) {
	for _, container := range objects.Maps(pod.Object, "spec", "containers") {
		words, _, _ := unstructured.NestedStringSlice(container, "command")
		for _, word := range words {
			name, value, _ := strings.Cut(strings.TrimPrefix(word, "--"), "=")
			s.flags[name] = value
		}
	}
}

// editDefinition stops serving the versions that need a webhook. Relabelling an object as another version would show wrong fields.
func (s *isolation) editDefinition(o *objects.Object) objects.Verdict {
	versions := objects.Maps(o.Object, "spec", "versions")
	isEstablished := slices.ContainsFunc(objects.Maps(o.Object, "status", "conditions"), func(c map[string]any) bool { return c["type"] == "Established" && c["status"] == "True" })
	if isEstablished && slices.ContainsFunc(versions, func(version map[string]any) bool { return version["served"] == true }) {
		s.definitions = append(s.definitions, o.ID.Name)
	}
	if objects.Text(o.Object, "spec", "conversion", "strategy") != "Webhook" {
		return objects.Keep
	}
	if stored, _, _ := unstructured.NestedStringSlice(o.Object, "status", "storedVersions"); len(stored) > 1 {
		s.Unlistable = append(s.Unlistable, o.ID.Name)
	} else {
		s.OneVersion = append(s.OneVersion, o.ID.Name)
		o.Set(map[string]any{"strategy": "None"}, "spec", "conversion")
	}
	for _, version := range versions {
		version["served"] = version["storage"] == true
	}
	return objects.Rewrite
}

// serviceRange need only be of the right IP family, unless someone creates a Service.
func (s *isolation) serviceRange() string {
	bits := 16
	if s.serviceIP.Is6() {
		bits = 112
	}
	if network, err := s.serviceIP.Prefix(bits); err == nil && network.IsValid() {
		return cmp.Or(s.flags["service-cluster-ip-range"], network.String())
	}
	return cmp.Or(s.flags["service-cluster-ip-range"], "10.96.0.0/12")
}
