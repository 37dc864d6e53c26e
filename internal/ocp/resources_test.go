package ocp

import (
	"archive/tar"
	"bytes"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

func apiServer(revision int, image, keys string) Files {
	folder := fmt.Sprintf("static-pod-resources/kube-apiserver-pod-%d", revision)
	manifest := File{Mode: 0o600, Data: fmt.Appendf(nil, `{kind: Pod, metadata: {name: kube-apiserver, namespace: openshift-kube-apiserver}, spec: {
  containers: [{name: kube-apiserver, image: %s, volumeMounts: [{name: r, mountPath: /r}]}], volumes: [{name: r, hostPath: {path: /etc/kubernetes/%s}}]}}`, image, folder)}
	files := Files{"manifests/kube-apiserver-pod.yaml": manifest, folder + "/kube-apiserver-pod.yaml": manifest}
	if keys != "" {
		files[folder+"/"+EncryptionConfig] = File{Data: []byte(keys), Mode: 0o640}
	}
	return files
}

func TestTheManifestNamesTheRevision(t *testing.T) {
	files := apiServer(10, "a", "")
	for name, file := range apiServer(9, "a", "") {
		files[name] = file
	}
	if got := FindResources(files).Folders(); !slices.Equal(got, []string{"kube-apiserver-pod-9"}) {
		t.Errorf("got %v", got)
	}
}

func TestChangesSince(t *testing.T) {
	earlier := FindResources(apiServer(3, "old", "key 1"))
	lost := FindResources(apiServer(3, "old", "key 1"))[staticpods.APIServer]
	lost.Files = nil
	for name, c := range map[string]struct {
		now  Resources
		want []string
	}{
		"only a later revision": {FindResources(apiServer(9, "old", "key 1")), nil},
		"another image":         {FindResources(apiServer(9, "new", "key 1")), []string{Upgrade}},
		"a key added":           {FindResources(apiServer(9, "old", "key 2, key 1")), []string{KeyRotation}},
		"encryption turned off": {FindResources(apiServer(9, "new", "")), []string{KeyRotation, Upgrade}},
		"no folder":             {Resources{staticpods.APIServer: lost}, []string{LostFolder}},
	} {
		if got := c.now.ChangesSince(earlier); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v", name, got)
		}
	}
	if got := earlier.ChangesSince(nil); got != nil {
		t.Errorf("beside nothing: %v", got)
	}
}

func archiveOf(t testing.TB, resources Resources) []byte {
	var archive bytes.Buffer
	if err := WriteArchive(&archive, resources, time.Now()); err != nil {
		t.Fatal(err)
	}
	return archive.Bytes()
}

func TestArchiveRoundTrip(t *testing.T) {
	want := FindResources(apiServer(3, "a", "keys"))
	if got, err := ReadArchive(bytes.NewReader(archiveOf(t, want))); err != nil || !reflect.DeepEqual(got.Files(), want.Files()) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestArchiveHoldsOnlyFilesOfResources(t *testing.T) {
	valid := archiveOf(t, FindResources(apiServer(3, "a", "keys")))
	for _, header := range []tar.Header{
		{Name: "static-pod-resources/kube-apiserver-pod-3/../../../shadow"},
		{Name: "/etc/shadow"},
		{Name: "manifests/kube-apiserver-pod.yaml"},
		{Name: "static-pod-resources/kube-apiserver-pod-3/link", Typeflag: tar.TypeSymlink, Linkname: "/etc"},
	} {
		var archive bytes.Buffer
		if err := tar.NewWriter(&archive).WriteHeader(&header); err != nil {
			t.Fatal(err)
		}
		if _, err := ReadArchive(bytes.NewReader(append(archive.Bytes(), valid...))); err == nil {
			t.Errorf("%s was accepted", header.Name)
		}
	}
}

func FuzzReadArchive(f *testing.F) {
	f.Add(archiveOf(f, FindResources(apiServer(3, "a", "keys"))))
	f.Fuzz(func(t *testing.T, archive []byte) {
		resources, _ := ReadArchive(bytes.NewReader(archive))
		for name := range resources.Files() {
			if !filepath.IsLocal(name) {
				t.Errorf("%q would be written outside its folder", name)
			}
		}
	})
}

func TestARevisionLabelLeavesTheFolder(t *testing.T) {
	manifest, err := staticpods.Parse("etcd-pod.yaml", []byte(`{"kind": "Pod", "metadata": {"name": "etcd", "namespace": "openshift-etcd", "labels": {"revision": "8", "app": "etcd"}},
		"spec": {"containers": [{"name": "etcd", "volumeMounts": [{"name": "r", "mountPath": "/r"}]}], "volumes": [{"name": "r", "hostPath": {"path": "`+ResourcesDir+`/etcd-pod-8"}}]}}`))
	if err != nil {
		t.Fatal(err)
	}
	labelled, err := WithRevisionLabel(manifest, 7)
	if revision, _ := RevisionOf(labelled); err != nil || revision.Number != 8 || !strings.Contains(string(labelled.Text()), `{"app":"etcd","revision":"7"}`) {
		t.Errorf("got %s, %v", labelled.Text(), err)
	}
}
