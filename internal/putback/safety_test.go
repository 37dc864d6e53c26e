package putback

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/etcd-restore/etcd-restore/internal/objects"
)

const customType = "things.example.com"

func parseItem(t *testing.T, typeName, name, text string) *item {
	t.Helper()
	stored := parse(t, typeName, text)
	stored.ID.Name = name
	return &item{ID: stored.ID, kind: stored.GroupVersionKind(), stored: stored}
}

func parseObject(t *testing.T, text string) *object {
	t.Helper()
	return &parse(t, "", text).Unstructured
}

func asJSON(t *testing.T, value any) string {
	t.Helper()
	text, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestTasksComeBackOnlyIfNamed(t *testing.T) {
	for _, c := range []struct {
		typeName, object string
		want             *skip
	}{
		{customType, "status: {phase: Completed}", skipFinishedTask},
		{customType, "status: {phase: PartiallyFailed}", skipFinishedTask},
		{customType, "status: {state: succeeded}", skipFinishedTask},
		{customType, "status: {state: ready, completed: '2026-01-01T00:00:00Z'}", skipFinishedTask},
		{customType, "status: {complete: true}", skipFinishedTask},
		{customType, "status: {conditions: [{type: Complete, status: 'True'}]}", skipFinishedTask},
		{customType, "status: {conditions: [{type: Succeeded, status: 'False'}]}", skipFinishedTask},
		{customType, "status: {conditions: [{type: Succeeded, status: Unknown}]}", nil},
		{customType, "status: {conditions: [{type: Ready, status: 'True'}, {type: Failed, status: 'False'}]}", nil},
		{customType, "status: {state: ready, complete: false, completed: 3}", nil},
		{customType, "status: {state: error}", nil},
		{customType, "{metadata: {uid: has-servers}, status: {phase: Failed}}", nil},
		{customType, "{metadata: {uid: rollout}, status: {conditions: [{type: Completed, status: 'True'}]}}", nil},
		{customType, "{metadata: {uid: has-a-job}, status: {phase: Failed}}", skipFinishedTask},
		{customType, "{kind: ClusterRestore, status: {state: Succeeded}}", skipFinishedTask},
		{customType, "{kind: ClusterRestore, status: {state: Restoring}}", skipUnfinishedRestore},
		{customType, "kind: RestoreSession", skipUnfinishedRestore},
		{customType, "kind: RestorePolicy", nil},
		{"networkpolicies.crd.antrea.io", "status: {phase: Failed}", nil},
		{"pods", "spec: {restartPolicy: OnFailure}", skipCannotSuspend},
		{"pods", "spec: {restartPolicy: Always}", nil},
		{"builds", "status: {phase: Running}", skipCannotSuspend},
		{"jobs", "metadata: {labels: {kueue.x-k8s.io/queue-name: batch}}", skipCannotSuspend},
	} {
		chooser := &chooser{Job: &Job{}, indexed: map[string]bool{"shop": true}, owned: map[types.UID][]objects.Entry{
			"has-servers": {{ID: objects.ID{Type: statefulSets}}},
			"rollout":     {{ID: objects.ID{Type: "replicasets"}}},
			"has-a-job":   {{ID: objects.ID{Type: "jobs"}}},
		}}
		o := parse(t, c.typeName, c.object)
		if got, err := chooser.whySkip(t.Context(), o, false); got != c.want || err != nil {
			t.Errorf("%s %s: got %+v, %v; want %+v", c.typeName, c.object, got, err, c.want)
		}
		if got, err := chooser.whySkip(t.Context(), o, true); got != nil || err != nil {
			t.Errorf("%s %s is skipped though it is named: %+v, %v", c.typeName, c.object, got, err)
		}
		if c.want != nil && !c.want.byName {
			t.Errorf("%+v offers no command", c.want)
		}
	}
}

func TestAnOverwrittenCronJobStartsNoMissedRun(t *testing.T) {
	for _, c := range []struct {
		live             string
		named, suspended bool
	}{
		{live: "{schedule: '@daily'}"},
		{live: "{schedule: '@daily', suspend: true}", suspended: true},
		{live: "{schedule: '@yearly'}", suspended: true},
		{live: "{schedule: '@daily', timeZone: Asia/Tokyo}", suspended: true},
		{live: "{schedule: '@daily', suspend: true}", named: true},
	} {
		cronJob := parseObject(t, "spec: {schedule: '@daily'}")
		suspendCronJob(&item{named: c.named}, cronJob, parseObject(t, "spec: "+c.live), &Result{})
		if isSuspended(cronJob.Object) != c.suspended {
			t.Errorf("%+v: got %v", c, cronJob.Object)
		}
	}
}

func TestWhichClaimsAreScaledAway(t *testing.T) {
	set := parseObject(t, "spec: {ordinals: {start: 5}}")
	for name, want := range map[string]bool{
		"data-db-4": true, "data-db-5": false, "data-db-6": false, "data-db-7": true, "data-db-copy-9": false, "data-db--1": false, "9": false,
	} {
		if got := isScaledAway(name, "data-db-", set, 2); got != want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestHowFarAnAutoscalerGoes(t *testing.T) {
	for scaler, want := range map[string]int64{
		"{kind: HorizontalPodAutoscaler, spec: {minReplicas: 3}}":               3,
		"{kind: HorizontalPodAutoscaler, spec: {minReplicas: 0}}":               0,
		"{kind: HorizontalPodAutoscaler, spec: {}}":                             1,
		"{kind: ScaledObject, spec: {minReplicaCount: 3, idleReplicaCount: 0}}": 0,
	} {
		if got := fewestReplicas(parseObject(t, scaler)); got != want {
			t.Errorf("%s: got %d", scaler, got)
		}
	}
}

func TestOverwritingLosesNoData(t *testing.T) {
	const schema = "spec: {versions: [{name: v1, schema: {properties: {a: {type: string}"
	for _, c := range []struct{ typeName, live, backup, field string }{
		{customType, "spec: {pxc: {size: 5}}", "spec: {pxc: {size: 3}}", "spec.pxc.size"},
		{customType, "spec: {nodeSets: [{name: a, count: 1}, {name: b, count: 2}]}", "spec: {nodeSets: [{name: a, count: 1}]}", "spec.nodeSets[name=b].count"},
		{customType, "spec: {deletionPolicy: Orphan}", "spec: {deletionPolicy: Delete}", "spec.deletionPolicy"},
		{customType, "spec: {instances: 1, port: 90}", "spec: {instances: 3, port: 80}", ""},
		{"deployments", "spec: {replicas: 3}", "spec: {replicas: 1}", ""},
		{objects.Definitions, schema + ", b: {type: string}}}}]}", schema + "}}}]}", "properties.b"},
		{objects.Definitions, schema + "}, x-kubernetes-preserve-unknown-fields: true}}]}", schema + "}}}]}", "x-kubernetes-preserve-unknown-fields"},
		{objects.Definitions, schema + "}}}]}", schema + "}, x-kubernetes-preserve-unknown-fields: true}}]}", ""},
		{objects.Definitions, schema + "}}}]}", schema + ", b: {type: string}}}}]}", ""},
	} {
		err := refuseLoss(c.typeName, changes(c.typeName, parseObject(t, c.live), parseObject(t, c.backup)), "the backup", "do not")
		if c.field == "" && err != nil || c.field != "" && (!errors.Is(err, errDataLoss) || !strings.Contains(err.Error(), c.field)) {
			t.Errorf("%s to %s: got %v, want %q", c.live, c.backup, err, c.field)
		}
	}
}

func TestWhatCountsAsChanged(t *testing.T) {
	for _, c := range []struct {
		typeName, live, backup string
		changed                bool
	}{
		{"deployments", "{metadata: {name: a, uid: new, annotations: {deployment.kubernetes.io/revision: '4'}}, status: {replicas: 1}}", "metadata: {name: a}", false},
		{"deployments", "spec: {template: {metadata: {creationTimestamp: null}}}", "spec: {template: {metadata: {}}}", false},
		{"services", "spec: {clusterIP: 10.0.0.1, type: ClusterIP}", "spec: {type: ClusterIP}", false},
		{"secrets", "metadata: {ownerReferences: [{uid: a}, {uid: b}]}", "metadata: {ownerReferences: [{uid: b}, {uid: a}]}", false},
		{"secrets", "metadata: {annotations: {" + ownersPending + ": 'true'}}", "metadata: {}", true},
		{"networkpolicies", "spec: {from: [{podSelector: {}, namespaceSelector: {}}]}", "spec: {from: [{podSelector: {}}]}", true},
	} {
		if got := changes(c.typeName, parseObject(t, c.live), parseObject(t, c.backup)); (len(got) > 0) != c.changed {
			t.Errorf("%s to %s: got %v", c.live, c.backup, got)
		}
	}
}

func TestWhatAFailedPolicyHoldsBack(t *testing.T) {
	policy := objects.ID{Type: "networkpolicies", Namespace: "shop"}
	for typeName, want := range map[string]bool{
		"deployments": true, "cronjobs": true, "pods": true, customType: true, "ingresses": true,
		"secrets": false, "resourcequotas": false, "ciliumnetworkpolicies.cilium.io": false,
	} {
		if got := protects(policy, objects.ID{Type: typeName, Namespace: "shop"}); got != want {
			t.Errorf("%s: got %t", typeName, got)
		}
	}
	elsewhere := objects.ID{Type: "pods", Namespace: "bank"}
	if protects(policy, elsewhere) || !protects(objects.ID{Type: "adminnetworkpolicies.policy.networking.k8s.io"}, elsewhere) {
		t.Error("only a cluster-scoped policy must hold back other namespaces")
	}
}

func TestWhichPodsKeepAPolicyAway(t *testing.T) {
	const web = "spec: {podSelector: {matchLabels: {app: web}}}"
	for _, c := range []struct {
		typeName, policy, pod string
		want                  bool
	}{
		{"networkpolicies", "spec: {podSelector: {}}", "status: {phase: Running}", true},
		{"networkpolicies", "spec: {}", "status: {phase: Pending}", true},
		{"networkpolicies", "spec: {podSelector: {}}", "status: {phase: Succeeded}", false},
		{"networkpolicies", "spec: {podSelector: {}}", "metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}", false},
		{"networkpolicies", web, "metadata: {labels: {app: web}}", true},
		{"networkpolicies", web, "metadata: {labels: {app: db}}", false},
		{"ciliumnetworkpolicies.cilium.io", web, "metadata: {labels: {app: db}}", true},
	} {
		if got := mayBlock(parseItem(t, c.typeName, "a", c.policy), parseObject(t, c.pod)); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}

func TestOrderOfCustomResources(t *testing.T) {
	items := []*item{
		parseItem(t, "a.keda.sh", "scaler", "{metadata: {uid: scaler}, spec: {scaleTargetRef: {name: db}}}"),
		parseItem(t, statefulSets, "set", "metadata: {uid: set, ownerReferences: [{uid: owner}]}"),
		parseItem(t, "a.example.com", "owner", "metadata: {uid: owner}"),
		parseItem(t, "b.example.com", "child", "metadata: {uid: child, ownerReferences: [{uid: owner}, {uid: child}]}"),
		parseItem(t, "c.example.com", "grandchild", "metadata: {uid: grandchild, ownerReferences: [{uid: child}]}"),
		parseItem(t, "peerauthentications.security.istio.io", "policy", "metadata: {uid: policy}"),
	}
	claim := parseItem(t, objects.Claims, "claim", "metadata: {uid: claim}")
	items[1].needs = []*item{claim}
	owner := items[2]
	job := &Job{byUID: map[types.UID]*item{}}
	for _, it := range items {
		job.byUID[it.stored.GetUID()] = it
	}
	job.orderOwned()
	slices.SortFunc(items, inOrder)
	var names []string
	for _, it := range items {
		names = append(names, it.Name)
	}
	if got, want := strings.Join(names, " "), "policy grandchild child owner set scaler"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if !slices.Contains(owner.after, claim) {
		t.Error("the owner does not wait for the claim of its StatefulSet")
	}
}

func TestTheStatusThatComesBack(t *testing.T) {
	it := parseItem(t, customType, "a", "{metadata: {generation: 7}, status: {id: x, observedGeneration: 7, conditions: [{observedGeneration: 6}]}}")
	if got, want := asJSON(t, new(Job).statusToRestore(it)), `{"conditions":[{"observedGeneration":0}],"id":"x","observedGeneration":1}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got := (&Job{options: Options{ToNamespace: "copy"}}).statusToRestore(it); got != nil {
		t.Errorf("a copy gets the status %v", got)
	}
}

func TestAFinishedRestoreIsNotCopied(t *testing.T) {
	p := &pass{Job: &Job{options: Options{ToNamespace: "copy"}}}
	for kind, refused := range map[string]bool{"DatabaseRestore": true, "Database": false} {
		it := parseItem(t, customType, "a", "{kind: "+kind+", status: {phase: Completed}}")
		if err := p.makeCopy(t.Context(), it, p.toSend(it), &Result{}); errors.Is(err, errRestoreWouldRun) != refused {
			t.Errorf("%s: got %v", kind, err)
		}
	}
}

func TestTheTemporaryVersion(t *testing.T) {
	const own = `{"name":"v1","served":true,"storage":true,"subresources":{"status":{}}}`
	definition := parseObject(t, "spec: {versions: ["+own+"]}")
	want := "[" + own + `,{"name":"zz-etcd-restore","served":true,"storage":false}]`
	if got := asJSON(t, withTemporaryVersion(definition, "v1")); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got := withTemporaryVersion(parseObject(t, "spec: {conversion: {strategy: Webhook}, versions: ["+own+"]}"), "v1"); got != nil {
		t.Errorf("a conversion webhook would be asked for %v", got)
	}
	// A backup may have been taken while an earlier run was at work.
	backedUp := parseItem(t, objects.Definitions, "a", "spec: {versions: "+want+"}")
	if hasTemporaryVersion(new(Job).toSend(backedUp)) {
		t.Error("the CRD comes back with the temporary version")
	}
}
