package kubeadm

import (
	"context"
	"maps"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/platform/upstream"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// This file puts manifests back when the data is from before or after an upgrade.

type pods = map[staticpods.Component]staticpods.Manifest

// planPutBack records in the spec which manifests each master starts from. It returns the facts with those manifests, for the other checks.
func planPutBack(ctx context.Context, in platform.Input, spec *runs.Spec, findings *checks.Findings) (*cluster.Facts, error) {
	after := *in.Facts
	after.Masters = slices.Clone(in.Facts.Masters)
	choose, err := putBackSource(in)
	if choose == nil {
		return &after, err
	}
	var apiVersion string
	for i, planned := range spec.Masters {
		m := in.Facts.Master(planned.Name)
		wanted, replaced := choose(m)
		if len(wanted) == 0 {
			continue
		}
		changed := *m
		changed.Pods, changed.Status = maps.Clone(m.Pods), nil
		maps.Copy(changed.Pods, wanted)
		after.Masters[slices.Index(after.Masters, m)] = &changed
		spec.Masters[i].Manifests, spec.Masters[i].ReplacedManifests = texts(wanted), texts(replaced)
		var images []string
		for _, pod := range (&cluster.Master{Pods: wanted}).ControlPlane() {
			images = append(images, pod.Image())
			spec.Masters[i].PutBack = append(spec.Masters[i].PutBack, pod.File+" with "+pod.Image())
		}
		if err := checkImages(ctx, m, images, findings); err != nil {
			return nil, err
		}
		if api, found := wanted[staticpods.APIServer]; found {
			apiVersion = kube.ImageVersion(api.Image())
			if err := checkKubelet(ctx, m.Kubelet.Node, m.Name, apiVersion, findings); err != nil {
				return nil, err
			}
		}
	}
	checkWorkers(in.LiveNodes, in.Facts, apiVersion, findings)
	return &after, nil
}

// chooser returns the manifests that a master is to start from, and those that a rollback is to go back to.
type chooser func(*cluster.Master) (wanted, replaced pods)

// putBackSource returns nil if the masters keep their manifests. Waiving the version check means running the data on the present version.
func putBackSource(in platform.Input) (chooser, error) {
	if in.Keeper != nil {
		return func(m *cluster.Master) (wanted, replaced pods) {
			kept := in.Keeper.Spec.Master(m.Name)
			return parseTexts(m, kept.ReplacedManifests), parseTexts(m, kept.Manifests)
		}, nil
	}
	isUpgraded := func(m *cluster.Master) bool {
		order, _ := kube.CompareMinor(in.Summary.KubernetesVersion, kube.ImageVersion(m.Pods[staticpods.APIServer].Image()))
		return order != 0
	}
	if in.Backup == nil || slices.Contains(in.Waive, checks.KubernetesVersion) || !slices.ContainsFunc(in.Facts.Existing().Masters, isUpgraded) {
		return nil, nil
	}
	blueprint, err := in.Backup.Blueprint()
	if err != nil {
		return nil, err
	}
	maker := newHostMaker(blueprint)
	return func(m *cluster.Master) (wanted, replaced pods) {
		if m.IsBlank() || !isUpgraded(m) {
			return nil, nil
		}
		wanted, replaced = maker.manifestsFor(m, in.Summary.KubernetesVersion), pods{}
		for component := range wanted {
			replaced[component] = m.Pods[component]
		}
		return wanted, replaced
	}, nil
}

// manifestsFor returns those of the backup's manifests that differ in their image, made for a master. It returns none if
// they would not run the data on that master, and the version check then says so.
func (k hostMaker) manifestsFor(m *cluster.Master, version string) pods {
	site, place := k.site, runs.Place{New: runs.MachineOf(m)}
	site.Places = slices.Clone(site.Places)
	if i := slices.IndexFunc(site.Places, func(p runs.Place) bool { return p.Old.Name == m.Name }); i >= 0 {
		place.Old = site.Places[i].Old
		site.Places[i] = place
	} else {
		site.Places = append(site.Places, place)
	}
	place.Blank = true // This gives another master's etcd manifest a member list that joins.
	then, err := site.Manifests(place)
	if order, known := kube.CompareMinor(version, kube.ImageVersion(then[staticpods.APIServer].Image())); err != nil || !known || order != 0 {
		return nil
	}
	if _, layout, err := upstream.ReadLayout(&cluster.Master{Pods: then}); m.Role == cluster.Stacked && (err != nil || !sameLayout(layout, m.Layout)) {
		return nil
	}
	maps.DeleteFunc(then, func(component staticpods.Component, pod staticpods.Manifest) bool {
		now, runs := m.Pods[component]
		return !runs || now.Image() == pod.Image()
	})
	return parseTexts(m, texts(then))
}

func sameLayout(a, b cluster.Layout) bool {
	return a.DataDir == b.DataDir && a.WALDir == b.WALDir && a.ClientURL == b.ClientURL && a.APIURL == b.APIURL && slices.Equal(a.PeerURLs, b.PeerURLs)
}

func texts(manifests pods) map[staticpods.Component]string {
	all := map[staticpods.Component]string{}
	for component, pod := range manifests {
		all[component] = string(pod.Text())
	}
	return all
}

// parseTexts gives each manifest the name of the file that it replaces.
func parseTexts(m *cluster.Master, all map[staticpods.Component]string) pods {
	manifests := pods{}
	for component, text := range all {
		if pod, err := staticpods.Parse(m.Pods[component].File, []byte(text)); err == nil && pod.File != "" {
			manifests[component] = pod
		}
	}
	return manifests
}
