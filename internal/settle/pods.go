package settle

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

const (
	// RelistTime is how long a kubelet may take to list its pods again. After an outage, client-go waits up to a minute between attempts.
	RelistTime = 75 * time.Second
	// podSample bounds the cost in a large cluster. All kubelets have the same back-off, so the others catch up in about the same time.
	podSample = 50
	// kubeletAnswerTime keeps a node that is off from delaying the others.
	kubeletAnswerTime = 3 * time.Second
)

// PodLists finds the kubelets that still run the pods from before a restore. Such a kubelet renews its lease as usual,
// while the restored Services send traffic to pods that it has not started.
type PodLists struct {
	// Masters are the names of the masters' Nodes.
	Masters     []string
	OnlyMasters bool
	// Hurry is called once for each master whose kubelet is still behind at the second look.
	Hurry func(ctx context.Context, node string) error
	// Interval is the time between two looks, and Limit the time until a kubelet is given up.
	Interval, Limit time.Duration
}

// Await returns the nodes whose kubelets are still behind at the limit.
func (p PodLists) Await(ctx context.Context, api *kube.Client) ([]string, error) {
	nodes, err := p.sample(ctx, api)
	if err != nil {
		return nil, err
	}
	// Some API servers cannot reach their kubelets, so only a kubelet that has been seen to be behind is waited for.
	behind := keepBehind(ctx, api, nodes, false)
	deadline := time.Now().Add(p.Limit)
	for look := 2; len(behind) > 0 && time.Now().Before(deadline); look++ {
		if err := wait.Sleep(ctx, p.Interval); err != nil {
			return nil, err
		}
		behind = keepBehind(ctx, api, behind, true)
		if look == 2 {
			if err := p.hurryMasters(ctx, behind); err != nil {
				return nil, err
			}
		}
	}
	return behind, nil
}

func (p PodLists) sample(ctx context.Context, api *kube.Client) ([]string, error) {
	if p.OnlyMasters {
		return p.Masters, nil
	}
	var nodes metav1.PartialObjectMetadataList
	if err := api.Get(ctx, fmt.Sprint("/api/v1/nodes?limit=", podSample), &nodes); err != nil {
		return nil, err
	}
	names := slices.Clone(p.Masters)
	for _, node := range nodes.Items {
		if !slices.Contains(names, node.Name) {
			names = append(names, node.Name)
		}
	}
	return names, nil
}

func (p PodLists) hurryMasters(ctx context.Context, behind []string) error {
	return wait.All(behind, func(_ int, node string) error {
		if !slices.Contains(p.Masters, node) {
			return nil
		}
		return p.Hurry(ctx, node)
	})
}

// keepBehind returns the nodes whose kubelets have other pods than the API gives them, and if asked also those that do not answer.
func keepBehind(ctx context.Context, api *kube.Client, nodes []string, keepSilent bool) (behind []string) {
	current := make([]bool, len(nodes))
	errs := wait.Each(nodes, func(i int, node string) (err error) {
		current[i], err = hasCurrentPods(ctx, api, node)
		return err
	})
	for i, node := range nodes {
		if !current[i] && (errs[i] == nil || keepSilent) {
			behind = append(behind, node)
		}
	}
	return behind
}

func hasCurrentPods(ctx context.Context, api *kube.Client, node string) (bool, error) {
	limited, cancel := context.WithTimeout(ctx, kubeletAnswerTime)
	defer cancel()
	var known, wanted metav1.PartialObjectMetadataList
	if err := api.Get(limited, nodePath(node)+"/proxy/pods", &known); err != nil {
		return false, err
	}
	// With a resource version the watch cache answers from its index of nodes, and etcd is not asked for every pod.
	if err := api.Get(ctx, "/api/v1/pods?resourceVersion=0&fieldSelector="+url.QueryEscape("spec.nodeName="+node), &wanted); err != nil {
		return false, err
	}
	return maps.Equal(scheduledPods(known), scheduledPods(wanted)), nil
}

// scheduledPods leaves out static pods and their mirrors, whose UIDs differ by design.
func scheduledPods(pods metav1.PartialObjectMetadataList) map[types.UID]bool {
	uids := map[types.UID]bool{}
	for _, pod := range pods.Items {
		_, isMirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
		if source := pod.Annotations["kubernetes.io/config.source"]; !isMirror && (source == "" || source == "api") {
			uids[pod.UID] = true
		}
	}
	return uids
}
