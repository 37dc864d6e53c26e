package kubeadm

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/readdress"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// copyAnnotation on kube-system names the cluster that a rehearsal was copied from.
const copyAnnotation = "etcd-restore/copy-of"

// editing changes the data before any API server runs on it, so no webhook can refuse a change and no kubelet sees the old value.
type editing struct {
	spec   runs.Spec
	places []runs.Place
	// ca is a copy's own CA.
	ca []byte
	// stale lists the other objects that have the API's old address.
	stale []string
}

// Edits implements platform.Extension.
func (extension) Edits(ctx context.Context, in platform.Input, spec runs.Spec, file *snapshot.File, findings *checks.Findings) ([]snapshot.Edit, error) {
	e := &editing{spec: spec}
	if spec.Setup != nil {
		e.places = spec.Setup.Places
	}
	if spec.APIMove == nil && !spec.Setup.IsCopy() && !slices.ContainsFunc(e.places, func(p runs.Place) bool { return p.Old != p.New }) {
		return nil, nil
	}
	keys := in.Facts.Keyring()
	if in.Backup != nil {
		keys = keys.With(in.Backup.Keys())
	}
	// A resumed run has no summary, and must make the same edits.
	summary, err := objects.Summarize(ctx, file, keys, in.Facts.Prefix())
	if err != nil {
		return nil, err
	}
	data, err := objects.Open(ctx, file, summary, keys, progress.Silent{})
	if err == nil && spec.Setup.IsCopy() {
		e.ca, err = readCA(ctx, in.Facts)
	}
	if err != nil {
		return nil, err
	}
	edits, unread, err := data.Edit(ctx, spec.Token, e.editorFor)
	for _, id := range unread[:min(len(unread), 3)] {
		if spec.Setup.IsCopy() {
			findings.Fault(checks.FreshHosts, "", outcome.Hintf("look at the backup with the serve command instead"), "the copy needs a change to %s, which cannot be decrypted", id)
		} else {
			findings.Advise(checks.Settings, "", outcome.Hintf("put the new addresses in after the restore: %s", outcome.Command("kubectl -n %s edit configmap %s", id.Namespace, id.Name)),
				"%s cannot be decrypted, so it keeps the old addresses", id)
		}
	}
	if len(e.stale) > 0 {
		slices.Sort(e.stale)
		findings.Advise(checks.Settings, "", outcome.Hintf("change them after the restore; a pod network may not work until then"),
			"these objects have the API's old address %s too, and are left as they are: %.300s", hostOf(spec.APIMove.From), strings.Join(e.stale, ", "))
	}
	return edits, err
}

func readCA(ctx context.Context, facts *cluster.Facts) ([]byte, error) {
	for _, m := range facts.Masters {
		if api, found := m.Pods[staticpods.APIServer]; found {
			name, files := api.HostPath(api.Flags()["client-ca-file"]), cluster.Files{}
			err := files.Read(ctx, m, name)
			return files[name], err
		}
	}
	return nil, nil
}

func (e *editing) editorFor(id objects.ID) objects.Editor {
	if e.spec.Setup.IsCopy() {
		if editor := e.copyEditorFor(id); editor != nil {
			return editor
		}
	}
	switch {
	case id.Type == "configmaps" && (id.Path() == "kube-system/kubeadm-config" || id.Path() == "kube-system/kube-proxy" || id.Path() == "kube-public/cluster-info"):
		return e.editConfigMap
	case id.Type == "pods":
		return e.editPod
	case e.spec.APIMove != nil && (id.Type == "configmaps" || id.Type == "daemonsets" || id.Type == "deployments"):
		return e.noteIfStale
	}
	return nil
}

var (
	endpointLine = regexp.MustCompile(`(?m)^controlPlaneEndpoint:.*$`)
	serverLine   = regexp.MustCompile(`(\bserver: *)"?(https://[^\s"]+)"?`)
	caLine       = regexp.MustCompile(`certificate-authority-data: *\S+`)
)

func (e *editing) editConfigMap(o *objects.Object) objects.Verdict {
	data, verdict := objects.Map(o.Object, "data"), objects.Keep
	for _, key := range slices.Sorted(maps.Keys(data)) {
		text := objects.Text(data, key)
		if edited := e.editSettings(o.ID.Name, text); edited != text {
			verdict = o.Set(edited, "data", key)
		}
	}
	if o.Unread != nil {
		return objects.Rewrite
	}
	return verdict
}

// editSettings leaves the tokens' signatures in cluster-info to the controller manager, which signs again whatever has changed.
func (e *editing) editSettings(name, text string) string {
	if name == "kubeadm-config" {
		var moves readdress.Moves
		for _, p := range e.places {
			if p.Moves() && !p.Old.IsZero() {
				moves = append(moves, readdress.Move{From: p.Old.Address(), To: p.New.Address()}, readdress.Move{From: p.Old.ServesAt(), To: p.New.ServesAt()})
			}
		}
		text = moves.In(text)
	}
	if e.ca != nil {
		text = caLine.ReplaceAllLiteralString(text, "certificate-authority-data: "+base64.StdEncoding.EncodeToString(e.ca))
	}
	move := e.spec.APIMove
	if move == nil {
		return text
	}
	text = endpointLine.ReplaceAllLiteralString(text, `controlPlaneEndpoint: "`+move.To+`"`)
	return serverLine.ReplaceAllStringFunc(text, func(line string) string {
		if match := serverLine.FindStringSubmatch(line); cluster.HostPort(match[2]) == move.From {
			return match[1] + "https://" + move.To
		}
		return line
	})
}

// editPod deletes the mirror pods of machines that have moved, since kubeadm finds the masters by them. It deletes every pod of a
// Node that is gone, since Kubernetes would take a minute to replace them, and DNS is often among them. kube-proxy reads
// the API's address only when it starts, so its pods are made anew.
func (e *editing) editPod(o *objects.Object) objects.Verdict {
	node, isCopy := objects.Text(o.Object, "spec", "nodeName"), e.spec.Setup.IsCopy()
	_, isMirror := o.GetAnnotations()[corev1.MirrorPodAnnotationKey]
	hasMoved := slices.ContainsFunc(e.places, func(p runs.Place) bool { return p.Old.Node == node && p.Old != p.New })
	isGone := hasMoved && !slices.ContainsFunc(e.places, func(p runs.Place) bool { return p.New.Node == node })
	// A spare machine with the name of one of the original's nodes would start that node's pods at once.
	isOnSpare := isCopy && slices.ContainsFunc(e.places, func(p runs.Place) bool { return p.New.Node == node })
	isProxy := e.spec.APIMove != nil && o.ID.Namespace == "kube-system" && o.GetLabels()["k8s-app"] == "kube-proxy"
	if node != "" && (isGone || isMirror && (hasMoved || isCopy) || isOnSpare) || isProxy || isCopy && o.Unread != nil {
		return objects.Delete
	}
	return objects.Keep
}

func (e *editing) noteIfStale(o *objects.Object) objects.Verdict {
	text, _ := json.Marshal([]any{o.Object["data"], o.Object["spec"]}) // It was decoded from JSON or from a Go type.
	from, to := hostOf(e.spec.APIMove.From), hostOf(e.spec.APIMove.To)
	if from != to && readdress.Mentions(strings.ReplaceAll(string(text), `\n`, " "), from) {
		e.stale = append(e.stale, o.ID.String())
	}
	return objects.Keep
}
