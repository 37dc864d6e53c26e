package sandbox

import (
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	podsDir = "/var/lib/kubelet/pods"
	// A real kubelet takes about two seconds to end a pod, and puts a pod of the same name that comes meanwhile off for ten.
	endingTime = 700 * time.Millisecond
	putOffTime = 10 * time.Second
)

// AddVolume gives the node a pod with a volume, as every real master has. Its kubelet then keeps a folder for each pod, and is slow to replace one.
func (n *Node) AddVolume() error {
	return os.MkdirAll(n.Path(podsDir+"/1/volumes/kubernetes.io~projected/kube-api-access"), 0o700)
}

// Refuses reports whether the unit with the firewall rule is running.
func (n *Node) Refuses() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.refuses
}

// succession is the kubelet's rule that one static pod of a name must have ended before the next begins.
type succession struct {
	begun  map[string]types.UID
	endsAt map[string]time.Time
	putOff map[types.UID]time.Time
}

func newSuccession() succession {
	return succession{map[string]types.UID{}, map[string]time.Time{}, map[types.UID]time.Time{}}
}

func (s succession) noteEnded(pods map[string]*corev1.Pod) {
	for name, uid := range s.begun {
		if pod := pods[name]; pod == nil || pod.UID != uid {
			s.endsAt[name] = time.Now().Add(endingTime)
			s.putOff[uid] = s.endsAt[name] // The very same pod comes back as soon as it has ended.
			delete(s.begun, name)
		}
	}
}

func (s succession) mayBegin(n *Node, pod *corev1.Pod) bool {
	if _, err := os.Stat(n.Path(podsDir)); err != nil || s.begun[pod.Name] == pod.UID {
		return true
	}
	if _, tried := s.putOff[pod.UID]; !tried && time.Now().Before(s.endsAt[pod.Name]) {
		s.putOff[pod.UID] = time.Now().Add(putOffTime)
	}
	if time.Now().Before(s.putOff[pod.UID]) {
		return false
	}
	s.begun[pod.Name] = pod.UID
	return os.MkdirAll(n.Path(podsDir+"/"+string(pod.UID)), 0o700) == nil
}
