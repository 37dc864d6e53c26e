package kubeadm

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
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

const defaultQuota = 2 << 30

// readLayout takes a master's name, addresses and paths from its own manifests. It fills in
// what it can even when it fails, since a backup needs less than a restore.
func readLayout(pods map[staticpods.Component]staticpods.Manifest) (name string, l cluster.Layout, err error) {
	pod, ok := pods[staticpods.Etcd]
	if !ok {
		return "", l, cluster.ErrNoEtcd
	}
	flags := pod.Flags()
	name = cmp.Or(flags["name"], "default")
	l.PeerURLs = cluster.SplitList(flags["initial-advertise-peer-urls"])
	if urls := cluster.SplitList(flags["advertise-client-urls"]); len(urls) > 0 {
		l.ClientURL = urls[0]
	}
	l.InitialCluster = parseInitialCluster(flags["initial-cluster"])
	if l.Quota, _ = strconv.ParseInt(flags["quota-backend-bytes"], 10, 64); l.Quota == 0 {
		l.Quota = defaultQuota
	}
	if api, ok := pods[staticpods.APIServer]; ok {
		l.APIURL = apiURL(api.Flags(), cluster.Host(l.ClientURL))
	}
	dataDir := cmp.Or(flags["data-dir"], name+".etcd")
	walDir := cmp.Or(flags["wal-dir"], path.Join(dataDir, "member/wal"))
	l.DataDir, l.WALDir = pod.HostPath(dataDir), pod.HostPath(walDir)
	member := path.Join(l.DataDir, "member")

	problem := ""
	switch {
	case flags["config-file"] != "":
		problem = "takes its settings from --config-file, which is not supported; give them as flags"
	case len(l.PeerURLs) == 0 || l.ClientURL == "":
		problem = "does not give --initial-advertise-peer-urls and --advertise-client-urls"
	case slices.ContainsFunc(append([]string{l.ClientURL}, l.PeerURLs...), func(u string) bool { return cluster.HostPort(u) == "" }):
		problem = "has a peer or client URL that cannot be parsed"
	case strings.Contains(name, "$(") || strings.Contains(dataDir, "$("):
		problem = "takes its name or data directory from a variable that is known only when it runs"
	case l.DataDir == "" || l.WALDir == "":
		problem = fmt.Sprintf("does not mount %s and its WAL from the host, so etcd would not see restored data", dataDir)
	case pod.HostPath(path.Join(dataDir, "member/snap")) != member+"/snap":
		problem = "mounts a part of member/ from elsewhere, which is not supported"
	case l.WALDir == member+"/wal":
		l.WALDir = ""
	case strings.HasPrefix(l.WALDir+"/", member+"/") || l.WALDir == l.DataDir:
		problem = "keeps its WAL in an unusual part of the data directory, which is not supported"
	}
	if problem == "" && flags["force-new-cluster"] != "" && flags["force-new-cluster"] != "false" {
		problem = "has --force-new-cluster, which would split the restored cluster; remove that flag"
	}
	if problem != "" {
		return name, l, fmt.Errorf("%s %s", pod.File, problem)
	}
	return name, l, nil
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
