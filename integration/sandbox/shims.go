package sandbox

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/integration/sandbox/internal/apiserver"
)

// serveShims runs the command lines that the node's crictl and systemctl pass on.
func (n *Node) serveShims(l net.Listener) {
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		go func() {
			defer func() { _ = conn.Close() }()
			var args []string
			if json.NewDecoder(conn).Decode(&args) != nil || len(args) == 0 {
				return
			}
			_ = json.NewEncoder(conn).Encode(n.runShim(args[0], args[1:]))
		}()
	}
}

func (n *Node) runShim(name string, args []string) Result {
	switch name {
	case "systemctl":
		return n.systemctl(args)
	// The rule itself is only noted, since the nodes share this machine's firewall.
	case "systemd-run":
		n.mu.Lock()
		defer n.mu.Unlock()
		if n.refuses {
			return Result{ExitCode: 1, Stderr: "the unit already exists\n"}
		}
		n.refuses = true
		return Result{}
	case "iptables":
		return Result{ExitCode: 1, Stderr: "the sandbox has no firewall\n"}
	case "journalctl":
		return Result{Stdout: n.unitLog()}
	case "kubelet":
		return Result{Stdout: "Kubernetes " + apiserver.Version + "\n"}
	case "uname":
		return Result{Stdout: n.Name + "\n"}
	case "ip":
		if slices.Contains(args, "route") {
			return Result{Stdout: "default dev eth0 src " + n.IP + "\n"}
		}
		return Result{Stdout: "2: eth0 inet " + n.IP + "/8 scope global eth0\n"}
	// Without this, a script would find this machine's own ctr, and talk to this machine's containerd.
	case "ctr":
		return Result{ExitCode: 1, Stderr: "the sandbox has no containerd\n"}
	}
	stdout, err := n.crictl(args)
	if err != nil {
		return Result{ExitCode: 1, Stdout: stdout, Stderr: fmt.Sprintf("level=fatal msg=%q\n", err)}
	}
	return Result{Stdout: stdout}
}

func (n *Node) systemctl(args []string) Result {
	n.mu.Lock()
	defer n.mu.Unlock()
	// No other unit is bound to etcd's.
	if slices.Contains(args, path.Base(EtcdUnit)) && !slices.Contains(args, "BoundBy") {
		return n.systemctlUnit(args[0])
	}
	if args[0] == "show" && slices.Contains(args, "--") && !slices.Contains(args, "kubelet.service") && !slices.Contains(args, "BoundBy") {
		return Result{Stdout: "LoadState=loaded\nActiveState=inactive\n"}
	}
	switch strings.TrimSuffix(strings.Join(args, " "), ".service") {
	case "restart kubelet":
		n.restarts++
		n.stopKubelet()
		n.startKubelet()
		return Result{}
	case "stop etcd-restore-refuse":
		n.refuses = false
		return Result{}
	case "stop kubelet":
		n.stopKubelet()
		return Result{}
	case "daemon-reload":
		n.reloadUnit()
		return Result{}
	case "is-enabled kubelet", "show -p BoundBy -- etcd":
		return Result{}
	case "is-active kubelet":
		if n.kubelet == nil {
			return Result{ExitCode: 3, Stdout: "inactive\n"}
		}
		return Result{Stdout: "active\n"}
	}
	return Result{ExitCode: 1, Stderr: fmt.Sprintf("the sandbox does not know systemctl %q\n", args)}
}

func (n *Node) crictl(args []string) (string, error) {
	flags := flag.NewFlagSet("crictl", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.String("runtime-endpoint", "", "")
	timeout := flags.Duration("timeout", 2*time.Second, "")
	if err := flags.Parse(args); err != nil {
		return "", err
	}
	args = flags.Args()
	n.mu.Lock()
	if n.runtime == RuntimeHung {
		n.mu.Unlock()
		time.Sleep(*timeout)
		return "", errors.New("rpc error: code = DeadlineExceeded desc = context deadline exceeded")
	}
	defer n.mu.Unlock()
	switch {
	case n.runtime == RuntimeDown:
		return "", errors.New("rpc error: code = Unavailable desc = dial unix " + socketPath + ": connect: connection refused")
	case slices.Equal(args, []string{"ps", "-a", "-o", "json"}):
		return n.listContainers()
	case len(args) > 1 && slices.Equal(args[:2], []string{"ps", "-q"}):
		return n.listRunning(args[2:]), nil
	case len(args) > 3 && slices.Equal(args[:2], []string{"stop", "--timeout"}):
		return n.eachContainer(args[3:], n.stopContainer)
	case len(args) > 1 && args[0] == "rm":
		return n.eachContainer(args[1:], n.removeContainer)
	}
	return "", fmt.Errorf("the sandbox does not know crictl %q", args)
}

// listRunning takes a filter on the pod's name, or none.
func (n *Node) listRunning(filter []string) (ids string) {
	for _, c := range n.containers {
		if c.running() && !c.isUnit && (len(filter) == 0 || slices.Contains(filter, "io.kubernetes.pod.name="+c.pod.Name)) {
			ids += c.id + "\n"
		}
	}
	return ids
}

func (n *Node) listContainers() (string, error) {
	list := []any{}
	for _, c := range slices.Backward(n.containers) {
		if c.isUnit {
			continue
		}
		state := "CONTAINER_EXITED"
		if c.running() {
			state = "CONTAINER_RUNNING"
		}
		list = append(list, map[string]any{
			"id":           c.id,
			"podSandboxId": strings.Repeat(string(c.pod.UID), 2),
			"metadata":     map[string]any{"name": c.spec.Name, "attempt": c.attempt},
			"image":        map[string]any{"image": c.spec.Image},
			"state":        state,
			"createdAt":    strconv.FormatInt(c.created.UnixNano(), 10),
			"labels": map[string]string{
				"io.kubernetes.container.name": c.spec.Name,
				"io.kubernetes.pod.name":       c.pod.Name,
				"io.kubernetes.pod.namespace":  c.pod.Namespace,
				"io.kubernetes.pod.uid":        string(c.pod.UID),
			},
		})
	}
	text, err := json.MarshalIndent(map[string]any{"containers": list}, "", "  ")
	return string(text) + "\n", err
}

// eachContainer prints the ID of each container that act succeeds on.
func (n *Node) eachContainer(ids []string, act func(*container) error) (stdout string, err error) {
	for _, id := range ids {
		i := slices.IndexFunc(n.containers, func(c *container) bool { return id != "" && strings.HasPrefix(c.id, id) })
		if i < 0 {
			err = errors.Join(err, fmt.Errorf("rpc error: code = NotFound desc = container %q: not found", id))
		} else if failure := act(n.containers[i]); failure != nil {
			err = errors.Join(err, failure)
		} else {
			stdout += id + "\n"
		}
	}
	return stdout, err
}

func (n *Node) stopContainer(c *container) error {
	if n.faults[c.spec.Name] != Unkillable {
		c.stop()
	}
	return nil
}

func (n *Node) removeContainer(c *container) error {
	if c.running() {
		return fmt.Errorf("container %q is running, please stop it first", c.id)
	}
	n.containers = slices.DeleteFunc(n.containers, func(other *container) bool { return other == c })
	return nil
}
