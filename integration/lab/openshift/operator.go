package main

import (
	"context"
	"strings"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	applyoperatorv1 "github.com/openshift/client-go/operator/applyconfigurations/operator/v1"
	"github.com/openshift/library-go/pkg/controller/factory"
	"github.com/openshift/library-go/pkg/operator/events"
	"github.com/openshift/library-go/pkg/operator/genericoperatorclient"
	"github.com/openshift/library-go/pkg/operator/revisioncontroller"
	installercontroller "github.com/openshift/library-go/pkg/operator/staticpod/controller/installer"
	nodecontroller "github.com/openshift/library-go/pkg/operator/staticpod/controller/node"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	corev1listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/utils/clock"
)

// A controller that is waiting for something outside the API looks again this often.
const resync = 2 * time.Second

// operator runs library-go's revision, installer and node controllers for one operand, and the stand-ins around them.
type operator struct {
	cluster
	operand
	client     v1helpers.StaticPodOperatorClient
	namespaced informers.SharedInformerFactory
	configMaps corev1client.ConfigMapsGetter
	secrets    corev1client.SecretsGetter
	recorder   events.Recorder
}

func (c cluster) startOperator(ctx context.Context, o operand) error {
	client, operatorInformers, err := genericoperatorclient.NewStaticPodOperatorClient(clock.RealClock{}, c.config,
		o.operatorResource(), operatorv1.GroupVersion.WithKind(o.Kind), nil, extractStatus)
	if err != nil {
		return err
	}
	namespaced := informers.NewSharedInformerFactoryWithOptions(c.kube, resync, informers.WithNamespace(o.namespace()))
	caches := v1helpers.NewFakeKubeInformersForNamespaces(map[string]informers.SharedInformerFactory{o.namespace(): namespaced})
	op := operator{
		cluster: c, operand: o, client: client, namespaced: namespaced,
		configMaps: v1helpers.CachedConfigMapGetter(c.kube.CoreV1(), caches),
		secrets:    v1helpers.CachedSecretGetter(c.kube.CoreV1(), caches),
		recorder:   events.NewLoggingEventRecorder(o.Name, clock.RealClock{}),
	}
	controllers := []factory.Controller{
		op.revisionController(),
		op.installerController(),
		nodecontroller.NewNodeController(o.Name, client, c.kubeInformers, op.recorder, nil),
		op.standIn("TargetConfig", resync, op.syncTargetConfig),
		op.standIn("ClusterOperator", resync, op.syncClusterOperator),
		op.standIn("KubeletNudge", resync, op.nudgeKubelet),
	}
	if o.Name == etcd.Name {
		controllers = append(controllers, op.standIn("Members", time.Second, op.syncMembers))
	}
	operatorInformers.Start(ctx.Done())
	namespaced.Start(ctx.Done())
	for _, controller := range controllers {
		go controller.Run(ctx, 1)
	}
	return nil
}

func (op operator) revisionController() factory.Controller {
	precondition := func(ctx context.Context) (bool, error) {
		err := op.checkQuorumGuard(ctx)
		return err == nil, err
	}
	return revisioncontroller.NewRevisionController(op.Name, op.namespace(),
		asRevisioned(op.revisioned.configMaps), asRevisioned(op.revisioned.secrets),
		op.namespaced, op.client, op.configMaps, op.secrets, op.recorder, precondition)
}

func (op operator) installerController() factory.Controller {
	command := []string{"lab-openshift", "install", "--servers=" + strings.Join(urls(op.Masters, master.apiURL), ",")}
	return installercontroller.NewInstallerController(op.Name, op.namespace(), op.podName,
		asRevisioned(op.revisioned.configMaps), asRevisioned(op.revisioned.secrets), command,
		op.namespaced, op.client, op.configMaps, op.secrets, op.kube.CoreV1(), op.recorder).
		WithCerts(op.certDir(), asUnrevisioned(op.certs.configMaps), asUnrevisioned(op.certs.secrets)).
		WithInstallerPodMutationFn(fitInstallerPod)
}

// fitInstallerPod drops what the lab's nodes lack: a pod network, a service network and cgroup limits.
func fitInstallerPod(pod *corev1.Pod, _ string, _ *operatorv1.StaticPodOperatorSpec, _ int32) error {
	const dir = "/etc/kubernetes"
	pod.Spec.HostNetwork = true
	pod.Spec.Volumes = []corev1.Volume{{Name: "kubelet-dir", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: dir}}}}
	container := &pod.Spec.Containers[0]
	container.Image = installerImage
	container.VolumeMounts = []corev1.VolumeMount{{Name: "kubelet-dir", MountPath: dir}}
	container.Resources = corev1.ResourceRequirements{}
	container.SecurityContext = nil
	return nil
}

// standIn runs sync whenever something that it may read changes, as long as the operand is managed.
func (op operator) standIn(name string, interval time.Duration, sync func(context.Context, operatorState) error) factory.Controller {
	return factory.New().
		WithInformers(
			op.client.Informer(),
			op.namespaced.Core().V1().ConfigMaps().Informer(),
			op.namespaced.Core().V1().Pods().Informer(),
			op.kubeInformers.Core().V1().Nodes().Informer(),
			op.configInformers.ForResource(clusterVersions).Informer(),
			op.configInformers.ForResource(clusterOperators).Informer(),
		).
		WithSync(func(ctx context.Context, _ factory.SyncContext) error {
			spec, status, _, err := op.client.GetStaticPodOperatorState()
			if err != nil || spec.ManagementState != operatorv1.Managed {
				return err
			}
			return sync(ctx, operatorState{spec, status})
		}).
		ResyncEvery(interval).
		ToController(op.Kind+name, op.recorder)
}

type operatorState struct {
	spec   *operatorv1.StaticPodOperatorSpec
	status *operatorv1.StaticPodOperatorStatus
}

func (op operator) pods() corev1listers.PodNamespaceLister {
	return op.namespaced.Core().V1().Pods().Lister().Pods(op.namespace())
}

// extractStatus reads all four kinds as a KubeScheduler, whose status has only the fields that they share.
func extractStatus(object *unstructured.Unstructured, fieldManager string) (*applyoperatorv1.StaticPodOperatorStatusApplyConfiguration, error) {
	var typed operatorv1.KubeScheduler
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed); err != nil {
		return nil, err
	}
	owned, err := applyoperatorv1.ExtractKubeSchedulerStatus(&typed, fieldManager)
	if err != nil || owned.Status == nil {
		return nil, err
	}
	return &owned.Status.StaticPodOperatorStatusApplyConfiguration, nil
}

func asRevisioned(names []string) (all []revisioncontroller.RevisionResource) {
	for _, name := range names {
		all = append(all, revisioncontroller.RevisionResource{Name: name})
	}
	return all
}

func asUnrevisioned(names []string) (all []installercontroller.UnrevisionedResource) {
	for _, name := range names {
		all = append(all, installercontroller.UnrevisionedResource{Name: name})
	}
	return all
}
