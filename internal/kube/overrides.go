package kube

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// OtherEtcd lists the types that --etcd-servers-overrides keeps in another etcd, such as "configmaps" or "leases.coordination.k8s.io".
type OtherEtcd []string

// A shell may start the API server, so look for the flags inside each argument too.
var (
	serversFlag   = regexp.MustCompile(`--etcd-servers[= ]["']?([^\s"']+)`)
	overridesFlag = regexp.MustCompile(`--etcd-servers-overrides[= ]["']?([^\s"']+)`)
)

// OtherEtcdOf reads an API server's pod. Either flag adds to its list each time it is given.
func OtherEtcdOf(pod corev1.Pod) OtherEtcd {
	var words []string
	for _, container := range pod.Spec.Containers {
		words = slices.Concat(words, container.Command, container.Args)
	}
	values := func(flag *regexp.Regexp) (list []string) {
		for _, match := range flag.FindAllStringSubmatch(strings.Join(words, " "), -1) {
			list = append(list, strings.Split(match[1], ",")...)
		}
		return list
	}
	return ParseOverrides(values(serversFlag), values(overridesFlag))
}

// ParseOverrides takes overrides of the form GROUP/RESOURCE#URL;URL. It ignores an override that names only the main etcd servers.
func ParseOverrides(servers, overrides []string) OtherEtcd {
	var types OtherEtcd
	for _, override := range overrides {
		name, urls, _ := strings.Cut(override, "#")
		isOther := func(url string) bool { return !slices.Contains(servers, url) }
		if name == "" || strings.HasPrefix(name, "--") || !slices.ContainsFunc(strings.Split(urls, ";"), isOther) {
			continue
		}
		if group, resource, found := strings.Cut(name, "/"); found {
			name = strings.TrimSuffix(resource+"."+group, ".")
		}
		types = append(types, name)
	}
	return types.With(nil)
}

// With returns the types of both lists, sorted and each once.
func (o OtherEtcd) With(more OtherEtcd) OtherEtcd {
	all := slices.Concat(o, more)
	slices.Sort(all)
	return slices.Compact(all)
}

// Lasting leaves out Events, which expire within hours and which nothing depends on.
func (o OtherEtcd) Lasting() OtherEtcd { return slices.DeleteFunc(slices.Clone(o), isEvents) }

// HasEvents reports whether Events are among the types.
func (o OtherEtcd) HasEvents() bool { return slices.ContainsFunc(o, isEvents) }

func isEvents(name string) bool { return name == "events" || name == "events.events.k8s.io" }

func (o OtherEtcd) String() string { return strings.Join(o, ", ") }
