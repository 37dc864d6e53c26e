package simulation

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

const (
	gracePeriod  = 5 * time.Second
	restartDelay = 3 * time.Second
)

// kubelet runs the static pods of a host, and is its container runtime too.
type kubelet struct {
	containers []*container
	// awakeAt is when a restart is over. isStopped is true after "systemctl stop".
	awakeAt   time.Time
	isStopped bool
}

type container struct {
	*task
	pod staticpods.Manifest
	// wantedAt is when the kubelet last saw its manifest.
	wantedAt time.Time
}

func (h *host) kubeletRuns() bool {
	return h.isUp() && !h.isStopped && time.Now().After(h.awakeAt) && h.disk.find(h.kubeletConfig()) != nil
}

func (h *host) newestContainer(file string) *container {
	for _, c := range slices.Backward(h.containers) {
		if c.pod.File == file {
			return c
		}
	}
	return nil
}

func (h *host) tickKubelet() {
	if !h.kubeletRuns() {
		return
	}
	folder := h.disk.find(manifestDir)
	for _, file := range folder.names() {
		if !strings.HasPrefix(file, ".") {
			h.syncPod(file, folder.entries[file].data)
		}
	}
	for _, c := range h.containers {
		if time.Since(c.wantedAt) > gracePeriod {
			h.end(c.task)
		}
	}
}

func (h *host) syncPod(file string, text []byte) {
	last := h.newestContainer(file)
	isSame := last != nil && bytes.Equal(last.settings, text)
	switch {
	case isSame && (!last.hasEnded || time.Since(last.began) < restartDelay):
		last.wantedAt = time.Now()
		return
	case last != nil && !last.hasEnded:
		h.end(last.task)
		return
	}
	pod, err := h.parseManifest(file, text)
	if err != nil {
		h.violated("the kubelet on %s has a manifest that it cannot read: %v", h.name, err)
		return
	}
	// A kubelet keeps the exited containers only of the pod that it has now, and few of those.
	h.containers = slices.DeleteFunc(h.containers, func(c *container) bool { return c.pod.File == file && (!isSame || c != last) })
	h.containers = append(h.containers, &container{task: h.start(pod.Component, text), pod: pod, wantedAt: time.Now()})
	if !isSame {
		h.disk.removeAll(path.Join(cluster.PodsDir, file))
		h.disk.makeFolders(path.Join(cluster.PodsDir, file))
	}
}

func (h *host) parseManifest(file string, text []byte) (staticpods.Manifest, error) {
	if last := h.newestContainer(file); last != nil && bytes.Equal(last.settings, text) {
		return last.pod, nil
	}
	return staticpods.Parse(file, text)
}

func (c *container) runtimeID() string { return fmt.Sprintf("%064d", c.id) }

func crictl(in invocation) error {
	switch {
	case in.has("inspecti"):
		return nil
	case in.has("ps"):
		return listContainers(in)
	}
	if err := in.beforeChange("stop", "a container"); err != nil {
		return err
	}
	for _, c := range in.containers {
		if in.has(c.runtimeID()) {
			in.judgeStop(c.task)
			in.end(c.task)
		}
	}
	return nil
}

func listContainers(in invocation) error {
	list := []any{}
	for _, c := range in.containers {
		state := "CONTAINER_RUNNING"
		if c.hasEnded {
			state = "CONTAINER_EXITED"
		} else if in.has("-q") {
			_ = in.print(c.runtimeID())
		}
		list = append(list, map[string]any{
			"id": c.runtimeID(), "state": state, "createdAt": strconv.FormatInt(c.began.UnixNano(), 10),
			"labels": map[string]string{"io.kubernetes.pod.namespace": c.pod.Namespace, "io.kubernetes.pod.name": c.pod.Name + "-" + in.name},
		})
	}
	if in.has("-q") {
		return nil
	}
	return json.NewEncoder(in.out).Encode(map[string]any{"containers": list})
}
