//go:build lab

package lab

import (
	"fmt"
	"strings"
	"testing"
)

// putBackDestroysNothing has the quick cases. TestPutBack has their siblings.
func putBackDestroysNothing(t *testing.T, l *lab) {
	t.Run("an old autoscaler", func(t *testing.T) { oldAutoscaler(t, l) })
	t.Run("Jobs", func(t *testing.T) { jobsDoNotRunAgain(t, l) })
	t.Run("a failed NetworkPolicy", func(t *testing.T) { failedNetworkPolicy(t, l) })
	t.Run("a deleted CRD", func(t *testing.T) { deletedCRD(t, l) })
}

const names = "{.items[*].metadata.name}"

// idleTemplate is that of a pod which no node takes, so that a case need not wait for a kubelet.
func idleTemplate(restartPolicy string) string {
	return `{metadata: {labels: {app: idle}}, spec: {restartPolicy: ` + restartPolicy + `, nodeSelector: {absent: "true"}, containers: [{name: one, image: one}]}}`
}

func deployment(name string) string {
	return `{apiVersion: apps/v1, kind: Deployment, metadata: {name: ` + name + `}, spec: {selector: {matchLabels: {app: idle}}, template: ` + idleTemplate("Always") + `}}`
}

const denyAll = "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny-all}, spec: {podSelector: {}, policyTypes: [Ingress, Egress]}}"

// fill makes a namespace if it is missing, and applies objects in it.
func (l *lab) fill(t testing.TB, namespace string, objects ...string) {
	t.Helper()
	text := "{apiVersion: v1, kind: Namespace, metadata: {name: " + namespace + "}}\n---\n" + strings.Join(objects, "\n---\n")
	l.insist(t, "apply", "--server-side", "--validate=false", "-n", namespace, "-f", writeTemp(t, text))
}

// followNote runs the kubectl command that ends a reason or a note.
func (l *lab) followNote(t testing.TB, result string) {
	t.Helper()
	_, command, found := strings.Cut(result, ": kubectl ")
	if !found {
		t.Fatalf("%q has no command", result)
	}
	l.must(t, "run", "sh", "-c", "kubectl "+command)
}

// breakWebhook makes every write of some types fail in a namespace, until the returned function is called.
func (l *lab) breakWebhook(t testing.TB, namespace, resources, probe string) (fix func()) {
	t.Helper()
	l.apply(t, fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: %[1]s},
  webhooks: [{name: down.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: "https://127.0.0.1:1"},
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}},
    rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [%[2]s]}]}]}`, namespace, resources))
	await := func(refused bool) {
		for _, master := range l.masters {
			eventually(t, "the API server to notice the webhook's change", func() error {
				_, err := l.tryKubectl(server(master), "apply", "--server-side", "--validate=false", "--dry-run=server", "-n", namespace, "-f", writeTemp(t, probe))
				if refused && err == nil {
					return fmt.Errorf("%s takes the object", master)
				} else if refused {
					return nil
				}
				return err
			})
		}
	}
	await(true)
	return func() {
		l.kubectl(t, "delete", "validatingwebhookconfiguration", namespace)
		await(false)
	}
}

const autoscaler = `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: db},
  spec: {minReplicas: 1, maxReplicas: 1, scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: db}}}`

// startDatabase makes a StatefulSet that deletes its claims when it is scaled down, and three volumes that go with their claims.
func (l *lab) startDatabase(t testing.TB, namespace string, replicas int, more ...string) {
	t.Helper()
	for i := range 3 {
		more = append(more, fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %[1]s-%[2]d}, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce],
  persistentVolumeReclaimPolicy: Delete, storageClassName: %[1]s, hostPath: {path: /tmp/%[1]s-%[2]d}}}`, namespace, i))
	}
	l.fill(t, namespace, append(more, fmt.Sprintf(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: %d, podManagementPolicy: Parallel,
  selector: {matchLabels: {app: idle}}, template: %s, persistentVolumeClaimRetentionPolicy: {whenScaled: Delete},
  volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}`,
		replicas, idleTemplate("Always"), namespace))...)
	l.awaitClaims(t, namespace, replicas)
}

// awaitClaims returns the claims' UIDs and any times of deletion, which stay the same as long as the claims do.
func (l *lab) awaitClaims(t testing.TB, namespace string, count int) string {
	t.Helper()
	l.awaitField(t, namespace, "pvc", "{.items[*].status.phase}", strings.TrimSpace(strings.Repeat("Bound ", count)))
	return l.field(t, namespace, "pvc", survivors)
}

const survivors = "{.items[*].metadata.uid}{.items[*].metadata.deletionTimestamp}"

// outgrowAutoscaler returns a backup with an autoscaler for one replica. The cluster then has three, and no autoscaler.
func (l *lab) outgrowAutoscaler(t testing.TB, namespace string) (backup, claims string) {
	t.Helper()
	l.startDatabase(t, namespace, 1, autoscaler)
	backup = l.backup(t)
	l.kubectl(t, "delete", "-n", namespace, "hpa/db")
	l.kubectl(t, "scale", "-n", namespace, "statefulset/db", "--replicas=3")
	return backup, l.awaitClaims(t, namespace, 3)
}

func oldAutoscaler(t *testing.T, l *lab) {
	backup, claims := l.outgrowAutoscaler(t, "grown")
	l.putBack(t, 0, backup, "-n", "grown").want(t, "horizontalpodautoscalers db", "data-db-1, data-db-2")
	l.putBack(t, 3, backup, "hpa/db", "-n", "grown")
	l.putBack(t, 3, backup, "-n", "grown", "--overwrite").want(t, "statefulsets db", "data-db-1, data-db-2")
	l.wantField(t, "grown", "hpa", names, "")
	l.wantField(t, "grown", "statefulset/db", "{.spec.replicas}", "3")
	l.wantField(t, "grown", "pvc", survivors, claims)
}

func autoscalersHint(t *testing.T, l *lab) {
	backup, claims := l.outgrowAutoscaler(t, "hinted")
	l.followNote(t, l.putBack(t, 3, backup, "hpa/db", "-n", "hinted")["horizontalpodautoscalers db"])
	l.putBack(t, 0, backup, "-n", "hinted").want(t, "horizontalpodautoscalers db", "left out")
	l.putBack(t, 0, backup, "hpa/db", "-n", "hinted")
	l.awaitField(t, "hinted", "pods", names, "db-0")
	l.putBack(t, 0, backup, "-n", "hinted", "--overwrite").want(t, "statefulsets db", "whenScaled")
	l.wantField(t, "hinted", "statefulset/db", "{.spec.persistentVolumeClaimRetentionPolicy.whenScaled}", "Retain")
	l.wantField(t, "hinted", "pvc", survivors, claims)
}

func otherScalers(t *testing.T, l *lab) {
	l.define(t, "ScaledObject")
	l.startDatabase(t, "scaled", 3,
		"{apiVersion: safety.example.com/v1, kind: ScaledObject, metadata: {name: db}, spec: {scaleTargetRef: {kind: StatefulSet, name: db}}}",
		strings.Replace(autoscaler, "maxReplicas: 1", "maxReplicas: 3", 1))
	backup, claims := l.backup(t), l.awaitClaims(t, "scaled", 3)
	l.kubectl(t, "delete", "-n", "scaled", "scaledobject/db")
	l.putBack(t, 0, backup, "-n", "scaled", "--overwrite").want(t, "horizontalpodautoscalers db", "exists")
	l.wantField(t, "scaled", "scaledobjects", names, "")

	// The plan knows of a StatefulSet that is still to come.
	l.kubectl(t, "delete", "-n", "scaled", "statefulset/db", "hpa/db")
	l.putBack(t, 0, backup, "-n", "scaled", "--dry-run").want(t, "statefulsets db", "created", "horizontalpodautoscalers db", "left out")

	// A live autoscaler waits for the StatefulSet.
	l.fill(t, "scaled", autoscaler)
	l.putBack(t, 0, backup, "statefulset/db", "-n", "scaled").want(t, "statefulsets db", "data-db-1")
	l.awaitField(t, "scaled", "statefulset/db", "{.spec.replicas}", "1")
	l.awaitField(t, "scaled", "pods", names, "db-0")
	l.wantField(t, "scaled", "pvc", survivors, claims)

	// If everything was deleted, the autoscalers have no live data to scale away, and come back.
	l.kubectl(t, "patch", "pv", "scaled-0", "scaled-1", "scaled-2", "-p", `{"spec": {"persistentVolumeReclaimPolicy": "Retain"}}`)
	l.kubectl(t, "delete", "namespace/scaled", "--wait=false")
	l.awaitField(t, "", "namespace/scaled", uid, "")
	l.putBack(t, 0, backup, "-n", "scaled")
	l.wantField(t, "scaled", "hpa,scaledobjects", names, "db db")
	l.wantField(t, "scaled", "statefulset/db", "{.spec.persistentVolumeClaimRetentionPolicy.whenScaled}", "Delete")
}

func cronJob(schedule string) string {
	return `{apiVersion: batch/v1, kind: CronJob, metadata: {name: yearly}, spec: {schedule: "` + schedule + `", jobTemplate: {spec: {template: ` + idleTemplate("Never") + `}}}}`
}

func jobsDoNotRunAgain(t *testing.T, l *lab) {
	job := func(name string) string {
		return "{apiVersion: batch/v1, kind: Job, metadata: {name: " + name + "}, spec: {template: " + idleTemplate("Never") + "}}"
	}
	l.fill(t, "tasks", job("pay"), job("named"), cronJob("0 0 1 1 *"),
		`{apiVersion: v1, kind: Pod, metadata: {name: once}, spec: {restartPolicy: Never, nodeSelector: {absent: "true"}, containers: [{name: one, image: one}]}}`)
	l.kubectl(t, "patch", "-n", "tasks", "cronjob/yearly", "--subresource=status", "--type=merge", "-p", `{"status": {"lastScheduleTime": "2020-01-01T00:00:00Z"}}`)
	backup := l.backup(t)
	l.kubectl(t, "delete", "-n", "tasks", "cronjobs,jobs,pods", "--all")
	l.awaitField(t, "tasks", "jobs,pods", names, "")

	l.putBack(t, 0, backup, "job/named", "-n", "tasks")
	result := l.putBack(t, 0, backup, "-n", "tasks")
	result.want(t, "pods once", "left out")
	l.wantField(t, "tasks", "job/pay", "{.spec.suspend}", "true")
	l.awaitField(t, "tasks", "job/pay", `{.status.conditions[?(@.type=="Suspended")].status}`, "True")
	l.awaitField(t, "tasks", "pods", "{.items[*].metadata.generateName}", "named-")
	l.wantField(t, "tasks", "jobs,pods", "{.items[*].kind}", "Job Job Pod")
	l.wantField(t, "tasks", "cronjob/yearly", "{.spec.suspend}{.status.lastScheduleTime}", "false")

	l.followNote(t, result["jobs pay"])
	l.awaitField(t, "tasks", "pods", "{.items[*].metadata.generateName}", "named- pay-")
}

func failedNetworkPolicy(t *testing.T, l *lab) {
	l.fill(t, "fenced", denyAll, deployment("web"), deployment("kept"),
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {colour: blue}}",
		"{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: NodePort, selector: {app: idle}, ports: [{port: 80}]}}")
	backup := l.backup(t)
	l.kubectl(t, "delete", "-n", "fenced", "networkpolicy/deny-all", "deployment/web", "configmap/settings")
	fix := l.breakWebhook(t, "fenced", "networkpolicies", denyAll)
	l.putBack(t, 4, backup, "-n", "fenced", "--overwrite").want(t, "deployments web", "deny-all", "deployments kept", "exists")
	l.wantField(t, "fenced", "deployments", names, "kept")
	l.wantField(t, "fenced", "configmap/settings", "{.data.colour}", "blue")
	fix()
	l.putBack(t, 0, backup, "-n", "fenced")
	l.wantField(t, "fenced", "networkpolicies,deployments", names, "deny-all kept web")

	// Nothing differs now, so no write may reach the webhook.
	fix = l.breakWebhook(t, "fenced", `"*"`, denyAll)
	defer fix()
	l.putBack(t, 0, backup, "-n", "fenced", "--overwrite").wantNoChange(t)
}

func policiesComeWithAWorkload(t *testing.T, l *lab) {
	l.define(t, "CiliumNetworkPolicy", "Database")
	const cilium = "{apiVersion: safety.example.com/v1, kind: CiliumNetworkPolicy, metadata: {name: strict}}"
	l.fill(t, "guarded", denyAll, cilium, deployment("web"), deployment("other"), custom("Database", "db", ""))
	backup := l.backup(t)
	l.kubectl(t, "delete", "-n", "guarded", "networkpolicies,ciliumnetworkpolicies,deployments,databases", "--all")
	l.awaitField(t, "guarded", "pods", names, "")

	fix := l.breakWebhook(t, "guarded", "ciliumnetworkpolicies", cilium)
	l.putBack(t, 4, backup, "deployments,databases", "-n", "guarded")
	l.wantField(t, "guarded", "networkpolicies,deployments,databases", names, "deny-all")
	fix()
	l.putBack(t, 0, backup, "deployment/web", "-n", "guarded")
	l.wantField(t, "guarded", "ciliumnetworkpolicies,deployments", names, "strict web")

	// A policy that was removed from under running pods stays away.
	l.awaitField(t, "guarded", "deployment/web", "{.status.replicas}", "1")
	l.kubectl(t, "delete", "-n", "guarded", "networkpolicy/deny-all")
	l.putBack(t, 0, backup, "deployment/other", "-n", "guarded").want(t, "networkpolicies deny-all", "left out")
	l.wantField(t, "guarded", "networkpolicies,deployments", names, "other web")
}

func overwriteDeletesNothing(t *testing.T, l *lab) {
	l.define(t, "Database", "Plain")
	l.kubectl(t, "patch", "crd/plains.safety.example.com", "--type=json", "-p", `[{"op": "remove", "path": "/spec/versions/0/subresources"}]`)
	l.fill(t, "changed", cronJob("0 0 1 1 *"), custom("Database", "db", "spec: {replicas: 1}"), custom("Plain", "one", "spec: {colour: blue}, status: {id: old}"))
	backup := l.backup(t)
	l.kubectl(t, "patch", "-n", "changed", "cronjob/yearly", "-p", `{"spec": {"suspend": true}}`)
	l.kubectl(t, "patch", "-n", "changed", "cronjob/yearly", "--subresource=status", "--type=merge", "-p", `{"status": {"lastScheduleTime": "2020-01-01T00:00:00Z"}}`)
	l.fill(t, "changed", custom("Database", "db", "spec: {replicas: 3}"), custom("Plain", "one", "spec: {colour: red}, status: {id: new}"))

	result := l.putBack(t, 4, backup, "-n", "changed", "--overwrite")
	result.want(t, "databases.safety.example.com db", "spec.replicas")
	l.wantField(t, "changed", "database/db", "{.spec.replicas}", "3")
	l.wantField(t, "changed", "plain/one", "{.spec.colour} {.status.id}", "blue new")
	l.wantField(t, "changed", "cronjob/yearly", "{.spec.suspend}{.status.active}", "true")
	l.followNote(t, result["cronjobs yearly"])
	l.awaitField(t, "changed", "jobs", "{.items[*].kind}", "Job") // This is the run that was held back.

	l.kubectl(t, "patch", "crd/plains.safety.example.com", "--type=json", "-p",
		`[{"op": "add", "path": "/spec/versions/0/schema/openAPIV3Schema/properties", "value": {"added": {"type": "string"}}}]`)
	l.putBack(t, 3, backup, "crd/plains.safety.example.com", "--overwrite").want(t, "customresourcedefinitions.apiextensions.k8s.io plains.safety.example.com", "properties")
}
