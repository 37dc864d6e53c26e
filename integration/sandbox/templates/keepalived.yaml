apiVersion: v1
kind: Pod
metadata:
  name: keepalived
  namespace: kube-system
spec:
  containers:
  - command:
    - keepalived
    - --dont-fork
    - --use-file=/etc/keepalived/keepalived.conf
    image: registry.example/keepalived:2.3.4
    name: keepalived
    volumeMounts:
    - mountPath: /etc/keepalived/keepalived.conf
      name: config
      readOnly: true
  hostNetwork: true
  volumes:
  - hostPath:
      path: /etc/keepalived/keepalived.conf
      type: File
    name: config
status: {}
