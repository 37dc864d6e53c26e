{{- if .Values.settings -}}
apiVersion: v1
kind: Secret
metadata:
  name: etcd-restore-settings
  namespace: {{ .Release.Namespace | quote }}
data:
  {{- range $name, $value := .Values.settings }}
  {{- /* toString would write a million as 1e+06. */}}
  {{ quote $name }}: {{ ternary $value (toJson $value) (kindIs "string" $value) | b64enc | quote }}
  {{- end }}
{{- end }}
