apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: etcd-restore
resources: [../base, scc.yaml]
patches:
- target: {kind: Namespace}
  patch: |
    - op: add
      path: /metadata/labels/security.openshift.io~1scc.podSecurityLabelSync
      value: "false"
    # A cluster's default node selector would keep the pod off the masters.
    - op: add
      path: /metadata/annotations
      value: {openshift.io/node-selector: ""}
- target: {kind: CronJob}
  patch: |
    - op: add
      path: /spec/jobTemplate/spec/template/spec/nodeSelector
      value: {node-role.kubernetes.io/master: ""}
    # SELinux stops an ordinary container from reading the host's files.
    - op: add
      path: /spec/jobTemplate/spec/template/spec/securityContext/seLinuxOptions
      value: {type: spc_t}
