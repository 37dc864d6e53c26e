# shellcheck shell=bash
# External etcd as kubeadm's manual sets it up: static pods under kubelets that belong to no cluster.

external_etcd_config() {
  local host endpoints='' pki=/etc/kubernetes/pki
  for host in "${ETCD_HOSTS[@]}"; do endpoints+=,\"https://${IP[$host]}:2379\"; done
  echo "external: {endpoints: [${endpoints#,}], caFile: $pki/etcd/ca.crt, certFile: $pki/apiserver-etcd-client.crt, keyFile: $pki/apiserver-etcd-client.key}"
}

start_external_etcd() {
  local host
  if is_kubespray; then
    start_kubespray_etcd
    return
  fi
  for host in "${ETCD_HOSTS[@]}"; do make_etcd_host "$host"; done
  phase etcd-0 certs apiserver-etcd-client
  for host in "${MASTERS[@]}"; do copy_files etcd-0 "$host" pki/etcd/ca.crt pki/apiserver-etcd-client.{crt,key}; done
  on_each start_standalone_kubelet "${ETCD_HOSTS[@]}"
}

# The members' names are not the hosts', as in the manual.
make_etcd_host() {
  local host part peers=
  for host in "${ETCD_HOSTS[@]}"; do peers+=,infra${host##*-}=https://${IP[$host]}:2380; done
  make_rootfs "$1"
  cat >"$LAB/$1/etc/lab/kubeadm.yaml" <<YAML
$(kubeadm_header InitConfiguration)
localAPIEndpoint: {advertiseAddress: ${IP[$1]}}
nodeRegistration: {name: infra${1##*-}}
---
$(kubeadm_header ClusterConfiguration)
kubernetesVersion: $(kube_version)
imageRepository: lab.invalid
$(key_algorithm)
etcd: {local: {imageTag: $(etcd_version)-0, extraArgs: $(extra_args "initial-cluster=${peers#,}" initial-cluster-state=new)}}
YAML
  boot_with_images "$1"
  if [[ $1 == etcd-0 ]]; then
    phase "$1" certs etcd-ca
  else
    copy_files etcd-0 "$1" pki/etcd/ca.{crt,key}
  fi
  for part in server peer healthcheck-client; do phase "$1" certs "etcd-$part"; done
  phase "$1" etcd local
  [[ $1 == etcd-0 ]] || rm "$LAB/$1/etc/kubernetes/pki/etcd/ca.key"
}

start_standalone_kubelet() {
  local dir=/etc/systemd/system/kubelet.service.d
  mkdir -p "$LAB/$1$dir"
  printf '%s\n' '[Service]' ExecStart= "ExecStart=/usr/local/bin/kubelet --config=$dir/kubelet.yaml" >"$LAB/$1$dir/20-etcd-service-manager.conf"
  cat >"$LAB/$1$dir/kubelet.yaml" <<YAML
$(kubelet_config)
authentication: {anonymous: {enabled: false}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
address: 127.0.0.1
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
staticPodPath: /etc/kubernetes/manifests
YAML
  node "$1" sh -c 'systemctl daemon-reload && systemctl restart kubelet'
}
