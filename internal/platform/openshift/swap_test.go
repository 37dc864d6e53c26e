package openshift

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/ocp"
	"github.com/etcd-restore/etcd-restore/internal/script"
)

// disk is an OpenShift master's folders, on which the scripts run as they would over SSH.
type disk struct {
	t    *testing.T
	root string
}

// crashing takes the place of the lock's fence, and dies ahead of the script's Nth change. sync takes seconds on a busy disk.
const crashing = `set -eu
fence() { left=$((left - 1)); [ "$left" != 0 ] || exit 99; }
cp() { fence; command cp "$@"; }
sync() { :; }
find() { :; }
`

// run calls a function of this package's scripts or of datadir's.
func (d disk) run(crashAt int, stdin []byte, function string, args ...string) (crashed bool) {
	d.t.Helper()
	file := scripts
	if !strings.HasSuffix(function, "_resources") {
		file = script.File(must(os.ReadFile("../../datadir/datadir.sh")))
	}
	text := fmt.Sprint(file.Define(), "left=", crashAt, "\n", crashing, function, ` "$@"`)
	cmd := exec.Command("sh", append([]string{"-c", text, "sh", d.root + "/data", "", "run", d.root + "/work/run"}, args...)...)
	cmd.Stdin = bytes.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	if crashed = cmd.ProcessState.ExitCode() == 99; err != nil && !crashed {
		d.t.Fatalf("%v: %s", err, out)
	}
	return crashed
}

func (d disk) write(files map[string]string) {
	for name, text := range files {
		if err := errors.Join(os.MkdirAll(filepath.Dir(d.root+"/"+name), 0o700), os.WriteFile(d.root+"/"+name, []byte(text), 0o600)); err != nil {
			d.t.Fatal(err)
		}
	}
}

// live is every file outside the run's folder.
func (d disk) live() map[string]string {
	files := map[string]string{}
	_ = fs.WalkDir(os.DirFS(d.root), ".", func(name string, entry fs.DirEntry, _ error) error {
		if text, err := os.ReadFile(d.root + "/" + name); err == nil && !strings.HasPrefix(name, "work/") {
			files[name] = string(text)
		}
		return nil
	})
	return files
}

func TestSwapSurvivesACrashAnywhere(t *testing.T) {
	before := map[string]string{
		"data/member/snap/db": "old", "data/revision.json": "old", "data/theirs": "stays",
		"resources/kube-apiserver-pod-3/only-before": "reused number", "resources/kube-apiserver-pod-9/a": "live",
	}
	var archive bytes.Buffer
	if err := ocp.WriteTar(&archive, ocp.Files{
		"after/static-pod-resources/kube-apiserver-pod-3/a": {Data: []byte("back"), Mode: 0o600},
		"after/static-pod-resources/kube-scheduler-pod-2/a": {Data: []byte("back"), Mode: 0o600},
	}, time.Now()); err != nil {
		t.Fatal(err)
	}
	emptied := map[string]string{"data/theirs": "stays", "resources/kube-apiserver-pod-3/a": "back", "resources/kube-scheduler-pod-2/a": "back", "resources/kube-apiserver-pod-9/a": "live"}
	swapped := maps.Clone(emptied)
	swapped["data/member/snap/db"] = "new"

	for swap, after := range map[string]map[string]string{"swap_data": swapped, "swap_for_nothing": emptied} {
		for crashAt, crashed := 1, true; crashed; crashAt++ {
			d := disk{t, t.TempDir()}
			d.write(before)
			resources := d.root + "/resources"
			d.run(0, archive.Bytes(), "stage_resources", resources, "incoming-a", fmt.Sprintf("%x", sha256.Sum256(archive.Bytes())))
			if swap == "swap_data" {
				d.write(map[string]string{"work/run/new/member/snap/db": "new"})
			}
			do := func(n int) bool { return d.run(n, nil, swap) || d.run(n, nil, "place_resources", resources) }
			undo := func(n int) bool { return d.run(n, nil, "unplace_resources", resources) || d.run(n, nil, "unswap_data") }
			expect := func(what string, want map[string]string) {
				if got := d.live(); !maps.Equal(got, want) {
					t.Fatalf("%s, with a crash at change %d: got %v", what, crashAt, got)
				}
			}
			crashed = do(crashAt)
			undo(0)
			expect("undoing half a swap", before)
			do(crashAt)
			do(0)
			expect("finishing half a swap", after)
			crashed = undo(crashAt) || crashed
			do(0)
			expect("turning back from half an undo", after)
			undo(crashAt)
			undo(0)
			expect("finishing half an undo", before)
			d.run(0, nil, "unstage")
			if _, err := os.Stat(d.root + "/work"); err == nil {
				t.Fatal("the run's folder is left")
			}
		}
	}
}
