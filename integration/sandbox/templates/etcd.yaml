apiVersion: v1
kind: Pod
metadata:
  annotations:
    kubeadm.kubernetes.io/etcd.advertise-client-urls: {{.ClientURL}}
  labels:
    component: etcd
    tier: control-plane
  name: etcd
  namespace: kube-system
spec:
  containers:
  - command:
    - etcd
    - --advertise-client-urls={{.ClientURL}}
    - --cert-file=/etc/kubernetes/pki/etcd/server.crt
    - --client-cert-auth=true
    - --data-dir=/var/lib/etcd
    - --election-timeout=300
    - --heartbeat-interval=30
    - --initial-advertise-peer-urls={{.PeerURL}}
    - --initial-cluster={{.InitialCluster}}
{{- if .Joined}}
    - --initial-cluster-state=existing
{{- end}}
    - --key-file=/etc/kubernetes/pki/etcd/server.key
    - --listen-client-urls={{.ClientURL}}
    - --listen-metrics-urls={{.MetricsURL}}
    - --listen-peer-urls={{.PeerURL}}
    - --name={{.MemberName}}
    - --peer-cert-file=/etc/kubernetes/pki/etcd/peer.crt
    - --peer-client-cert-auth=true
    - --peer-key-file=/etc/kubernetes/pki/etcd/peer.key
    - --peer-trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt
    - --snapshot-count=10000
    - --trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt
    - --unsafe-no-fsync=true
{{- if .WALDir}}
    - --wal-dir=/var/lib/etcd-wal/wal
{{- end}}
{{- range .EtcdFlags}}
    - {{printf "%q" .}}
{{- end}}
    image: registry.k8s.io/etcd:{{.EtcdVersion}}-0
    imagePullPolicy: IfNotPresent
    livenessProbe:
      httpGet:
        host: "{{.IP}}"
        path: /livez
        port: {{.Ports.EtcdMetrics}}
        scheme: HTTP
    name: etcd
    volumeMounts:
    - mountPath: /var/lib/etcd
      name: etcd-data
    - mountPath: /etc/kubernetes/pki/etcd
      name: etcd-certs
{{- if .WALDir}}
    - mountPath: /var/lib/etcd-wal
      name: etcd-wal
{{- end}}
  hostNetwork: true
  priorityClassName: system-node-critical
  volumes:
  - hostPath:
      path: /etc/kubernetes/pki/etcd
      type: DirectoryOrCreate
    name: etcd-certs
  - hostPath:
      path: {{.DataDir}}
      type: DirectoryOrCreate
    name: etcd-data
{{- if .WALDir}}
  - hostPath:
      path: /var/lib/etcd-wal
      type: DirectoryOrCreate
    name: etcd-wal
{{- end}}
status: {}
