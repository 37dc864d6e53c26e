{{- if .Values.follow.enabled -}}
{{- $port := int .Values.follow.port -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: etcd-follow
  namespace: {{ .Release.Namespace | quote }}
spec:
  replicas: {{ int .Values.follow.replicas }}
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: etcd-follow}
  template:
    metadata:
      labels: {app.kubernetes.io/name: etcd-follow}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "{{ $port }}"
        {{- with .Values.settings }}
        # A pod reads its variables only once, so new settings need a new pod.
        checksum/settings: {{ toJson . | sha256sum | quote }}
        {{- end }}
    spec:
      {{- include "etcd-restore.pod" . | nindent 6 }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
            - matchExpressions: [{key: node-role.kubernetes.io/master, operator: Exists}]
      tolerations:
      - {key: node-role.kubernetes.io/control-plane, operator: Exists}
      - {key: node-role.kubernetes.io/master, operator: Exists}
      - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
      - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
      securityContext:
        runAsUser: 0
        seccompProfile: {type: RuntimeDefault}
        seLinuxOptions: {type: spc_t}
      containers:
      - name: follow
        args: [follow, --local, --listen, ":{{ $port }}"]
        ports:
        - {name: metrics, containerPort: {{ $port }}}
        readinessProbe:
          httpGet: {path: /healthz, port: metrics}
          periodSeconds: 5
        livenessProbe:
          httpGet: {path: /metrics, port: metrics}
          timeoutSeconds: 10
          failureThreshold: 6
        resources: {{ toJson .Values.follow.resources }}
        {{- include "etcd-restore.container" . | nindent 8 }}
{{- end }}
