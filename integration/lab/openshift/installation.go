package main

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"sigs.k8s.io/yaml"
)

// An installation puts one revision of one operand on a node's disk.
type installation struct {
	node, revision, pod               string
	resourceDir, certDir, manifestDir string
}

// startupMonitor is in each of a single node's revisions. It runs only during a rollout, and the stand-in never starts it.
const startupMonitor = `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"kube-apiserver-startup-monitor","namespace":"openshift-kube-apiserver"},
"spec":{"containers":[{"name":"startup-monitor","image":"lab.invalid/pause:3.10"}]}}`

func (i installation) write(revisioned, certs resources) error {
	revisionDir := filepath.Join(i.resourceDir, i.pod+"-"+i.revision)
	if err := i.writeResources(revisionDir, revisioned); err != nil {
		return err
	}
	if err := i.writeResources(i.certDir, certs); err != nil {
		return err
	}
	pod, err := yaml.YAMLToJSON([]byte(i.substitute(revisioned.ConfigMaps[i.pod]["pod.yaml"])))
	if err != nil {
		return err
	}
	name := i.pod + ".yaml"
	manifest := files{name: string(pod) + "\n"}
	if err := writeFiles(revisionDir, manifest); err != nil {
		return err
	}
	if i.pod == apiServer.podConfigMap() {
		if err := writeFiles(revisionDir, files{"kube-apiserver-startup-monitor-pod.yaml": startupMonitor}); err != nil {
			return err
		}
	}
	// As with the real installer, this restarts the pod even when its manifest stays the same.
	if err := os.Remove(filepath.Join(i.manifestDir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return writeFiles(i.manifestDir, manifest)
}

func (i installation) writeResources(dir string, r resources) error {
	all := files{}
	for kind, byName := range map[string]map[string]files{"configmaps": r.ConfigMaps, "secrets": r.Secrets} {
		for name, data := range byName {
			for key, text := range data {
				all[filepath.Join(kind, name, key)] = i.substitute(text)
			}
		}
	}
	return writeFiles(dir, all)
}

func (i installation) substitute(text string) string {
	return strings.NewReplacer("REVISION", i.revision, "NODE_NAME", i.node, "NODE_ENVVAR_NAME", envVarName(i.node)).Replace(text)
}

// writeFiles shows no reader half a file. The kubelet ignores the staged one for its leading dot.
func writeFiles(dir string, byPath files) error {
	for path, text := range byPath {
		path = filepath.Join(dir, path)
		staged := filepath.Join(filepath.Dir(path), "."+filepath.Base(path))
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(staged, []byte(text), 0o600); err != nil {
			return err
		}
		if err := os.Rename(staged, path); err != nil {
			return err
		}
	}
	return nil
}
