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
  case $LAB_FLAVOUR in
    kubeadm | kubespray) "up_$LAB_SHAPE" ;;
    *) "up_$LAB_FLAVOUR" ;;
  esac
  case $LAB_FLAVOUR in units | debian) ;; *) operator_kubectl get nodes ;; esac
  print_rehearsal
}

down() {
  local host
  [[ -f $LAB/lab.env ]] || need_empty_folder
  for host in operators "${!IP[@]}"; do end_processes "$host"; done
  remove_network
  if [[ -n $CGROUP2 && -d $CGROUP ]]; then rmdir "$CGROUP"; fi
  [[ -d $LAB ]] || return 0
  if mountpoint -q "$LAB" && [[ -d $LAB/disks ]]; then umount -Rl "$LAB"; fi
  # lab.env goes last, so that a `down` that was killed can be repeated.
  find "$LAB" -mindepth 1 -maxdepth 1 ! -name lab.env -exec rm -rf --one-file-system {} +
  rm -f "$LAB/lab.env"
  rmdir "$LAB"
}

# `down` deletes $LAB, so a folder that holds anything else must never become one.
need_empty_folder() {
  [[ ! -e $LAB || -z $(ls -A "$LAB") ]] || die "$LAB is not a lab and is not empty; choose another LAB"
}

# on_each FUNCTION NAME... calls FUNCTION NAME for all of them at once.
on_each() {
  local name pids=()
  for name in "${@:2}"; do
    "$1" "$name" &
    pids+=($!)
  done
  wait_for "$1" "${pids[@]}"
}

# on_all FUNCTION ARG... calls FUNCTION NAME ARG... for all masters at once.
on_all() {
  local master pids=()
  for master in "${MASTERS[@]}"; do
    "$1" "$master" "${@:2}" &
    pids+=($!)
  done
  wait_for "$1" "${pids[@]}"
}

# wait_for WHAT PID...
wait_for() {
  local pid failed=0
  for pid in "${@:2}"; do wait "$pid" || failed=1; done
  ((failed == 0)) || die "$1 failed; '$0 down' removes what was made"
}

# renew NAME leaves what a new machine has once the packages are installed. Its host key is new too.
renew() {
  umask 022
  halt "$1"
  unmount_disks "$1"
  rm -rf --one-file-system "${LAB:?}/$1"
  sed -i "/^$1,/d" "$LAB/operator/.ssh/known_hosts"
  make_blank_host "$1"
}

make_blank_host() {
  make_rootfs "$1"
  boot_with_images "$1"
  if is_production; then sync_disks "$1"; fi
}

add_spare() {
  [[ $1 == spare-* && -n ${IP[$1]:-} ]] || die "'$1' is not spare-0 to spare-3"
  [[ ! -e $LAB/$1 ]] || die "the lab already has $1; 'renew' makes it blank again"
  umask 022
  make_blank_host "$1"
}

# install_version NAME VERSION. The images include the etcd that comes with that version.
install_version() {
  local dir=/var/lib/kubernetes-$2 program
  LAB_KUBERNETES=$2 LAB_ETCD=''
  load_settings tools
  tools
  mkdir -p "$LAB/$1$dir"
  for program in kubelet kubeadm kubectl; do
    cp -n "$KUBE_BIN/$program" "$LAB/$1$dir"
    ln -sf "$dir/$program" "$LAB/$1/opt/lab"
  done
  import_images "$1"
}

boot_with_images() {
  boot "$1"
  import_images "$1"
}

await_api() { await "the API server on $1" operator_kubectl --server "https://${IP[$1]}:6443" --request-timeout 5s get --raw /readyz; }

await_ready() {
  await_api "$1"
  await "$1 to be Ready" operator_kubectl wait --timeout=5s --for=condition=Ready "node/$1"
}

print_rehearsal() {
  local lab=$0 first=${MASTERS[0]:-etcd-0} look='kubectl get pods -A'
  [[ $LAB_FLAVOUR != debian ]] || look='ssh etcd-0 systemctl status etcd'
  [[ $LAB == /var/tmp/etcd-restore-lab ]] || lab="LAB=$LAB $0"
  cat <<TEXT

The lab is up. To rehearse a restore, run 'make build' and then, as root:

  $lab run bin/etcd-restore backup --node $first --to $LAB/backups
  $lab run bin/etcd-restore restore $LAB/backups --node $first --dry-run
  $lab run bin/etcd-restore restore $LAB/backups --node $first --yes

Look around with '$lab run $look'. Remove it all with '$lab down'.
TEXT
}
