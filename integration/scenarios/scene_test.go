package scenarios

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
)

const (
	manifestDir = "/etc/kubernetes/manifests"
	stateDir    = "/var/lib/etcd-restore"
)

var controlPlane = []string{sandbox.Etcd, sandbox.APIServer, sandbox.ControllerManager, sandbox.Scheduler}

// scene is a sandbox with a backup, and live data that differs from it.
type scene struct {
	*sandbox.Sandbox
	t                  *testing.T
	backup             string
	backedUp, original map[string]string
	clusterID          uint64
	// revision is the highest that the cluster has been seen to serve.
	revision int64
	network  map[string]string
	// crashing is the program that takes the first backup, and that crash kills. It is "" for this checkout's.
	crashing string
}

func newScene(t *testing.T, o sandbox.Options) *scene {
	t.Helper()
	return newSceneCrashing(t, o, "")
}

func newSceneCrashing(t *testing.T, o sandbox.Options, program string) *scene {
	t.Helper()
	t.Parallel()
	s := &scene{Sandbox: sandbox.New(t, o), t: t, network: map[string]string{}, crashing: program}
	s.UseProgram(program)
	defer s.UseProgram("")
	s.backedUp = map[string]string{"changed": "early"}
	s.put("changed", "early")
	s.takeBackup()
	s.original = map[string]string{"changed": "late", "added": "late"}
	for name, value := range s.original {
		s.put(name, value)
	}
	var err error
	s.clusterID, err = s.ClusterID(t.Context())
	s.check(err)
	s.noteRevision()
	for _, n := range s.Nodes {
		s.network[n.Name] = n.Running()[sandbox.Keepalived]
	}
	return s
}

// in returns the scene for a subtest.
func (s scene) in(t *testing.T) *scene {
	s.t = t
	return &s
}

func (s *scene) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *scene) eventually(attempt func(context.Context) error) {
	s.t.Helper()
	s.check(sandbox.Eventually(s.t.Context(), attempt))
}

func (s *scene) put(name, value string) {
	s.t.Helper()
	s.check(s.Put(s.t.Context(), name, value))
}

func (s *scene) takeBackup() {
	s.t.Helper()
	s.backup = filepath.Join(s.Home, strings.TrimSpace(s.run(0, "backup", "--node", "master-0", "--to", "backups").Stdout))
}

func (s *scene) run(want int, args ...string) sandbox.Result {
	s.t.Helper()
	r, err := s.Run(s.t.Context(), args...)
	s.check(err)
	if r.ExitCode != want {
		s.t.Fatalf("etcd-restore %s: want exit %d, got %s", strings.Join(args, " "), want, r)
	}
	s.wantFollowedHints(r)
	if all := r.Stdout + r.Stderr; strings.Contains(all, sandbox.SecretValue) || strings.Contains(all, "PRIVATE KEY") {
		s.t.Errorf("a secret is in the output: %s", r)
	}
	return r
}

func (s *scene) restoreArgs(flags ...string) []string {
	return append([]string{"restore", s.backup, "--node", "master-0", "--yes"}, flags...)
}

func (s *scene) restore(want int, flags ...string) sandbox.Result {
	s.t.Helper()
	return s.run(want, s.restoreArgs(flags...)...)
}

// runVerb runs resume, rollback or cleanup.
func (s *scene) runVerb(want int, verb string, flags ...string) sandbox.Result {
	s.t.Helper()
	return s.run(want, append([]string{verb, "--node", "master-0", "--yes"}, flags...)...)
}

// document has the JSON fields that the tests read. It does not use the product's types, so that renaming a field there fails here.
type document struct {
	Findings []finding
	Run      string
	Source   struct{ Backup string }
	From     struct{ Run, Master string }
	Member   struct{ Through []string }
	Survivor struct {
		Master      string
		Uncommitted int
	}
	RevisionsLost *int64
	Objects       struct{ Revert int }
	FreshHosts    []struct{ Name string }
	Masters       []struct {
		Name, DataDir, KeptIn, Etcd string
		Stops, KeepsRunning         []string
		RestartKubelet, OnlyIfStuck bool
		Refuses                     string
		Pods                        map[string]string
		Size                        int64
	}
	Steps     []step
	Uncordon  []string
	LateNodes []string
	Deletes   []struct{ Path string }
	Command   string
	Result    struct {
		Revision                 int64
		OutageSeconds            float64
		NothingToDo              bool
		State, Unreported, Hints []string
	}
	Error struct {
		Message      string
		State, Hints []string
	}

	Healthy    bool
	Current    runStatus
	Runs       []runStatus
	LockHolder string
	Hints      []string
}

type finding struct{ Check, Severity, Node, Message, Hint string }

type step struct {
	Name, Irreversible string
	Nodes              []string
}

type runStatus struct {
	ID, Kind, State, Step, Failure string
	Member                         struct{ Name string }
	KeepsData                      bool
}

func decode[T any](s *scene, r sandbox.Result) (v T) {
	s.t.Helper()
	s.check(json.Unmarshal([]byte(r.Stdout), &v))
	return v
}

func (s *scene) json(want int, args ...string) document {
	s.t.Helper()
	return decode[document](s, s.run(want, append(args, "-o", "json")...))
}

// verbJSON is runVerb with the JSON result.
func (s *scene) verbJSON(want int, verb string, flags ...string) document {
	s.t.Helper()
	return decode[document](s, s.runVerb(want, verb, append(flags, "-o", "json")...))
}

func (s *scene) status() document {
	s.t.Helper()
	return s.json(0, "status", "--node", "master-0")
}

// wantRun wants the current run to be of a kind and in a state. It returns the whole status.
func (s *scene) wantRun(kind, state string) document {
	s.t.Helper()
	status := s.status()
	if status.Current.Kind != kind || status.Current.State != state {
		s.t.Errorf("the current run is %+v, want a %s that is %s", status.Current, kind, state)
	}
	return status
}

// wantFailedAt wants an error that starts with a step, given as "STEP" or "STEP/NODE", and that names the causes.
func (s *scene) wantFailedAt(d document, step string, causes ...string) {
	s.t.Helper()
	if !strings.HasPrefix(d.Error.Message, step) {
		s.t.Errorf("the error is not from %s: %s", step, d.Error.Message)
	}
	s.wantText(d.Error.Message, causes...)
}

func lines(all []string) string { return strings.Join(all, "\n") }

// wantText is for what the operator is told, and for files. A state is read from the JSON or from the data.
func (s *scene) wantText(text string, parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// noteRevision fails if the cluster serves a revision below one that it served before.
func (s *scene) noteRevision() {
	s.t.Helper()
	s.eventually(func(ctx context.Context) error {
		answer, err := s.Nodes[0].Etcd().Get(ctx, "any")
		if err != nil {
			return err
		}
		if answer.Header.Revision < s.revision {
			s.t.Errorf("the revision went back from %d to %d", s.revision, answer.Header.Revision)
		}
		s.revision = answer.Header.Revision
		return nil
	})
}

// wantData wants one healthy cluster of every node, with this data and its network pods untouched.
func (s *scene) wantData(want map[string]string) {
	s.t.Helper()
	s.check(s.WaitReady(s.t.Context()))
	s.wantDataOn(want, s.Nodes...)
}

func (s *scene) wantDataOn(want map[string]string, nodes ...*sandbox.Node) {
	s.t.Helper()
	for _, n := range nodes {
		got, err := n.Data(s.t.Context())
		s.check(err)
		if !maps.Equal(got, want) {
			s.t.Errorf("%s holds %v, want %v", n.Name, got, want)
		}
		if was, watched := s.network[n.Name]; watched && n.Running()[sandbox.Keepalived] != was {
			s.t.Errorf("keepalived on %s was restarted", n.Name)
		}
		if n.Refuses() {
			s.t.Errorf("%s still has the firewall rule", n.Name)
		}
		if parked := append(s.glob(n, stateDir+"/parked/*"), s.glob(n, sandbox.EtcdUnit+".d/*")...); len(parked) > 0 {
			s.t.Errorf("these are still parked: %v", parked)
		}
	}
	s.noteRevision()
}

func (s *scene) glob(n *sandbox.Node, pattern string) []string {
	found, err := filepath.Glob(n.Path(pattern))
	s.check(err)
	return found
}

func (s *scene) read(n *sandbox.Node, path string) string {
	s.t.Helper()
	text, err := os.ReadFile(n.Path(path))
	s.check(err)
	return string(text)
}

// write replaces a file at once, so that the kubelet never reads half of it.
func (s *scene) write(n *sandbox.Node, path, text string) {
	s.t.Helper()
	draft := filepath.Join(filepath.Dir(n.Path(path)), ".draft")
	s.check(os.MkdirAll(filepath.Dir(draft), 0o700))
	s.check(os.WriteFile(draft, []byte(text), 0o700))
	s.check(os.Rename(draft, n.Path(path)))
}

// change puts a file in place until the test ends.
func (s *scene) change(n *sandbox.Node, path, text string) {
	s.t.Helper()
	before, err := os.ReadFile(n.Path(path))
	s.write(n, path, text)
	s.t.Cleanup(func() {
		if err != nil {
			s.check(os.Remove(n.Path(path)))
		} else {
			s.write(n, path, string(before))
		}
	})
}

// program gives a node a shell script under the name of a program.
func (s *scene) program(n *sandbox.Node, name, script string) {
	s.change(n, "/usr/local/bin/"+name, "#!/bin/sh\n"+script+"\n")
}

// state is every file and container of the nodes.
func (s *scene) state() string {
	s.t.Helper()
	var all strings.Builder
	for _, n := range s.Nodes {
		digest, err := n.Digest()
		s.check(err)
		fmt.Fprintln(&all, n.Name, n.Running(), n.KubeletRestarts(), digest)
	}
	return all.String()
}

func (s *scene) containers() (all []map[string]string) {
	for _, n := range s.Nodes {
		all = append(all, n.Running())
	}
	return all
}

func (s *scene) wantSameContainers(before []map[string]string) {
	s.t.Helper()
	if after := s.containers(); !slices.EqualFunc(before, after, maps.Equal) {
		s.t.Errorf("the containers were %v and are %v", before, after)
	}
}

// takeDown leaves the nodes with no etcd data, and an etcd that cannot make any.
func (s *scene) takeDown(nodes ...*sandbox.Node) {
	for _, n := range nodes {
		n.SetFault(sandbox.Etcd, sandbox.WontStart)
	}
	for _, n := range nodes {
		s.check(n.DestroyData())
	}
}

// fixWhenParked lets etcd and the API server start again once the product has taken the manifests away.
func (s *scene) fixWhenParked(then func(sandbox.Exec) sandbox.Verdict) {
	s.OnExec(func(e sandbox.Exec) sandbox.Verdict {
		if _, err := os.Stat(e.Node.Path(manifestDir + "/etcd.yaml")); err != nil {
			e.Node.SetFault(sandbox.Etcd, sandbox.NoFault)
			e.Node.SetFault(sandbox.APIServer, sandbox.NoFault)
		}
		if then != nil {
			return then(e)
		}
		return sandbox.Proceed
	})
}
