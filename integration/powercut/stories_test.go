//go:build lab && linux

package powercut

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/datadir"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/hostfiles"
	"github.com/etcd-restore/etcd-restore/internal/ocp"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/script"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

const (
	repository  = "../../"
	runID       = "1-20260101T000000Z"
	owner       = "998:998"
	dataDir     = "/var/lib/etcd"
	walDir      = "/mnt/fast/wal"
	walFile     = "/0000000000000000-0000000000000000.wal"
	manifestDir = "/etc/kubernetes/manifests"
)

// story is a series of operations on one machine, which starts with nothing but /etc and /var/lib.
type story struct {
	name string
	// work is the run's folder, if the story has one.
	work       string
	operations []operation
}

// markers lists the paths, or their last parts, from which the scripts learn how far an earlier attempt got.
func (s story) markers() []string {
	return []string{s.work + "/new", s.work + "/new/member", s.work + "/pods", "cleared", "placed", "finished"}
}

type operation struct {
	name string
	// given are files that others write beforehand.
	given []string
	do    func(context.Context, *nodes.Node) error
}

// stories must reach every sync call of every script.
func stories(t *testing.T) []story {
	plain := runs.Master{Name: "master", PeerURLs: []string{"https://192.0.2.1:2380"}, DataDir: dataDir}
	withWAL, openShift := plain, plain
	withWAL.WALDir = walDir
	openShift.WorkDir = engine.StateDir + "/data"
	payload := buildPayload(t, plain)
	return []story{
		journalStory(),
		manifestStory(t),
		restoreStory("restore", plain, payload, memberFiles(plain)),
		restoreStory("restore with a WAL directory", withWAL, payload, memberFiles(withWAL)),
		restoreStory("restore with no data directory", withWAL, payload, nil),
		replaceStory("replace", plain),
		replaceStory("replace with a WAL directory", withWAL),
		strayStory(openShift, payload),
		openShiftStory(t, openShift),
		hostFilesStory(),
	}
}

func journalStory() story {
	save := func(state engine.State) func(context.Context, *nodes.Node) error {
		return func(ctx context.Context, node *nodes.Node) error {
			lock := engine.NewLock(map[string]*nodes.Node{"master": node})
			if err := lock.Acquire(ctx); err != nil {
				return err
			}
			defer lock.Release()
			run := engine.NewRun("restore", nil, time.Unix(0, 0), []engine.Node{{Name: "master"}})
			run.State = state
			return (&engine.Runner{Run: &run, Lock: lock}).Save(ctx)
		}
	}
	return story{name: "journal", operations: []operation{
		{name: "lock and write", do: save(engine.Unfinished)},
		{name: "lock and write again", do: save(engine.Finished)},
	}}
}

func manifestStory(t *testing.T) story {
	pod, err := staticpods.Parse("etcd.yaml", []byte(`{"kind": "Pod", "metadata": {"name": "etcd"}, "spec": {"containers": [{}]}}`))
	check(t, err)
	kubelet := func(node *nodes.Node) staticpods.Kubelet {
		return staticpods.Kubelet{Node: node, ManifestDir: manifestDir, ParkingDir: cluster.ParkingDir}
	}
	return story{name: "manifests", operations: []operation{
		{name: "park", given: []string{manifestDir + "/etcd.yaml"}, do: func(ctx context.Context, node *nodes.Node) error { return kubelet(node).Park(ctx, pod) }},
		{name: "return", do: func(ctx context.Context, node *nodes.Node) error { return kubelet(node).Return(ctx, pod) }},
	}}
}

func buildPayload(t *testing.T, spec runs.Master) *datadir.Payload {
	packed, err := os.ReadFile(repository + "internal/backup/testdata/format-1/snapshot.db.zst")
	check(t, err)
	database, err := zstd.DecodeTo(nil, packed)
	check(t, err)
	name := t.TempDir() + "/snapshot.db"
	check(t, os.WriteFile(name, database, 0o600))
	file, err := snapshot.Open(t.Context(), name, snapshot.Options{})
	check(t, err)
	defer func() { _ = file.Close() }()
	facts := &cluster.Facts{Masters: []*cluster.Master{hostOf(spec).Master}}
	run := runs.Spec{Token: "token", Revision: file.Info().Revision + 1, Masters: []runs.Master{spec}}
	payload, err := datadir.Build(t.Context(), t.TempDir(), file, nil, run, facts, progress.Silent{})
	check(t, err)
	return payload
}

func hostOf(spec runs.Master) runs.Host {
	master := &cluster.Master{Name: spec.Name}
	master.Disk.Owner = owner
	return runs.Host{Spec: spec, Master: master}
}

func memberFiles(spec runs.Master) []string {
	if spec.WALDir == "" {
		return []string{dataDir + "/member/snap/db", dataDir + "/member/wal" + walFile}
	}
	return []string{dataDir + "/member/snap/db", spec.WALDir + walFile}
}

// onData makes an operation of a method of datadir.Dir.
func onData(name string, spec runs.Master, method func(datadir.Dir, context.Context) error, given ...string) operation {
	return operation{name: name, given: given, do: func(ctx context.Context, node *nodes.Node) error {
		return method(datadir.Dir{Node: node, Host: hostOf(spec), Run: runID}, ctx)
	}}
}

func stage(payload *datadir.Payload) func(datadir.Dir, context.Context) error {
	return func(d datadir.Dir, ctx context.Context) error { return d.Stage(ctx, payload, io.Discard) }
}

func restoreStory(name string, spec runs.Master, payload *datadir.Payload, old []string) story {
	return story{name: name, work: spec.WorkIn(runID), operations: []operation{
		onData("stage", spec, stage(payload), old...),
		onData("swap", spec, datadir.Dir.Swap),
		onData("unswap", spec, datadir.Dir.Unswap),
		onData("unstage", spec, datadir.Dir.Unstage),
	}}
}

func replaceStory(name string, spec runs.Master) story {
	const certificate = "/etc/kubernetes/pki/etcd/peer.crt"
	rewrite := func(d datadir.Dir, ctx context.Context) error {
		return d.Rewrite(ctx, certificate, []byte("new address"))
	}
	last := onData("rewrite", spec, rewrite, certificate)
	if spec.WALDir != "" {
		last = onData("return the kept WALs", spec, datadir.Dir.ReturnKeptWALs)
	}
	return story{name: name, work: spec.WorkIn(runID), operations: []operation{onData("set aside", spec, datadir.Dir.SetAside, memberFiles(spec)...), last}}
}

// strayStory has OpenShift's revision.json, and an etcd that someone starts in the middle of the swap and of its undo.
func strayStory(spec runs.Master, payload *datadir.Payload) story {
	const revision = dataDir + "/revision.json"
	return story{name: "stray member", work: spec.WorkIn(runID), operations: []operation{
		onData("stage", spec, stage(payload)),
		onData("swap", spec, datadir.Dir.Swap, append(memberFiles(spec), revision, spec.KeptIn(runID)+"/member/snap/db")...),
		onData("unswap", spec, datadir.Dir.Unswap, revision),
	}}
}

// platformScripts reads a platform's functions, which its Go code calls only as part of a whole plan.
func platformScripts(t *testing.T, name string) script.File {
	text, err := os.ReadFile(path.Join(repository, "internal/platform", name, name+".sh"))
	check(t, err)
	return script.File(text)
}

// openShiftStory is a master that is emptied, and that gets the backup's static pod resources.
func openShiftStory(t *testing.T, spec runs.Master) story {
	spec.Joins = true
	scripts := platformScripts(t, "openshift")
	var archive bytes.Buffer
	check(t, ocp.WriteTar(&archive, ocp.Files{"after/static-pod-resources/etcd-pod-3/etcd-pod.yaml": {Data: []byte("put back"), Mode: 0o600}}, time.Now()))
	stageResources := func(d datadir.Dir, ctx context.Context) error {
		command := d.Command(scripts, "stage_resources", d.Node.Path(ocp.ResourcesDir), datadir.NewIncoming()+"-pods", fmt.Sprintf("%x", sha256.Sum256(archive.Bytes())))
		command.Stdin = bytes.NewReader(archive.Bytes())
		_, err := d.Node.Run(ctx, command)
		return err
	}
	call := func(function string) func(datadir.Dir, context.Context) error {
		return func(d datadir.Dir, ctx context.Context) error {
			_, err := d.Call(ctx, scripts, function, d.Node.Path(ocp.ResourcesDir))
			return err
		}
	}
	return story{name: "OpenShift", work: spec.WorkIn(runID), operations: []operation{
		onData("stage", spec, stageResources, append(memberFiles(spec), ocp.ResourcesDir+"/etcd-pod-3/etcd-pod.yaml")...),
		onData("swap for nothing", spec, datadir.Dir.Swap),
		onData("place", spec, call("place_resources")),
		onData("unplace", spec, call("unplace_resources")),
		onData("unswap", spec, datadir.Dir.Unswap),
		onData("move archives", spec, call("move_archives"), dataDir+"/member-removed-archive-a/snap/db"),
		onData("unstage", spec, datadir.Dir.Unstage),
	}}
}

// hostFilesStory adds a file, a link and a folder, and replaces a file.
func hostFilesStory() story {
	const replaced = "/etc/kubernetes/pki/etcd/peer.crt"
	tree := hostfiles.NewTree(nil, hostfiles.Layout{Links: map[string]string{"/var/lib/kubelet/pki/current.pem": "restored.pem"}, Folders: []string{manifestDir}})
	tree.Write("/var/lib/kubelet/pki/current.pem", []byte("added"))
	tree.Write(replaced, []byte("signed again"))
	on := func(method func(hostfiles.Record, context.Context) error) func(context.Context, *nodes.Node) error {
		return func(ctx context.Context, node *nodes.Node) error {
			return method(hostfiles.Record{Node: node, Folder: runs.SetupFolder(runID)}, ctx)
		}
	}
	return story{name: "host files", operations: []operation{
		{name: "write", given: []string{replaced}, do: on(func(r hostfiles.Record, ctx context.Context) error { return r.Write(ctx, tree) })},
		{name: "finish", do: on(hostfiles.Record.Finish)},
		{name: "undo", do: on(hostfiles.Record.Undo)},
	}}
}
