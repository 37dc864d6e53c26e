package ocp

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Files in a revision's folder.
const (
	EncryptionConfig = "secrets/encryption-config/encryption-config"
	EtcdClientCert   = "secrets/etcd-client/tls.crt"
	EtcdClientKey    = "secrets/etcd-client/tls.key"
	EtcdClientCA     = "configmaps/etcd-serving-ca/ca-bundle.crt"
	// RootCA, of the controller manager, is what pods are told to trust.
	RootCA          = "configmaps/serviceaccount-ca/ca-bundle.crt"
	tokenSigningKey = "secrets/service-account-private-key/service-account.key"
)

// File is a file's content and permissions.
type File struct {
	Data []byte
	Mode fs.FileMode
}

// Files are keyed by relative path.
type Files map[string]File

// Under returns the files below a folder, relative to it.
func (f Files) Under(dir string) Files {
	under := Files{}
	for name, file := range f {
		if rest, ok := strings.CutPrefix(name, dir+"/"); ok {
			under[rest] = file
		}
	}
	return under
}

// Revision is what an installer leaves on a master for one pod: a manifest, and the folder that it mounts.
type Revision struct {
	Number   int
	Manifest staticpods.Manifest
	Files    Files
}

// Folder is the revision's name in ResourcesDir.
func (r Revision) Folder() string {
	return fmt.Sprintf("%s-%d", OperandOf(r.Manifest.Component).revisionPrefix(), r.Number)
}

// RevisionOf returns the revision that a manifest mounts, without its files. Red Hat's restore pods mount none.
func RevisionOf(manifest staticpods.Manifest) (Revision, bool) {
	if manifest.Component == "" {
		return Revision{}, false
	}
	for _, mount := range manifest.HostPaths() {
		if o, number, ok := parseFolder(path.Base(mount)); ok && path.Dir(mount) == ResourcesDir && o.Component == manifest.Component {
			return Revision{Number: number, Manifest: manifest}, true
		}
	}
	return Revision{}, false
}

// WithRevisionLabel sets the label from which an operator learns a pod's revision. The pod mounts the same folder as before.
func WithRevisionLabel(manifest staticpods.Manifest, number int) (staticpods.Manifest, error) {
	var pod unstructured.Unstructured
	if err := yaml.Unmarshal(manifest.Text(), &pod); err != nil {
		return manifest, fmt.Errorf("%s: %w", manifest.File, err)
	}
	labels := pod.GetLabels()
	if labels["revision"] == "" || labels["revision"] == strconv.Itoa(number) {
		return manifest, nil
	}
	labels["revision"] = strconv.Itoa(number)
	pod.SetLabels(labels)
	text, err := pod.MarshalJSON()
	if err != nil {
		return manifest, err
	}
	return staticpods.Parse(manifest.File, text)
}

func parseFolder(name string) (o Operand, number int, ok bool) {
	for _, o := range Operands() {
		digits, ok := strings.CutPrefix(name, o.revisionPrefix()+"-")
		if number, err := strconv.Atoi(digits); ok && err == nil && number >= 0 && strconv.Itoa(number) == digits {
			return o, number, true
		}
	}
	return Operand{}, 0, false
}

// FitsNode is false for another node's etcd revision, whose manifest contains that node's name. The other three pods fit any master.
func (r Revision) FitsNode(name string) bool {
	return r.Manifest.Component != staticpods.Etcd || bytes.Contains(r.Manifest.Text(), []byte("/etcd-peer-"+name+".crt"))
}

var etcdServersFlag = regexp.MustCompile(`--etcd-servers=([^\s"'\\]+)`)

// EtcdServers are the URLs that an API server's revision has for etcd. Early releases keep them under storageConfig.
func (r Revision) EtcdServers() []string {
	if match := etcdServersFlag.FindSubmatch(r.Manifest.Text()); match != nil {
		return strings.Split(string(match[1]), ",")
	}
	var config struct {
		APIServerArguments map[string][]string
		StorageConfig      struct{ URLs []string }
	}
	_ = yaml.Unmarshal(r.Files["configmaps/config/config.yaml"].Data, &config) // Without it there is nothing to test.
	if servers := config.APIServerArguments["etcd-servers"]; len(servers) > 0 {
		return servers
	}
	return config.StorageConfig.URLs
}

// Resources are the revisions that one master runs.
type Resources map[staticpods.Component]Revision

// FindResources picks the revisions out of files that are relative to ConfigDir. If there is a manifests folder, it
// decides which revisions. Red Hat's archive has no such folder, and only one revision of each pod.
func FindResources(files Files) Resources {
	found := Resources{}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		dir, base := path.Split(name)
		inRevision := path.Dir(path.Dir(name)) == resourcesFolder && strings.HasSuffix(base, "-pod.yaml")
		if dir != "manifests/" && !inRevision || strings.HasPrefix(base, ".") {
			continue
		}
		manifest, err := staticpods.Parse(base, files[name].Data)
		revision, ok := RevisionOf(manifest)
		if _, known := found[manifest.Component]; err != nil || !ok || known {
			continue
		}
		if revision.Files = files.Under(path.Join(resourcesFolder, revision.Folder())); len(revision.Files) > 0 {
			found[manifest.Component] = revision
		}
	}
	return found
}

// Files is the reverse of FindResources.
func (r Resources) Files() Files {
	files := Files{}
	for component, revision := range r {
		files[path.Join("manifests", OperandOf(component).ManifestFile())] = File{Data: revision.Manifest.Text(), Mode: 0o600}
		for name, file := range revision.Files {
			files[path.Join(resourcesFolder, revision.Folder(), name)] = file
		}
	}
	return files
}

// Complete reports whether all four pods are there.
func (r Resources) Complete() bool { return len(r) == len(Operands()) }

// Folders lists the revisions' folders in the order of the operands.
func (r Resources) Folders() []string {
	folders := []string{}
	for _, o := range Operands() {
		if revision, ok := r[o.Component]; ok {
			folders = append(folders, revision.Folder())
		}
	}
	return folders
}

// The changes that make newer static pod resources unfit for older data.
const (
	Upgrade     = "an upgrade"
	KeyRotation = "a key rotation"
	LostFolder  = "the loss of a revision's folder"
)

// ChangesSince compares with an earlier set. Images are named by digest, so any difference means another release. A
// new encryption key counts even if the old key is still there: the operators would drop the new key, and everything
// written with it would be lost.
func (r Resources) ChangesSince(earlier Resources) []string {
	var changes []string
	for component, now := range r {
		then, ok := earlier[component]
		differs := func(file string) bool { return !bytes.Equal(now.Files[file].Data, then.Files[file].Data) }
		if ok && now.Manifest.Image() != then.Manifest.Image() {
			changes = append(changes, Upgrade)
		}
		if ok && len(now.Files) == 0 {
			changes = append(changes, LostFolder)
		} else if ok && (differs(EncryptionConfig) || differs(tokenSigningKey)) {
			changes = append(changes, KeyRotation)
		}
	}
	slices.Sort(changes)
	return slices.Compact(changes)
}
