# shellcheck shell=bash
# Running kubeadm on a node, and its configuration, for both shapes.

# run_kubeadm NAME ARG...
run_kubeadm() {
  node "$1" kubeadm "${@:2}" >>"$LAB/$1.log" 2>&1 || die "'kubeadm ${*:2}' failed on $1:" "$(tail -n 12 "$LAB/$1.log")"
}

# phase NAME PHASE...
phase() { run_kubeadm "$1" init phase "${@:2}" --config /etc/lab/kubeadm.yaml; }

# kubeadm_header KIND
kubeadm_header() {
  local version=v1beta4
  [[ $LAB_KUBERNETES != 1.30 ]] || version=v1beta3
  printf 'apiVersion: kubeadm.k8s.io/%s\nkind: %s\n' "$version" "$1"
}

# extra_args NAME=VALUE... prints a map for v1beta3, and a list for v1beta4.
extra_args() {
  local arg entry='{name: %s, value: "%s"}\n' all='[%s]'
  if [[ $LAB_KUBERNETES == 1.30 ]]; then entry='%s: "%s"\n' all='{%s}'; fi
  # shellcheck disable=SC2059 # The formats are the constants above.
  printf "$all" "$(for arg; do printf "$entry" "${arg%%=*}" "${arg#*=}"; done | paste -sd,)"
}

# The light shape has no time for RSA keys, which are kubeadm's default.
key_algorithm() {
  if ! is_production && [[ $LAB_KUBERNETES != 1.30 ]]; then echo 'encryptionAlgorithm: ECDSA-P256'; fi
}

node_registration() {
  echo "nodeRegistration: {name: $1, criSocket: \"unix:///run/containerd/containerd.sock\", kubeletExtraArgs: $(extra_args "node-ip=${IP[$1]}")}"
}

# write_kubeadm_config NAME ETCD-FLAG...
write_kubeadm_config() {
  local etcd override
  etcd="local: {imageTag: $(etcd_version)-0, extraArgs: $(extra_args "${@:2}")}"
  ((LAB_ETCD_HOSTS == 0)) || etcd=$(external_etcd_config)
  ! is_kubespray || etcd=$(kubespray_etcd_config "$1")
  mapfile -t override < <(events_override)
  cat >"$LAB/$1/etc/lab/kubeadm.yaml" <<YAML
$(kubeadm_header InitConfiguration)
localAPIEndpoint: {advertiseAddress: ${IP[$1]}}
$(node_registration "$1")
---
$(kubeadm_header ClusterConfiguration)
kubernetesVersion: $(kube_version)
imageRepository: lab.invalid
controlPlaneEndpoint: $API_ADDRESS
$(is_kubespray && echo 'certificatesDir: /etc/kubernetes/ssl')
$(key_algorithm)
$(is_production && printf 'networking: {podSubnet: %s}\ndns: {imageTag: v%s}' "$POD_NETWORK" "$COREDNS_RELEASE")
apiServer:
  extraArgs: $(extra_args encryption-provider-config=/etc/kubernetes/enc/encryption.yaml "${override[@]}")
  extraVolumes: [{name: enc, hostPath: /etc/kubernetes/enc, mountPath: /etc/kubernetes/enc, readOnly: true, pathType: Directory}]
controllerManager: {extraArgs: $(extra_args flex-volume-plugin-dir=/var/lib/kubelet/volume-plugins)}
etcd: {$etcd}
---
$(kubelet_config)
---
# These keep kube-proxy from changing settings that the whole machine shares.
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
oomScoreAdj: 0
conntrack: {maxPerCore: 0, min: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
YAML
}

write_encryption_config() (
  umask 077
  mkdir "$LAB/master-0/etc/kubernetes/enc"
  cat >"$LAB/master-0/etc/kubernetes/enc/encryption.yaml" <<YAML
apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
- resources: [secrets]
  providers:
  - aescbc: {keys: [{name: lab, secret: "$(head -c32 /dev/urandom | base64)"}]}
  - identity: {}
YAML
)

# copy_files FROM TO FILE... copies files under /etc/kubernetes from one node to another.
copy_files() (cd "$LAB/$1/etc/kubernetes" && cp -p --parents "${@:3}" "$LAB/$2/etc/kubernetes")
