# shellcheck shell=bash
# Brings the whole cluster up and takes it down.

up() {
  [[ -n $CGROUP2 ]] || die "the lab needs cgroup v2, and it is not mounted"
  [[ ! -f $LAB/lab.env ]] || die "a lab is already in $LAB: run '$0 down' first"
  need_empty_folder
  tools
  umask 022
  mkdir -p "$LAB"
  save_settings
  make_operator
  make_network
  "up_$LAB_FLAVOUR"
  operator_kubectl get nodes
  print_rehearsal
}

up_kubeadm() {
  on_all make_master
  make_shared_secrets
  ((LAB_ETCD_HOSTS == 0)) || start_external_etcd
  on_all write_control_plane
  ((LAB_ETCD_HOSTS > 0)) || form_etcd_cluster
  on_all phase kubelet-start
  cp "$LAB/master-0/etc/kubernetes/super-admin.conf" "$LAB/operator/kubeconfig"
  on_all await_ready
  phase master-0 upload-config all # It also binds the role that admin.conf needs.
  on_all phase mark-control-plane
}

down() {
  local master
  [[ -f $LAB/lab.env ]] || need_empty_folder
  halt operators
  for master in "${ALL_MASTERS[@]}" "${ALL_ETCD_HOSTS[@]}"; do halt "$master"; done
  remove_network
  if [[ -n $CGROUP2 && -d $CGROUP ]]; then rmdir "$CGROUP"; fi
  [[ -d $LAB ]] || return 0
  # lab.env goes last, so that a `down` that was killed can be repeated.
  find "$LAB" -mindepth 1 -maxdepth 1 ! -name lab.env -exec rm -rf --one-file-system {} +
  rm -f "$LAB/lab.env"
  rmdir "$LAB"
}

# `down` deletes $LAB, so a folder that holds anything else must never become one.
need_empty_folder() {
  [[ ! -e $LAB || -z $(ls -A "$LAB") ]] || die "$LAB is not a lab and is not empty; choose another LAB"
}

# on_all FUNCTION ARG... calls FUNCTION NAME ARG... for all masters at once.
on_all() {
  local master pid pids=() failed=0
  for master in "${MASTERS[@]}"; do
    "$1" "$master" "${@:2}" &
    pids+=($!)
  done
  for pid in "${pids[@]}"; do wait "$pid" || failed=1; done
  ((failed == 0)) || die "$1 failed; '$0 down' removes what was made"
}

make_master() {
  make_rootfs "$1"
  write_load_balancer "$1" kube-system
  write_kubeadm_config "$1"
  boot_with_images "$1"
}

# renew NAME leaves what a new machine has once the packages are installed. Its host key is new too.
renew() {
  umask 022
  halt "$1"
  rm -rf --one-file-system "${LAB:?}/$1"
  sed -i "/^$1,/d" "$LAB/operator/.ssh/known_hosts"
  make_rootfs "$1"
  boot_with_images "$1"
}

boot_with_images() {
  boot "$1"
  node "$1" ctr -n k8s.io images import - <"$IMAGES" >/dev/null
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
  link_or_copy "$LAB/$1/var/tmp" "$ETCD_BIN/etcd"
  node "$1" setsid -f /var/tmp/etcd "${flags[@]}" --initial-cluster-state=new \
    --initial-cluster="$(peers_up_to "${MASTERS[-1]}")" </dev/null >>"$LAB/$1.log" 2>&1
}

await_first_etcd() { await "etcd to form a cluster on $1" node "$1" timeout 2 busybox wget -qO- http://127.0.0.1:2381/health; }

stop_first_etcd() {
  # shellcheck disable=SC2016 # The node's shell expands this, and sees only the node's processes.
  node "$1" sh -c 'pid=$(pidof etcd) && kill -KILL "$pid" && rm /var/tmp/etcd'
}

await_ready() {
  await "the API server on $1" operator_kubectl --server "https://${IP[$1]}:6443" --request-timeout 5s get --raw /readyz
  await "$1 to be Ready" operator_kubectl wait --timeout=5s --for=condition=Ready "node/$1"
}

print_rehearsal() {
  local lab=$0
  [[ $LAB == /var/tmp/etcd-restore-lab ]] || lab="LAB=$LAB $0"
  cat <<TEXT

The lab is up, with etcd $(etcd_version). To rehearse a restore, run 'make build' and then, as root:

  $lab run bin/etcd-restore backup --node master-0 --to $LAB/backups
  $lab run bin/etcd-restore restore $LAB/backups --node master-0 --dry-run
  $lab run bin/etcd-restore restore $LAB/backups --node master-0 --yes

Look around with '$lab run kubectl get pods -A'. Remove it all with '$lab down'.
TEXT
}
