package systemd

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/launch"
	"github.com/etcd-restore/etcd-restore/internal/pki"
	"github.com/etcd-restore/etcd-restore/internal/units"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// mainEtcd leaves out the units of other etcd clusters, and any that a package has installed and nobody has set up.
func (s *search) mainEtcd(ctx context.Context, all []units.Unit, found map[staticpods.Component]units.Unit) (main []units.Unit, err error) {
	api := s.Program(staticpods.APIServer)
	if unit, isUnit := found[staticpods.APIServer]; isUnit {
		api = unit
	}
	for _, unit := range all {
		var isMain bool
		switch servers := cluster.SplitList(api.Flags()["etcd-servers"]); {
		case s.wanted != "":
			isMain = unit.Name == s.wanted && (unit.Err != nil || cluster.ServingOf(api.Flags(), unit.Flags(), true) != cluster.ServesOverrides)
		case isProxy(unit):
		case len(servers) == 0:
			isMain = s.mayBeMain(unit)
		case unit.Err != nil:
			isMain = s.mayBeMain(unit) && s.mayHaveOneOf(ctx, servers)
		default:
			if isMain, err = isUsedBy(ctx, s.Reader(), api, unit); err != nil {
				return nil, err
			}
		}
		if isMain && s.isLeftOver(unit) {
			unit.Settings = launch.Failed(errors.New("is disabled and stopped, so it may be left over from an earlier installation; " +
				"if it is, delete its file, and otherwise enable it or name it with --etcd-unit"))
		}
		if isMain {
			main = append(main, unit)
		} else if unit.State.Runs() {
			s.others = append(s.others, unit.Name)
		}
	}
	return main, nil
}

// isProxy is true for etcd's v2 proxy, and for its subcommands gateway and grpc-proxy.
func isProxy(unit units.Unit) bool {
	mode, words := unit.Flags()["proxy"], unit.Command.Words
	return mode != "" && mode != "off" || unit.Err == nil && len(words) > 1 && !strings.HasPrefix(words[1], "-")
}

// mayHaveOneOf is false if all the servers are known to be other machines.
func (s *search) mayHaveOneOf(ctx context.Context, servers []string) bool {
	machine, err := cluster.ReadMachine(ctx, s.Kubelet.Node)
	return err != nil || slices.ContainsFunc(servers, func(server string) bool {
		host := cluster.Host(server)
		if _, err := netip.ParseAddr(host); err != nil {
			return cluster.IsLoopback(server) || machine.IsNamed(host)
		}
		return !machine.Lacks(host)
	})
}

// mayBeMain is for a host with no API server that could tell.
func (s *search) mayBeMain(unit units.Unit) bool {
	flags := unit.Flags()
	isForEvents := strings.Contains(unit.Name, "events") || strings.HasSuffix(flags["name"], "-events")
	// On a Kubernetes node, an etcd with the default address has come with the package of etcdctl.
	isUnused := s.KubeletSettings.Installed && unit.Err == nil && flags["initial-advertise-peer-urls"] == ""
	return !isForEvents && !isUnused
}

// isUsedBy needs positive evidence. Where the API server has another name for the member or goes through a load balancer,
// that is the same port, the same CA, and a certificate for that name.
func isUsedBy(ctx context.Context, reader *units.Reader, api cluster.Program, unit units.Unit) (bool, error) {
	ours, theirs := unit.Flags(), api.Flags()
	if serving := cluster.ServingOf(theirs, ours, true); serving != cluster.ServesNothing {
		return serving == cluster.ServesMain, nil
	}
	ourCA, theirCA, served := unit.HostPath(ours["trusted-ca-file"]), api.HostPath(theirs["etcd-cafile"]), unit.HostPath(ours["cert-file"])
	err := reader.Read(ctx, ourCA, theirCA, served)
	trusted := kube.Fingerprints(reader.File(theirCA))
	sharesCA := slices.ContainsFunc(kube.Fingerprints(reader.File(ourCA)), func(ca string) bool { return slices.Contains(trusted, ca) })
	port := cluster.Port(cmp.Or(cluster.SplitList(ours["advertise-client-urls"])...))
	certificates := pki.Certificates(reader.File(served))
	answersFor := func(server string) bool {
		return cluster.Port(server) == port && len(certificates) > 0 && certificates[0].VerifyHostname(cluster.Host(server)) == nil
	}
	return sharesCA && slices.ContainsFunc(cluster.SplitList(theirs["etcd-servers"]), answersFor), err
}
