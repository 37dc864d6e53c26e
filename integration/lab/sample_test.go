//go:build lab

package lab

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// The sample application of the production shape. Its client is a pod on the first master, and the rest runs on worker-0.
const (
	worker = "worker-0"
	webURL = "http://web.sample.svc.cluster.local./"
	dbURL  = "http://db-0.db.sample.svc.cluster.local.:8080/"
)

// inClient runs crictl on the client's container, which needs no API. Its ID comes between the verb and the other arguments.
func (l *lab) inClient(verb string, args ...string) (string, error) {
	out, err := l.try(append([]string{"node", l.masters[0], "sh", "-c", `crictl $0 "$(crictl ps -lq --name '^client$')" "$@"`, verb}, args...)...)
	return out.stdout, err
}

// fetch asks from inside the client's pod, so an answer needs DNS, the Service's rules and the pod network.
func (l *lab) fetch(url string) (string, error) { return l.inClient("exec", "workload", "get", url) }

func (l *lab) awaitAnswer(t testing.TB, url string) (answer string) {
	t.Helper()
	eventually(t, url+" to answer a pod", func() (err error) {
		answer, err = l.fetch(url)
		return err
	})
	return answer
}

func (l *lab) awaitWord(t testing.TB, url, want string) {
	t.Helper()
	eventually(t, url+" to answer "+want, func() error {
		answer, err := l.fetch(url)
		if err == nil && answer != want {
			return fmt.Errorf("it answers %q", answer)
		}
		return err
	})
}

func (l *lab) awaitNoAnswer(t testing.TB, url string) {
	t.Helper()
	eventually(t, url+" to stop answering", func() error {
		if answer, err := l.fetch(url); err == nil {
			return fmt.Errorf("it answers %q", answer)
		}
		return nil
	})
}

// assertServedSince requires that the client has asked all the time, and that every request was answered.
func (l *lab) assertServedSince(t testing.TB, since time.Time) {
	t.Helper()
	const longestPause = 5 * time.Second
	until := time.Now()
	log, err := l.inClient("logs --since=" + since.Format(time.RFC3339Nano))
	check(t, err)
	last, requests := since, 0
	for line := range strings.Lines(log) {
		fields := strings.Fields(line)
		at, err := time.Parse(time.RFC3339Nano, fields[0])
		check(t, err)
		if fields[1] != "ok" || at.Sub(last) > longestPause {
			t.Fatalf("%s after the one before, the client logged: %s", at.Sub(last), line)
		}
		last = at
		requests++
	}
	if until.Sub(last) > longestPause {
		t.Fatalf("the client has logged nothing since %s", last)
	}
	t.Logf("the application answered all %d requests in %s", requests, until.Sub(since).Round(time.Second))
}

// assertClusterWorks uses the cluster as its users do: through the shared address, the webhook, the scheduler, a worker and DNS.
func (l *lab) assertClusterWorks(t testing.TB) {
	t.Helper()
	name := uniqueName("new")
	l.apply(t, fmt.Sprintf(`{apiVersion: v1, kind: List, items: [
  {apiVersion: v1, kind: Pod, metadata: {name: %[1]s, namespace: sample, labels: {app: %[1]s}},
   spec: {terminationGracePeriodSeconds: 1, containers: [{name: new, image: "lab.invalid/workload:1", args: [serve, /tmp]}]}},
  {apiVersion: v1, kind: Service, metadata: {name: %[1]s, namespace: sample, labels: {app: %[1]s}},
   spec: {selector: {app: %[1]s}, ports: [{port: 80, targetPort: 8080}]}}]}`, name))
	l.awaitAnswer(t, "http://"+name+".sample.svc.cluster.local./")
	if node := l.kubectl(t, "-n", "sample", "get", "pod", name, "-o=jsonpath={.spec.nodeName}"); !strings.HasPrefix(node, "worker-") {
		t.Errorf("an ordinary pod runs on %s", node)
	}
	l.kubectl(t, "-n", "sample", "delete", "pod,service", "-l", "app="+name, "--wait=false")
	l.assertSampleWorks(t)
}

// assertSampleWorks uses only what is running already, so it need not wait for a kubelet to watch the API again.
func (l *lab) assertSampleWorks(t testing.TB) {
	t.Helper()
	l.awaitWebhook(t)
	l.awaitAnswer(t, webURL)
	l.awaitAnswer(t, dbURL)
}

// awaitWebhook passes flags on to kubectl.
func (l *lab) awaitWebhook(t testing.TB, flags ...string) {
	t.Helper()
	eventually(t, "the webhook to be asked", func() error {
		_, err := l.tryKubectl(append(flags, "-n", "sample", "create", "configmap", "forbidden")...)
		if err == nil {
			t.Fatal("the API took what the webhook forbids")
		}
		if strings.Contains(err.Error(), "denied the request") {
			return nil
		}
		return err
	})
}
