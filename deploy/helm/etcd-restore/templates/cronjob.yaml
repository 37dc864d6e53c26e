{{- $openshift := eq .Values.variant "openshift" -}}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: etcd-backup
  namespace: {{ .Release.Namespace | quote }}
spec:
  schedule: {{ .Values.backup.schedule | quote }}
  {{- if .Values.backup.suspend }}
  suspend: true
  {{- end }}
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 900
  successfulJobsHistoryLimit: 3
  failedJobsHistoryLimit: 5
  jobTemplate:
    spec:
      activeDeadlineSeconds: {{ int .Values.backup.activeDeadlineSeconds }}
      backoffLimit: 2
      template:
        metadata:
          labels:
            app.kubernetes.io/name: etcd-restore
        spec:
          {{- include "etcd-restore.pod" . | nindent 10 }}
          restartPolicy: Never
          nodeSelector:
            node-role.kubernetes.io/{{ ternary "master" "control-plane" $openshift }}: ""
          tolerations:
          - {key: node-role.kubernetes.io/control-plane, operator: Exists}
          - {key: node-role.kubernetes.io/master, operator: Exists}
          - {key: node.kubernetes.io/unschedulable, operator: Exists}
          securityContext:
            runAsUser: 0
            seccompProfile: {type: RuntimeDefault}
            {{- if $openshift }}
            seLinuxOptions: {type: spc_t}
            {{- end }}
          containers:
          - name: backup
            args: [backup, --local]
            resources: {{ toJson .Values.backup.resources }}
            {{- include "etcd-restore.container" . | nindent 12 }}
