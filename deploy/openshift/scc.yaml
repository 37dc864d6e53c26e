# No narrower built-in constraint allows root with both the host's network and a host path.
# The container itself is not privileged.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: etcd-restore-scc
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:openshift:scc:privileged"}
subjects:
- {kind: ServiceAccount, name: etcd-restore, namespace: etcd-restore}
