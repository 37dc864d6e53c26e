// Package sandbox runs a kubeadm control plane on one machine, with only Go and
// no root. Each master is a folder with a real etcd and a real SSH server; the
// kubelet, the container runtime and the other static pods are stand-ins. The
// unmodified product runs against it.
//
// The folders are not a jail: a command sent over SSH runs on this machine, as
// this user, and stays inside its node only by using relative paths.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
)

// The names of the static pods, each of which has one container of the same name.
const (
	Etcd              = "etcd"
	APIServer         = "kube-apiserver"
	ControllerManager = "kube-controller-manager"
	Scheduler         = "kube-scheduler"
	Keepalived        = "keepalived"
)

// Options shape a sandbox. The zero value is three ordinary masters.
type Options struct {
	Masters   int      // 1 to 5; 3 if unset
	IPv6      bool     // use ::1 instead of 127.0.0.1
	DataDir   string   // host path mounted at etcd's --data-dir; /var/lib/etcd if unset
	WALDir    bool     // give etcd --wal-dir=/var/lib/etcd-wal/wal, on a volume of its own
	EtcdFlags []string // added to etcd's manifest
	EtcdUnit  bool     // run etcd as kubespray does, under a stand-in for systemd, which needs Linux
	// EtcdPrefix is the API servers' --etcd-prefix, with a slash only at its start. Without it they have no such flag.
	EtcdPrefix string
	Login      Login // for every node, until Node.SetLogin
	// Spares is the number of blank hosts. With any, every node has a loopback address of its own and the same ports, which needs Linux.
	Spares int
}

// Sandbox is a running control plane. Its methods, and its nodes', are safe for
// concurrent use.
type Sandbox struct {
	Dir   string  // holds everything; removed by Close
	Home  string  // the operator's home folder, with .ssh
	Nodes []*Node // master-0, master-1, ...; a test that moves the cluster sets it
	// Spares are spare-0, spare-1, ...
	Spares []*Node

	options  Options
	machines []*Node // the first masters, and the spares
	ip       string
	tools    string // the folder with etcd and the shim
	ports    *portBlock
	operator *processGroup
	userKey  ssh.Signer
	admin    *apiClient

	mu      sync.Mutex
	hook    func(Exec) Verdict
	program string
}

// New starts a sandbox that ends with the test. A test that fails keeps its folder.
func New(t testing.TB, o Options) *Sandbox {
	t.Helper()
	if o.Spares > 0 && runtime.GOOS != "linux" {
		t.Skip("only Linux has more than one loopback address")
	}
	if o.EtcdUnit && runtime.GOOS != "linux" {
		t.Skip("only Linux has the programs that the scripts for units use")
	}
	s, err := Start(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the sandbox is kept in %s\n%s", s.Dir, s.describe())
			s.stop()
		} else if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

// Start returns a sandbox once it is ready, as WaitReady defines it. The working
// directory must be inside this module, since the first call builds etcd.
func Start(ctx context.Context, o Options) (*Sandbox, error) {
	o.Masters = cmp.Or(o.Masters, 3)
	o.DataDir = cmp.Or(o.DataDir, "/var/lib/etcd")
	if o.Masters < 1 || o.Masters > maxMasters {
		return nil, fmt.Errorf("a sandbox has 1 to %d masters, not %d", maxMasters, o.Masters)
	}
	s := &Sandbox{options: o, ip: "127.0.0.1"}
	if o.IPv6 {
		s.ip = "::1"
	}
	if err := s.create(); err != nil {
		return nil, errors.Join(fmt.Errorf("create the sandbox: %w", err), s.Close())
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := s.found(ctx); err != nil {
		defer s.stop()
		return nil, fmt.Errorf("start the sandbox, whose logs are kept in %s: %w\n%s", s.Dir, err, s.describe())
	}
	return s, nil
}

// create lays out the nodes and starts none of them.
func (s *Sandbox) create() (err error) {
	if s.tools, err = buildTools(); err != nil {
		return err
	}
	if s.Dir, err = os.MkdirTemp(shortTempDir(), "sandbox"); err != nil {
		return err
	}
	if s.ports, err = reservePorts(s.ip); err != nil {
		return err
	}
	if s.operator, err = newProcessGroup(); err != nil {
		return err
	}
	for i := range s.options.Masters + s.options.Spares {
		n, err := newNode(s, i)
		if err != nil {
			return err
		}
		s.machines = append(s.machines, n)
	}
	s.Nodes, s.Spares = slices.Clone(s.machines[:s.options.Masters]), slices.Clone(s.machines[s.options.Masters:])
	s.Home = filepath.Join(s.Dir, "operator")
	if err := s.writeHome(); err != nil {
		return err
	}
	return s.writeNodes()
}

// shortTempDir leaves room for a node's socket, whose path may have only 103 bytes on macOS.
func shortTempDir() string {
	if dir := os.TempDir(); len(dir) < 40 {
		return dir
	}
	return "/tmp"
}

// Close kills everything that the sandbox started and removes its folder.
func (s *Sandbox) Close() error {
	s.stop()
	return os.RemoveAll(s.Dir)
}

func (s *Sandbox) stop() {
	if s.operator != nil {
		s.operator.kill()
	}
	if s.admin != nil {
		s.admin.close()
	}
	for _, n := range s.machines {
		n.PowerOff()
		if n.etcd != nil {
			_ = n.etcd.Close() // reports only that it was cancelled
		}
	}
	if s.ports != nil {
		s.ports.release()
	}
}

// APIAddress is the host and port that keepalived holds, and that kubeconfigs name.
func (s *Sandbox) APIAddress() string { return s.address(s.ports.virtual()) }

func (s *Sandbox) address(port int) string { return net.JoinHostPort(s.ip, strconv.Itoa(port)) }

// describe lists every container, with the last words of those that exited.
func (s *Sandbox) describe() string {
	var text string
	for _, n := range s.machines {
		for _, c := range n.Containers() {
			text += fmt.Sprintf("%s %.13s running=%t attempt=%d", c.Pod, c.ID, c.Running, c.Attempt)
			if !c.Running {
				text += " " + lastLine(c.Log)
			}
			text += "\n"
		}
	}
	return text
}
