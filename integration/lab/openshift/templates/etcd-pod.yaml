apiVersion: v1
kind: Pod
metadata:
  name: etcd
  namespace: openshift-etcd
  labels: {app: etcd, k8s-app: etcd, etcd: "true", revision: "REVISION"}
spec:
  initContainers:
  - name: etcd-ensure-env-vars
    command: [/bin/sh, -c, ': "${NODE_NODE_ENVVAR_NAME_IP:?}" "${NODE_NODE_ENVVAR_NAME_ETCD_NAME:?}"']
    {{- template "etcd-container" .}}
  containers:
  # It also does the work of etcd-rev, since each container slows a rollout.
  - name: etcdctl
    command: [/bin/sh, -c, 'trap "exit 0" TERM; lab-openshift record-revision & sleep 2147483647 & wait']
    {{- template "etcd-container" .}}
  - name: etcd
    command:
    - /bin/sh
    - -c
    - |
      set -e
      # The real pod always waits for the sockets of ports 2379 and 2380 to close, which takes a minute. Here a test asks for that.
      while [ -f /etc/kubernetes/static-pod-certs/slow-start ] && busybox grep -qE '^ *[0-9]+: [0-9A-F]+:094[BC] ' /proc/net/tcp*; do sleep 1; done
      # The lab has no bootstrap node. This file exists only until the cluster has formed.
      if [ -f /etc/kubernetes/static-pod-resources/first-start.env ]; then
        . /etc/kubernetes/static-pod-resources/first-start.env
      else
        ETCD_INITIAL_CLUSTER=$(discover-etcd-initial-cluster \
          --target-peer-url-host=${NODE_NODE_ENVVAR_NAME_ETCD_URL_HOST} \
          --target-name=NODE_NAME)
      fi
      export ETCD_INITIAL_CLUSTER
      export ETCD_NAME=${NODE_NODE_ENVVAR_NAME_ETCD_NAME}
      exec etcd \
        --logger=zap \
        {{if .EtcdHasFeatureGates}}--feature-gates=InitialCorruptCheck=true{{else}}--experimental-initial-corrupt-check=true{{end}} \
        --initial-advertise-peer-urls=https://${NODE_NODE_ENVVAR_NAME_IP}:2380 \
        --cert-file=/etc/kubernetes/static-pod-certs/secrets/etcd-all-certs/etcd-serving-NODE_NAME.crt \
        --key-file=/etc/kubernetes/static-pod-certs/secrets/etcd-all-certs/etcd-serving-NODE_NAME.key \
        --trusted-ca-file=/etc/kubernetes/static-pod-certs/configmaps/etcd-all-bundles/server-ca-bundle.crt \
        --client-cert-auth=true \
        --peer-cert-file=/etc/kubernetes/static-pod-certs/secrets/etcd-all-certs/etcd-peer-NODE_NAME.crt \
        --peer-key-file=/etc/kubernetes/static-pod-certs/secrets/etcd-all-certs/etcd-peer-NODE_NAME.key \
        --peer-trusted-ca-file=/etc/kubernetes/static-pod-certs/configmaps/etcd-all-bundles/server-ca-bundle.crt \
        --peer-client-cert-auth=true \
        --advertise-client-urls=https://${NODE_NODE_ENVVAR_NAME_IP}:2379 \
        --listen-client-urls=https://0.0.0.0:2379 \
        --listen-peer-urls=https://0.0.0.0:2380 \
        --listen-metrics-urls=http://127.0.0.1:9978
    readinessProbe:
      httpGet: {host: 127.0.0.1, port: 9978, path: /health}
      periodSeconds: 1
      failureThreshold: 5
    {{- template "etcd-container" .}}
  {{- template "host" .}}
  - {name: data-dir, hostPath: {path: /var/lib/etcd, type: ""}}
