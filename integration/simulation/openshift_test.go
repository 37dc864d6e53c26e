package simulation

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/ocp"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

const signingKeyFile = "secrets/service-account-private-key/service-account.key"

func revisionDir(component staticpods.Component, revision int) string {
	return fmt.Sprintf("%s/%s-pod-%d", ocp.ResourcesDir, component, revision)
}

func (h *host) openShiftFiles() files {
	const inPod, onHost = "/etc/kubernetes/static-pod-certs/", ocp.ResourcesDir + "/etcd-certs/"
	const ca, certificates = "configmaps/etcd-all-bundles/server-ca-bundle.crt", "secrets/etcd-all-certs/"
	peer := certificates + "etcd-peer-" + h.name
	all := files{
		ocp.EnvFile: fmt.Appendf(nil, "export ETCDCTL_CACERT=%q\nexport ETCDCTL_CERT=%q\nexport ETCDCTL_KEY=%q\n", inPod+ca, inPod+peer+".crt", inPod+peer+".key"),
		onHost + ca: h.caPEM, "/var/lib/kubelet/kubeconfig": h.kubeconfig("system:node:" + h.name),
		ocp.ResourcesDir + "/kube-apiserver-certs/secrets/node-kubeconfigs/localhost-recovery.kubeconfig": h.kubeconfig("system:admin", "system:masters"),
	}
	for _, name := range []string{peer, certificates + "etcd-serving-" + h.name} {
		all[onHost+name+".crt"], all[onHost+name+".key"] = h.server(h.name, h.address), h.keyPEM
	}
	for i, other := range h.hosts {
		all[ocp.EnvFile] = fmt.Appendf(all[ocp.EnvFile], "export NODE_%d_ETCD_NAME=%q\nexport NODE_%[1]d_IP=%[3]q\n", i, other.name, other.address)
	}
	for _, component := range staticpods.Components() {
		maps.Copy(all, h.revisionFiles(component, 1))
		all[manifestOf(component)] = h.revisionManifest(component, 1)
	}
	return all
}

func manifestOf(component staticpods.Component) string {
	return path.Join(manifestDir, ocp.OperandOf(component).ManifestFile())
}

func (h *host) revisionManifest(component staticpods.Component, revision int) []byte {
	name, command, mounts := string(component), []string{string(component)}, []string{revisionDir(component, revision)}
	switch component {
	case staticpods.Etcd:
		command, mounts = append(command, "--cert-file=/certs/etcd-peer-"+h.name+".crt"), append(mounts, dataDir)
	case staticpods.Scheduler:
		name = "openshift-" + name
	}
	text := pod(ocp.OperandOf(component).Namespace(), name, "registry.example/release@sha256:1", command, mounts...)
	return bytes.Replace(text, []byte("spec:"), fmt.Appendf(nil, "  labels: {revision: \"%d\"}\nspec:", revision), 1)
}

func (h *host) revisionFiles(component staticpods.Component, revision int) files {
	dir := revisionDir(component, revision) + "/"
	all := files{dir + ocp.OperandOf(component).ManifestFile(): h.revisionManifest(component, revision)}
	if component == staticpods.ControllerManager {
		all[dir+ocp.RootCA], all[dir+signingKeyFile] = h.caPEM, h.keyPEM
	}
	return all
}

func (w *world) operatorKey(o ocp.Operand) string {
	key, _ := w.keyOf(o.Path())
	return key
}

func (w *world) openShiftObjects() files {
	all := files{
		"/kubernetes.io/config.openshift.io/clusterversions/version": object("config.openshift.io/v1", "ClusterVersion", "", "version", `"status":{"desired":{"version":"4.18.1"}},`),
	}
	var nodes []string
	for _, h := range w.hosts {
		nodes = append(nodes, fmt.Sprintf(`{"nodeName":%q,"currentRevision":1}`, h.name))
	}
	for _, o := range ocp.Operands() {
		all[w.operatorKey(o)] = object("operator.openshift.io/v1", o.Kind, "", "cluster", `"spec":{},"status":{"latestAvailableRevision":1,"nodeStatuses":[`+strings.Join(nodes, ",")+`]},`)
	}
	return all
}

// runOperators does one step of each operator's work.
func (w *world) runOperators(leader *member) {
	for _, h := range w.hosts {
		if h.running[staticpods.Etcd] != nil && h.disk.find(databaseFile) == nil {
			_ = leader.addPeer(peer{PeerURLs: []string{h.url(peerPort)}, IsLearner: true}) // This fails for one that is listed.
		} else if h.member != nil && h.member.isLearner() {
			_ = leader.promote(h.member.id)
		}
	}
	for _, o := range ocp.Operands() {
		if w.leader() == leader {
			w.rollOut(leader, o)
		}
	}
}

func (w *world) rollOut(leader *member, o ocp.Operand) {
	var operator ocp.Operator
	_ = json.Unmarshal(leader.keys[w.operatorKey(o)].Value, &operator) // The simulation wrote it.
	status, reason := operator.Status, operator.Spec.ForceRedeploymentReason
	latest := status.LatestAvailableRevision
	revisionKey := func(revision int) string { key, _ := w.keyOf(o.RevisionPath(revision)); return key }
	if reason != "" && !bytes.Contains(leader.keys[revisionKey(latest)].GetValue(), []byte(reason)) {
		leader.put(revisionKey(latest+1), object("v1", "ConfigMap", o.Namespace(), path.Base(revisionKey(latest+1)), fmt.Sprintf(`"data":{"forceRedeploymentReason":%q},`, reason)))
		leader.patch(w.operatorKey(o), fmt.Appendf(nil, `{"status":{"latestAvailableRevision":%d}}`, latest+1))
		return
	}
	i := slices.IndexFunc(status.NodeStatuses, func(n ocp.NodeStatus) bool { return n.CurrentRevision != latest })
	if i < 0 {
		return
	}
	// An operator of the simulation deletes the Node of a master that is gone, as the plan advises.
	if h := w.hostAt(status.NodeStatuses[i].NodeName); slices.Contains(w.gone, h.name) || h.installRevision(o.Component, latest) {
		var nodes []map[string]any
		status.NodeStatuses[i].CurrentRevision = latest
		for _, n := range status.NodeStatuses {
			nodes = append(nodes, map[string]any{"nodeName": n.NodeName, "currentRevision": n.CurrentRevision})
		}
		leader.patch(w.operatorKey(o), toJSON(map[string]any{"status": map[string]any{"nodeStatuses": nodes}}))
	}
}

// installRevision reports whether the revision runs.
func (h *host) installRevision(component staticpods.Component, revision int) bool {
	manifest := h.revisionManifest(component, revision)
	if h.kubeletRuns() && !bytes.Equal(h.disk.find(manifestOf(component)).content(), manifest) {
		h.log("the operator installs revision %d of %s on %s", revision, component, h.name)
		for name, data := range h.revisionFiles(component, revision) {
			h.disk.install(name, data)
		}
		h.disk.install(manifestOf(component), manifest)
	}
	t := h.running[component]
	return t != nil && bytes.Equal(t.settings, manifest) && h.member != nil && !h.member.isLearner()
}
