package backup

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

type warnings struct {
	progress.Silent
	text string
}

func (w *warnings) Warn(format string, args ...any) { w.text += fmt.Sprintf(format, args...) + "\n" }

// writePair does what cluster-backup.sh does, with the stock tar. Revision 0 leaves the archive out.
func writePair(t *testing.T, dir, stamp string, revision int) {
	b := must(Open(t.Context(), OpenOptions{Location: formatOne}, progress.Silent{}))
	defer b.Close()
	if err := b.extractSnapshot(t.Context(), filepath.Join(dir, "snapshot_"+stamp+".db"), new(strings.Builder)); err != nil || revision == 0 {
		return
	}
	root := t.TempDir()
	args := []string{"-cpzf", filepath.Join(dir, "static_kuberesources_"+stamp+".tar.gz"), "-C", root}
	for _, component := range staticpods.Components() {
		folder := fmt.Sprintf("static-pod-resources/%s-pod-%d", component, revision)
		manifest := fmt.Sprintf(`{kind: Pod, metadata: {name: %s, namespace: openshift-%s}, spec: {containers: [{name: a, volumeMounts: [{name: r, mountPath: /r}]}],
  volumes: [{name: r, hostPath: {path: /etc/kubernetes/%s}}]}}`, strings.Replace(string(component), "kube-s", "openshift-kube-s", 1), component, folder)
		if err := copyTo(filepath.Join(root, folder, string(component)+"-pod.yaml"), strings.NewReader(manifest)); err != nil {
			t.Fatal(err)
		}
		args = append(args, folder)
	}
	cmd := exec.Command("tar", args...)
	cmd.Env = append(os.Environ(), "COPYFILE_DISABLE=1")
	must(cmd.Output())
}

func TestOpenShiftPairsGoByTheirTime(t *testing.T) {
	const dirty = "2026-03-02_020000__POSSIBLY_DIRTY__"
	dir := t.TempDir()
	writePair(t, dir, "2026-02-28_020000", 1)
	writePair(t, dir+"/backup-nightly-2026-03-01_020000", "2026-03-01_020000", 2)
	writePair(t, dir, dirty, 3)
	writePair(t, dir, "2026-03-03_020000", 0)
	for location, want := range map[string]struct{ first, warning string }{
		"":                                   {"etcd-pod-2", "skipping 2 newer"},
		"/snapshot_2026-02-28_020000.db":     {"etcd-pod-1", ""},
		"/snapshot_" + dirty + ".db":         {"etcd-pod-3", "__POSSIBLY_DIRTY__: cluster-backup.sh ran with --force"},
		"/snapshot_2026-03-03_020000.db":     {"", "static_kuberesources_2026-03-03_020000.tar.gz is missing"},
		"/backup-nightly-2026-03-01_020000/": {"etcd-pod-2", ""},

		"/static_kuberesources_2026-02-28_020000.tar.gz": {"etcd-pod-1", ""},
	} {
		var report warnings
		b, err := Open(t.Context(), OpenOptions{Location: dir + location}, &report)
		if err != nil {
			t.Fatalf("%s: %v", location, err)
		}
		d := b.Describe()
		b.Close()
		if append(d.Resources, "")[0] != want.first || !strings.Contains(report.text, want.warning) || (report.text == "") != (want.warning == "") ||
			(len(d.Suspect) > 0) != strings.Contains(location, dirty) {
			t.Errorf("%s: got %v, suspect %v, and the warnings %q", location, d.Resources, d.Suspect, report.text)
		}
	}
}

func TestDamagedOpenShiftArchiveIsRefused(t *testing.T) {
	dir := t.TempDir()
	writePair(t, dir, "2026-03-01_020000", 2)
	path := dir + "/static_kuberesources_2026-03-01_020000.tar.gz"
	complete := must(os.ReadFile(path))
	wrongSum := slices.Clone(complete)
	wrongSum[len(complete)-6]++
	for _, damaged := range [][]byte{nil, complete[:len(complete)/2], wrongSum} {
		if err := os.WriteFile(path, damaged, 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Open(t.Context(), OpenOptions{Location: dir}, progress.Silent{}); err == nil || outcome.Of(err).Code != outcome.Refused || !strings.Contains(err.Error(), path) {
			t.Errorf("%d bytes: got %v", len(damaged), err)
		}
	}
}

func TestExtractWritesAPair(t *testing.T) {
	from, to := t.TempDir(), t.TempDir()
	writePair(t, from, "2026-03-01_020000__POSSIBLY_DIRTY__", 2)
	b := must(Open(t.Context(), OpenOptions{Location: from}, progress.Silent{}))
	defer b.Close()
	o := ExtractOptions{Dir: to, Format: FormatOpenShift}
	e := must(b.Extract(t.Context(), o, progress.Silent{}))
	again := must(Open(t.Context(), OpenOptions{Location: to}, progress.Silent{}))
	defer again.Close()
	if !again.Resources[""].Complete() || !strings.HasSuffix(e.Snapshot, "__POSSIBLY_DIRTY__.db") || must(os.Stat(e.Resources)).Mode() != 0o600 {
		t.Errorf("got %+v, with %v", e, again.Describe().Resources)
	}
	kubeadm := must(Open(t.Context(), OpenOptions{Location: formatOne}, progress.Silent{}))
	defer kubeadm.Close()
	for want, backup := range map[string]*Backup{"already holds a backup": b, "no OpenShift master's": kubeadm} {
		if _, err := backup.Extract(t.Context(), o, progress.Silent{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
