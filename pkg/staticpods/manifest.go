// Package staticpods finds, parks, stops and returns the static pods of one node.
//
// It acts only on the pods that it is handed. Stopping a node's other static pods can take the
// network down: on bare metal they hold the API's address.
package staticpods

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"

	yamlnode "go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// Component is one of the four pods of a control plane. Its value is the program's name.
type Component string

// The components.
const (
	Etcd              Component = "etcd"
	APIServer         Component = "kube-apiserver"
	ControllerManager Component = "kube-controller-manager"
	Scheduler         Component = "kube-scheduler"
)

// Components returns the four components in the order in which they start.
func Components() []Component { return []Component{Etcd, APIServer, ControllerManager, Scheduler} }

// Manifest is a static pod's file.
type Manifest struct {
	File            string // base name
	Namespace, Name string
	// Component is empty for any pod but the control plane's four.
	Component Component
	// Parked is true if the file is not where the kubelet looks.
	Parked bool

	text []byte
	pod  corev1.Pod
}

// Parse reads a manifest. A component is known by its pod's namespace and name, never by the file's name.
func Parse(file string, text []byte) (Manifest, error) {
	m := Manifest{File: file, text: text}
	if err := yaml.Unmarshal(text, &m.pod); err != nil {
		return Manifest{}, fmt.Errorf("%s: %w", file, err)
	}
	if m.pod.Kind != "Pod" || m.pod.Name == "" || len(m.pod.Spec.Containers) == 0 {
		return Manifest{}, fmt.Errorf("%s does not define a pod", file)
	}
	m.Namespace, m.Name = cmp.Or(m.pod.Namespace, "default"), m.pod.Name
	if component := Component(m.Name); slices.Contains(Components(), component) && m.Namespace == "kube-system" {
		m.Component = component
	}
	return m, nil
}

// Text returns the file's content.
func (m Manifest) Text() []byte { return m.text }

// main is the container that does the pod's job, as opposed to its sidecars.
func (m Manifest) main() corev1.Container {
	for _, container := range m.pod.Spec.Containers {
		if container.Name == m.Name {
			return container
		}
	}
	if len(m.pod.Spec.Containers) == 0 {
		return corev1.Container{}
	}
	return m.pod.Spec.Containers[0]
}

// Image returns the main container's image.
func (m Manifest) Image() string { return m.main().Image }

// Annotation returns one of the pod's annotations.
func (m Manifest) Annotation(key string) string { return m.pod.Annotations[key] }

// User returns the user that the main container runs as, if the manifest says.
func (m Manifest) User() (uid int64, set bool) {
	if c := m.main().SecurityContext; c != nil && c.RunAsUser != nil {
		return *c.RunAsUser, true
	}
	if p := m.pod.Spec.SecurityContext; p != nil && p.RunAsUser != nil {
		return *p.RunAsUser, true
	}
	return 0, false
}

// Flags returns the main container's long flags without their dashes. A flag with no value is "true".
// etcd's ETCD_* variables count as flags.
func (m Manifest) Flags() map[string]string {
	container := m.main()
	flags := map[string]string{}
	var references []string
	for _, variable := range container.Env {
		if variable.ValueFrom != nil {
			continue
		}
		references = append(references, "$("+variable.Name+")", variable.Value)
		if name, ok := strings.CutPrefix(variable.Name, "ETCD_"); ok && m.Component == Etcd {
			flags[strings.ReplaceAll(strings.ToLower(name), "_", "-")] = variable.Value
		}
	}
	expand := strings.NewReplacer(references...).Replace
	words := slices.Concat(container.Command, container.Args)
	for i, word := range words {
		flag, isFlag := strings.CutPrefix(word, "--")
		if !isFlag {
			continue
		}
		name, value, joined := strings.Cut(flag, "=")
		if !joined {
			value = "true"
			if i+1 < len(words) && !strings.HasPrefix(words[i+1], "-") {
				value = words[i+1]
			}
		}
		flags[name] = expand(value)
	}
	return flags
}

// HostPath maps a path in the main container to the node. It returns "" if no host volume holds it.
func (m Manifest) HostPath(inContainer string) string {
	container := m.main()
	if inContainer == "" {
		return ""
	}
	if !path.IsAbs(inContainer) {
		inContainer = path.Join("/", container.WorkingDir, inContainer)
	}
	inContainer = path.Clean(inContainer)
	found, longest := "", -1
	for _, mount := range container.VolumeMounts {
		at := strings.TrimSuffix(path.Clean("/"+mount.MountPath), "/")
		if rest, under := strings.CutPrefix(inContainer+"/", at+"/"); under && len(at) > longest {
			found, longest = "", len(at)
			if host := m.mounted(mount); host != "" {
				found = path.Join(host, rest)
			}
		}
	}
	return found
}

// HostPaths returns the paths on the node that any of the pod's containers mounts.
func (m Manifest) HostPaths() []string {
	var paths []string
	for _, container := range slices.Concat(m.pod.Spec.InitContainers, m.pod.Spec.Containers) {
		for _, mount := range container.VolumeMounts {
			if host := m.mounted(mount); host != "" && !slices.Contains(paths, host) {
				paths = append(paths, host)
			}
		}
	}
	return paths
}

func (m Manifest) mounted(mount corev1.VolumeMount) string {
	for _, volume := range m.pod.Spec.Volumes {
		if volume.Name == mount.Name && volume.HostPath != nil && mount.SubPathExpr == "" {
			return path.Join("/", volume.HostPath.Path, mount.SubPath)
		}
	}
	return ""
}

// WithAnnotation returns the manifest with one annotation set. Comments and unknown fields stay,
// and it fails rather than change anything else in meaning.
func (m Manifest) WithAnnotation(key, value string) (Manifest, error) {
	want, err := meaning(m.text)
	if err != nil {
		return Manifest{}, err
	}
	child(child(want, "metadata"), "annotations")[key] = value
	var text []byte
	if json.Valid(m.text) {
		text, err = json.MarshalIndent(want, "", "  ")
	} else {
		text, err = annotateYAML(m.text, key, value)
	}
	if err != nil {
		return Manifest{}, fmt.Errorf("%s: %w", m.File, err)
	}
	if got, err := meaning(text); err != nil || !reflect.DeepEqual(got, want) {
		return Manifest{}, fmt.Errorf("%s cannot be annotated without changing something else; take the YAML anchors out of its metadata", m.File)
	}
	annotated, err := Parse(m.File, text)
	annotated.Parked = m.Parked
	return annotated, err
}

// meaning is a manifest as the kubelet's parser sees it.
func meaning(text []byte) (object map[string]any, err error) {
	err = yaml.Unmarshal(text, &object, func(d *json.Decoder) *json.Decoder { d.UseNumber(); return d })
	if err == nil && object == nil {
		err = errors.New("the manifest is empty")
	}
	return object, err
}

func child(parent map[string]any, key string) map[string]any {
	found, ok := parent[key].(map[string]any)
	if !ok {
		found = map[string]any{}
		parent[key] = found
	}
	return found
}

func annotateYAML(text []byte, key, value string) ([]byte, error) {
	var document yamlnode.Node
	if err := yamlnode.Unmarshal(text, &document); err != nil {
		return nil, err
	}
	if len(document.Content) == 0 {
		return nil, errors.New("the manifest is empty")
	}
	node := document.Content[0]
	for _, name := range []string{"metadata", "annotations", key} {
		node = field(node, name)
	}
	*node = yamlnode.Node{Kind: yamlnode.ScalarNode, Tag: "!!str", Style: yamlnode.DoubleQuotedStyle, Value: value}
	var out bytes.Buffer
	encoder := yamlnode.NewEncoder(&out)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent() // as kubeadm writes lists
	if err := errors.Join(encoder.Encode(&document), encoder.Close()); err != nil {
		return nil, err
	}
	return out.Bytes(), nil
}

// field returns a mapping's value, adding it if need be.
func field(mapping *yamlnode.Node, name string) *yamlnode.Node {
	if mapping.Kind != yamlnode.MappingNode {
		*mapping = yamlnode.Node{Kind: yamlnode.MappingNode}
	}
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == name {
			return mapping.Content[i+1]
		}
	}
	value := new(yamlnode.Node)
	mapping.Content = append(mapping.Content, &yamlnode.Node{Kind: yamlnode.ScalarNode, Value: name}, value)
	return value
}
