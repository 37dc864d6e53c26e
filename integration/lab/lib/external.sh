# shellcheck shell=bash
# External etcd as kubeadm's manual sets it up: static pods under kubelets that belong to no cluster.

external_etcd_config() {
  local host endpoints='' pki=/etc/kubernetes/pki
  for host in "${ETCD_HOSTS[@]}"; do endpoints+=,\"https://${IP[$host]}:2379\"; done
  echo "external: {endpoints: [${endpoints#,}], caFile: $pki/etcd/ca.crt, certFile: $pki/apiserver-etcd-client.crt, keyFile: $pki/apiserver-etcd-client.key}"
}

start_external_etcd() {
  local host first=$LAB/etcd-0/etc/kubernetes
  for host in "${ETCD_HOSTS[@]}"; do make_etcd_host "$host"; done
  phase etcd-0 certs apiserver-etcd-client
  for host in "${MASTERS[@]}"; do
    (cd "$first" && cp -p --parents pki/etcd/ca.crt pki/apiserver-etcd-client.{crt,key} "$LAB/$host/etc/kubernetes")
  done
  # Process 1 starts the kubelet once this file exists.
  for host in "${ETCD_HOSTS[@]}"; do write_standalone_kubelet >"$LAB/$host/etc/lab/kubelet.conf"; done
}

# The members' names are not the hosts', as in the manual.
make_etcd_host() {
  local host part peers=
  for host in "${ETCD_HOSTS[@]}"; do peers+=,infra${host##*-}=https://${IP[$host]}:2380; done
  make_rootfs "$1"
  cat >"$LAB/$1/etc/lab/kubeadm.yaml" <<YAML
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: ${IP[$1]}}
nodeRegistration: {name: infra${1##*-}}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: $(kube_version)
imageRepository: lab.invalid
encryptionAlgorithm: ECDSA-P256
etcd: {local: {imageTag: $(etcd_version)-0, extraArgs: [{name: initial-cluster, value: "${peers#,}"}, {name: initial-cluster-state, value: new}]}}
YAML
  boot_with_images "$1"
  if [[ $1 == etcd-0 ]]; then
    phase "$1" certs etcd-ca
  else
    (cd "$LAB/etcd-0/etc/kubernetes" && cp -p --parents pki/etcd/ca.{crt,key} "$LAB/$1/etc/kubernetes")
  fi
  for part in server peer healthcheck-client; do phase "$1" certs "etcd-$part"; done
  phase "$1" etcd local
  [[ $1 == etcd-0 ]] || rm "$LAB/$1/etc/kubernetes/pki/etcd/ca.key"
}

write_standalone_kubelet() {
  cat <<YAML
$(kubelet_config)
authentication: {anonymous: {enabled: false}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
address: 127.0.0.1
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
staticPodPath: /etc/kubernetes/manifests
YAML
}
