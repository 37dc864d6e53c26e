apiVersion: v1
kind: Pod
metadata:
  name: kube-controller-manager
  namespace: openshift-kube-controller-manager
  labels: {app: kube-controller-manager, kube-controller-manager: "true", revision: "REVISION"}
spec:
  containers:
  - name: kube-controller-manager
    image: {{.Image}}
    command:
    - /bin/sh
    - -c
    - |
      exec kube-controller-manager \
        --kubeconfig=/etc/kubernetes/static-pod-resources/configmaps/controller-manager-kubeconfig/kubeconfig \
        --cluster-signing-cert-file=/etc/kubernetes/static-pod-certs/secrets/csr-signer/tls.crt \
        --cluster-signing-key-file=/etc/kubernetes/static-pod-certs/secrets/csr-signer/tls.key \
        --flex-volume-plugin-dir=/tmp/volume-plugins \
        --leader-elect-lease-duration=8s \
        --leader-elect-renew-deadline=6s \
        --leader-elect-retry-period=1s \
        --root-ca-file=/etc/kubernetes/static-pod-resources/configmaps/serviceaccount-ca/ca-bundle.crt \
        --service-account-private-key-file=/etc/kubernetes/static-pod-resources/secrets/service-account-private-key/service-account.key \
        --tls-cert-file=/etc/kubernetes/static-pod-resources/secrets/serving-cert/tls.crt \
        --tls-private-key-file=/etc/kubernetes/static-pod-resources/secrets/serving-cert/tls.key
    readinessProbe:
      httpGet: {scheme: HTTPS, port: 10257, path: /healthz}
      periodSeconds: 1
      failureThreshold: 5
    volumeMounts:{{template "mounts"}}
  {{- template "host" .}}
