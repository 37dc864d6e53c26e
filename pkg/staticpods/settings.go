package staticpods

import (
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/etcd-restore/etcd-restore/internal/launch"
)

// surroundings is what a pod's settings depend on, beside its manifest.
type surroundings struct {
	nodeName, nodeIP string
	// config is the content of etcd's configuration file, or nil.
	config []byte
}

// Flags returns the long flags that the main container's program runs with, without their dashes. A flag with no value
// is "true". It follows a shell script that starts the program, and etcd's ETCD_* variables count as flags.
func (m Manifest) Flags() map[string]string { return m.settings.Flags() }

// Unresolved says why the program's flags, or the values of the named ones, cannot be known before it runs.
// It returns nil if they can. The error reads on from the manifest's name.
func (m Manifest) Unresolved(flags ...string) error {
	if err := m.settings.Unresolved(flags...); err != nil {
		return err
	}
	if m.settings.Through != "" && len(m.settings.Command.Words) < 2 {
		return fmt.Errorf("starts %s with no flags, so the settings of %s cannot be read; start %[2]s directly", m.settings.Through, m.Component)
	}
	if file := m.Flags()[launch.ConfigFlag]; file != "" && m.Component == Etcd && m.around.config == nil {
		return fmt.Errorf("takes its settings from %s, which is missing or is not mounted from the host", file)
	}
	return nil
}

// ConfigFile is where on the node the file is that etcd takes all its settings from, or "".
func (m Manifest) ConfigFile() string {
	if m.Component != Etcd {
		return ""
	}
	return m.HostPath(m.Flags()[launch.ConfigFlag])
}

// WithConfig returns the manifest with the content of its ConfigFile. Flags then has those settings, under the flags' names.
func (m Manifest) WithConfig(text []byte) Manifest {
	m.around.config = text
	return m.resolved()
}

// OnNode returns the manifest as the kubelet of that node would run it, which matters if a variable comes from the
// pod's own fields. Either argument may be "" if it is not known.
func (m Manifest) OnNode(name, ip string) Manifest {
	m.around.nodeName, m.around.nodeIP = name, ip
	return m.resolved()
}

// WithText returns another manifest for the same file and node.
func (m Manifest) WithText(text []byte) (Manifest, error) {
	other, err := Parse(m.File, text)
	if err != nil {
		return Manifest{}, err
	}
	other.Parked, other.around = m.Parked, m.around
	return other.resolved(), nil
}

var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

func (m Manifest) resolved() Manifest {
	container, env := m.main(), map[string]string{}
	// A variable sees the earlier ones, $$ stands for a plain $, and a reference to no variable stays as it is.
	expand := func(text string) string {
		return reference.ReplaceAllStringFunc(text, func(written string) string {
			if written == "$$" {
				return "$"
			}
			if value, found := env[written[2:len(written)-1]]; found {
				return value
			}
			return written
		})
	}
	for _, variable := range container.Env {
		if variable.Value == "" && variable.ValueFrom != nil {
			env[variable.Name] = m.valueFrom(variable)
		} else {
			env[variable.Name] = expand(variable.Value)
		}
	}
	words := slices.Concat(container.Command, container.Args)
	for i, word := range words {
		words[i] = expand(word)
	}
	m.settings = launch.Resolve(string(m.Component), launch.Command{Words: words, Env: env})
	if m.around.config != nil && m.ConfigFile() != "" {
		m.settings = m.settings.WithConfig(m.around.config)
	}
	return m
}

func (m Manifest) valueFrom(variable corev1.EnvVar) string {
	fields := map[string]string{"metadata.namespace": m.Namespace, "spec.nodeName": m.around.nodeName, "status.hostIP": m.around.nodeIP}
	if m.around.nodeName != "" {
		fields["metadata.name"] = m.Name + "-" + m.around.nodeName
	}
	if m.pod.Spec.HostNetwork {
		fields["status.podIP"] = m.around.nodeIP
	}
	if field := variable.ValueFrom.FieldRef; field != nil && fields[field.FieldPath] != "" {
		return fields[field.FieldPath]
	}
	return launch.Unknown("$(" + variable.Name + ")")
}
