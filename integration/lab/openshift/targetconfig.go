package main

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/openshift/library-go/pkg/operator/resource/resourceapply"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
)

const masterLabel = "node-role.kubernetes.io/master"

// syncTargetConfig writes the configmaps from which the revision controller makes revisions.
func (op operator) syncTargetConfig(ctx context.Context, state operatorState) error {
	t := target{reason: state.spec.ForceRedeploymentReason, etcdMinor: op.etcdMinor}
	var err error
	if t.release, err = op.desiredRelease(); err != nil {
		return err
	}
	if t.masters, err = op.masterNodes(); err != nil {
		return err
	}
	if err := op.checkQuorumGuard(ctx); err != nil {
		return err
	}
	if op.Name == etcd.Name {
		if t.endpoints, err = op.voterAddresses(ctx); err != nil {
			return err
		}
	}
	configMaps, err := t.configMaps(op.operand)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(configMaps)) {
		wanted := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: op.namespace(), Name: name}, Data: configMaps[name]}
		if _, _, err := resourceapply.ApplyConfigMap(ctx, op.configMaps, op.recorder, wanted); err != nil {
			return err
		}
	}
	return nil
}

func (c cluster) desiredRelease() (string, error) {
	version, err := c.configInformers.ForResource(clusterVersions).Lister().Get("version")
	if err != nil {
		return "", err
	}
	release, _, err := unstructured.NestedString(version.(*unstructured.Unstructured).Object, "status", "desired", "version")
	return release, err
}

func (c cluster) masterNodes() ([]master, error) {
	nodes, err := c.kubeInformers.Core().V1().Nodes().Lister().List(labels.SelectorFromSet(labels.Set{masterLabel: ""}))
	if err != nil {
		return nil, err
	}
	var masters []master
	for _, node := range nodes {
		at := slices.IndexFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Type == corev1.NodeInternalIP })
		if at < 0 {
			return nil, fmt.Errorf("%s has no internal address", node.Name)
		}
		masters = append(masters, master{node.Name, node.Status.Addresses[at].Address})
	}
	slices.SortFunc(masters, func(a, b master) int { return strings.Compare(a.Name, b.Name) })
	return masters, nil
}

func (c cluster) voterAddresses(ctx context.Context) (files, error) {
	list, err := c.etcd.members(ctx, true)
	if err != nil {
		return nil, err
	}
	addresses := files{}
	for _, m := range list.Members {
		peer, err := url.Parse(m.PeerURLs[0])
		if err != nil {
			return nil, err
		}
		if !m.IsLearner {
			addresses[strconv.FormatUint(m.ID, 16)] = peer.Hostname()
		}
	}
	return addresses, nil
}
