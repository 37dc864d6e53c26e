# shellcheck shell=bash
# A node's power: its processes live in one cgroup, so they can all be ended at once.

NODE_ENV=(env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin HOME=/root)

boot() {
  [[ ! -d $CGROUP/$1 ]] || die "$1 is already running"
  add_host_network "$1"
  mkdir -p "$CGROUP/$1"
  # shellcheck disable=SC2016 # The inner shell expands these.
  setsid -f bash -c 'echo $$ >"$1" && exec "${@:2}"' - "$CGROUP/$1/cgroup.procs" \
    nsenter --net="/run/netns/$ID-$1" unshare --mount --uts --ipc --pid --cgroup --fork "$SELF" enter-root "$1" \
    </dev/null >>"$LAB/$1.log" 2>&1
  await "containerd and sshd on $1" node "$1" sh -c 'systemctl is-active containerd && systemctl is-active ssh'
}

# Runs as process 1 of the node's new namespaces.
enter_root() {
  local root=$LAB/$1
  (($$ == 1)) || die "enter-root is only for boot"
  hostname "$1"
  # containerd does not sync this cache, and can never restart a pod whose entry a power cut has emptied.
  rm -rf "$root/var/lib/cni/results"
  if is_production; then sysctl -q net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1; fi
  mount --rbind "$root" "$root"
  mount -t overlay -o "ro,lowerdir=$root/opt/usr:/usr" usr "$root/usr"
  mount --bind -o ro "$BIN" "$root/opt/tools"
  mount --bind -o ro "$KUBE_BIN" "$root/opt/kubernetes"
  mount --bind "$root/opt/lab" "$root/usr/local/bin"
  mount_kernel_filesystems "$root"
  cd "$root" || exit
  mkdir -p .old
  pivot_root . .old
  umount -l /.old
  mount --make-rshared /
  start_systemd
}

# A node may change the settings of its own network, and nothing else in the kernel. It sees no disk and no console.
mount_kernel_filesystems() {
  local knob
  mount -t proc proc "$1/proc"
  mount --bind -o ro "$1/proc/sys" "$1/proc/sys"
  mount --bind "$1/proc/sys/net" "$1/proc/sys/net"
  mount -o remount,bind,rw "$1/proc/sys/net"
  mount -t sysfs -o ro sysfs "$1/sys"
  mount -t cgroup2 cgroup2 "$1/sys/fs/cgroup"
  mount -t tmpfs -o mode=755 tmpfs "$1/run"
  # The kubelet insists on setting these, so it gets copies.
  for knob in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops,keys/root_maxkeys,keys/root_maxbytes}; do
    cat "/proc/sys/$knob" >"$1/run/${knob##*/}"
    mount --bind "$1/run/${knob##*/}" "$1/proc/sys/$knob"
  done
  mount -t tmpfs -o mode=755 tmpfs "$1/dev"
  cp -a /dev/{null,zero,full,random,urandom,tty} "$1/dev"
  mkdir "$1"/dev/{pts,shm}
  mount -t devpts -o newinstance,ptmxmode=666 devpts "$1/dev/pts"
  ln -s pts/ptmx "$1/dev/ptmx"
  ln -s null "$1/dev/kmsg" # The kubelet must be able to open it.
}

node() {
  local procs=$CGROUP/$1/init.scope/cgroup.procs pid
  # systemd makes that cgroup, so by then the node has its own root.
  if [[ -f $procs ]]; then
    for pid in $(<"$procs"); do
      if grep -qsP '^NSpid:.*\t1$' "/proc/$pid/status"; then
        nsenter -t "$pid" -a "${NODE_ENV[@]}" "${@:2}"
        return
      fi
    done
  fi
  echo "lab: $1 is not running" >&2
  return 1
}

# halt NAME... freezes all of them first, so that none sees another go, or sees its own disks fail.
halt() {
  local name running=()
  for name; do
    if [[ -d $CGROUP/$name ]]; then
      echo 1 >"$CGROUP/$name/cgroup.freeze"
      running+=("$name")
    fi
  done
  on_each "cut_power_$LAB_SHAPE" "${running[@]}"
}

cut_power_light() {
  end_processes "$1"
  # The network namespace outlives the node, and keepalived had no time to let go.
  ip -n "$ID-$1" addr del "$VIP/24" dev eth0 2>/dev/null || true
}

# The cable goes before the processes, or the kernel would close their connections politely.
cut_power_production() {
  lose_unsynced_writes "$1"
  remove_host_network "$1"
  end_processes "$1"
  unmount_disks "$1"
  mount_disks "$1"
}

end_processes() {
  [[ -d $CGROUP/$1 ]] || return 0
  echo 1 >"$CGROUP/$1/cgroup.kill"
  await "$1 to halt" grep -q 'populated 0' "$CGROUP/$1/cgroup.events"
  find "$CGROUP/$1" -depth -type d -delete
}
