package upstream

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strings"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/util/keyutil"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/hostfiles"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/platform/kubeadm/masterfiles"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// settings compares one master's flags and keys with what the data needs. Most of that is read from the data itself,
// so that it works for a plain snapshot too.
type settings struct {
	*cluster.Master
	data objects.Summary
	// then has the master's files in the backup, and is empty if the backup has none.
	then hostfiles.Tree
	// followsAddress is true if the run itself puts the API's address into the data.
	followsAddress bool
	findings       checks.Findings
}

func checkSettings(ctx context.Context, in platform.Input, spec runs.Spec, findings *checks.Findings) (err error) {
	var files map[string]hostfiles.Tree
	if in.Backup != nil {
		if files, err = in.Backup.MasterFiles(); err != nil {
			return err
		}
	}
	var all []*settings
	for _, m := range in.Facts.Masters {
		if m.LayoutErr == nil && m.Role != cluster.EtcdOnly {
			all = append(all, &settings{Master: m, data: in.Summary, then: files[m.Name], followsAddress: spec.APIMove != nil})
		}
	}
	err = wait.All(all, func(_ int, s *settings) error {
		s.checkRanges()
		s.checkAPIAddress()
		s.checkChangedFlags()
		return s.checkTokens(ctx)
	})
	for _, s := range all {
		*findings = append(*findings, s.findings...)
	}
	return err
}

func (s *settings) setBack(component staticpods.Component, flag string) outcome.Hint {
	where := s.DefinedBy(component)
	if !s.IsUnit(component) {
		where = path.Join(s.Kubelet.ManifestDir, where)
	}
	return outcome.Hintf("set --%s in %s as it was; the extract command writes out the backup's copy", flag, where)
}

func (s *settings) checkRanges() {
	needs, api, controllers := s.data.Needs, s.Flags(staticpods.APIServer), s.Flags(staticpods.ControllerManager)
	if prefix := cmp.Or(kube.PrefixAmong(api), kube.DefaultPrefix); slices.Contains(s.data.Keyspace.Others, prefix) {
		s.findings.Fault(checks.Settings, s.Name, outcome.Hintf("to restore the cluster that the API server reads, add --etcd-prefix %s", shell.Quote(string(prefix))),
			"the API server reads %s, and the cluster that was checked in the data is the one under %s", prefix, needs.Prefix)
	} else if needs.Prefix != "" && prefix != needs.Prefix {
		s.findings.Fault(checks.Settings, s.Name, s.setBack(staticpods.APIServer, "etcd-prefix"),
			"the data is under %s, and the API server reads %s, so the cluster would look empty", needs.Prefix, prefix)
	}
	// The data's ServiceCIDR objects add ranges that no flag names.
	if stray := outside(needs.ServiceIPs, api["service-cluster-ip-range"]); len(stray) > 0 && s.data.Counts["servicecidrs"] <= 1 {
		s.findings.Fault(checks.Settings, s.Name, s.setBack(staticpods.APIServer, "service-cluster-ip-range"),
			"the data's Services have addresses outside %s (%d, such as %s), so pods may find neither DNS nor the API", api["service-cluster-ip-range"], len(stray), stray[0])
	}
	var podNetworks []netip.Addr
	for _, node := range s.data.Nodes {
		for _, text := range node.Object.Spec.PodCIDRs {
			if network, err := netip.ParsePrefix(text); err == nil {
				podNetworks = append(podNetworks, network.Addr())
			}
		}
	}
	if stray := outside(podNetworks, controllers["cluster-cidr"]); len(stray) > 0 && controllers["allocate-node-cidrs"] == "true" {
		s.findings.Fault(checks.Settings, s.Name, s.setBack(staticpods.ControllerManager, "cluster-cidr"),
			"the data's Nodes have pod networks outside %s (%d, such as %s), so the controller manager would exit", controllers["cluster-cidr"], len(stray), stray[0])
	}
	ports, err := utilnet.ParsePortRange(cmp.Or(api["service-node-port-range"], "30000-32767"))
	if i := slices.IndexFunc(needs.NodePorts, func(port int) bool { return err == nil && !ports.Contains(port) }); i >= 0 {
		s.findings.Advise(checks.Settings, s.Name, s.setBack(staticpods.APIServer, "service-node-port-range"),
			"the data's Services have node ports outside %s, such as %d; they work, but could not be created again", ports, needs.NodePorts[i])
	}
}

// outside returns the addresses that are in none of a flag's networks. It returns none if the flag has no network.
func outside(addresses []netip.Addr, flag string) []netip.Addr {
	var networks []netip.Prefix
	for _, text := range cluster.SplitList(flag) {
		if network, err := netip.ParsePrefix(text); err == nil {
			networks = append(networks, network)
		}
	}
	return slices.DeleteFunc(slices.Clone(addresses), func(address netip.Addr) bool {
		return len(networks) == 0 || slices.ContainsFunc(networks, func(network netip.Prefix) bool { return network.Contains(address) })
	})
}

// checkAPIAddress is for a cluster whose API has moved to another address since the backup.
func (s *settings) checkAPIAddress() {
	if before := masterfiles.Parse(s.then).SharedAddress(); s.followsAddress || before == cluster.HostPort(s.APIAddress) || s.APIAddress == "" {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(s.data.Needs.APIAddresses)) {
		server := s.data.Needs.APIAddresses[name]
		if host := cluster.Host(server); server == s.APIAddress || host == "localhost" || host == "127.0.0.1" {
			continue
		}
		namespace, configMap, _ := strings.Cut(name, "/")
		user := "no node can join"
		if configMap == "kube-proxy" {
			user = "kube-proxy stops following Services when it next starts"
		}
		s.findings.Advise(checks.Settings, "", outcome.Hintf("if so, correct it after the restore: %s", outcome.Command("kubectl -n %s edit configmap %s", namespace, shell.Quote(configMap))),
			"the data's ConfigMap %s has the API at %s, and the masters have it at %s; if the first address is gone, %s", name, server, s.APIAddress, user)
	}
}

// dataFlags are those that the data depends on without showing it, with what a change does.
var dataFlags = []struct {
	component    staticpods.Component
	name, effect string
}{
	{staticpods.APIServer, "runtime-config", "objects of an API version that is now off cannot be read"},
	{staticpods.APIServer, "feature-gates", "objects and fields of a feature that is now off have no effect"},
	{staticpods.APIServer, "service-account-issuer", "tokens from the old issuer, such as in stored kubeconfigs, may be rejected"},
	{staticpods.APIServer, "api-audiences", "tokens for the old audience, such as in stored kubeconfigs, may be rejected"},
	{staticpods.ControllerManager, "cluster-name", "the cloud's load balancers and routes may not be recognised"},
}

func (s *settings) checkChangedFlags() {
	for _, file := range s.then.Read(1, s.Kubelet.ManifestDir) {
		then, err := staticpods.Parse(path.Base(file.Path), file.Data)
		for _, flag := range dataFlags {
			was, is := then.Flags()[flag.name], s.Flags(flag.component)[flag.name]
			if err == nil && then.Component == flag.component && was != is {
				s.findings.Advise(checks.Settings, s.Name, s.setBack(flag.component, flag.name), "--%s was %q and is now %q, so %s", flag.name, was, is, flag.effect)
			}
		}
	}
}

func (s *settings) checkTokens(ctx context.Context) error {
	unknown, names := maps.Clone(s.data.Needs.Tokens), masterfiles.TokenKeyFiles(s.Program(staticpods.APIServer))
	if len(unknown) == 0 || len(names) == 0 {
		return nil
	}
	files := cluster.Files{}
	if err := files.Read(ctx, s.Master, names...); err != nil {
		return err
	}
	for _, text := range files {
		for _, id := range keyIDs(text) {
			delete(unknown, id)
		}
	}
	var rejected int
	for _, count := range unknown {
		rejected += count
	}
	if rejected > 0 {
		s.findings.Advise(checks.Settings, s.Name, outcome.Hintf("unless the old key has leaked, add its public key to %s; the extract command writes out the backup's copy", names[0]),
			"the API server no longer has the key that signed some service account tokens in the data's Secrets (%d), so it will reject them", rejected)
	}
	return nil
}

// keyIDs returns the IDs that Kubernetes puts in the tokens of a file's keys.
func keyIDs(text []byte) (ids []string) {
	keys, _ := keyutil.ParsePublicKeysPEM(text) // A file without keys verifies no token.
	for _, key := range keys {
		if der, err := x509.MarshalPKIXPublicKey(key); err == nil {
			sum := sha256.Sum256(der)
			ids = append(ids, base64.RawURLEncoding.EncodeToString(sum[:]))
		}
	}
	return ids
}
