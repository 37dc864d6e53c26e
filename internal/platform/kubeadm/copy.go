package kubeadm

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/platform/kubeadm/masterfiles"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// copyEditorFor gives a copy its identity, and takes away all that would make it act on the original.
func (e *editing) copyEditorFor(id objects.ID) objects.Editor {
	switch {
	case id == objects.ID{Type: objects.Namespaces, Name: "kube-system"}:
		return func(o *objects.Object) objects.Verdict {
			o.Set(string(o.GetUID()), "metadata", "annotations", copyAnnotation)
			return o.Set(e.spec.Setup.Copy, "metadata", "uid")
		}
	case id.Type == "configmaps" && id.Name == "kube-root-ca.crt":
		return func(o *objects.Object) objects.Verdict { return o.Set(string(e.ca), "data", "ca.crt") }
	case id.Type == "cronjobs":
		return func(o *objects.Object) objects.Verdict { return o.Set(true, "spec", "suspend") }
	case id.Type == "jobs":
		return suspendIfUnfinished
	case id.Type == "deployments":
		return stopFollower
	case id.Type == "daemonsets":
		return stopAnnouncer
	// The API server adds to this ConfigMap's CAs, and never removes one.
	case id.Type == "configmaps" && id.Path() == "kube-system/extension-apiserver-authentication",
		id.Type == "secrets" && strings.HasPrefix(id.Path(), "kube-system/bootstrap-token-"),
		id.Type == objects.Nodes, id.Type == "csinodes", id.Type == "leases" && id.Namespace == corev1.NamespaceNodeLease,
		id.Type == "validatingwebhookconfigurations", id.Type == "mutatingwebhookconfigurations":
		return objects.Deleter
	}
	return nil
}

// suspendIfUnfinished matters for the very Job that took the backup, which the data shows as running.
func suspendIfUnfinished(o *objects.Object) objects.Verdict {
	for _, condition := range objects.Maps(o.Object, "status", "conditions") {
		if condition["status"] == "True" && (condition["type"] == "Complete" || condition["type"] == "Failed") {
			return objects.Keep
		}
	}
	return o.Set(true, "spec", "suspend")
}

// announcer matches the programs that claim the API's or a Service's address on the network.
var announcer = regexp.MustCompile(`kube-vip|keepalived|ucarp|metallb|purelb|openelb|loxilb`)

// stopAnnouncer gives such a DaemonSet a selector that no node matches.
func stopAnnouncer(o *objects.Object) objects.Verdict {
	names := o.ID.Path()
	for _, container := range objects.Maps(o.Object, "spec", "template", "spec", "containers") {
		names += " " + objects.Text(container, "image")
	}
	if announcer.MatchString(names) || o.Unread != nil {
		return o.Set("stopped", "spec", "template", "spec", "nodeSelector", copyAnnotation)
	}
	return objects.Keep
}

// outwardFlags make an API server call, or trust, something that a copy shares with the original.
var outwardFlags = []string{
	"audit-webhook-config-file", "authentication-config", "authentication-token-webhook-config-file", "authorization-config",
	"authorization-webhook-config-file", "oidc-issuer-url", "token-auth-file", "tracing-config-file",
}

func warnOfSharedServices(m masterfiles.Master, name string, findings *checks.Findings) {
	for _, flag := range outwardFlags {
		if m.Pods[staticpods.APIServer].Flags()[flag] != "" {
			findings.Warn(checks.Settings, name, "the copy's API server keeps --%s, so it uses the same services or logins as the original", flag)
		}
	}
}

// stopFollower keeps the copy out of the original's store.
func stopFollower(o *objects.Object) objects.Verdict {
	for _, container := range objects.Maps(o.Object, "spec", "template", "spec", "containers") {
		args, _ := container["args"].([]any)
		if strings.Contains(objects.Text(container, "image"), "etcd-restore") || slices.Contains(args, any("follow")) && slices.Contains(args, any("--local")) {
			return o.Set(int64(0), "spec", "replicas")
		}
	}
	if o.Unread != nil {
		return objects.Rewrite
	}
	return objects.Keep
}
