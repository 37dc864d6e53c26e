package sandbox

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"
)

const (
	syncPeriod = 50 * time.Millisecond
	maxBackoff = 2 * time.Second
)

// StopKubelet leaves the containers running, and the manifests unwatched.
func (n *Node) StopKubelet() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.stopKubelet()
}

// StartKubelet undoes StopKubelet, as systemctl restart also does.
func (n *Node) StartKubelet() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.startKubelet()
}

// KubeletRestarts counts the times that systemctl has restarted the kubelet.
func (n *Node) KubeletRestarts() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.restarts
}

// stopKubelet cannot wait, since the kubelet needs the lock that the caller
// holds. It sees that it was cancelled before it does anything more.
func (n *Node) stopKubelet() {
	if n.kubelet != nil {
		n.kubelet.cancel()
		n.kubelet = nil
	}
}

func (n *Node) startKubelet() {
	if n.kubelet != nil || n.processes == nil {
		return
	}
	n.kubelet = startTask(func(ctx context.Context) {
		go n.renewNodeLease(ctx)
		k := kubelet{node: n, parsed: map[string]*corev1.Pod{}, backoffs: map[string]backoff{}, succession: newSuccession()}
		for k.sync(ctx); sleep(ctx, syncPeriod); {
			k.sync(ctx)
		}
	})
}

// kubelet holds what a restart of the kubelet forgets.
type kubelet struct {
	node     *Node
	parsed   map[string]*corev1.Pod // by the manifest's text; nil if that is not a pod
	backoffs map[string]backoff     // by pod UID and container name
	succession
}

type backoff struct {
	delay time.Duration
	until time.Time
}

// sync moves the containers one step towards the manifests.
func (k *kubelet) sync(ctx context.Context) {
	n := k.node
	n.mu.Lock()
	defer n.mu.Unlock()
	if ctx.Err() != nil || n.runtime != RuntimeUp {
		return
	}
	pods := k.readManifests()
	k.noteEnded(pods)
	terminating := map[string]bool{}
	for _, c := range n.containers {
		if pod := pods[c.pod.Name]; c.running() && !c.isUnit && (pod == nil || pod.UID != c.pod.UID || c.terminating) {
			terminating[c.pod.Name] = true
			if fault := n.faults[c.spec.Name]; fault != IgnoresStop && fault != Unkillable {
				c.terminate()
			}
		}
	}
	for name, pod := range pods {
		if !k.mayBegin(n, pod) || terminating[name] {
			continue // the old pod still holds the ports
		}
		for _, spec := range pod.Spec.Containers {
			k.ensure(pod, spec)
		}
	}
}

func (k *kubelet) ensure(pod *corev1.Pod, spec corev1.Container) {
	running := slices.ContainsFunc(k.node.containers, func(c *container) bool {
		return c.pod.UID == pod.UID && c.spec.Name == spec.Name && c.running()
	})
	key := string(pod.UID) + "/" + spec.Name
	b := k.backoffs[key]
	if running || time.Now().Before(b.until) {
		return
	}
	b.delay = min(2*b.delay+syncPeriod, maxBackoff)
	b.until = time.Now().Add(b.delay)
	k.backoffs[key] = b
	k.node.startContainer(pod, spec)
}

// readManifests returns the pods by name. Like the real kubelet it reads every
// file that is not hidden, and of two that define one pod the later wins.
func (k *kubelet) readManifests() map[string]*corev1.Pod {
	dir := k.node.Path(manifestDir)
	entries, _ := os.ReadDir(dir) // a missing folder holds no pods
	pods := map[string]*corev1.Pod{}
	for _, entry := range entries {
		text, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil || strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		pod, ok := k.parsed[string(text)]
		if !ok {
			pod = parseManifest(text, k.node.Name)
			k.parsed[string(text)] = pod
		}
		if pod != nil {
			pods[pod.Name] = pod
		}
	}
	return pods
}

func parseManifest(text []byte, node string) *corev1.Pod {
	var pod corev1.Pod
	if yaml.Unmarshal(text, &pod) != nil || pod.Kind != "Pod" || pod.Name == "" {
		return nil
	}
	pod.Name += "-" + node
	if pod.Namespace == "" {
		pod.Namespace = "default"
	}
	// Hashing the meaning, not the text: a new comment does not make a new pod.
	meaning, err := pod.Marshal()
	if err != nil {
		return nil
	}
	sum := sha256.Sum256(meaning)
	pod.UID = types.UID(fmt.Sprintf("%x", sum[:16]))
	return &pod
}
