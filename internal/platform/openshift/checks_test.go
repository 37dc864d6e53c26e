package openshift

import (
	"encoding/base64"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/ocp"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

func TestChecksJudgeTheAPIServerThatWillStart(t *testing.T) {
	revision := func(image, providers string) ocp.Revision {
		pod, err := staticpods.Parse("a", []byte("{kind: Pod, metadata: {name: kube-apiserver, namespace: openshift-kube-apiserver}, spec: {containers: [{image: "+image+"}]}}"))
		if err != nil {
			t.Fatal(err)
		}
		return ocp.Revision{Manifest: pod, Files: ocp.Files{ocp.EncryptionConfig: {Data: []byte("resources: [{providers: [" + providers + "]}]")}}}
	}
	const oldKey = "{kms: {name: old}}"
	newKey := "{aescbc: {keys: [{name: new, secret: " + base64.StdEncoding.EncodeToString(make([]byte, 32)) + "}]}}"
	putBack := map[string]ocp.Resources{"a": {staticpods.APIServer: revision("old", oldKey)}}
	for name, c := range map[string]struct {
		running ocp.Revision
		putBack map[string]ocp.Resources
		faults  []string
	}{
		"nothing changed":              {revision("old", oldKey), nil, nil},
		"upgraded":                     {revision("new", oldKey), nil, []string{checks.KubernetesVersion}},
		"reads, but writes a new key":  {revision("old", newKey+","+oldKey), nil, []string{checks.EncryptionKeys}},
		"both, and the old comes back": {revision("new", newKey), putBack, nil},
	} {
		m := &cluster.Master{Name: "a", Detail: &host{resources: ocp.Resources{staticpods.APIServer: c.running}}}
		m.Keyring, m.KeyringErr = kube.ParseKeyring(c.running.Files[ocp.EncryptionConfig].Data)
		var f checks.Findings
		e := extension{putBack: c.putBack, hasResources: c.putBack != nil}
		e.checkAPIServer(m, checks.Backup{HasKubernetes: true, APIServerImages: []string{"old"}, Samples: []kube.Sample{{Sealed: &kube.Sealed{Provider: "kms", Version: "v1", Name: "old"}}}}, &f)
		if !slices.Equal(f.Faults(), c.faults) {
			t.Errorf("%s: got %+v", name, f)
		}
	}
}

func TestTopologyInTheDataIsRefused(t *testing.T) {
	for topology, refused := range map[string]bool{"External": true, "DualReplica": true, "HighlyAvailable": false, "HighlyAvailableArbiter": false, "SingleReplica": false, "": false} {
		var f checks.Findings
		problem, hint := ocp.Unsupported(topology)
		if f.Topology("", problem, hint); slices.Contains(f.WithWaivers(checks.Waivable()).Faults(), checks.Topology) != refused {
			t.Errorf("%s: got %+v", topology, f)
		}
	}
}

func TestBlockedDrainNamesTheMasterAtFault(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(*ocp.Guard, []corev1.Node)
		want  []string
	}{
		"healthy": {func(*ocp.Guard, []corev1.Node) {}, nil},
		"a drain that has used the budget itself": {func(g *ocp.Guard, nodes []corev1.Node) {
			g.Allowed, g.Pods, nodes[0].Spec.Unschedulable = 0, g.Pods[1:], true
		}, nil},
		"a drain that another master blocks": {func(g *ocp.Guard, nodes []corev1.Node) {
			g.Allowed, g.Pods, nodes[1].Spec.Unschedulable = 0, g.Pods[1:], true
		}, []string{"fault m0"}},
		"a status that blames a pod that is gone": {func(g *ocp.Guard, nodes []corev1.Node) {
			g.Statuses = map[string]ocp.Conditions{"pool": {{Type: "NodeDegraded", Status: "True", Message: "etcd-guard-pdb, etcd-guard-m1, etcd-quorum-guard-7f-x2"}}}
			nodes[2].Annotations = map[string]string{"machineconfiguration.openshift.io/reason": "disk full"}
		}, []string{"fault m2"}},
	} {
		guard, masters := ocp.Guard{Allowed: 1}, make([]corev1.Node, 3)
		for i := range masters {
			var pod corev1.Pod
			masters[i].Name = fmt.Sprint("m", i)
			pod.Name, pod.Spec.NodeName = "etcd-guard-"+masters[i].Name, masters[i].Name
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
			guard.Pods = append(guard.Pods, pod)
		}
		c.spoil(&guard, masters)
		var findings checks.Findings
		checkDrain(guard, checks.Examination{Facts: &cluster.Facts{}, API: &checks.APIView{Masters: masters}}, nil, &findings)
		var got []string
		for _, f := range findings {
			got = append(got, fmt.Sprint(f.Severity, " ", f.Node))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %+v", name, findings)
		}
	}
}

func TestAMasterOfAnotherPlatformIsRefused(t *testing.T) {
	facts := &cluster.Facts{Masters: []*cluster.Master{{Name: "ours", Detail: &host{}}, {Name: "other"}}}
	var findings checks.Findings
	if _, err := (Platform{}).Plan(t.Context(), platform.Input{Facts: facts}, &runs.Spec{}, &findings); err != nil {
		t.Fatal(err)
	}
	if !slices.Contains(findings.Faults(), checks.AllMasters) {
		t.Errorf("got %+v", findings)
	}
}
