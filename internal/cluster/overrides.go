package cluster

import (
	"cmp"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// OtherEtcd lists the types that any master's API server keeps in another etcd. known is false if no API server's settings were read.
func (f *Facts) OtherEtcd() (types kube.OtherEtcd, known bool) {
	for _, m := range f.Masters {
		if m.Has(staticpods.APIServer) {
			flags := m.Flags(staticpods.APIServer)
			known = true
			types = types.With(kube.ParseOverrides(SplitList(flags["etcd-servers"]), SplitList(flags["etcd-servers-overrides"]))).With(m.OtherEtcd)
		}
	}
	return types, known
}

// Serving says which of an API server's two lists of etcd servers has an etcd.
type Serving int

// An etcd that both lists have is the main one.
const (
	ServesNothing Serving = iota
	ServesMain
	ServesOverrides
)

// ServingOf compares an API server's flags with those of an etcd. A loopback address means that etcd only if both are on one machine.
func ServingOf(api, etcd map[string]string, sameMachine bool) Serving {
	own := SplitList(cmp.Or(etcd["advertise-client-urls"], DefaultClientURL) + "," + etcd["listen-client-urls"])
	isOwn := func(server string) bool {
		return slices.ContainsFunc(own, func(url string) bool {
			isHere := Host(url) == Host(server)
			if IsLoopback(server) {
				isHere = sameMachine && (IsLoopback(url) || Host(url) == "0.0.0.0" || Host(url) == "::")
			}
			return isHere && Port(url) == Port(server) && strings.HasPrefix(url, "https:") == strings.HasPrefix(server, "https:")
		})
	}
	if slices.ContainsFunc(SplitList(api["etcd-servers"]), isOwn) {
		return ServesMain
	}
	for _, override := range SplitList(api["etcd-servers-overrides"]) {
		if _, servers, _ := strings.Cut(override, "#"); slices.ContainsFunc(strings.Split(servers, ";"), isOwn) {
			return ServesOverrides
		}
	}
	return ServesNothing
}
