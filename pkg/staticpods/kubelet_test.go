package staticpods

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

// found describes what Find returns.
func (m *machine) found() string {
	m.t.Helper()
	manifests, _, err := m.Find(m.t.Context())
	must(m.t, err)
	var list []string
	for _, manifest := range manifests {
		entry := manifest.File + "=" + string(manifest.Component)
		if manifest.Parked {
			entry += "(parked)"
		}
		list = append(list, entry)
	}
	return strings.Join(list, " ")
}

func TestFindGoesByContent(t *testing.T) {
	m := newMachine(t)
	m.add("api", "kube-system", "kube-apiserver")
	m.add("etcd.yaml", "kube-system", "etcd-backup")
	m.add("etcd.yaml.bak", "kube-system", "etcd")
	m.add("etcd.yaml~", "kube-system", "etcd")
	m.add("kube-vip.yaml", "kube-system", "kube-vip")
	m.add("tenant.yaml", "tenant", "etcd")
	// The kubelet sees neither of these.
	m.add(".etcd.yaml.swp", "kube-system", "etcd")
	m.add("old/etcd.yaml", "kube-system", "etcd")
	write(t, m.live+"/README", "Do not edit.")
	write(t, m.parked+"/kube-apiserver.yaml", pod("kube-system", "kube-apiserver"))
	write(t, m.parked+"/scheduler.yaml", pod("kube-system", "kube-scheduler"))

	m.Node = m.Node.ReadOnly()
	equal(t, m.found(), "api=kube-apiserver etcd.yaml= etcd.yaml.bak=etcd etcd.yaml~=etcd kube-vip.yaml= tenant.yaml= scheduler.yaml=kube-scheduler(parked)")
	_, problems, err := m.Find(t.Context())
	must(t, err)
	equal(t, len(problems), 1)
	wantError(t, problems[0], "README")
}

func TestParkAndReturnCanBeRepeated(t *testing.T) {
	const file = "-it's $(etcd)\n*.yaml"
	m := newMachine(t)
	etcd := m.add(file, "kube-system", "etcd")
	m.add("vip", "kube-system", "kube-vip")
	must(t, os.Chmod(m.live+"/"+file, 0o640))
	vip, err := os.Stat(m.live + "/vip")
	must(t, err)

	for range 2 {
		must(t, m.Park(t.Context(), etcd))
		equal(t, names(t, m.live), "vip")
		equal(t, m.found(), "vip= "+file+"=etcd(parked)")
	}
	for _, revision := range []string{"first", "second"} {
		annotated, err := etcd.WithAnnotation("revision", revision)
		must(t, err)
		must(t, m.Return(t.Context(), annotated))
		equal(t, names(t, m.live), file+" vip")
		equal(t, names(t, m.parked), "")
		// A second change would restart a pod that has just started.
		equal(t, parse(t, file, read(t, m.live+"/"+file)).Annotation("revision"), "first")
	}
	back, err := os.Stat(m.live + "/" + file)
	must(t, err)
	equal(t, back.Mode(), 0o640)
	after, err := os.Stat(m.live + "/vip")
	must(t, err)
	equal(t, os.SameFile(vip, after) && vip.ModTime().Equal(after.ModTime()), true)
}

// Each round kills the script at a later one of the programs that it runs, until it gets through.
func TestParkAndReturnSurviveBeingCutOff(t *testing.T) {
	programs := map[string]string{"sync": ":"}
	for _, name := range []string{"mkdir", "cp", "mv", "rm", "cat"} {
		program, err := exec.LookPath(name)
		must(t, err)
		programs[name] = "exec " + shell.Quote(program)
	}
	m := newMachine(t)
	for name, program := range programs {
		m.install(name, `read -r left <"$dir/fuse"; echo $((left - 1)) >"$dir/fuse"
			[ "$left" != 0 ] || { kill -9 $PPID; exit; }
			`+program+` "$@"`)
	}
	write(t, m.bin+"/fuse", "-1\n")
	etcd, api := m.add("etcd.yaml", "kube-system", "etcd"), m.add("api.yaml", "kube-system", "kube-apiserver")
	park := func() error { return m.Park(t.Context(), etcd, api) }
	unpark := func() error {
		if err := m.Return(t.Context(), etcd); err != nil {
			return err
		}
		return m.Return(t.Context(), api)
	}
	cutOff := func(after int, step func() error) bool {
		write(t, m.bin+"/fuse", fmt.Sprintln(after))
		err := step()
		write(t, m.bin+"/fuse", "-1\n")
		manifests, problems, findErr := m.Find(t.Context())
		must(t, errors.Join(append(problems, findErr)...))
		equal(t, len(manifests), 2)
		for _, manifest := range manifests {
			equal(t, string(manifest.Text()), pod("kube-system", manifest.Name))
		}
		must(t, step())
		return err != nil
	}
	rounds := 0
	for cut := true; cut; rounds++ {
		cut = cutOff(rounds, park)
		equal(t, m.found(), "api.yaml=kube-apiserver(parked) etcd.yaml=etcd(parked)")
		cut = cutOff(rounds, unpark) || cut
		equal(t, names(t, m.live), "api.yaml etcd.yaml")
		equal(t, names(t, m.parked), "")
	}
	equal(t, rounds > 10, true)
}

func TestParkChangesNothingIfAManifestIsMissing(t *testing.T) {
	m := newMachine(t)
	etcd := m.add("etcd.yaml", "kube-system", "etcd")
	gone := parse(t, "gone.yaml", pod("kube-system", "kube-scheduler"))
	wantError(t, m.Park(t.Context(), etcd, gone), "gone.yaml is neither in")
	wantError(t, m.Return(t.Context(), gone), "gone.yaml")
	equal(t, m.found(), "etcd.yaml=etcd")
}

func TestManifestThatArrivesCutShortIsNotReturned(t *testing.T) {
	m := newMachine(t)
	etcd := m.add("etcd.yaml", "kube-system", "etcd")
	must(t, m.Park(t.Context(), etcd))
	m.install("cat", "head -n 3")
	wantError(t, m.Return(t.Context(), etcd), "cut short")
	equal(t, names(t, m.live), "")
	equal(t, read(t, m.parked+"/etcd.yaml"), string(etcd.Text()))
}

func TestParkingInTheManifestFolderIsRefused(t *testing.T) {
	m := newMachine(t)
	etcd := m.add("etcd.yaml", "kube-system", "etcd")
	must(t, os.Symlink(m.live, m.root+"/link"))
	for _, m.ParkingDir = range []string{m.ManifestDir, "/link"} {
		wantError(t, m.Park(t.Context(), etcd), "same folder")
		wantError(t, m.Return(t.Context(), etcd), "same folder")
		equal(t, names(t, m.live), "etcd.yaml")
	}
}

func TestReadOnlyNodeKeepsItsManifests(t *testing.T) {
	m := newMachine(t)
	m.install("systemctl", "exit 1")
	etcd := m.add("etcd.yaml", "kube-system", "etcd")
	m.Node = m.Node.ReadOnly()
	for _, err := range []error{m.Park(t.Context(), etcd), m.Return(t.Context(), etcd), m.Nudge(t.Context(), etcd), m.Restart(t.Context())} {
		equal(t, errors.Is(err, nodes.ErrReadOnly), true)
	}
}

func TestNudge(t *testing.T) {
	m := newMachine(t)
	etcd := m.add("etcd.yaml", "kube-system", "etcd")
	old := time.Unix(1000, 0)
	must(t, os.Chtimes(m.live+"/etcd.yaml", old, old))
	must(t, m.Nudge(t.Context(), etcd))
	info, err := os.Stat(m.live + "/etcd.yaml")
	must(t, err)
	equal(t, info.ModTime().After(old), true)

	// An empty file would pass for the returned manifest.
	must(t, m.Park(t.Context(), etcd))
	must(t, m.Nudge(t.Context(), etcd))
	equal(t, names(t, m.live), "")
}

func TestService(t *testing.T) {
	m := newMachine(t)
	m.install("systemctl", `case $* in
		"restart kubelet") : >"$dir/up" ;;
		"is-active kubelet") [ -e "$dir/up" ] || { echo inactive; exit 3; } ;;
		*) exit 64 ;;
		esac`)
	wantError(t, m.Active(t.Context()), "inactive")
	must(t, m.Restart(t.Context()))
	must(t, m.Active(t.Context()))
}

func TestLogTail(t *testing.T) {
	m := newMachine(t)
	etcd := m.add("etcd.yaml", "kube-system", "etcd")
	tail, err := m.LogTail(t.Context(), etcd, 2)
	must(t, err)
	equal(t, tail, "")

	logs := m.root + "/var/log/pods/kube-system_etcd-master-0"
	write(t, logs+"_a/etcd/9.log", "an earlier pod\n")
	must(t, os.Chtimes(logs+"_a/etcd/9.log", time.Time{}, time.Unix(1000, 0)))
	write(t, logs+"_b/etcd/0.log", "one\ntwo\nthree\n")
	write(t, logs+"1_c/etcd/0.log", "another node's\n")
	tail, err = m.LogTail(t.Context(), etcd, 2)
	must(t, err)
	equal(t, tail, "two\nthree")
}
