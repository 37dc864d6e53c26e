package trial

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
)

func TestIsolation(t *testing.T) {
	object := func(kind, name, text string) *objects.Object {
		o := &objects.Object{ID: objects.ID{Type: kind, Name: name}}
		if err := yaml.Unmarshal([]byte(text), &o.Object); err != nil {
			t.Fatal(err)
		}
		return o
	}
	const converted = `{spec: {conversion: {strategy: Webhook}, versions: [{name: v1, served: true}, {name: v2, served: true, storage: true}]}, status: {storedVersions: [%s]}}`
	s, oneVersion := newIsolation(), object(objects.Definitions, "one", fmt.Sprintf(converted, "v2"))
	for o, want := range map[*objects.Object]objects.Verdict{
		object("apiservices.apiregistration.k8s.io", "remote", `{spec: {service: {name: metrics}}}`): objects.Delete,
		object("apiservices.apiregistration.k8s.io", "local", `{spec: {}}`):                          objects.Keep,
		object(objects.Definitions, "two", fmt.Sprintf(converted, "v1, v2")):                         objects.Rewrite,
		oneVersion: objects.Rewrite,
		{ID: objects.ID{Type: "secrets"}, Unread: kube.ErrNoKey}: objects.Delete,
	} {
		if got := s.edit(o); got != want {
			t.Errorf("%s gets %d, want %d", o.ID, got, want)
		}
	}
	if got := fmt.Sprint(s.APIServices, s.OneVersion, s.Unlistable, len(s.LeftOut), oneVersion.Object["spec"]); got !=
		"[remote] [one] [two] 1 map[conversion:map[strategy:None] versions:[map[name:v1 served:false] map[name:v2 served:true storage:true]]]" {
		t.Error(got)
	}
}

func TestNoOtherKubeconfigIsOverwritten(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config")
	login, err := newCredentials()
	if err != nil {
		t.Fatal(err)
	}
	first, second := &Cluster{Server: "https://127.0.0.1:1", credentials: login}, &Cluster{Server: "https://127.0.0.1:2", credentials: login}
	removeFirst, firstErr := first.WriteKubeconfig(path)
	removeSecond, secondErr := second.WriteKubeconfig(path)
	if err := errors.Join(firstErr, secondErr); err != nil {
		t.Fatal(err)
	}
	removeFirst()
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("the second command's file is %v: %v", info, err)
	}
	removeSecond()
	const production = `{apiVersion: v1, kind: Config, clusters: [{name: production, cluster: {server: "https://example.invalid"}}]}`
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	_, _ = file.WriteString(production)
	_ = file.Close()
	_, err = first.WriteKubeconfig(path)
	if text, _ := os.ReadFile(path); err == nil || string(text) != production {
		t.Errorf("got %v, and the file has %s", err, text)
	}
}
