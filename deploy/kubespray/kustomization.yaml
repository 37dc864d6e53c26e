apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../kubeadm]
patches:
- target: {kind: CronJob}
  # kubespray gives etcd's certificates to the user etcd, in a folder that only that user may open.
  patch: |
    - op: add
      path: /spec/jobTemplate/spec/template/spec/containers/0/securityContext/capabilities/add
      value: [DAC_READ_SEARCH]
