package sandbox_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func shell(t *testing.T, n *sandbox.Node, command string) string {
	t.Helper()
	r, err := n.Shell(t.Context(), command)
	if err != nil || r.ExitCode != 0 {
		t.Fatalf("%s: %v\n%s", command, err, r)
	}
	return r.Stdout
}

func await(t *testing.T, what string, happened func() bool) {
	t.Helper()
	must(t, sandbox.Eventually(t.Context(), func(context.Context) error {
		if !happened() {
			return errors.New(what)
		}
		return nil
	}))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func wantData(t *testing.T, s *sandbox.Sandbox, name, value string) {
	t.Helper()
	for _, n := range s.Nodes {
		data, err := n.Data(t.Context())
		if err != nil || data[name] != value {
			t.Fatalf("%s holds %v (%v), want %s=%s", n.Name, data, err, name, value)
		}
	}
}

func TestComesUpAsOneCluster(t *testing.T) {
	for name, tc := range map[string]struct {
		options sandbox.Options
		paths   []string
	}{
		"one":   {sandbox.Options{Masters: 1}, []string{"/var/lib/etcd/member/wal"}},
		"three": {sandbox.Options{}, []string{"/var/lib/etcd/member/wal"}},
		"five":  {sandbox.Options{Masters: 5}, []string{"/var/lib/etcd/member/wal"}},
		"unusual": {
			sandbox.Options{IPv6: true, DataDir: "/data/etcd", WALDir: true},
			[]string{"/data/etcd/member/snap/db", "/var/lib/etcd-wal/wal"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := sandbox.New(t, tc.options)
			must(t, s.Put(t.Context(), "colour", "green"))
			wantData(t, s, "colour", "green")
			for _, path := range tc.paths {
				if !exists(s.Nodes[0].Path(path)) {
					t.Errorf("%s is missing", path)
				}
			}
		})
	}
}

func TestFirstMasterWithoutDataFoundsARivalCluster(t *testing.T) {
	t.Parallel()
	s := sandbox.New(t, sandbox.Options{})
	must(t, s.Put(t.Context(), "colour", "green"))
	must(t, s.Nodes[0].DestroyData())
	if data, err := s.Nodes[0].Data(t.Context()); err != nil || len(data) != 0 {
		t.Fatalf("master-0 holds %v (%v), want nothing", data, err)
	}
	if data, err := s.Nodes[1].Data(t.Context()); err != nil || data["colour"] != "green" {
		t.Fatalf("master-1 holds %v (%v), want the old data", data, err)
	}
	if _, err := s.ClusterID(t.Context()); err == nil {
		t.Fatal("two clusters passed for one")
	}
}

func TestSurvivesAPowerCut(t *testing.T) {
	t.Parallel()
	s := sandbox.New(t, sandbox.Options{})
	first := s.Nodes[0] // holds the API's address
	first.PowerOff()
	if _, err := first.Dial(); err == nil || len(first.Running()) > 0 {
		t.Fatalf("after the cut, dial gave %v and %v run", err, first.Running())
	}
	must(t, s.Put(t.Context(), "colour", "green"))
	must(t, first.Boot())
	must(t, s.WaitReady(t.Context()))
	wantData(t, s, "colour", "green")
}

func TestAPIKeepsObjectsAsKubernetesDoes(t *testing.T) {
	t.Parallel()
	s := sandbox.New(t, sandbox.Options{Masters: 1})
	ctx, n := t.Context(), s.Nodes[0]

	var stale corev1.Node
	must(t, s.API(ctx, http.MethodGet, "/api/v1/nodes/master-0", nil, &stale))
	stored, err := n.Etcd().Get(ctx, "/registry/minions/master-0")
	must(t, err)
	if got := fmt.Sprint(stored.Kvs[0].ModRevision); got != stale.ResourceVersion {
		t.Errorf("the revision is %s and the resourceVersion %s", got, stale.ResourceVersion)
	}
	must(t, n.Cordon(ctx))
	if err := s.API(ctx, http.MethodPut, "/api/v1/nodes/master-0", stale, nil); !apierrors.IsConflict(err) {
		t.Errorf("a stale update gave %v, want a conflict", err)
	}
	if cordoned, err := n.Cordoned(ctx); err != nil || !cordoned {
		t.Errorf("cordoned is %t (%v)", cordoned, err)
	}

	var secrets corev1.SecretList
	must(t, s.API(ctx, http.MethodGet, "/api/v1/secrets", nil, &secrets))
	if len(secrets.Items) != 1 || string(secrets.Items[0].Data["password"]) != sandbox.SecretValue {
		t.Errorf("the Secrets are %v", secrets.Items)
	}
	stored, err = n.Etcd().Get(ctx, "/registry/secrets/kube-system/sandbox")
	must(t, err)
	if value := stored.Kvs[0].Value; !bytes.HasPrefix(value, []byte("k8s:enc:aescbc:v1:key1:")) || bytes.Contains(value, []byte(sandbox.SecretValue)) {
		t.Errorf("the Secret is stored as %q", value)
	}
	const secret = "/api/v1/namespaces/kube-system/secrets/sandbox"
	must(t, s.API(ctx, http.MethodDelete, secret, nil, nil))
	if err := s.API(ctx, http.MethodGet, secret, nil, nil); !apierrors.IsNotFound(err) {
		t.Errorf("reading a deleted Secret gave %v", err)
	}
}

func TestDigestShowsOnlyWhatCommandsChange(t *testing.T) {
	t.Parallel()
	s := sandbox.New(t, sandbox.Options{Masters: 1})
	digest := func() string {
		d, err := s.Nodes[0].Digest()
		must(t, err)
		return d
	}
	before := digest()
	must(t, s.Put(t.Context(), "colour", "green"))
	shell(t, s.Nodes[0], "cat etc/kubernetes/admin.conf; crictl ps -a -o json")
	if after := digest(); after != before {
		t.Fatalf("reading changed the digest from\n%s\nto\n%s", before, after)
	}
	shell(t, s.Nodes[0], "touch var/lib/etcd/probe; rm var/lib/etcd/probe")
	if digest() == before {
		t.Fatal("a write left the digest as it was")
	}
}
