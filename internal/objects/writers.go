package objects

import (
	"slices"
	"strings"
	"time"
)

// systemManagers are Kubernetes' and OpenShift's own programs.
var systemManagers = []string{
	"kube-controller-manager", "kube-scheduler", "kubelet", "kube-apiserver", "cloud-controller-manager", "clusterrole-aggregation-controller",
	"openshift-controller-manager", "cluster-policy-controller", "cluster-version-operator", "service-ca-operator",
}

// toolManagers begin the names of the programs that people change a cluster with, directly or through a repository.
var toolManagers = []string{
	"kubectl", "helm", "k9s", "curl", "mozilla", "node-fetch", "dashboard", "terraform", "hashicorp", "pulumi", "openapi-generator",
	"argocd", "kustomize-controller", "etcd-restore",
}

// IsTool reports whether a field manager is one that people use.
func IsTool(manager string) bool {
	return manager == "oc" || slices.ContainsFunc(toolManagers, func(tool string) bool {
		return len(manager) >= len(tool) && strings.EqualFold(manager[:len(tool)], tool)
	})
}

// IsController reports whether the entry is one of Kubernetes' own programs', or comes from a write to the status.
func (m Manager) IsController() bool {
	return m.Subresource == "status" || slices.Contains(systemManagers, m.Name) || strings.HasPrefix(m.Name, "api-priority-and-fairness")
}

// Differs reports whether a write has changed anything that a person can set.
func (g Glance) Differs(before Glance) bool {
	return g.Content != before.Content || g.Finalizers != before.Finalizers
}

// Writer returns the manager of the write that led from one version to this one, or a zero Manager if the object does not show it.
// A manager is not recorded for a write that only removes fields. earliest is the first moment at which the write can have been made.
func (g Glance) Writer(before Glance, earliest time.Time) Manager {
	var renewed, recent, scale Manager
	for _, m := range g.Managers {
		isSame := func(old Manager) bool {
			return old.Name == m.Name && old.Subresource == m.Subresource && old.Time == m.Time
		}
		// Between two backups several entries are renewed, and a person's matters most.
		if !slices.ContainsFunc(before.Managers, isSame) && (renewed.Name == "" || renewed.IsController() || !m.IsController() && m.Time > renewed.Time) {
			renewed = m
		}
		// An entry's time is in whole seconds, so a second write within one does not renew it.
		if !m.IsController() && m.Time >= max(earliest.Unix()-1, recent.Time) {
			recent = m
		}
		if m.Subresource == "scale" {
			scale = m
		}
	}
	// Whoever removes a field takes it from its manager. A controller would put back one that somebody else had removed.
	losers := slices.DeleteFunc(slices.Clone(before.Managers), func(m Manager) bool { return slices.Contains(g.Managers, m) })
	switch {
	case renewed.Name != "":
		return renewed
	case len(losers) > 0 && !slices.ContainsFunc(losers, func(m Manager) bool { return !m.IsController() }):
		return losers[0]
	case scale.Name != "" && slices.Equal(g.Managers, before.Managers):
		return scale // That entry has no time.
	}
	return recent
}

// ByController reports whether a write only follows from other objects, so that taking it back would be pointless.
// before is zero for a creation.
func (g Glance) ByController(id ID, before Glance, writer Manager) bool {
	switch {
	case writer.IsController() || g.IsControlledPod(id):
		return true
	case IsTool(writer.Name):
		return false
	case before.UID == 0:
		return len(g.Owners) > 0 || g.IsAutomatic(id)
	}
	return len(g.Owners) > 0 && writer.Name != "" || g.Content == before.Content && writer.Name != "" || g.IsAutomatic(id)
}

// IsControlledPod reports whether the object is a pod that a controller has made, and will replace.
func (g Glance) IsControlledPod(id ID) bool { return g.Controlled && id.Type == "pods" }

// IsPublishedCA recognises the ConfigMaps that controllers put into every namespace.
func IsPublishedCA(name string) bool {
	return name == "kube-root-ca.crt" || name == "openshift-service-ca.crt"
}

// IsAPIServersLease recognises the keys by which API servers find each other.
func IsAPIServersLease(key string) bool {
	return strings.Contains(key, "/masterleases/") || strings.Contains(key, "/peerserverleases/")
}

// RuntimeTypes describe what was running, and are out of date in any backup.
var RuntimeTypes = []string{"events", "leases", "volumeattachments", "ipaddresses", "csistoragecapacities", "resourceslices", "podcertificaterequests"}

// runByControllers are the types whose objects a controller makes and removes all the time.
var runByControllers = []string{"pods", "replicasets", "controllerrevisions", "replicationcontrollers", "endpointslices", "resourceclaims", "jobs", "builds"}

// IsAutomatic reports whether Kubernetes creates and deletes the object by itself.
func (g Glance) IsAutomatic(id ID) bool {
	switch id.Type {
	case "configmaps":
		return IsPublishedCA(id.Name)
	case "serviceaccounts":
		return id.Name == "default" && len(g.Managers) == 0
	case "endpoints", "certificatesigningrequests", "csinodes", "apiservices.apiregistration.k8s.io":
		return !slices.ContainsFunc(g.Managers, func(m Manager) bool { return !m.IsController() })
	}
	return g.Controlled && slices.Contains(runByControllers, id.Type) || slices.Contains(RuntimeTypes, id.Type)
}
