package openshift

import (
	"bytes"
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/hex"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/datadir"
	"github.com/etcd-restore/etcd-restore/internal/ocp"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/script"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

//go:embed openshift.sh
var scripts script.File

// extension implements platform.Extension. This file has its work on the masters.
type extension struct {
	part
	// putBack has, by master, the revisions that are still to be staged. hasResources is false for data that came with none.
	putBack      map[string]ocp.Resources
	hasResources bool
}

// Stage keeps a copy of the master's own revisions, and sends those that are put back.
func (e *extension) Stage(ctx context.Context, dir datadir.Dir) error {
	files := ocp.Files{}
	for folder, resources := range map[string]ocp.Resources{"before": hostOf(dir.Host.Master).resources, "after": e.putBack[dir.Host.Name]} {
		for name, file := range resources.Files() {
			files[path.Join(folder, name)] = file
		}
	}
	var archive bytes.Buffer
	if err := ocp.WriteTar(&archive, files, time.Now()); err != nil {
		return err
	}
	sum := sha256.Sum256(archive.Bytes())
	command := dir.Command(scripts, "stage_resources", dir.Node.Path(ocp.ResourcesDir), datadir.NewIncoming()+"-pods", hex.EncodeToString(sum[:]))
	command.Stdin = &archive
	_, err := dir.Node.Run(ctx, command)
	return err
}

func (*extension) Swap(ctx context.Context, dir datadir.Dir) error {
	return callIfPutBack(ctx, dir, "place_resources")
}

func (*extension) Unswap(ctx context.Context, dir datadir.Dir) error {
	return callIfPutBack(ctx, dir, "unplace_resources")
}

func callIfPutBack(ctx context.Context, dir datadir.Dir, function string) error {
	if len(dir.Host.Spec.PutBack) == 0 {
		return nil
	}
	_, err := dir.Call(ctx, scripts, function, dir.Node.Path(ocp.ResourcesDir))
	return err
}

// Manifest labels the pod with the revision that the data says it runs. The restored operator uses the higher numbers
// again, and its installer takes a ready pod with the new number for the new pod. It would go on to the next master while
// this one restarts, and etcd or the API would go down a second time.
func (e *extension) Manifest(ctx context.Context, dir datadir.Dir, component staticpods.Component) (staticpods.Manifest, error) {
	pod, err := chooseManifest(ctx, dir, component)
	current, known := e.Current[component][dir.Host.Name]
	if err != nil || !known {
		return pod, err
	}
	return ocp.WithRevisionLabel(pod, current)
}

// chooseManifest returns the master's own, unless the run puts another back.
func chooseManifest(ctx context.Context, dir datadir.Dir, component staticpods.Component) (staticpods.Manifest, error) {
	own := dir.Host.Pods[component]
	if !slices.ContainsFunc(dir.Host.Spec.PutBack, func(folder string) bool { return strings.HasPrefix(folder, string(component)+"-pod-") }) {
		return own, nil
	}
	staged := path.Join(dir.Host.Spec.WorkIn(dir.Run), "pods/after/manifests", ocp.OperandOf(component).ManifestFile())
	files, err := dir.Node.ReadFiles(ctx, 0, staged)
	if err != nil {
		return staticpods.Manifest{}, err
	}
	if len(files) == 0 {
		return staticpods.Manifest{}, fmt.Errorf("the staged manifest %s is gone", staged)
	}
	return staticpods.Parse(own.File, files[0].Data)
}

// Tidy cleans up after a member that started late. Its pod archives the staged data and fetches the same data from the
// leader. The files that it leaves would make Red Hat's scripts fail.
func (*extension) Tidy(ctx context.Context, dir datadir.Dir) (note string, err error) {
	moved, err := dir.Call(ctx, scripts, "move_archives", dir.Host.Spec.Archives...)
	if moved == "" {
		return "", err
	}
	return fmt.Sprintf("%s started after the others and took its data from the leader, which is normal; its unused copy is now in %s", dir.Host.Name, dir.Host.Spec.WorkIn(dir.Run)), err
}

// Edits implements platform.Extension.
func (*extension) Edits(context.Context, platform.Input, runs.Spec, *snapshot.File, *checks.Findings) ([]snapshot.Edit, error) {
	return nil, nil
}
