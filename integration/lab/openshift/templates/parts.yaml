{{/* What the four pods share. */}}

{{define "mounts"}}
    - {name: resource-dir, mountPath: /etc/kubernetes/static-pod-resources}
    - {name: cert-dir, mountPath: /etc/kubernetes/static-pod-certs}
{{- end}}

{{define "host"}}
  hostNetwork: true
  priorityClassName: system-node-critical
  terminationGracePeriodSeconds: {{if eq .Name "kube-apiserver"}}30{{else}}2{{end}}
  tolerations: [{operator: Exists}]
  volumes:
  - {name: resource-dir, hostPath: {path: /etc/kubernetes/static-pod-resources/{{.Name}}-pod-REVISION}}
  - {name: cert-dir, hostPath: {path: /etc/kubernetes/static-pod-resources/{{.Name}}-certs}}
{{- end}}

{{define "etcd-container"}}
    image: {{.Image}}
    env:
    {{- range $name, $value := .EtcdEnv}}
    - {name: {{$name}}, value: {{printf "%q" $value}}}
    {{- end}}
    volumeMounts:{{template "mounts"}}
    - {name: data-dir, mountPath: /var/lib/etcd/}
{{- end}}
