apiVersion: v1
kind: ServiceAccount
metadata:
  name: etcd-restore
  namespace: {{ .Release.Namespace | quote }}
automountServiceAccountToken: false
