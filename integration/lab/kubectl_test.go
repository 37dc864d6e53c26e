//go:build lab

package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// tryKubectl goes through the virtual address, unless it is given --server.
func (l *lab) tryKubectl(args ...string) (string, error) {
	out, err := l.try(append([]string{"run", "kubectl", "--request-timeout=20s"}, args...)...)
	return out.stdout, err
}

func (l *lab) kubectl(t testing.TB, args ...string) string {
	t.Helper()
	out, err := l.tryKubectl(args...)
	check(t, err)
	return out
}

func writeTemp(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "objects.yaml")
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// apply retries, since a new cluster refuses pods until their service account exists.
func (l *lab) apply(t testing.TB, objects string) {
	t.Helper()
	// An older kubectl takes a file that starts with a brace for JSON.
	l.insist(t, "apply", "--server-side", "--validate=false", "-f", writeTemp(t, "---\n"+objects))
}

// insist repeats kubectl until it succeeds.
func (l *lab) insist(t testing.TB, args ...string) {
	t.Helper()
	eventually(t, "kubectl "+args[0], func() error {
		_, err := l.tryKubectl(args...)
		return err
	})
}

func server(master string) string { return "--server=https://" + addresses[master] + ":6443" }

func (l *lab) awaitAPI(t testing.TB, masters ...string) {
	t.Helper()
	for _, master := range masters {
		eventually(t, "the API server on "+master, func() error {
			_, err := l.tryKubectl(server(master), "get", "--raw=/readyz")
			return err
		})
	}
	eventually(t, "the virtual address", func() error {
		_, err := l.tryKubectl("get", "--raw=/readyz")
		return err
	})
}

func (l *lab) awaitLeases(t testing.TB, since time.Time, namespace string, names ...string) {
	t.Helper()
	for _, name := range names {
		eventually(t, "the lease of "+name+" to be renewed", func() error {
			out, err := l.tryKubectl("get", "lease", name, "-n", namespace, "-o=jsonpath={.spec.renewTime}")
			if err != nil {
				return err
			}
			if renewed, err := time.Parse(time.RFC3339, out); err != nil || !renewed.After(since) {
				return fmt.Errorf("renewed at %q, want after %s", out, since.UTC())
			}
			return nil
		})
	}
}

// settle waits until every part of the control plane has shown that it works.
func (l *lab) settle(t testing.TB) {
	t.Helper()
	now := time.Now()
	l.awaitAPI(t, l.masters...)
	l.awaitLeases(t, now, "kube-node-lease", l.masters...)
	l.awaitLeases(t, now, "kube-system", "kube-controller-manager", "kube-scheduler")
}

// podSpec suits the light shape too, which has no pod network and only tainted nodes.
func podSpec(container string) string {
	return `{hostNetwork: true, automountServiceAccountToken: false, terminationGracePeriodSeconds: 1,
    tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists}],
    containers: [{name: ` + container + `, image: "lab.invalid/pause:3.10"}]}`
}

func (l *lab) startPod(t testing.TB, name string) {
	t.Helper()
	l.apply(t, fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: %s}", name, podSpec(name)))
	l.awaitRunning(t, name, true)
}

// assertDeploys exercises the controller manager, the scheduler and a kubelet at once.
func (l *lab) assertDeploys(t testing.TB) {
	t.Helper()
	name := uniqueName("web")
	l.apply(t, fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s},
  spec: {selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}}, spec: %s}}}`, name, podSpec(name)))
	l.awaitRunning(t, name, true)
	l.kubectl(t, "delete", "deployment", name)
	l.awaitRunning(t, name, false)
}

// runAgents gives every master a pod with a volume, as kube-proxy and a network plugin do in a real cluster.
func (l *lab) runAgents(t testing.TB) {
	t.Helper()
	spec := strings.TrimSuffix(podSpec("agent"), "}]}") + ", volumeMounts: [{name: state, mountPath: /state}]}], volumes: [{name: state, emptyDir: {}}]}"
	l.apply(t, `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent},
  spec: {selector: {matchLabels: {app: agent}}, template: {metadata: {labels: {app: agent}}, spec: `+spec+`}}}`)
	l.kubectl(t, "rollout", "status", "daemonset/agent", "--request-timeout=0", "--timeout="+waitTimeout.String())
}

func uniqueName(prefix string) string { return fmt.Sprintf("%s-%d", prefix, time.Now().UnixMilli()) }

func (l *lab) assertCordoned(t testing.TB, want ...string) {
	t.Helper()
	got := l.kubectl(t, "get", "nodes", "--field-selector=spec.unschedulable=true", "-o=jsonpath={.items[*].metadata.name}")
	if got != strings.Join(want, " ") {
		t.Errorf("cordoned nodes are [%s], want %v", got, want)
	}
}
