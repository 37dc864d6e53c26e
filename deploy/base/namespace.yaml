apiVersion: v1
kind: Namespace
metadata:
  name: etcd-restore
  labels:
    # No lower level allows the host's network or a host path.
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/warn: privileged
    pod-security.kubernetes.io/audit: privileged
