//go:build lab

package lab

import (
	"bytes"
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/wait"
)

const (
	// Far above any normal time, so that a busy machine fails nothing.
	waitTimeout    = 3 * time.Minute
	commandTimeout = 10 * time.Minute
)

var addresses = map[string]string{
	"master-0": "10.1.10.2", "master-1": "10.1.10.3", "master-2": "10.1.10.31",
	"master-3": "10.1.10.4", "master-4": "10.1.10.5", "etcd-0": "10.1.10.10", "etcd-1": "10.1.10.11", "etcd-2": "10.1.10.12",
	"worker-0": "10.1.10.20", "worker-1": "10.1.10.21",
	"spare-0": "10.1.10.60", "spare-1": "10.1.10.61", "spare-2": "10.1.10.62", "spare-3": "10.1.10.63",
}

var keepLab = flag.Bool("keep", false, "leave the lab up afterwards, and use the one that an earlier -keep left")

// lab is a running cluster, and the product built to run against it.
type lab struct {
	dir     string
	env     []string
	masters []string
	product string
	flavour string
	// networkPods are the static pods that hold the API's address.
	networkPods []string
}

const (
	kubeadm   = "kubeadm"
	openShift = "openshift"
	kubespray = "kubespray"
	allUnits  = "units"
	debian    = "debian"

	floatingAddress = "LAB_ADDRESS=floating"
)

// startLab starts the light shape.
func startLab(t testing.TB, flavour string, masters int, etcd string) *lab {
	t.Helper()
	return start(t, flavour, masters, "LAB_SHAPE=light", "LAB_ETCD="+etcd)
}

// startProduction starts the production shape. Each setting is one of the lab's variables, as NAME=VALUE.
func startProduction(t testing.TB, masters int, settings ...string) *lab {
	t.Helper()
	return start(t, kubeadm, masters, append(settings, "LAB_SHAPE=production")...)
}

// start does not use LAB, which may name a lab that someone is rehearsing on.
func start(t testing.TB, flavour string, masters int, settings ...string) *lab {
	t.Helper()
	l := &lab{
		dir:         cmp.Or(os.Getenv("TEST_LAB"), "/var/tmp/etcd-restore-test-lab"),
		product:     build(t, "../../cmd/etcd-restore"),
		flavour:     flavour,
		networkPods: []string{"keepalived", "haproxy"},
	}
	l.env = slices.Concat(os.Environ(), settings, []string{"LAB=" + l.dir, "LAB_FLAVOUR=" + flavour, "LAB_MASTERS=" + strconv.Itoa(masters)})
	if slices.Contains(l.env, floatingAddress) {
		l.networkPods = []string{"keepalived"}
	}
	for i := range masters {
		l.masters = append(l.masters, "master-"+strconv.Itoa(i))
	}
	lock(t, l.dir+".lock")
	t.Cleanup(func() {
		if t.Failed() {
			l.logContainers(t)
		}
		if !*keepLab {
			l.must(t, "down")
		}
	})
	if _, err := os.Stat(l.path("lab.env")); err == nil && *keepLab {
		return l
	}
	l.must(t, "down") // A killed run leaves its lab behind.
	began := time.Now()
	l.must(t, "up")
	t.Logf("%d masters with %v came up in %s", masters, settings, time.Since(began).Round(time.Second))
	return l
}

// lock keeps a second test run from taking this one's lab down.
func lock(t testing.TB, path string) {
	t.Helper()
	file, err := os.Create(path)
	check(t, err)
	t.Cleanup(func() { _ = file.Close() })
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		t.Fatalf("another test run holds %s (%v); wait for it, or set TEST_LAB to another folder", path, err)
	}
}

func build(t testing.TB, pkg string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), filepath.Base(pkg))
	cmd := exec.Command("go", "build", "-o", program, pkg)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("build %s: %v\n%s", pkg, err, out)
	}
	return program
}

func (l *lab) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "./lab", args...)
	cmd.Env = l.env
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

type output struct{ stdout, stderr string }

// try runs the lab script. Its error holds all that the command printed.
func (l *lab) try(args ...string) (output, error) {
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := l.command(ctx, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	out := output{strings.TrimSpace(stdout.String()), stderr.String()}
	if err != nil {
		return out, fmt.Errorf("lab %s: %w\n%s\n%s", strings.Join(args, " "), err, out.stdout, out.stderr)
	}
	return out, nil
}

func (l *lab) must(t testing.TB, args ...string) string {
	t.Helper()
	out, err := l.try(args...)
	check(t, err)
	return out.stdout
}

// onAll runs a script on every master at once.
func (l *lab) onAll(t testing.TB, script string, args ...string) {
	t.Helper()
	l.onEach(t, l.masters, script, args...)
}

func (l *lab) onEach(t testing.TB, hosts []string, script string, args ...string) {
	t.Helper()
	check(t, wait.All(hosts, func(_ int, master string) error {
		_, err := l.try(append([]string{"node", master, "sh", "-ec", script, "sh"}, args...)...)
		return err
	}))
}

// etcdRestore runs the product on the operator's machine, and expects exit code 0.
func (l *lab) etcdRestore(t testing.TB, args ...string) output {
	t.Helper()
	out, err := l.try(append([]string{"run", l.product}, args...)...)
	check(t, err)
	t.Logf("etcd-restore %s\n%s%s", strings.Join(args, " "), out.stderr, out.stdout)
	return out
}

// path tells where a node's file is on this machine.
func (l *lab) path(master string, path ...string) string {
	return filepath.Join(l.dir, master, filepath.Join(path...))
}

func (l *lab) logContainers(t testing.TB) {
	for _, master := range l.masters {
		out, _ := l.try("node", master, "sh", "-c",
			`crictl ps -a | head -12; for c in etcd kube-apiserver; do crictl logs --tail 8 $(crictl ps -alq --name "^$c\$") 2>&1 | cut -c -250; done`)
		t.Logf("%s at the end:\n%s\n%s", master, out.stdout, out.stderr)
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, attempt func() error) {
	t.Helper()
	deadline := time.Now().Add(waitTimeout)
	for err := attempt(); err != nil; err = attempt() {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s: %v", what, err)
		}
		time.Sleep(time.Second)
	}
}
