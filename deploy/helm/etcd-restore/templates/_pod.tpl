{{/* What both pods have. deploy/base and deploy/follow give the reasons, and a test keeps this chart equal to them. */}}
{{- define "etcd-restore.pod" -}}
serviceAccountName: etcd-restore
automountServiceAccountToken: false
enableServiceLinks: false
priorityClassName: system-cluster-critical
hostNetwork: true
dnsPolicy: ClusterFirstWithHostNet
{{- with .Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
volumes:
- name: etc
  hostPath: {path: /etc, type: Directory}
- name: kubelet
  hostPath: {path: /var/lib/kubelet, type: Directory}
- name: kubernetes
  hostPath: {path: /etc/kubernetes, type: Directory}
- name: scratch
  emptyDir: {}
{{- end }}

{{- define "etcd-restore.container" -}}
{{- if not (or .Values.settings.ETCD_RESTORE_TO .Values.existingSecret) }}
{{- fail "name a store in settings.ETCD_RESTORE_TO, or set existingSecret to a Secret that has that variable" }}
{{- end -}}
image: {{ required "set image to the image's full name and tag" .Values.image | quote }}
imagePullPolicy: {{ .Values.imagePullPolicy }}
envFrom:
{{- if .Values.settings }}
- secretRef: {name: etcd-restore-settings}
{{- end }}
{{- with .Values.existingSecret }}
- secretRef: {name: {{ quote . }}}
{{- end }}
env:
- {name: ETCD_RESTORE_HOST_ROOT, value: /host}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
    {{- if eq .Values.variant "kubespray" }}
    add: [DAC_READ_SEARCH]
    {{- end }}
volumeMounts:
- {name: etc, mountPath: /host/etc, readOnly: true}
- {name: kubelet, mountPath: /host/var/lib/kubelet, readOnly: true, mountPropagation: HostToContainer}
- {name: kubernetes, mountPath: /etc/kubernetes, readOnly: true}
- {name: scratch, mountPath: /tmp}
{{- end }}
