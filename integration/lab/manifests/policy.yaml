# An admission webhook that fails closed, served by a pod. The lab fills in its certificate and key.
apiVersion: v1
kind: Namespace
metadata: {name: policy}
---
apiVersion: v1
kind: Secret
metadata: {name: webhook, namespace: policy}
data: {tls.crt: CERTIFICATE, tls.key: PRIVATE_KEY}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: webhook, namespace: policy}
spec:
  selector: {matchLabels: {app: webhook}}
  template:
    metadata: {labels: {app: webhook}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - name: webhook
        image: lab.invalid/workload:1
        args: [webhook, /tls]
        readinessProbe: {tcpSocket: {port: 8443}, periodSeconds: 3}
        volumeMounts: [{name: tls, mountPath: /tls}]
      volumes: [{name: tls, secret: {secretName: webhook}}]
---
apiVersion: v1
kind: Service
metadata: {name: webhook, namespace: policy}
spec: {selector: {app: webhook}, ports: [{port: 443, targetPort: 8443}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: policy, labels: {registration: ""}}
webhooks:
- name: policy.lab.invalid
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  timeoutSeconds: 3
  clientConfig: {caBundle: CERTIFICATE, service: {namespace: policy, name: webhook}}
  namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, policy]}]}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, configmaps, services]}]
---
