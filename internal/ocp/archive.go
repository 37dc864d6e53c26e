package ocp

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Four revisions come to about a megabyte. The limits keep a wrong file from filling the memory.
const (
	archiveLimit = 64 << 20
	entryLimit   = 10_000
)

// ReadArchive reads the tar inside a static_kuberesources file.
func ReadArchive(stream io.Reader) (Resources, error) {
	files, archive, left := Files{}, tar.NewReader(stream), int64(archiveLimit)
	for entries := 0; ; entries++ {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		name := path.Clean(header.Name)
		switch left -= header.Size; {
		case left < 0 || entries > entryLimit:
			return nil, errors.New("the archive is far too large for static pod resources")
		case header.Typeflag == tar.TypeDir:
			continue
		case header.Typeflag != tar.TypeReg || !strings.HasPrefix(name, resourcesFolder+"/"):
			return nil, fmt.Errorf("the archive holds %q, which is not a file under %s", header.Name, resourcesFolder)
		}
		data, err := io.ReadAll(archive)
		if err != nil {
			return nil, err
		}
		files[name] = File{Data: data, Mode: fs.FileMode(header.Mode).Perm()}
	}
	resources := FindResources(files)
	if _, ok := resources[staticpods.APIServer]; !ok {
		return nil, errors.New("the archive holds no revision of the API server")
	}
	return resources, nil
}

// WriteArchive is the reverse of ReadArchive. Red Hat's script takes each manifest from inside its revision.
func WriteArchive(w io.Writer, resources Resources, now time.Time) error {
	files := Files{}
	for name, file := range resources.Files().Under(resourcesFolder) {
		files[path.Join(resourcesFolder, name)] = file
	}
	for component, revision := range resources {
		name := path.Join(resourcesFolder, revision.Folder(), OperandOf(component).ManifestFile())
		files[name] = File{Data: revision.Manifest.Text(), Mode: 0o600}
	}
	return WriteTar(w, files, now)
}

// WriteTar writes files that belong to root, with an entry for each folder, so that none takes its mode from a umask.
func WriteTar(w io.Writer, files Files, now time.Time) error {
	headers := map[string]*tar.Header{}
	for name, file := range files {
		headers[name] = &tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: int64(file.Mode), Size: int64(len(file.Data))}
		// Red Hat's script unpacks over the real static-pod-resources, whose mode is not ours to set.
		for dir := path.Dir(name); dir != "." && dir != resourcesFolder; dir = path.Dir(dir) {
			headers[dir] = &tar.Header{Typeflag: tar.TypeDir, Name: dir + "/", Mode: 0o755}
		}
	}
	archive := tar.NewWriter(w)
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		headers[name].ModTime = now
		if err := archive.WriteHeader(headers[name]); err != nil {
			return err
		}
		if _, err := archive.Write(files[name].Data); err != nil {
			return err
		}
	}
	return archive.Close()
}
