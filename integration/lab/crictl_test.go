//go:build lab

package lab

import (
	"encoding/json"
	"fmt"
	"testing"
)

type container struct{ id, podUID string }

// containers returns a node's running containers by name.
func (l *lab) containers(t testing.TB, master string) map[string]container {
	t.Helper()
	var list struct {
		Containers []struct {
			ID     string
			Labels map[string]string
		}
	}
	check(t, json.Unmarshal([]byte(l.must(t, "node", master, "crictl", "--timeout=30s", "ps", "-o=json")), &list))
	running := map[string]container{}
	for _, c := range list.Containers {
		running[c.Labels["io.kubernetes.container.name"]] = container{c.ID, c.Labels["io.kubernetes.pod.uid"]}
	}
	return running
}

// awaitRunning asks the runtimes: the API forgets a pod long before it is sure to have stopped.
func (l *lab) awaitRunning(t testing.TB, name string, want bool) {
	t.Helper()
	eventually(t, "container "+name, func() error {
		running := false
		for _, master := range l.masters {
			if _, ok := l.containers(t, master)[name]; ok {
				running = true
			}
		}
		if running != want {
			return fmt.Errorf("running is %t, want %t", running, want)
		}
		return nil
	})
}

func (l *lab) awaitContainers(t testing.TB, master string, names ...string) {
	t.Helper()
	eventually(t, "containers on "+master, func() error {
		running := l.containers(t, master)
		for _, name := range names {
			if _, ok := running[name]; !ok {
				return fmt.Errorf("%s is not running", name)
			}
		}
		return nil
	})
}
