package putback

import (
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// shop is a backup's objects, by their keys under /registry.
var shop = map[string]string{
	"namespaces/shop":           "{apiVersion: v1, kind: Namespace}",
	"networkpolicies/shop/deny": "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy}",
	"configmaps/shop/settings":  "{apiVersion: v1, kind: ConfigMap, metadata: {labels: {app: web}}}",
	"clusterroles/admin":        "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole}",
	"statefulsets/shop/db":      "{apiVersion: apps/v1, kind: StatefulSet, spec: {volumeClaimTemplates: [{metadata: {name: data}}]}}",
	"pods/shop/db-0":            "{apiVersion: v1, kind: Pod, metadata: {ownerReferences: [{controller: true, apiVersion: apps/v1, kind: StatefulSet}]}}",

	"persistentvolumeclaims/shop/data-db-0":      "{apiVersion: v1, kind: PersistentVolumeClaim, spec: {volumeName: disk}}",
	"persistentvolumeclaims/shop/data-db-copy-0": "{apiVersion: v1, kind: PersistentVolumeClaim}",
	"persistentvolumes/disk":                     volume("disk", "d", retain, "namespace: shop, name: data-db-0"),

	"apiextensions.k8s.io/customresourcedefinitions/" + customType: definitionText,
	"example.com/things/shop/a":                                    "{apiVersion: example.com/v1, kind: Thing, metadata: {uid: a}}",
	"example.com/things/shop/done":                                 "{apiVersion: example.com/v1, kind: Thing, metadata: {uid: done}, status: {phase: Completed}}",
	"secrets/shop/password":                                        "{apiVersion: v1, kind: Secret, metadata: {ownerReferences: [{uid: a}]}}",
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// snapshotOf stores objects in an embedded etcd, and opens its snapshot.
func snapshotOf(t *testing.T, stored map[string]string) *objects.Snapshot {
	t.Helper()
	config := embed.NewConfig()
	config.Dir = t.TempDir()
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	config.UnsafeNoFsync = true
	config.ListenPeerUrls = nil
	config.ListenClientUrls = []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}
	config.TickMs, config.ElectionMs = 20, 200
	server, err := embed.StartEtcd(config)
	check(t, err)
	defer server.Close()
	<-server.Server.ReadyNotify()
	client := v3client.New(server.Server)
	for key, text := range stored {
		o := parseObject(t, text)
		o.SetName(filepath.Base(key))
		_, err := client.Put(t.Context(), "/registry/"+key, asJSON(t, o))
		check(t, err)
	}

	out, err := os.Create(filepath.Join(t.TempDir(), "snapshot.db"))
	check(t, err)
	check(t, errors.Join(snapshot.Save(t.Context(), client.Maintenance, out, time.Minute), out.Close()))
	file, err := snapshot.Open(t.Context(), out.Name(), snapshot.Options{})
	check(t, err)
	t.Cleanup(func() { _ = file.Close() })
	opened, err := objects.Open(t.Context(), file, objects.Summary{Keyspace: objects.Keyspace{Prefix: kube.DefaultPrefix}}, kube.Keyring{}, progress.Silent{})
	check(t, err)
	return opened
}

// chosenNames marks an implied object with +, and a skipped one with -.
func chosenNames(job *Job) string {
	var names []string
	for _, it := range job.items {
		switch {
		case it.skip != nil:
			names = append(names, "-"+it.Name)
		case it.implied:
			names = append(names, "+"+it.Name)
		default:
			names = append(names, it.Name)
		}
	}
	return strings.Join(names, " ")
}

func TestWhatIsChosenAndInWhichOrder(t *testing.T) {
	backup := snapshotOf(t, shop)
	inShop := func(types, name string) objects.Query {
		return objects.Query{Targets: []objects.Target{{Types: types, Name: name}}, Namespaces: []string{"shop"}}
	}
	for name, c := range map[string]struct {
		options Options
		want    string
		exit    outcome.Code
	}{
		"all namespaces": {
			options: Options{AllNamespaces: true},
			want:    "shop +things.example.com +disk password settings data-db-0 data-db-copy-0 deny a -done db -db-0",
		},
		"a namespace": {
			options: Options{Query: objects.Query{Namespaces: []string{"shop"}}},
			want:    "shop +things.example.com +disk password settings data-db-0 data-db-copy-0 deny a -done db -db-0",
		},
		"labels":                  {options: Options{Query: objects.Query{Namespaces: []string{"shop"}, Selector: labels.Set{"app": "web"}.AsSelector()}}, want: "+shop settings"},
		"several names":           {options: Options{Query: objects.Query{Targets: []objects.Target{{Types: "cm", Name: "settings"}, {Types: "secret", Name: "password"}}, Namespaces: []string{"shop"}}}, want: "+shop password settings"},
		"a StatefulSet":           {options: Options{Query: inShop("sts", "db")}, want: "+shop +disk +data-db-0 +deny db"},
		"a copy of it":            {options: Options{Query: inShop("sts", "db"), ToNamespace: "copy"}, want: "+shop +data-db-0 +deny db"},
		"a CRD":                   {options: Options{Query: objects.Query{Targets: []objects.Target{{Types: "crd", Name: customType}}}}, want: "+shop things.example.com +password +deny +a -done"},
		"a finished task by name": {options: Options{Query: inShop(customType, "done")}, want: "+shop +things.example.com +deny done"},

		"no namespace":                  {options: Options{Query: objects.Query{Targets: []objects.Target{{Types: "secrets"}}}}, exit: outcome.Usage},
		"a cluster-scoped type with -n": {options: Options{Query: inShop("clusterroles", "")}, exit: outcome.Usage},
		"a cluster-scoped copy":         {options: Options{Query: objects.Query{Targets: []objects.Target{{Types: "clusterroles"}}}, ToNamespace: "copy"}, exit: outcome.Usage},
		"every namespace":               {options: Options{Query: objects.Query{Targets: []objects.Target{{Types: "namespaces"}}}}, exit: outcome.Usage},
		"a mistyped second namespace":   {options: Options{Query: objects.Query{Targets: []objects.Target{{Types: "cm"}}, Namespaces: []string{"shop", "bnak"}}}, exit: outcome.Failed},
		"an unknown namespace":          {options: Options{Query: objects.Query{Namespaces: []string{"bank"}}}, exit: outcome.Failed},
	} {
		job, err := Choose(t.Context(), backup, c.options, progress.Silent{})
		if err != nil {
			if refusal, is := errors.AsType[*outcome.Error](err); !is || refusal.Code != c.exit {
				t.Errorf("%s: %v", name, err)
			}
		} else if got := chosenNames(job); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
