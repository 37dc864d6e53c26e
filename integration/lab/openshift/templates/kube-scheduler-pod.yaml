apiVersion: v1
kind: Pod
metadata:
  name: openshift-kube-scheduler
  namespace: openshift-kube-scheduler
  labels: {app: openshift-kube-scheduler, scheduler: "true", revision: "REVISION"}
spec:
  containers:
  - name: kube-scheduler
    image: {{.Image}}
    command:
    - /bin/sh
    - -c
    - |
      exec kube-scheduler \
        --kubeconfig=/etc/kubernetes/static-pod-resources/configmaps/scheduler-kubeconfig/kubeconfig \
        --leader-elect-lease-duration=8s \
        --leader-elect-renew-deadline=6s \
        --leader-elect-resource-namespace=openshift-kube-scheduler \
        --leader-elect-retry-period=1s \
        --tls-cert-file=/etc/kubernetes/static-pod-resources/secrets/serving-cert/tls.crt \
        --tls-private-key-file=/etc/kubernetes/static-pod-resources/secrets/serving-cert/tls.key
    readinessProbe:
      httpGet: {scheme: HTTPS, port: 10259, path: /healthz}
      periodSeconds: 1
      failureThreshold: 5
    volumeMounts:{{template "mounts"}}
  {{- template "host" .}}
