package scenarios

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
	"github.com/etcd-restore/etcd-restore/internal/checks"
)

// override changes the manifest and the mirror pod. The sandbox's API server ignores the flag; the lab's uses a second etcd.
func (s *scene) override(value string) {
	s.t.Helper()
	n, flag := s.Nodes[0], "--etcd-servers-overrides="+value
	s.edit(n, manifestDir+"/kube-apiserver.yaml", `(?m)^    - kube-apiserver$`, "$0\n    - "+flag)
	pod, err := json.Marshal(map[string]any{
		"apiVersion": "v1", "kind": "Pod", "metadata": map[string]string{"name": "kube-apiserver-other", "namespace": "kube-system"},
		"spec": map[string]any{"nodeName": "other", "containers": []any{map[string]any{"name": "api", "command": []string{"kube-apiserver", flag}}}},
	})
	s.check(err)
	_, err = n.Etcd().Put(s.t.Context(), "/registry/pods/kube-system/kube-apiserver-other", string(pod))
	s.check(err)
}

func (s *scene) endpointFlags() []string {
	n := s.Nodes[0]
	return []string{"--endpoints", n.ClientURL(), "--cacert", n.Path(pki + "etcd/ca.crt"), "--cert", n.Path(pki + "etcd/peer.crt"), "--key", n.Path(pki + "etcd/peer.key")}
}

// omission has the JSON fields that say what a backup lacks.
type omission struct {
	Location   string
	OtherEtcd  []string
	Incomplete bool
}

// wantIncomplete runs a backup that must fail, since it lacks the pods. It returns the location, if one was stored.
func (s *scene) wantIncomplete(args ...string) string {
	s.t.Helper()
	r := s.run(1, append(args, "-o", "json")...)
	got := decode[omission](s, r)
	if !got.Incomplete || !slices.Contains(got.OtherEtcd, "pods") {
		s.t.Errorf("the backup is %+v", got)
	}
	s.wantText(decode[struct{ Error struct{ Message string } }](s, r).Error.Message, "incomplete", "pods")
	return got.Location
}

func TestEventsInAnotherEtcd(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	s.override("/events#https://127.0.0.1:1")
	r := s.run(0, "backup", "--node", "master-0", "--to", "backups", "-o", "json")
	if got := decode[omission](s, r); got.Incomplete || !slices.Equal(got.OtherEtcd, []string{"events"}) {
		t.Errorf("the backup is %+v", got)
	}
	s.wantText(r.Stderr, "Events", "--etcd-servers-overrides")
	s.run(0, "list", "backups", "--max-age", "1h")
	d := s.json(0, s.restoreArgs()...)
	s.wantWarning(d, checks.OtherEtcd, "", "Events")
	s.wantText(lines(d.Result.State), "except for events")
}

func TestOtherTypesInAnotherEtcd(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	complete, take := s.backup, []string{"backup", "--node", "master-0", "--to"}
	manifest := s.read(s.Nodes[0], manifestDir+"/kube-apiserver.yaml")
	s.override("/events#https://127.0.0.1:1,/pods#https://127.0.0.1:1")

	s.wantIncomplete(append(take, "backups", "--dry-run")...)
	incomplete := s.wantIncomplete(append(take, "backups", "--keep-last", "1", "--metrics-file", "metrics")...)
	metrics, err := os.ReadFile(filepath.Join(s.Home, "metrics"))
	if s.check(err); !strings.Contains(string(metrics), "attempt_succeeded 0") || strings.Contains(string(metrics), "last_success_timestamp") {
		t.Errorf("the metrics show a success:\n%s", metrics)
	}
	s.run(0, "prune", "backups", "--keep-last", "1")
	listed := decode[struct{ Backups []omission }](s, s.run(0, "list", "backups", "-o", "json")).Backups
	if len(listed) != 2 || !listed[0].Incomplete || !slices.Contains(listed[0].OtherEtcd, "pods") || filepath.Base(listed[1].Location) != filepath.Base(complete) {
		t.Errorf("the store holds %+v", listed)
	}
	if got := decode[omission](s, s.run(0, "inspect", incomplete, "-o", "json")); !slices.Equal(got.OtherEtcd, []string{"events", "pods"}) {
		t.Errorf("inspect shows %+v", got)
	}

	s.wantIncomplete(append([]string{"backup", "--to", "second"}, s.endpointFlags()...)...)
	s.run(3, "list", "second", "--max-age", "1h")
	s.run(0, append(take, "second", "--waive", "other-etcd")...)
	s.run(0, "list", "second", "--max-age", "1h")
	s.wantUnhealthyFollower("lacks pods")

	// The cluster decides, whichever backup is restored.
	s.wantFinding(s.json(3, s.restoreArgs()...), "fault other-etcd", "pods", "not be restored")
	done := s.run(0, "restore", "backups", "--node", "master-0", "--yes", "--waive", "other-etcd").Stdout
	s.wantText(done, "except for events, pods")

	s.write(s.Nodes[0], manifestDir+"/kube-apiserver.yaml", manifest)
	s.wantFinding(s.json(3, "restore", incomplete, "--node", "master-0", "--yes"), "fault other-etcd", "pods", "delete")
}

func (s *scene) wantUnhealthyFollower(reason string) {
	s.t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.check(err)
	address := listener.Addr().String()
	s.check(listener.Close())
	follower, err := s.Command(s.t.Context(), append([]string{"follow", "--to", "followed", "--listen", address}, s.endpointFlags()...)...)
	s.check(err)
	s.check(follower.Start())
	defer func() { _, _ = follower.Process.Signal(syscall.SIGTERM), follower.Wait() }()
	s.eventually(func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/healthz", nil)
		if err != nil {
			return err
		}
		answer, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer func() { _ = answer.Body.Close() }()
		body, err := io.ReadAll(answer.Body)
		if err == nil && (answer.StatusCode == http.StatusOK || !strings.Contains(string(body), reason)) {
			return fmt.Errorf("the follower answers %s: %s", answer.Status, body)
		}
		return err
	})
}
