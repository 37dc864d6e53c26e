// Command image wraps a static program in an OCI image archive, with no container engine.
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
	program := flag.String("program", "", "the static binary")
	name := flag.String("name", "", "the image's full name and tag")
	arch := flag.String("arch", "", "the binary's architecture")
	out := flag.String("out", "", "the archive to write")
	flag.Parse()
	if err := write(*program, *name, *arch, *out); err != nil {
		log.Fatal(err)
	}
}

func write(program, name, arch, out string) error {
	binary, err := os.ReadFile(program)
	if err != nil {
		return err
	}
	layer, err := archive(map[string][]byte{"etcd-restore": binary, "tmp/": nil}, 0o755)
	if err != nil {
		return err
	}
	var compressed bytes.Buffer
	compressor := gzip.NewWriter(&compressed)
	if _, err := compressor.Write(layer); errors.Join(err, compressor.Close()) != nil {
		return errors.New("compress the layer")
	}

	files := map[string][]byte{"oci-layout": encode(object{"imageLayoutVersion": "1.0.0"})}
	blobPath := func(content []byte) string { return fmt.Sprintf("blobs/sha256/%x", sha256.Sum256(content)) }
	add := func(kind string, content []byte) object {
		files[blobPath(content)] = content
		return object{"mediaType": "application/vnd.oci.image." + kind, "digest": digest(content), "size": len(content)}
	}
	config := encode(object{
		"architecture": arch, "os": "linux", "rootfs": object{"type": "layers", "diff_ids": []string{digest(layer)}},
		"config": object{"Entrypoint": []string{"/etcd-restore"}, "User": "65532:65532", "Env": []string{"HOME=/tmp"}},
	})
	manifest := add("manifest.v1+json", encode(object{
		"schemaVersion": 2, "mediaType": "application/vnd.oci.image.manifest.v1+json",
		"config": add("config.v1+json", config), "layers": []object{add("layer.v1.tar+gzip", compressed.Bytes())},
	}))
	manifest["platform"] = object{"architecture": arch, "os": "linux"}
	manifest["annotations"] = object{"io.containerd.image.name": name, "org.opencontainers.image.ref.name": name[strings.LastIndex(name, ":")+1:]}
	files["index.json"] = encode(object{"schemaVersion": 2, "manifests": []object{manifest}})
	// docker load reads this one.
	files["manifest.json"] = encode([]object{{"Config": blobPath(config), "RepoTags": []string{name}, "Layers": []string{blobPath(compressed.Bytes())}}})
	image, err := archive(files, 0o644)
	if err != nil {
		return err
	}
	return os.WriteFile(out, image, 0o644)
}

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
