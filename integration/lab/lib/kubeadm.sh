# shellcheck shell=bash
# A master's Kubernetes files, as `kubeadm init` and `kubeadm join` leave them.

# phase NAME PHASE...
phase() {
  node "$1" kubeadm init phase "${@:2}" --config /etc/lab/kubeadm.yaml >>"$LAB/$1.log" 2>&1 ||
    die "kubeadm's phase '${*:2}' failed on $1:" "$(tail -n 5 "$LAB/$1.log")"
}

# peers_up_to NAME prints an --initial-cluster value.
peers_up_to() {
  local master peers=
  for master in "${MASTERS[@]}"; do
    peers+=,$master=https://${IP[$master]}:2380
    [[ $master != "$1" ]] || break
  done
  echo "${peers#,}"
}

write_kubeadm_config() {
  local joined='' etcd
  if [[ $1 != master-0 ]]; then
    joined="{name: initial-cluster, value: \"$(peers_up_to "$1")\"}, {name: initial-cluster-state, value: existing}"
  fi
  etcd="local: {imageTag: $(etcd_version)-0, extraArgs: [$joined]}"
  ((LAB_ETCD_HOSTS == 0)) || etcd=$(external_etcd_config)
  cat >"$LAB/$1/etc/lab/kubeadm.yaml" <<YAML
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: ${IP[$1]}}
nodeRegistration: {name: $1, criSocket: "unix:///run/containerd/containerd.sock", kubeletExtraArgs: [{name: node-ip, value: ${IP[$1]}}]}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: $(kube_version)
imageRepository: lab.invalid
controlPlaneEndpoint: $VIP:8443
encryptionAlgorithm: ECDSA-P256
apiServer:
  extraArgs: [{name: encryption-provider-config, value: /etc/kubernetes/enc/encryption.yaml}]
  extraVolumes: [{name: enc, hostPath: /etc/kubernetes/enc, mountPath: /etc/kubernetes/enc, readOnly: true, pathType: Directory}]
controllerManager: {extraArgs: [{name: flex-volume-plugin-dir, value: /var/lib/kubelet/volume-plugins}]}
etcd: {$etcd}
---
$(kubelet_config)
YAML
}

# Makes the CAs and keys on the first master, and hands them to the others.
make_shared_secrets() (
  phase master-0 certs all
  cd "$LAB/master-0/etc/kubernetes" || exit
  umask 077
  mkdir enc
  cat >enc/encryption.yaml <<YAML
apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
- resources: [secrets]
  providers:
  - aescbc: {keys: [{name: lab, secret: "$(head -c32 /dev/urandom | base64)"}]}
  - identity: {}
YAML
  for master in "${MASTERS[@]:1}"; do
    cp -p --parents pki/{ca,front-proxy-ca}.{crt,key} pki/sa.{key,pub} enc/encryption.yaml "$LAB/$master/etc/kubernetes"
    ((LAB_ETCD_HOSTS > 0)) || cp -p --parents pki/etcd/ca.{crt,key} "$LAB/$master/etc/kubernetes"
  done
)

write_control_plane() {
  local etc=$LAB/$1/etc/kubernetes
  phase "$1" certs all
  phase "$1" kubeconfig all
  phase "$1" etcd local
  phase "$1" control-plane all
  [[ $1 == master-0 ]] || rm "$etc/super-admin.conf"
  # Kubelets use the virtual address, so that stopping the network pods strands them.
  sed -i "s|server: .*|server: https://$VIP:8443|" "$etc/kubelet.conf"
  # This kubeadm probes paths that etcd 3.4 does not have, and the kubelet would keep killing it.
  [[ $LAB_ETCD:$LAB_ETCD_HOSTS != 3.4:0 ]] || sed -i -E 's#path: /(livez|readyz)#path: /health#' "$etc/manifests/etcd.yaml"
}
