package kubeadm

import (
	"bytes"
	"context"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/hostfiles"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/platform/kubeadm/masterfiles"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

// blankHost fits a master's files to what a blank host has already.
type blankHost struct {
	*platform.Host
	made     masterfiles.Made
	site     masterfiles.Site
	findings *checks.Findings
}

func (h blankHost) name() string { return h.Place.New.Name }

// plan takes the Kubernetes version of the cluster that the host is for.
func (h blankHost) plan(ctx context.Context, joins bool, version string) error {
	if joins {
		h.parkOthers()
	}
	for _, step := range []func(context.Context) error{h.keepOwnFolders, h.keepOwnFiles, h.checkLacks} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	h.checkName()
	if h.site.IsCopy() {
		warnOfSharedServices(masterfiles.Parse(h.made.Tree), h.name(), h.findings)
	}
	for _, pod := range slices.Sorted(maps.Keys(h.made.LeftOut)) {
		h.findings.Warn(checks.FreshHosts, h.name(), "the static pod %s is left out, since %s", pod, h.made.LeftOut[pod])
	}
	h.Change = &hostfiles.Change{Tree: h.made.Tree, Blank: true, RestartKubelet: true, Signed: h.made.Signed}
	if h.made.Template != h.Place.Old {
		h.Change.Template = h.made.Template.Name
	}
	// The kubelet of an etcd host belongs to no cluster, so any version will do.
	if h.Place.New.Node == "" {
		version = ""
	}
	return checkKubelet(ctx, h.Node, h.name(), version, h.findings)
}

func (h blankHost) parkOthers() {
	m := masterfiles.Parse(h.made.Tree)
	for _, pod := range m.Others {
		file, _ := m.Get(m.PathOf(pod))
		m.Delete(m.PathOf(pod))
		file.Path = path.Join(cluster.ParkingDir, pod.File)
		m.Put(file)
	}
}

// keepOwnFolders copies files where the master had a link and the host has something else, such as a folder that a package made.
func (h blankHost) keepOwnFolders(ctx context.Context) error {
	links := slices.Sorted(maps.Keys(h.made.Links))
	present, err := h.Node.Stat(ctx, links...)
	for _, link := range links {
		if entry, exists := present[link]; exists && entry.Link != h.made.Links[link] {
			h.made.Unlink(link)
		}
	}
	return err
}

// hasSetting matches a line that gives a variable a value. The kubelet's package installs an environment file with none.
var hasSetting = regexp.MustCompile(`(?m)^\s*\w+=["']?[^\s"']`)

// keepOwnFiles lets the operator override a file by putting one there first. Credentials are the exception, since they belong to another cluster or node.
func (h blankHost) keepOwnFiles(ctx context.Context) error {
	var paths, foreign, own []string
	for _, file := range h.made.Files() {
		paths = append(paths, file.Path)
	}
	present, err := h.Node.ReadFiles(ctx, 0, paths...)
	for _, file := range h.Progress.Before(hostfiles.NewTree(present, hostfiles.Layout{})).Files() {
		isPlaceholder := (file.Path == "/etc/default/kubelet" || file.Path == "/etc/sysconfig/kubelet") && !hasSetting.Match(file.Data)
		switch {
		case bytes.Equal(file.Data, h.made.Data(file.Path)):
		case isPlaceholder:
			continue
		case masterfiles.IsCredential(file.Data) || masterfiles.IsCredential(h.made.Data(file.Path)):
			foreign = append(foreign, file.Path)
		default:
			own = append(own, file.Path)
		}
		h.made.Delete(file.Path)
	}
	if len(foreign) > 0 {
		h.findings.Fault(checks.FreshHosts, h.name(), outcome.Hintf("check that this is the right machine, and no node of a cluster that is in use; only then move those files away, or run on it: %s", outcome.Command("sudo kubeadm reset")),
			"this host is not fresh: it has other credentials in %d files, such as %s", len(foreign), foreign[0])
	}
	if len(own) > 0 {
		h.findings.Warn(checks.FreshHosts, h.name(), "the host has its own version of these files, and keeps it: %.300s", strings.Join(own, ", "))
	}
	return err
}

// checkLacks refuses a master that would not work, unless the host itself has what the files lack.
func (h blankHost) checkLacks(ctx context.Context) error {
	for _, lack := range h.site.Lacks(h.made.Template) {
		if h.made.LeftOut[lack.User] != "" {
			continue
		}
		has, err := hasFiles(ctx, h.Node, lack.Path)
		if err != nil {
			return err
		}
		if !has {
			h.findings.Fault(checks.HostFiles, h.name(), outcome.Hintf("put it on the host at that path, or use a backup for which inspect shows no gap"), "neither the host nor the files of %s have %s", h.made.Template.Name, lack)
		}
	}
	return nil
}

// hasFiles reports whether a path is a file, or a folder with a file in it.
func hasFiles(ctx context.Context, node *nodes.Node, name string) (bool, error) {
	files, err := node.ReadFiles(ctx, 2, name)
	return len(files) > 0, err
}

// checkName guards against a wrong machine at a master's old address.
func (h blankHost) checkName() {
	wanted, template := h.Place.New, h.site.Masters[h.made.Template.Name]
	// A kubelet names its pods and its Node after the hostname.
	hasName := wanted.Node == "" || h.Machine.IsNamed(wanted.Node) || template.OverridesHostname()
	if h.Machine.Lacks(wanted.Address()) || !hasName {
		hint := outcome.Hintf("give the host its old name and address; or let it keep its own, by naming it with restore --map %s or replace-member --with", shell.Quote(h.name()+"="+h.Node.Address()))
		h.findings.Fault(checks.FreshHosts, h.name(), hint, "this host must be %s at %s, but is %s at %s", h.name(), wanted.Address(), h.Machine.Hostname, strings.Join(h.Machine.Reachable(), ", "))
	}
}
