package backups

import (
	"encoding/base64"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
)

type objectList struct {
	Kind  string
	Items []map[string]any
}

func TestGet(t *testing.T) {
	store, _ := copyOfBackup(t)
	run(t, healthy, 0, "get", store, "no").prints("NAME", "AGE", "master-2")
	run(t, healthy, 0, "get", store, "lease,ns", "-A", "-oname").prints("lease.coordination.k8s.io/master-0\n", "namespace/kube-system\n")
	run(t, healthy, 0, "get", store, "leases").logs("no such objects", "kube-node-lease")
	run(t, healthy, 1, "get", store, "lease", "master-0").logs("kube-node-lease")
	run(t, healthy, 2, "get", store, "nope").logs(`no type "nope"`)
	if node := decode[map[string]any](run(t, healthy, 0, "get", store, "node/master-1", "-o", "json")); node["kind"] != "Node" {
		t.Errorf("got %v", node)
	}
	for selector, want := range map[string]int{"node-role.kubernetes.io/control-plane": 3, "absent": 0} {
		list := decode[objectList](run(t, healthy, 0, "get", store, "nodes", "-l", selector, "-o", "json"))
		var same objectList
		check(t, yaml.Unmarshal([]byte(run(t, healthy, 0, "get", store, "nodes", "-l", selector, "-o", "yaml").Stdout), &same))
		if list.Kind != "List" || len(list.Items) != want || !reflect.DeepEqual(list, same) {
			t.Errorf("%s: got %v as JSON and %v as YAML", selector, list, same)
		}
	}
}

func TestAClosedPipeLeavesNothingBehind(t *testing.T) {
	store, _ := copyOfBackup(t)
	reader, writer, err := os.Pipe()
	check(t, errors.Join(err, reader.Close()))
	cmd := must(healthy.Command(t.Context(), "get", store, "nodes", "-o", "yaml"))
	cmd.Stdout = writer
	check(t, errors.Join(cmd.Run(), writer.Close()))
	checkEmpty(t, filepath.Join(healthy.Home, "tmp"))
}

func TestGetSecrets(t *testing.T) {
	store, _ := copyOfBackup(t)
	encoded, bare := base64.StdEncoding.EncodeToString([]byte(sandbox.SecretValue)), writeFile(t, "snapshot.db", plainSnapshot())
	if hidden := run(t, healthy, 0, "get", store, "secrets", "-A", "-o", "yaml").prints("(hidden)").logs("--show-secrets"); strings.Contains(hidden.Stdout, encoded) {
		t.Errorf("the value shows: %s", hidden.Stdout)
	}
	run(t, healthy, 0, "get", store, "secrets", "-A", "-o", "yaml", "--show-secrets").prints(encoded)
	if list := decode[objectList](run(t, healthy, 3, "get", bare, "secrets", "-A", "-o", "json").logs("--encryption-config")); len(list.Items) == 0 || list.Items[0]["unread"] == nil {
		t.Errorf("got %v", list)
	}
	run(t, healthy, 0, "get", bare, "secrets", "-A", "-o", "json", "--show-secrets", "--encryption-config", healthy.Nodes[0].Path("/etc/kubernetes/enc/encryption.yaml")).prints(encoded)
	run(t, healthy, 2, "get", bare, "secrets", "--encryption-config", healthy.Nodes[0].Path("/etc/kubernetes/admin.conf")).logs("holds no key")
}

type effects struct{ Vanish, Return, Revert int }

func TestDiff(t *testing.T) {
	s, ctx := sandbox.New(t, sandbox.Options{Masters: 1}), t.Context()
	backup := func() string {
		return strings.TrimSpace(run(t, s, 0, "backup", "--node", "master-0", "--to", t.TempDir()).Stdout)
	}
	check(t, s.Put(ctx, "changed", "\x1b[2Jold"))
	check(t, s.Put(ctx, "deleted", "old"))
	first := backup()
	if got := decode[effects](run(t, s, 0, "diff", first, "--node", "master-0", "-o", "json")); got != (effects{}) {
		t.Errorf("got %+v", got)
	}
	run(t, s, 1, "diff", first, "--node", "master-0", "-n", "typo").logs("neither side has")
	for _, format := range []string{"yaml", "json"} {
		run(t, s, 0, "get", first, "cm", "changed", "-o", format).prints("2Jold")
	}
	check(t, s.Put(ctx, "changed", "new"))
	check(t, s.Put(ctx, "added", "new"))
	check(t, s.API(ctx, http.MethodDelete, "/api/v1/namespaces/default/configmaps/deleted", nil, nil))

	oneOfEach := effects{Vanish: 1, Return: 1, Revert: 1}
	for _, against := range [][]string{{"--node", "master-0"}, {backup()}} {
		line := append([]string{"diff", first}, against...)
		run(t, s, 0, append(line, "--fields", "--type", "cm")...).prints("deleted       configmaps default/added", "re-created    configmaps default/deleted", `data.value: "new" -> "\u001b[2Jold"`)
		if got := decode[effects](run(t, s, 0, append(line, "-o", "json")...)); got != oneOfEach {
			t.Errorf("%v: got %+v", against, got)
		}
	}
	if plan := decode[struct{ Objects effects }](run(t, s, 0, "restore", first, "--node", "master-0", "--dry-run", "-o", "json")); plan.Objects != oneOfEach {
		t.Errorf("the restore's plan has %+v", plan.Objects)
	}
}
