# shellcheck shell=bash
# The production shape: `kubeadm init`, `kubeadm join`, a pod network and a sample application.

POD_NETWORK=10.244.0.0/16
# The nodes share this machine's kernel and swap, and a master has its load balancer's manifests before it joins.
PREFLIGHT=--ignore-preflight-errors=SystemVerification,Swap,DirAvailable--etc-kubernetes-manifests

up_production() {
  share_mounts
  on_each make_machine "${MASTERS[@]}" worker-0
  write_encryption_config
  is_stacked || start_external_etcd
  run_kubeadm master-0 init --config /etc/lab/kubeadm.yaml "$PREFLIGHT"
  cp "$LAB/master-0/etc/kubernetes/super-admin.conf" "$LAB/operator/kubeconfig"
  # Newer kubeadm keeps the cluster's names out of the cache, with a setting that conda-forge's CoreDNS lacks. So the whole cache goes.
  # It would remember for 30 s that a pod was not there yet, and would hide a name that an outage had lost.
  operator_kubectl -n kube-system get configmap coredns -o yaml | sed '/^ *cache 30 {$/,/}/d; /^ *cache 30$/d' | operator_kubectl replace -f - >/dev/null
  operator_kubectl apply -f "$LIB/../manifests/network.yaml" >/dev/null
  on_each call join_masters join_worker_and_start_sample
  on_all await_ready
  await_pods
  # A power cut is to lose what the test writes, not the installation.
  on_each sync_disks "${MASTERS[@]}" "${ETCD_HOSTS[@]}" worker-0
}

call() { "$1"; }

# etcd takes one learner at a time.
join_masters() {
  local master
  for master in "${MASTERS[@]:1}"; do join_cluster "$master"; done
}

join_worker_and_start_sample() {
  join_cluster worker-0
  start_sample
}

make_machine() {
  make_rootfs "$1"
  if [[ $1 == master-* ]]; then
    write_load_balancer "$1" kube-system
    write_kubeadm_config "$1"
  fi
  boot_with_images "$1"
}

add_node() {
  is_production || die "only the production shape can take more nodes"
  [[ $1 == master-* || $1 == worker-* ]] && [[ -n ${IP[$1]:-} ]] || die "'$1' is not master-1 to master-4, or worker-1"
  [[ ! -e $LAB/$1 ]] || die "the lab already has $1"
  umask 022
  make_machine "$1"
  join_cluster "$1"
  await "$1 to be Ready" operator_kubectl wait --timeout=5s --for=condition=Ready "node/$1"
  sync_disks "$1"
}

join_cluster() {
  local command control_plane=''
  # The words are: kubeadm join ADDRESS --token TOKEN --discovery-token-ca-cert-hash HASH
  read -ra command < <(node master-0 kubeadm token create --print-join-command)
  if [[ $1 == master-* ]]; then
    copy_files master-0 "$1" pki/{ca,front-proxy-ca}.{crt,key} pki/sa.{key,pub} enc/encryption.yaml
    if is_stacked; then
      copy_files master-0 "$1" pki/etcd/ca.{crt,key}
    elif ! is_kubespray; then
      copy_files master-0 "$1" pki/etcd/ca.crt pki/apiserver-etcd-client.{crt,key}
    fi
    control_plane="controlPlane: {localAPIEndpoint: {advertiseAddress: ${IP[$1]}}}"
  fi
  cat >"$LAB/$1/etc/lab/join.yaml" <<YAML
$(kubeadm_header JoinConfiguration)
discovery: {bootstrapToken: {apiServerEndpoint: "${command[2]}", token: ${command[4]}, caCertHashes: ["${command[6]}"]}}
$(node_registration "$1")
$control_plane
YAML
  run_kubeadm "$1" join --config /etc/lab/join.yaml "$PREFLIGHT"
}

# The webhook is registered last, since it would reject the pods that are made before it serves.
start_sample() {
  local dir=$LAB/operator
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 -subj /CN=webhook \
    -addext subjectAltName=DNS:webhook.policy.svc -keyout "$dir/webhook.key" -out "$dir/webhook.crt" 2>/dev/null
  {
    sed "s|CERTIFICATE|$(base64 -w0 "$dir/webhook.crt")|; s|PRIVATE_KEY|$(base64 -w0 "$dir/webhook.key")|" "$LIB/../manifests/policy.yaml"
    cat "$LIB/../manifests/sample.yaml"
  } >"$dir/sample.yaml"
  await "the sample application to be accepted" operator_kubectl apply --server-side -l '!registration' -f "$dir/sample.yaml"
}

await_pods() {
  await "the pods to be ready" pods_are_ready
  operator_kubectl apply --server-side -l registration -f "$LAB/operator/sample.yaml" >/dev/null
  await "the webhook to answer" operator_kubectl -n sample create configmap probe --dry-run=server
}

pods_are_ready() {
  operator_kubectl wait --timeout=10s --for=condition=Available deployments --all -A &&
    operator_kubectl wait --timeout=10s --for=condition=Ready -n sample pod/db-0 &&
    operator_kubectl wait --timeout=10s --for=condition=Ready -n kube-system pods -l 'k8s-app in (kube-proxy, network)'
}
