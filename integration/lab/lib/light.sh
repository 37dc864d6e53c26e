# shellcheck shell=bash
# The light shape: masters with the files that `kubeadm init` and `kubeadm join` leave, all started at once.

up_light() {
  on_all make_light_master
  make_shared_secrets
  is_stacked || start_external_etcd
  on_all write_control_plane
  ! is_stacked || form_etcd_cluster
  on_all phase kubelet-start
  cp "$LAB/master-0/etc/kubernetes/super-admin.conf" "$LAB/operator/kubeconfig"
  on_all await_ready
  phase master-0 upload-config all # It also binds the role that admin.conf needs.
  on_all phase mark-control-plane
}

make_light_master() {
  local joined=()
  [[ $1 == master-0 ]] || joined=("initial-cluster=$(peers_up_to "$1")" initial-cluster-state=existing)
  make_rootfs "$1"
  write_load_balancer "$1" kube-system
  write_kubeadm_config "$1" "${joined[@]}"
  boot_with_images "$1"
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

# Makes the CAs and keys on the first master, and hands them to the others.
make_shared_secrets() {
  local master
  phase master-0 certs all
  write_encryption_config
  for master in "${MASTERS[@]:1}"; do
    copy_files master-0 "$master" pki/{ca,front-proxy-ca}.{crt,key} pki/sa.{key,pub} enc/encryption.yaml
    ! is_stacked || copy_files master-0 "$master" pki/etcd/ca.{crt,key}
  done
}

write_control_plane() {
  local etc=$LAB/$1/etc/kubernetes
  phase "$1" certs all
  phase "$1" kubeconfig all
  phase "$1" etcd local
  phase "$1" control-plane all
  [[ $1 == master-0 ]] || rm "$etc/super-admin.conf"
  # Kubelets use the virtual address, so that stopping the network pods strands them.
  sed -i "s|server: .*|server: https://$API_ADDRESS|" "$etc/kubelet.conf"
  # This kubeadm probes paths that etcd 3.4 does not have, and the kubelet would keep killing it.
  [[ $LAB_ETCD != 3.4 ]] || ! is_stacked || sed -i -E 's#path: /(livez|readyz)#path: /health#' "$etc/manifests/etcd.yaml"
}

# Each manifest lists only the members up to itself, so they could only join one by one, slowly.
# Instead etcd runs once by hand with the full list. With data on disk it ignores those flags.
form_etcd_cluster() {
  on_all start_first_etcd
  on_all await_first_etcd
  on_all stop_first_etcd
}

start_first_etcd() {
  local flags
  mapfile -t flags < <(sed -n 's/^ *- --/--/p' "$LAB/$1/etc/kubernetes/manifests/etcd.yaml")
  cp "$ETCD_BIN/etcd" "$LAB/$1/var/tmp"
  node "$1" setsid -f /var/tmp/etcd "${flags[@]}" --initial-cluster-state=new \
    --initial-cluster="$(peers_up_to "${MASTERS[-1]}")" </dev/null >>"$LAB/$1.log" 2>&1
}

await_first_etcd() { await "etcd to form a cluster on $1" node "$1" timeout 2 busybox wget -qO- http://127.0.0.1:2381/health; }

stop_first_etcd() {
  # shellcheck disable=SC2016 # The node's shell expands this, and sees only the node's processes.
  node "$1" sh -c 'pid=$(pidof etcd) && kill -KILL "$pid" && rm /var/tmp/etcd'
}
