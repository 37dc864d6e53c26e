package repair

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/launch"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/service"
	"github.com/etcd-restore/etcd-restore/internal/steps"
	"github.com/etcd-restore/etcd-restore/internal/units"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// joinSettings makes an emptied member join the cluster, and never found one (invariant 5). How depends on where its settings are:
// a configuration file is rewritten, a unit gets a drop-in for a while, and a manifest goes back with other flags.
type joinSettings struct {
	runs.Host
	plan    runs.Replacement
	members []snapshot.Member
}

func (s joinSettings) join() (launch.Join, error) {
	peers := slices.DeleteFunc(slices.Clone(s.members), func(member snapshot.Member) bool { return cluster.SameMember(member, s.Spec.Member()) })
	return service.JoinOf(append(peers, s.Spec.Member()))
}

func (s joinSettings) configFile() string {
	etcd := s.Program(staticpods.Etcd)
	return etcd.HostPath(etcd.Flags()[launch.ConfigFlag])
}

// manifest returns the manifest that a pod will run with. An etcd that waits to be added finds the member list itself.
func (s joinSettings) manifest(component staticpods.Component) (staticpods.Manifest, error) {
	pod := s.Pods[component]
	if s.WaitsToBeAdded {
		return pod, nil
	}
	pod, err := pod.WithText([]byte(s.plan.Moved(string(pod.Text()))[0]))
	if err != nil || component != staticpods.Etcd || s.configFile() != "" {
		return pod, err
	}
	join, err := s.join()
	if err != nil {
		return pod, err
	}
	return service.Joining(pod, join)
}

// text returns the configuration file or the drop-in that the member joins with, or nil if its manifest is enough.
func (s joinSettings) text(ctx context.Context) ([]byte, error) {
	join, err := s.join()
	file := s.configFile()
	switch {
	case s.WaitsToBeAdded:
		return nil, nil
	case err != nil:
		return nil, err
	case file != "":
		files := cluster.Files{}
		if err := files.Read(ctx, s.Master, file); err != nil || files[file] == nil {
			return nil, cmp.Or(err, fmt.Errorf("%s is missing", file))
		}
		return join.Config([]byte(s.plan.Moved(string(files[file]))[0]))
	case s.IsUnit(staticpods.Etcd):
		dropIn, err := s.Units[staticpods.Etcd].Joining(join)
		return []byte(dropIn), err
	}
	_, err = s.manifest(staticpods.Etcd)
	return nil, err
}

func (s joinSettings) write(ctx context.Context, m steps.Master) error {
	text, err := s.text(ctx)
	switch {
	case err != nil || text == nil:
		return err
	case s.configFile() != "":
		return m.Data.Rewrite(ctx, s.configFile(), text)
	}
	return units.Systemd{Node: m.Data.Node}.SetJoining(ctx, s.DefinedBy(staticpods.Etcd), string(text))
}

// tidy leaves a unit as its administrator wrote it.
func (s joinSettings) tidy(ctx context.Context, m steps.Master) error {
	if !s.IsUnit(staticpods.Etcd) {
		return nil
	}
	return units.Systemd{Node: m.Data.Node}.EndJoining(ctx, s.DefinedBy(staticpods.Etcd))
}

// mayHaveFounded reports whether someone has let etcd start with its old settings and no data, so that it has a cluster of its own.
func (s joinSettings) mayHaveFounded(ctx context.Context) (bool, error) {
	reader := &units.Reader{From: s.Kubelet.Node}
	if s.IsUnit(staticpods.Etcd) {
		now, err := reader.Load(ctx, s.DefinedBy(staticpods.Etcd), launch.Etcd)
		return !now.Parked && !now.Joins && s.WouldBootstrap(now), err
	}
	manifests, _, err := s.Kubelet.Find(ctx)
	i := slices.IndexFunc(manifests, func(pod staticpods.Manifest) bool { return pod.Component == staticpods.Etcd && !pod.Parked })
	if i < 0 {
		return false, err
	}
	pod := manifests[i]
	err = reader.Read(ctx, pod.ConfigFile())
	return s.WouldBootstrap(pod.WithConfig(reader.File(pod.ConfigFile()))), err
}
