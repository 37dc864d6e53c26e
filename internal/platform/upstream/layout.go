package upstream

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/launch"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

const defaultQuota = 2 << 30

// layoutFlags are those that a run must know the values of.
var layoutFlags = []string{"name", "data-dir", "wal-dir", "initial-advertise-peer-urls", "advertise-client-urls", "force-new-cluster"}

// ReadLayout takes a master's name, addresses and paths from its programs' settings, with etcd's own defaults. It fills in
// what it can even when it fails, since a backup needs less than a restore.
func ReadLayout(m *cluster.Master) (name string, l cluster.Layout, err error) {
	if !m.Has(staticpods.Etcd) {
		return "", l, cluster.ErrNoEtcd
	}
	etcd, source := m.Program(staticpods.Etcd), m.DefinedBy(staticpods.Etcd)
	flags := etcd.Flags()
	if err := etcd.Unresolved("advertise-client-urls"); err != nil {
		return "", l, fmt.Errorf("%s %w", source, err)
	}
	if cluster.ServingOf(m.Flags(staticpods.APIServer), flags, true) == cluster.ServesOverrides {
		return "", l, fmt.Errorf("%s is the etcd of the API server's --etcd-servers-overrides, and not the main one; only the main one may be the pod kube-system/etcd", source)
	}
	if etcd.Unresolved("name") == nil {
		name = cmp.Or(flags["name"], "default")
	}
	l.PeerURLs = cluster.SplitList(cmp.Or(flags["initial-advertise-peer-urls"], cluster.DefaultPeerURL))
	l.ClientURL = cmp.Or(cmp.Or(cluster.SplitList(flags["advertise-client-urls"])...), cluster.DefaultClientURL)
	l.InitialCluster = parseInitialCluster(flags["initial-cluster"])
	if l.Quota, _ = strconv.ParseInt(flags["quota-backend-bytes"], 10, 64); l.Quota == 0 {
		l.Quota = defaultQuota
	}
	if m.Has(staticpods.APIServer) {
		l.APIURL = apiURL(m.Flags(staticpods.APIServer), cluster.Host(l.ClientURL))
	}
	if err := etcd.Unresolved(layoutFlags...); err != nil {
		return name, l, fmt.Errorf("%s %w", source, err)
	}
	dataDir := cmp.Or(flags["data-dir"], name+".etcd")
	walDir := cmp.Or(flags["wal-dir"], path.Join(dataDir, "member/wal"))
	l.DataDir, l.WALDir = etcd.HostPath(dataDir), etcd.HostPath(walDir)
	member := path.Join(l.DataDir, "member")

	problem := ""
	switch {
	case flags["initial-advertise-peer-urls"] == "" && strings.Contains(flags["listen-peer-urls"], "//0.0.0.0:"):
		problem = "does not give --initial-advertise-peer-urls, so etcd chooses its own address; write that address out"
	case len(l.PeerURLs) == 0:
		problem = "has no peer URL"
	case slices.ContainsFunc(append([]string{l.ClientURL}, l.PeerURLs...), func(u string) bool { return cluster.HostPort(u) == "" }):
		problem = "has a peer or client URL that is no TCP address"
	case strings.Contains(name, "$(") || strings.Contains(dataDir, "$("):
		problem = "takes its name or data directory from a variable that the manifest does not set"
	case l.DataDir == "" && m.IsUnit(staticpods.Etcd):
		problem = "has its data in its user's home folder; give --data-dir as an absolute path"
	case l.DataDir == "" || l.WALDir == "":
		problem = fmt.Sprintf("does not mount %s and its WAL from the host, so etcd would not see restored data", dataDir)
	case etcd.HostPath(path.Join(dataDir, "member/snap")) != member+"/snap":
		problem = "mounts a part of member/ from elsewhere, which is not supported"
	case l.WALDir == member+"/wal":
		l.WALDir = ""
	case strings.HasPrefix(l.WALDir+"/", member+"/") || l.WALDir == l.DataDir:
		problem = "keeps its WAL in an unusual part of the data directory, which is not supported"
	}
	if problem == "" && launch.IsOn(flags["force-new-cluster"]) {
		problem = "has --force-new-cluster, which would split the restored cluster; remove that flag"
	}
	if problem != "" {
		return name, l, fmt.Errorf("%s %s", source, problem)
	}
	return name, l, nil
}

// checkResolved checks the API server's flags that say where it serves, and what it can read.
func checkResolved(m *cluster.Master) error {
	err := m.Program(staticpods.APIServer).Unresolved("etcd-servers", "etcd-servers-overrides", "etcd-prefix", "advertise-address", "bind-address", "secure-port", encryptionFlag)
	if err != nil {
		return fmt.Errorf("%s %w", m.DefinedBy(staticpods.APIServer), err)
	}
	return nil
}

func apiURL(flags map[string]string, fallback string) string {
	host := cmp.Or(flags["advertise-address"], fallback)
	if bind, err := netip.ParseAddr(flags["bind-address"]); err == nil && !bind.IsUnspecified() {
		host = bind.String()
	}
	return "https://" + net.JoinHostPort(host, cmp.Or(flags["secure-port"], "6443"))
}

func parseInitialCluster(list string) []snapshot.Member {
	var members []snapshot.Member
	for _, entry := range cluster.SplitList(list) {
		name, url, _ := strings.Cut(entry, "=")
		if cluster.HostPort(url) == "" {
			continue
		}
		if i := slices.IndexFunc(members, func(m snapshot.Member) bool { return m.Name == name }); i >= 0 {
			members[i].PeerURLs = append(members[i].PeerURLs, url)
		} else {
			members = append(members, snapshot.Member{Name: name, PeerURLs: []string{url}})
		}
	}
	return members
}
