package backup

import (
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/hostfiles"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// Blueprint is what masters can be made from. It comes from a backup, or from the masters that are left.
type Blueprint struct {
	// Files has those of each master that is covered, by name.
	Files      map[string]hostfiles.Tree
	Members    []snapshot.Member
	APIServers []kube.APIServer
	Summary    objects.Summary
	// HasResources is true if the files are OpenShift's static pod resources.
	HasResources bool
}

// Rebuild says whether a backup can make masters of blank hosts.
type Rebuild struct {
	// Gaps has a sentence for each thing that the backup lacks. It is empty if the backup is enough.
	Gaps []string `json:"gaps"`
}

// Assessor judges a blueprint. It returns nil for data without Kubernetes, and for a platform whose masters no backup can rebuild.
type Assessor func(Blueprint) *Rebuild

// Blueprint returns what the backup has of the masters.
func (b *Backup) Blueprint() (Blueprint, error) {
	files, err := b.MasterFiles()
	return Blueprint{
		Files: files, Members: b.File.Info().Members, APIServers: b.Summary.APIServers.List(), Summary: b.Summary, HasResources: len(b.Resources) > 0,
	}, err
}

// Rebuild judges the backup's files as they are, so it also covers a backup whose manifest does not say.
func (b *Backup) Rebuild() *Rebuild {
	blueprint, err := b.Blueprint()
	if err != nil || b.options.Assess == nil {
		return nil // Open has read the files, so they cannot be damaged.
	}
	return b.options.Assess(blueprint)
}

// assess says what the new backup cannot rebuild, both now and in its manifest.
func (p *Prepared) assess(m *Manifest, summary objects.Summary) {
	blueprint := Blueprint{Files: map[string]hostfiles.Tree{}, Members: m.Etcd.Members, APIServers: summary.APIServers.List(), Summary: summary}
	for _, master := range p.files {
		blueprint.Files[master.name] = master.Tree()
	}
	if p.options.Assess != nil {
		m.Rebuild = p.options.Assess(blueprint)
	}
	if m.Rebuild == nil {
		return
	}
	for _, gap := range m.Rebuild.Gaps {
		if namesPath := strings.Contains(gap, "/"); namesPath {
			gap += "; if the backup runs in a pod, mount that path below --host-root"
		}
		// A backup without any files has been warned of already.
		if len(p.files) > 0 {
			p.report.Warn("this backup cannot rebuild a lost master: %s", gap)
		}
	}
}
