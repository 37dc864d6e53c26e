package masterfiles

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Lack is something that a master needs, that is not among its files, and that cannot be made.
type Lack struct {
	Path string
	// User is the pod, or the kubelet, that needs it.
	User string
}

func (l Lack) String() string { return fmt.Sprintf("%s, which %s needs", l.Path, l.User) }

// Lacks lists what is missing from an old master's files.
func (s Site) Lacks(machine runs.Machine) (lacks []Lack) {
	m := s.Masters[machine.Name]
	need := func(name, user string) {
		if !m.Knows(name) && !slices.ContainsFunc(lacks, func(l Lack) bool { return l.Path == name }) {
			lacks = append(lacks, Lack{name, user})
		}
	}
	for _, component := range staticpods.Components() {
		if s.wants(machine, component) && !m.runs(component) {
			lacks = append(lacks, Lack{path.Join(m.ManifestDir, string(component)+".yaml"), "the control plane"})
		}
	}
	for _, pod := range slices.Concat(m.ControlPlane(), m.Others) {
		needed := Inputs(pod)
		// The control plane names each of its files in a flag, and other programs may find theirs by themselves.
		if pod.Component == "" {
			needed = append(needed, configMounts(pod)...)
		}
		for _, name := range needed {
			if !IsSystem(name) {
				need(name, pod.Name)
			}
		}
	}
	if !m.hasKubeletConfig() && (s.KubeletConfig == "" || machine.Node == "") {
		need(cluster.KubeletConfig, "the kubelet")
	}
	for _, file := range m.kubeletFiles() {
		isOptional := references(file.Data)
		for _, name := range slices.Sorted(maps.Keys(isOptional)) {
			// The files in the usual places can be made from the data.
			if !isOptional[name] && !slices.Contains(kubeletSettings, name) {
				need(name, "the kubelet")
			}
		}
	}
	if machine.Node == "" {
		return lacks
	}
	need(AdminKubeconfig, "the administrator")
	if certificate, _ := m.kubeletCredentials(); certificate == nil && s.authorities().keyFor(m.Data(m.caFile())) == nil {
		need(KubeletCertificate, "the kubelet")
	}
	return lacks
}

// Gaps says what keeps the files from rebuilding every master, one sentence for each cause.
func (s Site) Gaps() (gaps []string) {
	add := func(format string, args ...any) {
		if gap := fmt.Sprintf(format, args...); !slices.Contains(gaps, gap) {
			gaps = append(gaps, gap)
		}
	}
	for _, place := range s.Places {
		place.Blank = true
		template, err := s.templateFor(place)
		if err != nil {
			add("%v", err)
			continue
		}
		for _, lack := range s.Lacks(template.Old) {
			add("the backup lacks %s", lack)
		}
		if keyless := s.keylessCAs(s.Masters[template.Old.Name]); template.Old != place.Old && len(keyless) > 0 {
			add("the backup lacks the files of some masters, and the key of %s to make them with", strings.Join(keyless, " and "))
		}
	}
	return gaps
}

// keylessCAs lists the CAs that sign a master's own names, and whose keys no master has.
func (s Site) keylessCAs(m Master) (files []string) {
	for _, file := range []string{m.file(staticpods.APIServer, "client-ca-file"), m.file(staticpods.Etcd, "peer-trusted-ca-file")} {
		if m.Has(file) && s.authorities().keyFor(m.Data(file)) == nil && !slices.Contains(files, file) {
			files = append(files, file)
		}
	}
	return files
}
