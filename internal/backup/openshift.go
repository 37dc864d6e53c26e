package backup

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"net/url"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/ocp"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
)

// refuseTopology refuses masters whose files show a topology that cannot be restored.
func refuseTopology(facts *cluster.Facts, atEndpoints bool) error {
	for _, m := range facts.Masters {
		if unsupported, ok := errors.AsType[cluster.UnsupportedError](m.LayoutErr); ok && (!atEndpoints || !unsupported.HasEndpoints) {
			return outcome.New(outcome.Refused, "%s: %s", m.Name, unsupported.Problem).Hint("%s", unsupported.Hint)
		}
	}
	return nil
}

// checkLiveRollouts avoids taking a snapshot that would be refused. The snapshot is checked again once it is saved.
func (p *Prepared) checkLiveRollouts(ctx context.Context) (suspect []string, err error) {
	var state ocp.State
	if p.sources[0].Read(ctx, ocp.StateKeys(), state.Add) != nil {
		return nil, context.Cause(ctx)
	}
	return p.checkRollouts(state)
}

// checkRollouts refuses data that does not match the masters' files. If the check is waived, it returns why the backup is suspect.
func (p *Prepared) checkRollouts(state ocp.State) (suspect []string, err error) {
	onDisk := map[string]ocp.Resources{}
	for _, m := range p.facts.Masters {
		onDisk[m.Name] = ocp.Resources{}
		for component, pod := range m.Pods {
			if revision, ok := ocp.RevisionOf(pod); ok {
				onDisk[m.Name][component] = revision
			}
		}
	}
	rollouts := state.Rollouts(onDisk)
	if len(rollouts) == 0 || slices.Contains(p.options.Waive, checks.Rollout) {
		return rollouts, nil
	}
	return nil, outcome.New(outcome.Refused, "%s", strings.Join(rollouts, "\n")).
		Hint("wait until the rollout is done; or add --waive %s, which marks the backup as suspect", checks.Rollout)
}

// readResources picks the static pod resources out of the masters' files.
func (b *Backup) readResources() error {
	byMaster := map[string]ocp.Files{}
	err := b.eachFile(func(header *tar.Header, content io.Reader) error {
		folder, path, _ := strings.Cut(header.Name, "/")
		path, ok := strings.CutPrefix("/"+path, ocp.ConfigDir+"/")
		master, err := url.PathUnescape(folder)
		if !ok || err != nil {
			return nil
		}
		if byMaster[master] == nil {
			byMaster[master] = ocp.Files{}
		}
		data, err := io.ReadAll(content)
		byMaster[master][path] = ocp.File{Data: data, Mode: header.FileInfo().Mode().Perm()}
		return err
	})
	b.Resources = map[string]ocp.Resources{}
	for master, files := range byMaster {
		if resources := ocp.FindResources(files); len(resources) > 0 {
			b.Resources[master] = resources
		}
	}
	return err
}
