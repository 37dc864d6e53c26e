package systemd

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/hostfiles"
	"github.com/etcd-restore/etcd-restore/internal/launch"
	"github.com/etcd-restore/etcd-restore/internal/platform/kubeadm/masterfiles"
	"github.com/etcd-restore/etcd-restore/internal/platform/upstream"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Signs implements cluster.Detector.
func (Platform) Signs() []string { return upstream.Signs() }

// Detect implements cluster.Detector. A host is ours if a unit runs a component that no static pod does.
func (p Platform) Detect(ctx context.Context, m *cluster.Master, files cluster.Files) error {
	isForOverrides := cluster.ServingOf(m.Flags(staticpods.APIServer), m.Flags(staticpods.Etcd), true) == cluster.ServesOverrides
	if len(m.Pods) == len(staticpods.Components()) && !isForOverrides {
		return cluster.ErrNotMine
	}
	s := search{Master: m, wanted: p.EtcdUnit}
	found, err := s.run(ctx, isForOverrides)
	if err != nil {
		return err
	}
	if len(found) == 0 {
		return cluster.ErrNotMine
	}
	m.Units, m.OtherUnits, m.UnitsErr = found, s.others, s.statesErr
	if pod, hasPod := m.Pods[staticpods.Etcd]; hasPod && m.IsUnit(staticpods.Etcd) {
		pod.Component = ""
		m.Others = append(m.Others, pod)
		delete(m.Pods, staticpods.Etcd)
	}
	if !m.UsesKubelet() {
		m.Others, m.OtherDuplicates, m.Unparsed = nil, nil, nil
	}
	examine(ctx, m)
	if err := upstream.Describe(ctx, m, files); err != nil {
		return err
	}
	m.Conventions = conventionsOf(m)
	return findAdmin(ctx, m, files)
}

func examine(ctx context.Context, m *cluster.Master) {
	if m.UnitsErr != nil {
		return
	}
	// One after another, so that one SSH session is enough.
	for component, unit := range m.Units {
		var err error
		unit.Process, err = unit.Examine(ctx, m.Kubelet.Node, component == staticpods.Etcd || component == staticpods.APIServer)
		m.Units[component], m.UnitsErr = unit, cmp.Or(m.UnitsErr, err)
	}
}

func conventionsOf(m *cluster.Master) cluster.Conventions {
	c := cluster.Conventions{
		UsesEveryMember: len(m.EtcdServers) > 1, LeaderLeases: upstream.LeaderLeases(m), SetupKey: upstream.SetupKey(m),
		ConfigPaths: configPaths(m), Advice: advice,
	}
	if m.UsesKubelet() {
		c.MoreConfigPaths = masterfiles.KubeletPaths
	}
	if launch.IsOn(m.Flags(staticpods.Etcd)["enable-v2"]) {
		c.Omits = "etcd serves its v2 API (--enable-v2), whose keys are in no snapshot"
	}
	return c
}

// configPaths has the whole folder of each CA, since that is where installers keep its key and the clients' certificates.
func configPaths(m *cluster.Master) (paths []string) {
	if m.UsesKubelet() {
		paths = masterfiles.Paths(m)
	}
	for _, unit := range m.ControlPlaneUnits() {
		paths = slices.Concat(paths, unit.Files, masterfiles.Inputs(unit), []string{upstream.EtcdctlFile})
		for _, flag := range []string{"trusted-ca-file", "peer-trusted-ca-file", "client-ca-file"} {
			ca := unit.HostPath(unit.Flags()[flag])
			if folder := path.Dir(ca); ca != "" && isOnlyForKeys(folder) && !hostfiles.Within(m.DataDir, folder) && !hostfiles.Within(m.WALDir, folder) {
				paths = append(paths, folder)
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// isOnlyForKeys keeps a backup from taking a home folder, or other programs' keys.
func isOnlyForKeys(folder string) bool {
	return !masterfiles.IsSystem(folder) && (strings.Contains(folder, "etcd") || strings.Contains(folder, "kube"))
}
