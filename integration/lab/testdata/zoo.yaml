# One object of each type that a new cluster and shop.yaml lack. None of them runs a pod, or affects another object.
{apiVersion: v1, kind: Namespace, metadata: {name: zoo}}
---
{apiVersion: v1, kind: LimitRange, metadata: {name: one, namespace: zoo}, spec: {limits: [{type: Container, default: {cpu: 100m}}]}}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: one, namespace: zoo}, spec: {hard: {pods: "10"}}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: zoo}}
---
{apiVersion: v1, kind: Secret, metadata: {name: token, namespace: zoo, annotations: {kubernetes.io/service-account.name: default}}, type: kubernetes.io/service-account-token}
---
{apiVersion: v1, kind: Service, metadata: {name: outside, namespace: zoo}, spec: {clusterIP: None, ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Endpoints, metadata: {name: outside, namespace: zoo}, subsets: [{addresses: [{ip: 192.0.2.1}], ports: [{port: 80}]}]}
---
{apiVersion: v1, kind: Pod, metadata: {name: one, namespace: zoo}, spec: {nodeSelector: {absent: "true"}, containers: [{name: one, image: one}]}}
---
{apiVersion: v1, kind: PodTemplate, metadata: {name: one, namespace: zoo}, template: TEMPLATE}
---
{apiVersion: v1, kind: ReplicationController, metadata: {name: one, namespace: zoo}, spec: {replicas: 0, template: TEMPLATE}}
---
{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: one, namespace: zoo}, spec: {selector: {matchLabels: {app: one}}, template: TEMPLATE}}
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: one, namespace: zoo}, spec: {replicas: 0, selector: {matchLabels: {app: one}}, template: TEMPLATE}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: one, namespace: zoo}
spec: {suspend: true, template: {spec: {restartPolicy: Never, containers: [{name: one, image: one}]}}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: one, namespace: zoo}
spec: {schedule: "0 0 1 1 *", suspend: true, jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: one, image: one}]}}}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: one, namespace: zoo}
spec:
  maxReplicas: 2
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: one}
  metrics: [{type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1Gi}}}]
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: one, namespace: zoo}, spec: {maxUnavailable: 50%, selector: {matchLabels: {app: one}}}}
---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: one, namespace: zoo}, spec: {podSelector: {}, ingress: [{}]}}
---
{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: one, namespace: zoo}, spec: {defaultBackend: {service: {name: outside, port: {number: 80}}}}}
---
{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: one}, spec: {controller: example.com/one}}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: one}, handler: one}
---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: one}, provisioner: example.com}
---
{apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: example.com}, spec: {}}
---
{apiVersion: storage.k8s.io/v1, kind: CSIStorageCapacity, metadata: {name: one, namespace: zoo}, storageClassName: one, capacity: 1Gi}
---
{apiVersion: storage.k8s.io/v1, kind: VolumeAttributesClass, metadata: {name: one}, driverName: example.com, parameters: {speed: high}}
---
{apiVersion: storage.k8s.io/v1, kind: VolumeAttachment, metadata: {name: one}, spec: {attacher: example.com, nodeName: absent, source: {persistentVolumeName: absent}}}
---
{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: one}, spec: {}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: one, namespace: zoo}, spec: {devices: {requests: [{name: one, exactly: {deviceClassName: one}}]}}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: one, namespace: zoo}, spec: {spec: {devices: {}}}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: one}, spec: {driver: example.com, allNodes: true, pool: {name: one, generation: 1, resourceSliceCount: 1}}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: one}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: one}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: one}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [absent.example.com], apiVersions: [v1], operations: [CREATE], resources: [ones]}]}
  validations: [{expression: "true"}]
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: one}, spec: {policyName: one, validationActions: [Audit]}}
