package hostfiles

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"testing"

	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// newHost is a folder, as in a pod that has no shell, and mounts its master below --host-root.
func newHost(t *testing.T, files, links map[string]string) (*nodes.Node, string) {
	t.Setenv("PATH", "")
	root := t.TempDir()
	for name, text := range files {
		must(0, errors.Join(os.MkdirAll(filepath.Dir(root+name), 0o755), os.WriteFile(root+name, []byte(text), 0o600)))
	}
	for name, target := range links {
		must(0, errors.Join(os.MkdirAll(filepath.Dir(root+name), 0o755), os.Symlink(target, root+name)))
	}
	return must(must(nodes.NewDialer(nodes.Options{ConfigFile: os.DevNull, HostRoot: root})).Local(t.Context())), root
}

func TestLinksAreReadAsLinks(t *testing.T) {
	links := map[string]string{"/etc/kubernetes/pki": "/etc/kubernetes/ssl", "/etc/kubernetes/ssl/current.pem": "../dated.pem"}
	node, root := newHost(t, map[string]string{"/etc/kubernetes/ssl/ca.crt": "ca", "/etc/kubernetes/dated.pem": "dated"}, links)
	must(0, errors.Join(os.Mkdir(root+"/etc/empty", 0o755), os.Symlink("loop", root+"/etc/loop"), os.Symlink("nowhere", root+"/etc/unrelated")))
	asked := []string{"/etc/kubernetes/pki", "/etc/empty", "/etc/missing"}
	files := must(node.ReadFiles(t.Context(), 2, asked...))
	tree := NewTree(files, must(ReadLayout(t.Context(), node, files, asked)))
	if !maps.Equal(tree.Links, links) || !slices.Equal(tree.Folders, []string{"/etc/empty"}) {
		t.Errorf("the layout is %+v", tree.Layout)
	}
	if got := fmt.Sprintf("%s %s %d", tree.Data("/etc/kubernetes/pki/ca.crt"), tree.Data("/etc/kubernetes/pki/current.pem"), len(tree.Files())); got != "ca dated 2" {
		t.Error(got)
	}
	must(ReadLayout(t.Context(), node, nil, []string{"/etc/loop/file"}))
}

func FuzzResolveStaysBelowTheRoot(f *testing.F) {
	f.Add("/a/b", "/a", "../../..", "/b", "a/b")
	f.Fuzz(func(t *testing.T, name, link, target, otherLink, otherTarget string) {
		got := Layout{Links: map[string]string{link: target, otherLink: otherTarget}}.Resolve(name)
		if !path.IsAbs(got) || path.Clean(got) != got {
			t.Errorf("%q leads to %q", name, got)
		}
	})
}
