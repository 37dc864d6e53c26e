package sandbox

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// gracePeriod is how long a container has between SIGTERM and SIGKILL.
const gracePeriod = time.Second

// RuntimeState is whether a node's container runtime answers. While it does not,
// containers keep running and the kubelet can neither start nor stop them.
type RuntimeState int

// The states of a runtime.
const (
	RuntimeUp   RuntimeState = iota
	RuntimeDown              // crictl fails at once
	RuntimeHung              // crictl fails after its --timeout
)

// Fault is a way for a container to misbehave.
type Fault int

// The faults of a container.
const (
	NoFault     Fault = iota
	IgnoresStop       // it outlives its manifest, until crictl stop
	Unkillable        // it also outlives crictl stop, which reports success
	WontStart         // each new container logs WontStartMessage and exits
)

// WontStartMessage is the last line in the log of a container with the WontStart fault.
const WontStartMessage = "fatal: the sandbox was told not to start this container"

// Container is what the runtime knows of a container.
type Container struct {
	ID      string
	Name    string
	Pod     string // the manifest's name, a hyphen and the node's
	PodUID  string
	Attempt int
	Running bool
	Log     string // the log's path on this machine
}

// SetRuntime lasts until it is set again or the node boots.
func (n *Node) SetRuntime(state RuntimeState) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.runtime = state
}

// SetFault applies to the node's containers of that name, present and future.
func (n *Node) SetFault(name string, fault Fault) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.faults[name] = fault
}

// Containers lists the node's containers, oldest first, whether or not the
// runtime answers. Of those that exited, it has the latest of each name.
func (n *Node) Containers() []Container {
	n.mu.Lock()
	defer n.mu.Unlock()
	var list []Container
	for _, c := range n.containers {
		list = append(list, Container{c.id, c.spec.Name, c.pod.Name, string(c.pod.UID), c.attempt, c.running(), c.log.path})
	}
	return list
}

// Running returns the IDs of the node's running containers, by name.
func (n *Node) Running() map[string]string {
	ids := map[string]string{}
	for _, c := range n.Containers() {
		if c.Running {
			ids[c.Name] = c.ID
		}
	}
	return ids
}

// Kill crashes the containers of that name, whatever their fault. The kubelet restarts them.
func (n *Node) Kill(name string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.kill(name)
}

func (n *Node) kill(name string) {
	for _, c := range n.containers {
		if c.spec.Name == name {
			c.stop()
		}
	}
}

// container is one run of a program. Programs never take the node's lock, so
// whoever holds it can wait for one to stop.
type container struct {
	*task
	node      *Node
	processes *processGroup
	id        string
	pod       *corev1.Pod
	spec      corev1.Container
	args      []string
	attempt   int
	created   time.Time
	log       *containerLog

	// isUnit is true of a process that systemd runs, which neither the kubelet nor the runtime knows of.
	isUnit      bool
	terminating bool
	sigterm     chan struct{}
}

func (n *Node) startContainer(pod *corev1.Pod, spec corev1.Container) {
	c := &container{
		node:      n,
		processes: n.processes,
		id:        fmt.Sprintf("%x", sha256.Sum256([]byte(rand.Text()))),
		pod:       pod,
		spec:      spec,
		args:      slices.Concat(spec.Command, spec.Args),
		created:   time.Now(),
		log:       &containerLog{path: n.Path(fmt.Sprintf("%s/%s_%s_%s/%s/0.log", logDir, pod.Namespace, pod.Name, pod.UID, spec.Name))},
		sigterm:   make(chan struct{}),
	}
	if spec.Name == Etcd {
		c.args = append(c.args, n.foundingArgs...)
	}
	c.attempt = n.collectGarbage(c)
	fault := n.faults[spec.Name]
	c.task = startTask(func(ctx context.Context) {
		if c.log.open() != nil {
			return // with nowhere to say why
		}
		defer c.log.close()
		err := errors.New(WontStartMessage)
		if fault != WontStart {
			err = c.run(ctx)
		}
		if err != nil && ctx.Err() == nil {
			c.log.println(err.Error())
		}
	})
	n.containers = append(n.containers, c)
}

// collectGarbage forgets all but the latest of next's predecessors, as the
// kubelet does, and returns the number of next's attempt.
func (n *Node) collectGarbage(next *container) int {
	precedes := func(c *container) bool { return c.pod.Name == next.pod.Name && c.spec.Name == next.spec.Name }
	var latest *container
	for _, c := range n.containers {
		if precedes(c) {
			latest = c
		}
	}
	n.containers = slices.DeleteFunc(n.containers, func(c *container) bool { return precedes(c) && c != latest })
	if latest == nil || latest.pod.UID != next.pod.UID {
		return 0
	}
	return latest.attempt + 1
}

// terminate asks the container to stop, and kills it after the grace period.
func (c *container) terminate() {
	if !c.terminating {
		c.terminating = true
		close(c.sigterm)
		time.AfterFunc(gracePeriod, c.cancel)
	}
}

func (c *container) run(ctx context.Context) error {
	for _, v := range c.pod.Spec.Volumes {
		if h := v.HostPath; h != nil && h.Type != nil && *h.Type == corev1.HostPathDirectoryOrCreate {
			if err := os.MkdirAll(c.node.Path(h.Path), 0o755); err != nil {
				return err
			}
		}
	}
	program := ""
	if len(c.args) > 0 {
		program = path.Base(c.args[0])
	}
	if program == Etcd {
		return c.runEtcd(ctx)
	}
	return c.runStandIn(ctx, program)
}

// flag returns the last value of --name=value.
func (c *container) flag(name string) string {
	for _, arg := range slices.Backward(c.args) {
		if value, ok := strings.CutPrefix(arg, "--"+name+"="); ok {
			return value
		}
	}
	return ""
}

// file returns where the path in a flag is on this machine.
func (c *container) file(flag string) string { return c.resolve(c.flag(flag)) }

// resolve maps a path in the container through its deepest volume mount. What no
// volume covers goes to a folder that only this container ever sees.
func (c *container) resolve(inside string) string {
	inside = path.Clean("/" + inside)
	resolved, depth := filepath.Join(c.node.sandbox.Dir, "rootfs", c.id, inside), -1
	for _, mount := range c.spec.VolumeMounts {
		at := strings.TrimSuffix(path.Clean(mount.MountPath), "/")
		rest, below := strings.CutPrefix(inside+"/", at+"/")
		if !below || len(at) <= depth {
			continue
		}
		for _, v := range c.pod.Spec.Volumes {
			if v.Name == mount.Name && v.HostPath != nil {
				resolved, depth = c.node.Path(path.Join(v.HostPath.Path, mount.SubPath, rest)), len(at)
			}
		}
	}
	return resolved
}
