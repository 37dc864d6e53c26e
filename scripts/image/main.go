// Command image wraps a static program, or one for each architecture, in an OCI image archive, with no container engine.
package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"strings"
)

type object = map[string]any

func main() {
	name := flag.String("name", "", "the image's full name and tag")
	out := flag.String("out", "", "the archive to write")
	flag.Parse()
	if *name == "" || *out == "" || flag.NArg() == 0 {
		log.Fatal("usage: image -name NAME:TAG -out ARCHIVE ARCH=PROGRAM...")
	}
	if err := write(*name, *out, flag.Args()); err != nil {
		log.Fatal(err)
	}
}

// layout is an archive's files.
type layout map[string][]byte

// add stores a blob, and returns its descriptor.
func (l layout) add(kind string, content []byte) object {
	l[blobPath(content)] = content
	return object{"mediaType": "application/vnd.oci.image." + kind, "digest": digest(content), "size": len(content)}
}

// addImage returns the descriptor of one architecture's manifest, and the same image as docker load wants it described.
func (l layout) addImage(arch, program string) (manifest, docker object, err error) {
	binary, err := os.ReadFile(program)
	if err != nil {
		return nil, nil, err
	}
	layer, err := archive(map[string][]byte{"etcd-restore": binary, "tmp/": nil}, 0o755)
	if err != nil {
		return nil, nil, err
	}
	var compressed bytes.Buffer
	compressor := gzip.NewWriter(&compressed)
	if _, err := compressor.Write(layer); errors.Join(err, compressor.Close()) != nil {
		return nil, nil, errors.New("compress the layer")
	}
	config := encode(object{
		"architecture": arch, "os": "linux", "rootfs": object{"type": "layers", "diff_ids": []string{digest(layer)}},
		"config": object{"Entrypoint": []string{"/etcd-restore"}, "User": "65532:65532", "Env": []string{"HOME=/tmp"}},
	})
	manifest = l.add("manifest.v1+json", encode(object{
		"schemaVersion": 2, "mediaType": "application/vnd.oci.image.manifest.v1+json",
		"config": l.add("config.v1+json", config), "layers": []object{l.add("layer.v1.tar+gzip", compressed.Bytes())},
	}))
	manifest["platform"] = object{"architecture": arch, "os": "linux"}
	return manifest, object{"Config": blobPath(config), "Layers": []string{blobPath(compressed.Bytes())}}, nil
}

func write(name, out string, programs []string) error {
	files := layout{"oci-layout": encode(object{"imageLayoutVersion": "1.0.0"})}
	var manifests []object
	for _, pair := range programs {
		arch, program, ok := strings.Cut(pair, "=")
		if !ok {
			return fmt.Errorf("%s is not ARCH=PROGRAM", pair)
		}
		manifest, docker, err := files.addImage(arch, program)
		if err != nil {
			return err
		}
		manifests = append(manifests, manifest)
		// Docker's own format has one image for a name.
		if len(programs) == 1 {
			docker["RepoTags"] = []string{name}
			files["manifest.json"] = encode([]object{docker})
		}
	}
	// A name belongs to one entry of index.json, so several architectures need an index of their own.
	top := manifests[0]
	if len(manifests) > 1 {
		top = files.add("index.v1+json", encode(object{"schemaVersion": 2, "mediaType": "application/vnd.oci.image.index.v1+json", "manifests": manifests}))
	}
	top["annotations"] = object{"io.containerd.image.name": name, "org.opencontainers.image.ref.name": name[strings.LastIndex(name, ":")+1:]}
	files["index.json"] = encode(object{"schemaVersion": 2, "manifests": []object{top}})
	image, err := archive(files, 0o644)
	if err != nil {
		return err
	}
	return os.WriteFile(out, image, 0o644)
}

func blobPath(content []byte) string { return fmt.Sprintf("blobs/sha256/%x", sha256.Sum256(content)) }

func digest(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }

func encode(value any) []byte {
	text, _ := json.Marshal(value) // Maps of strings and numbers always encode.
	return text
}

// archive records no times, so the same program gives the same image. A name that ends in a slash is a folder for anyone to write in.
func archive(files map[string][]byte, mode int64) ([]byte, error) {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		header := &tar.Header{Name: name, Mode: mode, Size: int64(len(files[name]))}
		if strings.HasSuffix(name, "/") {
			header.Mode = 0o1777
		}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := w.Write(files[name]); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return out.Bytes(), err
}
