apiVersion: v1
kind: Pod
metadata:
  name: kube-apiserver
  namespace: openshift-kube-apiserver
  labels: {app: openshift-kube-apiserver, apiserver: "true", revision: "REVISION"}
spec:
  containers:
  - name: kube-apiserver
    image: {{.Image}}
    env: [{name: HOST_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}]
    command:
    - /bin/sh
    - -c
    - |
      # The real pod can take a minute to become ready. Here a test asks for that.
      [ ! -f /etc/kubernetes/static-pod-certs/slow-start ] || sleep 60
      # The real pod also takes over a minute to stop. The server ends with this shell.
      trap '[ ! -f /etc/kubernetes/static-pod-certs/slow-stop ] || sleep 15; exit 0' TERM
      kube-apiserver \
        --advertise-address=${HOST_IP} \
        --allow-privileged=true \
        --authorization-mode=Node,RBAC \
        --enable-admission-plugins=NodeRestriction \
        --client-ca-file=/etc/kubernetes/static-pod-certs/configmaps/client-ca/ca-bundle.crt \
        --encryption-provider-config=/etc/kubernetes/static-pod-resources/secrets/encryption-config/encryption-config \
        --etcd-cafile=/etc/kubernetes/static-pod-resources/configmaps/etcd-serving-ca/ca-bundle.crt \
        --etcd-certfile=/etc/kubernetes/static-pod-resources/secrets/etcd-client/tls.crt \
        --etcd-keyfile=/etc/kubernetes/static-pod-resources/secrets/etcd-client/tls.key \
        --etcd-prefix=/kubernetes.io \
        --etcd-servers={{range .Masters}}https://{{.IP}}:2379,{{end}}https://localhost:2379 \
        --kubelet-client-certificate=/etc/kubernetes/static-pod-certs/secrets/kubelet-client/tls.crt \
        --kubelet-client-key=/etc/kubernetes/static-pod-certs/secrets/kubelet-client/tls.key \
        --kubelet-preferred-address-types=InternalIP \
        --service-account-issuer=https://kubernetes.default.svc \
        --service-account-key-file=/etc/kubernetes/static-pod-resources/configmaps/sa-token-signing-certs/service-account-001.pub \
        --service-account-signing-key-file=/etc/kubernetes/static-pod-certs/secrets/bound-service-account-signing-key/service-account.key \
        --service-cluster-ip-range=172.30.0.0/16 \
        --tls-cert-file=/etc/kubernetes/static-pod-certs/secrets/serving-certkey/tls.crt \
        --tls-private-key-file=/etc/kubernetes/static-pod-certs/secrets/serving-certkey/tls.key &
      wait $!
    readinessProbe:
      httpGet: {scheme: HTTPS, port: 6443, path: /readyz}
      periodSeconds: 1
      failureThreshold: 5
    volumeMounts:{{template "mounts"}}
  {{- template "host" .}}
