package deploy

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/etcd-restore/etcd-restore/integration/servers"
)

const chart = "../../deploy/helm/etcd-restore"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(t *testing.T, tool string, args ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(servers.Tool(t, tool), args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s%s", tool, args, err, out, &stderr)
	}
	return out
}

func writeFile(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// fields maps each value's path, such as CronJob.spec.schedule, to the value as Go would write it.
type fields map[string]string

func (f fields) add(path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			f.add(path+"."+key, inner)
		}
		if len(value) > 0 {
			return
		}
	case []any:
		for i, inner := range value {
			f.add(fmt.Sprint(path, ".", i), inner)
		}
		if len(value) > 0 {
			return
		}
	}
	f[path] = fmt.Sprintf("%#v", value)
}

// fieldsOf leaves out the Namespace, which must exist before Helm can keep a release in it.
func fieldsOf(t *testing.T, manifests []byte) fields {
	t.Helper()
	all := fields{}
	for decoder := yaml.NewDecoder(bytes.NewReader(manifests)); ; {
		var object map[string]any
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) {
			return all
		}
		check(t, err)
		kind, _ := object["kind"].(string)
		if _, seen := all[kind+".kind"]; seen {
			t.Fatalf("there is a second %s, which would hide the first", kind)
		}
		if kind != "Namespace" {
			all.add(kind, object)
		}
	}
}

func render(t *testing.T, namespace, values string) fields {
	t.Helper()
	return fieldsOf(t, run(t, "helm", "template", "etcd-restore", chart, "-n", namespace, "-f", writeFile(t, t.TempDir(), "values.yaml", values)))
}

func TestTheChartEqualsTheKustomizations(t *testing.T) {
	for variant, component := range map[string]string{"kubeadm": "follow", "kubespray": "kubespray/follow", "openshift": "follow"} {
		for _, follow := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s follow %t", variant, follow), func(t *testing.T) {
				t.Parallel()
				overlay, kustomization := t.TempDir(), "resources: [deploy/"+variant+"]\n"
				if follow {
					kustomization += "components: [deploy/" + component + "]\n"
				}
				check(t, os.CopyFS(overlay+"/deploy", os.DirFS("../../deploy")))
				writeFile(t, overlay, "kustomization.yaml", kustomization)
				want := fieldsOf(t, run(t, "kustomize", "build", overlay))
				got := render(t, "etcd-restore", fmt.Sprintf("variant: %s\nimage: etcd-restore\nexistingSecret: etcd-restore\nfollow: {enabled: %t}", variant, follow))
				if want["CronJob.kind"] == "" || (want["Deployment.kind"] != "") != follow {
					t.Fatalf("kustomize made %v", want)
				}
				either := maps.Clone(want)
				maps.Copy(either, got)
				for path := range either {
					if got[path] != want[path] {
						t.Errorf("%s: the chart has [%s], and kustomize [%s]", path, got[path], want[path])
					}
				}
			})
		}
	}
}

func TestTheChartsValues(t *testing.T) {
	t.Parallel()
	const values = `
variant: openshift
image: registry.example.com/etcd-restore:1
imagePullPolicy: Always
imagePullSecrets: [{name: registry}]
existingSecret: bucket
backup: {schedule: "*/5 * * * *", suspend: true, activeDeadlineSeconds: 1000000, resources: {requests: {memory: 1Gi}}}
follow: {enabled: true, replicas: 2, port: 9000, resources: {limits: {cpu: 2}}}
settings: {ETCD_RESTORE_TO: "s3://b?x=1&y=2", ETCD_RESTORE_KEEP_LAST: 1000000, ETCD_RESTORE_DRILL: true}`
	const job, follower = "CronJob.spec.jobTemplate.spec.template.spec.", "Deployment.spec.template.spec."
	const checksum = "Deployment.spec.template.metadata.annotations.checksum/settings"
	encoded := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	got := render(t, "elsewhere", values)
	for path, want := range map[string]any{
		"Secret.data.ETCD_RESTORE_TO":                         encoded("s3://b?x=1&y=2"),
		"Secret.data.ETCD_RESTORE_KEEP_LAST":                  encoded("1000000"),
		"Secret.data.ETCD_RESTORE_DRILL":                      encoded("true"),
		"Secret.metadata.name":                                "etcd-restore-settings",
		"RoleBinding.subjects.0.namespace":                    "elsewhere",
		"CronJob.spec.schedule":                               "*/5 * * * *",
		"CronJob.spec.suspend":                                true,
		"CronJob.spec.jobTemplate.spec.activeDeadlineSeconds": 1000000,
		"Deployment.spec.replicas":                            2,
		job + "imagePullSecrets.0.name":                       "registry",
		job + "containers.0.imagePullPolicy":                  "Always",
		job + "containers.0.envFrom.0.secretRef.name":         "etcd-restore-settings",
		job + "containers.0.envFrom.1.secretRef.name":         "bucket",
		job + "containers.0.resources.requests.memory":        "1Gi",
		follower + "containers.0.args.3":                      ":9000",
		follower + "containers.0.ports.0.containerPort":       9000,
		follower + "containers.0.resources.limits.cpu":        2,
	} {
		if got[path] != fmt.Sprintf("%#v", want) {
			t.Errorf("%s is [%s], want %#v", path, got[path], want)
		}
	}
	if render(t, "elsewhere", strings.Replace(values, "s3://b", "s3://c", 1))[checksum] == got[checksum] {
		t.Error("another store would not restart the follower")
	}
}

func TestTheChartRefusesWhatCannotWork(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"existingSecret=s":                            "set image",
		"image=i,settings.ETCD_RESTORE_DRILL=true":    "name a store",
		"image=i,existingSecret=s,variant=k3s":        "variant",
		"image=i,existingSecret=s,follow.enable=true": "enable",
	} {
		out, err := exec.Command(servers.Tool(t, "helm"), "template", chart, "--set", values).CombinedOutput()
		if err == nil || !strings.Contains(string(out), want) {
			t.Errorf("%s: want an error with %q; got %v\n%s", values, want, err, out)
		}
	}
}
