package staticpods

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

// machine is a node whose root is a temporary folder, and whose PATH has only what the test puts there.
type machine struct {
	Kubelet
	t                       *testing.T
	root, bin, live, parked string
}

func newMachine(t *testing.T) *machine {
	t.Helper()
	m := &machine{t: t, root: t.TempDir() + "/it's a root", bin: t.TempDir()}
	m.Kubelet = Kubelet{NodeName: "Master-0", ManifestDir: "/etc/kubernetes/manifests", ParkingDir: "/var/lib/parked pods"}
	m.live, m.parked = m.root+m.ManifestDir, m.root+m.ParkingDir
	must(t, os.MkdirAll(m.live, 0o700))
	for _, name := range strings.Fields("sh id ls base64 mkdir cp mv rm cat wc touch head tail") {
		program, err := exec.LookPath(name)
		must(t, err)
		must(t, os.Symlink(program, filepath.Join(m.bin, name)))
	}
	m.install("sudo", `shift; exec "$@"`)
	m.install("sync", ":") // The real one can take seconds on a busy disk.
	t.Setenv("PATH", m.bin)
	t.Setenv("HOME", t.TempDir())
	dialer, err := nodes.NewDialer(nodes.Options{ConfigFile: os.DevNull, HostRoot: m.root})
	must(t, err)
	m.Node, err = dialer.Local(t.Context())
	must(t, err)
	return m
}

// install puts a stand-in on the PATH. It can keep files in $dir.
func (m *machine) install(name, script string) {
	m.t.Helper()
	file := filepath.Join(m.bin, name)
	_ = os.Remove(file) // Never write through a link to the real program.
	must(m.t, os.WriteFile(file, []byte("#!/bin/sh\ndir=${0%/*}\n"+script+"\n"), 0o700))
}

// without skips the test if the folders that every script adds to its PATH hold the real program.
func (m *machine) without(name string) {
	m.t.Helper()
	out, err := m.Node.Run(m.t.Context(), nodes.Command{Script: `command -v "$1" || :`, Args: []string{name}})
	must(m.t, err)
	if len(out) > 0 {
		m.t.Skipf("this machine's own %s cannot be hidden: %s", name, out)
	}
}

// add writes a manifest where the kubelet looks.
func (m *machine) add(file, namespace, name string) Manifest {
	m.t.Helper()
	write(m.t, filepath.Join(m.live, file), pod(namespace, name))
	return parse(m.t, file, pod(namespace, name))
}

func pod(namespace, name string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Pod\nmetadata:\n  namespace: %s\n  name: %s\nspec:\n  containers:\n  - name: %[2]s\n", namespace, name)
}

func parse(t *testing.T, file, text string) Manifest {
	t.Helper()
	m, err := Parse(file, []byte(text))
	must(t, err)
	return m
}

func write(t *testing.T, file, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(file), 0o700))
	must(t, os.WriteFile(file, []byte(text), 0o600))
}

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	must(t, err)
	return string(text)
}

// names lists a folder, hidden files included.
func names(t *testing.T, dir string) string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	var list []string
	for _, entry := range entries {
		list = append(list, entry.Name())
	}
	return strings.Join(list, " ")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %#v, want %#v", got, want)
	}
}

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("got the error %v, want one with %q", err, words)
	}
}
