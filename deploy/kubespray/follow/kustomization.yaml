apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components: [../../follow]
patches:
- target: {kind: Deployment}
  # As for the CronJob, this opens the folder of etcd's certificates.
  patch: |
    - op: add
      path: /spec/template/spec/containers/0/securityContext/capabilities/add
      value: [DAC_READ_SEARCH]
