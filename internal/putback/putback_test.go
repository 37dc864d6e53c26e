package putback

import (
	"testing"

	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/etcd-restore/etcd-restore/internal/objects"
)

// The lab tests put-back against a real API server. These are the cases that it has no way to chooseImplied about.

func parse(t *testing.T, typeName, text string) *objects.Object {
	t.Helper()
	o := &objects.Object{ID: objects.ID{Type: typeName, Namespace: "shop", Name: "a"}}
	converted, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	// Kubernetes' own parser keeps whole numbers whole, as in a backup.
	if err := json.Unmarshal(converted, &o.Object); err != nil {
		t.Fatal(err)
	}
	return o
}

func TestWhatIsSkipped(t *testing.T) {
	ownedBy := func(apiVersion, kind string) string {
		return "metadata: {ownerReferences: [{controller: true, apiVersion: " + apiVersion + ", kind: " + kind + "}]}"
	}
	for _, c := range []struct {
		typeName, object string
		want             *skip
	}{
		{"pods", ownedBy("example.com/v1", "Database"), skipRecreated},
		{"pods", "status: {phase: Succeeded}", skipFinished},
		{"pods", "status: {phase: Running}", nil},
		{"jobs", ownedBy("batch/v1", "CronJob"), skipScheduledRun},
		{"jobs", ownedBy("example.com/v1", "CronJob"), nil},
		{"jobs", "status: {conditions: [{type: FailureTarget, status: 'True'}]}", skipFinished},
		{"jobs", "status: {conditions: [{type: Suspended, status: 'True'}]}", nil},
		{"builds", "status: {phase: Complete}", skipFinished},
		{"replicationcontrollers", ownedBy("apps.openshift.io/v1", "DeploymentConfig"), skipRecreated},
		{objects.Claims, ownedBy("apps/v1", "StatefulSet"), nil},
		{objects.Claims, ownedBy("v1", "Pod"), skipRecreated},
		{"secrets", ownedBy("example.com/v1", "Database"), nil},
		{"secrets", "{type: kubernetes.io/dockercfg, metadata: {annotations: {kubernetes.io/service-account.name: builder}}}", skipRecreated},
		{"secrets", "type: kubernetes.io/dockercfg", nil},
		{"configmaps", "metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}", skipTerminating},
	} {
		if got, err := (&chooser{Job: &Job{}}).whySkip(t.Context(), parse(t, c.typeName, c.object), false); got != c.want || err != nil {
			t.Errorf("%s %s: got %+v, %v; want %+v", c.typeName, c.object, got, err, c.want)
		}
	}
}

func TestOpenShiftsPullSecretsAreDropped(t *testing.T) {
	stored := parse(t, "serviceaccounts", "{metadata: {uid: old}, secrets: [{name: a-dockercfg-x}], imagePullSecrets: [{name: a-dockercfg-x}, {name: own}]}")
	got, _ := json.Marshal(new(Job).toSend(&item{ID: stored.ID, stored: stored}).Object)
	if want := `{"imagePullSecrets":[{"name":"own"}],"metadata":{"name":"a","namespace":"shop"}}`; string(got) != want {
		t.Errorf("got %s", got)
	}
}

func TestOneDiskUnderTwoNames(t *testing.T) {
	for pair, same := range map[[2]string]bool{
		{"csi: {driver: d, volumeHandle: h}", "csi: {driver: d, volumeHandle: h, fsType: xfs}"}:  true,
		{"csi: {driver: d, volumeHandle: h}", "csi: {driver: d, volumeHandle: i}"}:               false,
		{"nfs: {server: s, path: /a/}", "nfs: {server: s, path: /a}"}:                            true,
		{"local: {path: /a}, nodeAffinity: {on: a}", "local: {path: /a}, nodeAffinity: {on: b}"}: false,
	} {
		if got := disk(parse(t, "", "spec: {"+pair[0]+"}").Object) == disk(parse(t, "", "spec: {"+pair[1]+"}").Object); got != same {
			t.Errorf("%v: got %t", pair, got)
		}
	}
}

func TestACopyMayReadASharedDisk(t *testing.T) {
	for pod, want := range map[string]string{
		"{volumes: [{name: v, hostPath: {}}], initContainers: [{volumeMounts: [{name: v}]}]}":             "v",
		"{volumes: [{name: v, hostPath: {}}], containers: [{volumeMounts: [{name: v, readOnly: true}]}]}": "",
		"{volumes: [{name: v, nfs: {readOnly: true}}], containers: [{volumeMounts: [{name: v}]}]}":        "",
		"{volumes: [{name: v, emptyDir: {}}], containers: [{volumeMounts: [{name: v}]}]}":                 "",
	} {
		if got := sharedDisk(parse(t, "", pod).Object); got != want {
			t.Errorf("%s: got %q", pod, got)
		}
	}
}
