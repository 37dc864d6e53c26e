//go:build lab

package lab

import (
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// Every line has --yes, so a --dry-run that went unseen would really restore.
func dryRun(t *testing.T, l *lab) {
	l.settle(t)
	d := l.seed(t)
	l.kubectl(t, "cordon", "master-1")
	backup := l.backup(t)
	l.diverge(t, d)
	before := l.fingerprint(t)

	line := []string{"restore", backup, "--node", "master-0", "--yes"}
	for _, at := range []int{0, 1, 2, 4, 5} {
		args := slices.Insert(slices.Clone(line), at, "--dry-run")
		// Ahead of the command's name, refusing the flag is as safe as obeying it.
		if _, err := l.try(append([]string{"run", l.product}, args...)...); err != nil && (at != 0 || exitCode(err) != 2) {
			t.Error(err)
		}
		after := l.fingerprint(t)
		if gone, added := without(before, after), without(after, before); len(gone)+len(added) > 0 {
			t.Fatalf("%v changed the nodes.\nGone:\n%s\nAdded:\n%s", args, strings.Join(gone, "\n"), strings.Join(added, "\n"))
		}
	}
	l.kubectl(t, "get", "configmap", d.lost)
	l.assertCordoned(t, "master-1")
	l.kubectl(t, "uncordon", "master-1")
}

// A running node changes what is inside these by itself.
var busyDirs = []string{"/var/log", "/var/lib/containerd", "/var/lib/kubelet", "/var/lib/systemd", dataDir + "/member"}

// fingerprint has a line for each node's files, containers and kubelet process.
func (l *lab) fingerprint(t testing.TB) []string {
	t.Helper()
	var lines []string
	for _, master := range l.masters {
		lines = append(lines, master+" kubelet "+l.must(t, "node", master, "pidof", "kubelet"))
		for name, c := range l.containers(t, master) {
			lines = append(lines, master+" container "+name+" "+c.id)
		}
		check(t, filepath.Walk(l.path(master), func(path string, info fs.FileInfo, err error) error {
			if err != nil {
				return err
			}
			line := fmt.Sprintf("%s %s inode %d", path, info.Mode(), info.Sys().(*syscall.Stat_t).Ino)
			if !info.IsDir() {
				line += fmt.Sprintf(" size %d at %s", info.Size(), info.ModTime())
			}
			lines = append(lines, line)
			if slices.Contains(busyDirs, strings.TrimPrefix(path, l.path(master))) {
				return filepath.SkipDir
			}
			return nil
		}))
	}
	return lines
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}

func exitCode(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	return -1
}
