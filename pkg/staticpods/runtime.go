package staticpods

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

// Container is one of a static pod's containers, as the runtime reports it.
type Container struct {
	ID   string
	File string // the file name of its manifest
	// A container that is neither running nor exited is about to start, or in a state that the runtime does not know.
	Running, Exited bool
	// Auxiliary is true of an init container or a sidecar. Only crictl can tell; with ctr it is always false.
	Auxiliary bool
	// Restarts counts the pod's earlier containers of this name. With ctr it is 0, and Created the zero time.
	Restarts int
	Created  time.Time
}

const runtimeTimeout = 30 * time.Second

// Containers asks the runtime for the containers of the given pods, whether their manifests are parked or not.
func (k Kubelet) Containers(ctx context.Context, manifests ...Manifest) ([]Container, error) {
	if k.NodeName == "" {
		return nil, errors.New("list containers: the node's name is needed to recognise its pods")
	}
	args := []string{k.RuntimeEndpoint}
	files, mains := map[string]string{}, map[string]string{}
	for _, m := range manifests {
		args = append(args, m.Namespace, k.podName(m))
		files[m.Namespace+" "+k.podName(m)], mains[m.File] = m.File, m.main().Name
	}
	out, err := k.Node.Run(ctx, nodes.Command{Script: scripts.Call("list_containers"), Args: args, ReadOnly: true, Patience: runtimeTimeout})
	if err != nil {
		return nil, fmt.Errorf("list containers: %w", err)
	}
	client, listing, _ := strings.Cut(string(out), "\n")
	if client == "ctr" {
		return parseCtr(listing, files)
	}
	return parseCrictl(listing, files, mains)
}

func parseCrictl(listing string, files, mains map[string]string) ([]Container, error) {
	var answer struct {
		Containers *[]struct {
			ID, State string
			Labels    map[string]string
			Metadata  struct{ Attempt int }
			CreatedAt string
		}
	}
	// An answer that is not a list must never be mistaken for an empty list.
	notAList := errors.New("list containers: crictl's answer is not a list of containers")
	if err := json.Unmarshal([]byte(listing), &answer); err != nil || answer.Containers == nil {
		return nil, notAList
	}
	var containers []Container
	for _, c := range *answer.Containers {
		if c.ID == "" {
			return nil, notAList
		}
		if file, ours := files[c.Labels["io.kubernetes.pod.namespace"]+" "+c.Labels["io.kubernetes.pod.name"]]; ours {
			name := c.Labels["io.kubernetes.container.name"]
			container := Container{
				ID: c.ID, File: file, Running: c.State == "CONTAINER_RUNNING", Exited: c.State == "CONTAINER_EXITED",
				Auxiliary: name != "" && name != mains[file], Restarts: c.Metadata.Attempt,
			}
			if nanoseconds, err := strconv.ParseInt(c.CreatedAt, 10, 64); err == nil {
				container.Created = time.Unix(0, nanoseconds)
			}
			containers = append(containers, container)
		}
	}
	return containers, nil
}

var criID = regexp.MustCompile(`^[0-9a-f]{64}$`)

// parseCtr reads the table of tasks, and then each pod's container IDs. A container with no task
// has exited, so a line that is not understood must be an error and never be skipped.
func parseCtr(listing string, files map[string]string) ([]Container, error) {
	header, listing, _ := strings.Cut(listing, "\n")
	if !slices.Equal(strings.Fields(header), []string{"TASK", "PID", "STATUS"}) {
		return nil, errors.New("list containers: ctr's answer is not a list of tasks")
	}
	var containers []Container
	var pod string
	tasks, listed := map[string]string{}, map[string]bool{}
	for line := range strings.Lines(listing) {
		switch fields := strings.Fields(line); {
		case len(fields) == 0:
		case len(fields) == 3 && fields[0] == "pod":
			pod = fields[1] + " " + fields[2]
			listed[pod] = true
		case len(fields) == 3 && pod == "" && tasks[fields[0]] == "" && strings.Trim(fields[1], "0123456789") == "":
			tasks[fields[0]] = fields[2]
		case len(fields) == 1 && criID.MatchString(fields[0]) && files[pod] != "":
			status := tasks[fields[0]]
			containers = append(containers, Container{ID: fields[0], File: files[pod], Running: status == "RUNNING", Exited: status == "" || status == "STOPPED"})
		default:
			return nil, fmt.Errorf("list containers: ctr's answer has the unexpected line %.100q", strings.TrimSpace(line))
		}
	}
	for pod := range files {
		if !listed[pod] {
			return nil, errors.New("list containers: ctr's answer is truncated")
		}
	}
	return containers, nil
}

// Stop kills the containers of parked pods, and returns once the runtime reports that none is left.
// It skips their grace periods: an API server would drain for half a minute, and etcd has synced
// every write that it acknowledged.
func (k Kubelet) Stop(ctx context.Context, limit time.Duration, manifests ...Manifest) error {
	return wait.Until(ctx, "the containers to stop", limit, func(ctx context.Context) error {
		alive, err := k.alive(ctx, manifests)
		if errors.Is(err, nodes.ErrConnectionLost) {
			return wait.GiveUp(err) // The caller decides how long to wait for a machine.
		}
		if err != nil || len(alive) == 0 {
			return err
		}
		args := []string{k.RuntimeEndpoint}
		for _, c := range alive {
			verb := "remove"
			if c.Running {
				verb = "stop"
			}
			args = append(args, verb, c.ID)
		}
		if _, err := k.Node.Run(ctx, nodes.Command{Script: scripts.Call("kill_containers"), Args: args, Patience: runtimeTimeout}); err != nil {
			if ctx.Err() != nil { // After the timeout, the list of running containers is the more useful error.
				return stillRunning(alive[0])
			}
			return wait.GiveUp(fmt.Errorf("stop containers: %w", err))
		}
		return k.proveStopped(ctx, manifests...)
	})
}

// proveStopped returns nil only if the runtime answers, and reports no live container for any of the pods.
func (k Kubelet) proveStopped(ctx context.Context, manifests ...Manifest) error {
	alive, err := k.alive(ctx, manifests)
	if len(alive) > 0 {
		return stillRunning(alive[0])
	}
	return err
}

func stillRunning(c Container) error {
	return fmt.Errorf("container %.12s of %s is still running", c.ID, c.File)
}

func (k Kubelet) alive(ctx context.Context, manifests []Manifest) ([]Container, error) {
	containers, err := k.Containers(ctx, manifests...)
	return slices.DeleteFunc(containers, func(c Container) bool { return c.Exited }), err
}
