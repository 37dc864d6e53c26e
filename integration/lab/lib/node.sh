# shellcheck shell=bash
# A node's power: its processes live in one cgroup, so they can all be ended at once.

NODE_ENV=(env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin HOME=/root)

boot() {
  [[ ! -d $CGROUP/$1 ]] || die "$1 is already running"
  mkdir -p "$CGROUP/$1/init"
  # shellcheck disable=SC2016 # The inner shell expands these.
  setsid -f bash -c 'echo $$ >"$1" && exec "${@:2}"' - "$CGROUP/$1/init/cgroup.procs" \
    nsenter --net="/run/netns/$ID-$1" unshare --mount --uts --ipc --pid --cgroup --fork "$SELF" enter-root "$1" \
    </dev/null >>"$LAB/$1.log" 2>&1
  await "containerd on $1" node "$1" ctr version
}

# Runs as process 1 of the node's new namespaces.
enter_root() {
  local root=$LAB/$1 knob
  (($$ == 1)) || die "enter-root is only for boot"
  hostname "$1"
  mount --bind "$root" "$root"
  mount --bind -o ro /usr "$root/usr"
  mount --bind "$root/opt/lab" "$root/usr/local/bin"
  mount -t proc proc "$root/proc"
  # The kubelet sets these for the whole machine, so it gets copies.
  for knob in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops,keys/root_maxkeys,keys/root_maxbytes}; do
    cat "/proc/sys/$knob" >"$root/etc/lab/${knob##*/}"
    mount --bind "$root/etc/lab/${knob##*/}" "$root/proc/sys/$knob"
  done
  mount -t sysfs -o ro sysfs "$root/sys"
  mount -t cgroup2 cgroup2 "$root/sys/fs/cgroup"
  mount -t tmpfs tmpfs "$root/run"
  mount --rbind /dev "$root/dev"
  cd "$root" || exit
  mkdir -p .old
  pivot_root . .old
  umount -l /.old
  mount --make-rshared /
  exec "${NODE_ENV[@]}" /etc/lab/init
}

node() {
  local procs=$CGROUP/$1/init/cgroup.procs pid
  if [[ -f $procs ]]; then
    for pid in $(<"$procs"); do
      # Until process 1 has changed its root, a command would see this machine's files.
      if grep -qsP '^NSpid:.*\t1$' "/proc/$pid/status" && [[ -f /proc/$pid/root/etc/lab/init ]]; then
        nsenter -t "$pid" -a "${NODE_ENV[@]}" "${@:2}"
        return
      fi
    done
  fi
  echo "lab: $1 is not running" >&2
  return 1
}

halt() {
  [[ -d $CGROUP/$1 ]] || return 0
  echo 1 >"$CGROUP/$1/cgroup.kill"
  await "$1 to halt" grep -q 'populated 0' "$CGROUP/$1/cgroup.events"
  find "$CGROUP/$1" -depth -type d -delete
  # The network namespace outlives the node, and keepalived had no time to let go.
  ip -n "$ID-$1" addr del "$VIP/24" dev eth0 2>/dev/null || true
}
