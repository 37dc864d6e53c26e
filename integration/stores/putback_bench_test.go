//go:build stores

package stores

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/integration/servers"
)

const (
	shopObjects        = 1000
	maxTimeOverKubectl = 0.25

	thingsDefinition = `---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.example.com},
  spec: {group: example.com, scope: Namespaced, names: {plural: things, kind: Thing}, versions: [{name: v1, served: true, storage: true,
    subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`
)

// shop returns the objects as YAML, with a label. Of ten, four are ConfigMaps, two Secrets, two Deployments, one a Service and one a custom resource.
func shop(colour string) string {
	const (
		configMap  = "apiVersion: v1, kind: ConfigMap, data: {a: b}"
		secret     = "apiVersion: v1, kind: Secret, data: {a: Yg==}"
		deployment = "apiVersion: apps/v1, kind: Deployment, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}"
		service    = "apiVersion: v1, kind: Service, spec: {ports: [{port: 80}]}"
		thing      = "apiVersion: example.com/v1, kind: Thing, spec: {size: 1}, status: {id: a}"
	)
	kinds := []string{configMap, configMap, configMap, configMap, secret, secret, deployment, deployment, service, thing}
	var text strings.Builder
	for i := range shopObjects {
		fmt.Fprintf(&text, "---\n{%s, metadata: {namespace: shop, name: object-%d, labels: {colour: %s}}}\n", kinds[i%len(kinds)], i, colour)
	}
	return text.String()
}

// BenchmarkPutBack times put-back and undo, each with its plan, beside kubectl create. All reach a real API server through the same delay.
func BenchmarkPutBack(b *testing.B) {
	endpoint := servers.Etcd(b, "3.6")
	api := servers.StartAPIServer(b, endpoint)
	near, far := api.Kubeconfig(b, api.Address), api.Kubeconfig(b, servers.Delayed(b, api.Address, 100*time.Millisecond))
	cache := b.TempDir()
	kubectl := func(kubeconfig, input string, args ...string) string {
		cmd := exec.CommandContext(b.Context(), api.Kubectl, append([]string{"--kubeconfig", kubeconfig, "--cache-dir", cache}, args...)...)
		cmd.Stdin = strings.NewReader(input)
		out, err := cmd.CombinedOutput()
		if err != nil {
			b.Fatalf("kubectl %v: %v\n%.2000s", args, err, out)
		}
		return string(out)
	}
	kubectl(near, "", "create", "namespace", "shop")
	kubectl(near, thingsDefinition, "create", "-f", "-")
	kubectl(near, "", "wait", "--for=condition=Established", "crd/things.example.com")
	empty := backUp(b, endpoint)

	began := time.Now()
	kubectl(far, shop("blue"), "create", "-f", "-")
	baseline := time.Since(began).Seconds()
	fmt.Printf("%-20s  %5.1f s\n", "kubectl create", baseline)
	for i := 9; i < shopObjects; i += 10 {
		kubectl(near, "", "patch", "thing", fmt.Sprint("object-", i), "-n", "shop", "--subresource=status", "--type=merge", "-p", `{"status": {"id": "a"}}`)
	}
	blue := backUp(b, endpoint)

	measure := func(name, wanted string, args ...string) {
		began := time.Now()
		run := must(cluster.Run(b.Context(), append(args, "--kubeconfig", far, "--yes", "-o", "json")...))
		seconds := time.Since(began).Seconds()
		var printed struct{ Objects []struct{ Result string } }
		err, count := json.Unmarshal([]byte(run.Stdout), &printed), 0
		for _, o := range printed.Objects {
			if o.Result == wanted {
				count++
			}
		}
		if err != nil || count != shopObjects {
			b.Fatalf("%s: %d objects are %s: %v\n%.3000s\n%.3000s", name, count, wanted, err, run.Stdout, run.Stderr)
		}
		fmt.Printf("%-20s  %5.1f s  %.2f of kubectl\n", name, seconds, seconds/baseline)
		if seconds/baseline > maxTimeOverKubectl {
			b.Errorf("%s misses its target", name)
		}
	}
	measure("undo of creations", "deleted", "undo", empty, blue, "-n", "shop", "--delete-created")
	deleted := backUp(b, endpoint)
	measure("put-back", "created", "put-back", blue, "-n", "shop")
	if statuses := kubectl(near, "", "get", "things", "-n", "shop", "-o", "jsonpath={.items[*].status.id}"); strings.Count(statuses, "a") != shopObjects/10 {
		b.Errorf("the custom resources' statuses are %q", statuses)
	}

	again := backUp(b, endpoint)
	kubectl(near, shop("green"), "apply", "--server-side", "--force-conflicts", "-f", "-")
	measure("undo of changes", "changed-back", "undo", again, backUp(b, endpoint), "-n", "shop")

	kubectl(near, shop("blue"), "delete", "--wait=false", "-f", "-")
	measure("undo of deletions", "created", "undo", blue, deleted, "-n", "shop")
}
