apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
patches:
- target: {kind: CronJob}
  patch: |
    - op: add
      path: /spec/jobTemplate/spec/template/spec/nodeSelector
      value: {node-role.kubernetes.io/control-plane: ""}
