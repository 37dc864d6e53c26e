// Package staticpods finds, stops and starts the static pods of one node. To park a pod is to move
// its manifest out of the folder that the kubelet watches.
//
// It acts only on the pods that it is given. Stopping a node's other static pods can take the
// network down: on bare metal they hold the API's address.
package staticpods

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/etcd-restore/etcd-restore/internal/launch"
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

	text     []byte
	pod      corev1.Pod
	around   surroundings
	settings launch.Settings
}

// Parse reads a manifest. A component is known by its pod's namespace and name, never by the file's name.
func Parse(file string, text []byte) (Manifest, error) {
	m := Manifest{File: file, text: text}
	object, err := toJSON(text)
	if err == nil {
		err = kubejson.Unmarshal(object, &m.pod) // Keys are case-sensitive, as for the kubelet.
	}
	if err != nil {
		return Manifest{}, fmt.Errorf("%s: %w", file, err)
	}
	if m.pod.Kind != "Pod" || m.pod.Name == "" || len(m.pod.Spec.Containers) == 0 {
		return Manifest{}, fmt.Errorf("%s does not define a pod", file)
	}
	m.Namespace, m.Name = cmp.Or(m.pod.Namespace, "default"), m.pod.Name
	// The kubelet runs no such pod, and these names go into the runtime's queries.
	if strings.Trim(m.Namespace+m.Name, "abcdefghijklmnopqrstuvwxyz0123456789-.") != "" {
		return Manifest{}, fmt.Errorf("%s: %q is not a valid name for a pod", file, m.Namespace+"/"+m.Name)
	}
	m.Component = controlPlane[m.Namespace+"/"+m.Name]
	return m.resolved(), nil
}

// controlPlane has the four pods as kubeadm and OpenShift name them.
var controlPlane = map[string]Component{
	"kube-system/etcd":                    Etcd,
	"kube-system/kube-apiserver":          APIServer,
	"kube-system/kube-controller-manager": ControllerManager,
	"kube-system/kube-scheduler":          Scheduler,

	"openshift-etcd/etcd":                                       Etcd,
	"openshift-kube-apiserver/kube-apiserver":                   APIServer,
	"openshift-kube-controller-manager/kube-controller-manager": ControllerManager,
	"openshift-kube-scheduler/openshift-kube-scheduler":         Scheduler,
}

// toJSON leaves JSON alone, since YAML lacks some of its escapes.
func toJSON(text []byte) ([]byte, error) {
	if json.Valid(text) {
		return text, nil
	}
	return yaml.YAMLToJSON(text)
}

// Text returns the file's content.
func (m Manifest) Text() []byte { return m.text }

// main is the container that does the pod's job, as opposed to its sidecars.
func (m Manifest) main() corev1.Container {
	for _, container := range m.pod.Spec.Containers {
		if container.Name == m.Name || m.Component != "" && container.Name == string(m.Component) {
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
