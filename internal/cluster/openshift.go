package cluster

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/ocp"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// OpenShiftHost is what only an OpenShift master has.
type OpenShiftHost struct {
	Env ocp.Env
	// Resources are the revisions that Master.Pods mount.
	Resources ocp.Resources
	// StandIns are the pods that run from an installer's copy, since their own manifest is missing or is one of the vendor's restore pods.
	StandIns map[staticpods.Component]StandIn
	// Stopped lists the other static pods' files that the vendor's script took away and did not return.
	Stopped []string
}

// StandIn says where a manifest was taken from. Replaces is the text of the one in its place, or nil.
type StandIn struct {
	From     string
	Replaces []byte
}

// Files that give a topology away.
const (
	hostedProxy    = ocp.ManifestDir + "/kube-apiserver-proxy.yaml"
	pacemakersEtcd = ocp.ResourcesDir + "/etcd-certs/configmaps/external-etcd-pod/pod.yaml"
)

var openShiftSigns = []string{ocp.EnvFile, hostedProxy, pacemakersEtcd}

// UnsupportedError is a machine of a topology that cannot be backed up or restored through its masters.
type UnsupportedError struct{ Topology string }

func (e UnsupportedError) Error() string {
	problem, _ := ocp.Unsupported(e.Topology)
	return problem
}

// refuseTopology returns an UnsupportedError, or nil.
func refuseTopology(files fileSet, pods map[staticpods.Component]staticpods.Manifest) error {
	switch _, hasEtcd := pods[staticpods.Etcd]; {
	case files[pacemakersEtcd] != nil:
		return UnsupportedError{ocp.TwoNodeFencing}
	case files[hostedProxy] != nil && !hasEtcd:
		return UnsupportedError{ocp.Hosted}
	}
	return nil
}

func (m *Master) isOpenShift(files fileSet) bool {
	return files[ocp.EnvFile] != nil || m.Pods[staticpods.Etcd].Namespace == ocp.OperandOf(staticpods.Etcd).Namespace()
}

// readOpenShift does for an OpenShift master what readLayout and readCredentials do for kubeadm's. Its etcd's flags are inside a script.
func (m *Master) readOpenShift(ctx context.Context, files fileSet) error {
	host := &OpenShiftHost{Resources: ocp.Resources{}, StandIns: map[staticpods.Component]StandIn{}}
	m.OpenShift = host
	var err error
	if host.Env, err = ocp.ParseEnv(files[ocp.EnvFile]); err != nil {
		if files[ocp.EnvFile] == nil {
			err = errors.New("it is missing")
		}
		m.LayoutErr = fmt.Errorf("%s: %w", ocp.EnvFile, err)
		return nil
	}
	m.Name, m.Kubelet.NodeName = host.Env.Self.Name, host.Env.Self.Name
	if err := m.findStandIns(ctx); err != nil {
		return err
	}
	if err := m.readResources(ctx); err != nil {
		return err
	}
	m.Layout, m.LayoutErr = openShiftLayout(host, m.Pods)
	return m.readOpenShiftCredentials(ctx, files)
}

func openShiftLayout(host *OpenShiftHost, pods map[staticpods.Component]staticpods.Manifest) (Layout, error) {
	env := host.Env
	l := Layout{PeerURLs: []string{env.Self.PeerURL()}, ClientURL: env.Self.ClientURL(), Quota: env.Quota}
	for _, member := range env.Members {
		l.InitialCluster = append(l.InitialCluster, snapshot.Member{Name: member.Name, PeerURLs: []string{member.PeerURL()}})
	}
	if _, ok := pods[staticpods.APIServer]; ok {
		l.APIURL = env.Self.APIURL()
	}
	pod, ok := pods[staticpods.Etcd]
	if l.DataDir = pod.HostPath(env.DataDir); !ok {
		return l, fmt.Errorf("%w of its own, in %s or in any revision", ErrNoEtcd, ocp.ManifestDir)
	} else if l.DataDir == "" {
		return l, fmt.Errorf("%s does not mount %s from the host, so etcd would not see restored data", pod.File, env.DataDir)
	}
	return l, nil
}

// Revision numbers are used again after a restore, so the time of a copy says more than its number.
const copiesScript = `cd "$1" 2>/dev/null || exit 0; ls -t -- *-pod-*/*-pod.yaml 2>/dev/null || :`

// findStandIns mends, in the facts only, what a hand-made or failed restore has left.
func (m *Master) findStandIns(ctx context.Context) error {
	node, host := m.Kubelet.Node, m.OpenShift
	usable := func(pod staticpods.Manifest) bool {
		revision, ok := ocp.RevisionOf(pod)
		return ok && revision.FitsNode(m.Name)
	}
	var paths []string
	if slices.ContainsFunc(staticpods.Components(), func(c staticpods.Component) bool { return !usable(m.Pods[c]) }) {
		listing, err := node.Run(ctx, nodes.Command{Script: copiesScript, Args: []string{node.Path(ocp.ResourcesDir)}, ReadOnly: true})
		if err != nil {
			return fmt.Errorf("list %s: %w", ocp.ResourcesDir, err)
		}
		for name := range strings.FieldsSeq(string(listing)) {
			paths = append(paths, path.Join(ocp.ResourcesDir, name))
		}
	}
	// What the vendor's script took away may be from a restore of long ago, so it comes last.
	files, err := node.ReadFiles(ctx, 1, append(paths, ocp.StoppedDir)...)
	for _, file := range files {
		pod, parseErr := staticpods.Parse(path.Base(file.Path), file.Data)
		found, present := m.Pods[pod.Component]
		switch {
		case parseErr != nil:
		case pod.Component == "" && !slices.ContainsFunc(m.Others, pod.SamePod):
			host.Stopped = append(host.Stopped, file.Path)
		case usable(pod) && !usable(found):
			if pod.Parked = !present || found.Parked; present {
				pod.File = found.File
			}
			m.Pods[pod.Component], host.StandIns[pod.Component] = pod, StandIn{From: file.Path, Replaces: found.Text()}
		}
	}
	if !usable(m.Pods[staticpods.Etcd]) {
		delete(m.Pods, staticpods.Etcd)
	}
	return err
}

// OnDisk returns the text that a pod's manifest had when it was surveyed, or nil if there was none.
func (m *Master) OnDisk(component staticpods.Component) []byte {
	if m.OpenShift != nil {
		if standIn, ok := m.OpenShift.StandIns[component]; ok {
			return standIn.Replaces
		}
	}
	return m.Pods[component].Text()
}

func (m *Master) readResources(ctx context.Context) error {
	var folders []string
	for _, pod := range m.ControlPlane() {
		if revision, ok := ocp.RevisionOf(pod); ok {
			m.OpenShift.Resources[pod.Component] = revision
			folders = append(folders, path.Join(ocp.ResourcesDir, revision.Folder()))
		}
	}
	files, err := m.ReadTree(ctx, ocp.ResourcesDir, folders...)
	for component, revision := range m.OpenShift.Resources {
		revision.Files = files.Under(revision.Folder())
		m.OpenShift.Resources[component] = revision
	}
	return err
}

// ReadTree reads folders of static pod resources, and names their files relative to root.
func (m *Master) ReadTree(ctx context.Context, root string, folders ...string) (ocp.Files, error) {
	const depth = 6 // static-pod-resources/REVISION/secrets/NAME/KEY, and one to spare
	read, err := m.Kubelet.Node.ReadFiles(ctx, depth, folders...)
	files := ocp.Files{}
	for _, file := range read {
		if file.Size <= nodes.MaxFileSize { // No ConfigMap or Secret is larger.
			files[strings.TrimPrefix(file.Path, root+"/")] = ocp.File{Data: file.Data, Mode: file.Mode}
		}
	}
	return files, err
}

// openShiftConfigPaths leaves out what the other static pods mount, which the machine-config operator owns.
func (m *Master) openShiftConfigPaths() []string {
	paths := []string{ocp.ManifestDir, ParkingDir, kubeletLogin, openShiftKubeletLogin, path.Dir(openShiftKubeletCert)}
	for _, folder := range m.OpenShift.Resources.Folders() {
		paths = append(paths, path.Join(ocp.ResourcesDir, folder))
	}
	for _, operand := range ocp.Operands() {
		paths = append(paths, operand.CertsDir())
	}
	return paths
}
