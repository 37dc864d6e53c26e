// Package ocp knows OpenShift 4: where a master keeps things, and what its operators' objects say. It does no I/O on nodes.
package ocp

import (
	"net/url"
	"path"
	"slices"

	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Places on a master.
const (
	ConfigDir    = "/etc/kubernetes"
	ManifestDir  = ConfigDir + "/manifests"
	ResourcesDir = ConfigDir + "/" + resourcesFolder
	// StoppedDir is where Red Hat's scripts put the manifests that they take away.
	StoppedDir = "/home/core/assets/manifests-stopped"

	resourcesFolder = "static-pod-resources"
)

// Operand is one of the four static pods, as its operator knows it.
type Operand struct {
	Component staticpods.Component
	// Kind is the operator's object, as oc names it.
	Kind string
	// LeaderLease is the NAMESPACE/NAME of the pods' leader election Lease, if they have one.
	LeaderLease string
}

// Operands returns the four in the order in which they are redeployed.
func Operands() []Operand {
	return []Operand{
		{Component: staticpods.Etcd, Kind: "etcd"},
		{Component: staticpods.APIServer, Kind: "kubeapiserver"},
		{Component: staticpods.ControllerManager, Kind: "kubecontrollermanager", LeaderLease: "kube-system/kube-controller-manager"},
		{Component: staticpods.Scheduler, Kind: "kubescheduler", LeaderLease: "openshift-kube-scheduler/kube-scheduler"},
	}
}

// OperandOf returns the operand of one of the four components.
func OperandOf(component staticpods.Component) Operand {
	return Operands()[slices.IndexFunc(Operands(), func(o Operand) bool { return o.Component == component })]
}

// Namespace holds the operand's mirror pods, installer pods and revisions.
func (o Operand) Namespace() string { return "openshift-" + string(o.Component) }

// MirrorPodPath is the API path of the mirror pod on one node.
func (o Operand) MirrorPodPath(node string) string {
	name := string(o.Component)
	if o.Component == staticpods.Scheduler {
		name = "openshift-" + name
	}
	return "/api/v1/namespaces/" + o.Namespace() + "/pods/" + url.PathEscape(name+"-"+node)
}

// ManifestFile is the name that the installer gives the manifest.
func (o Operand) ManifestFile() string { return o.revisionPrefix() + ".yaml" }

// CertsDir holds the operand's files that belong to no revision.
func (o Operand) CertsDir() string { return path.Join(ResourcesDir, string(o.Component)+"-certs") }

// revisionPrefix names both a revision's folder and its ConfigMap, with "-NUMBER" added.
func (o Operand) revisionPrefix() string { return string(o.Component) + "-pod" }

// Path is the operator's object in the API.
func (o Operand) Path() string { return "/apis/operator.openshift.io/v1/" + o.Kind + "s/cluster" }
