# shellcheck shell=sh
# The functions that work on manifests take the manifests folder and the parking folder first.

# If both were the same folder, the only copy of a manifest would be removed.
use_folders() {
  live=$1 parked=$2
  # shellcheck disable=SC3013 # Every shell has -ef, and POSIX has had it since 2024.
  if [ "$live" -ef "$parked" ]; then fail "$live and $parked are the same folder"; fi
}

# The folders may be on different filesystems, so the copy is made durable before the original goes.
park_manifests() {
  use_folders "$@"; shift 2
  make_folders "$parked"
  for file; do
    if [ -e "$live/$file" ]; then
      fenced_copy "$live/$file" "$parked/$file"
    elif [ ! -e "$parked/$file" ]; then
      fail "$file is neither in $live nor in $parked"
    fi
  done
  for file; do fenced_rm -f "$live/$file" "$parked/.$file".draft-*; done
  sync "$live"
}

# The owner and mode come from the parked file. A killed attempt leaves a temporary file, which the next attempt removes.
return_manifest() {
  use_folders "$@"
  file=$3 size=$4
  if [ -e "$live/$file" ]; then
    sync "$live"
  else
    fenced_write "$live/$file" "$size" cp -p "$parked/$file"
    echo moved
  fi
  fenced_rm -f "$live/.$file".draft-*
  fenced_delete "$parked/$file"
}

touch_manifest() { touch -c "$1"; }

restart_kubelet() { systemctl restart kubelet; }

require_active_kubelet() { systemctl is-active kubelet >&2; }

# print_log_tail POD-FOLDER-PREFIX CONTAINER LINES
print_log_tail() {
  # shellcheck disable=SC2012 # The kubelet names these files, and only ls sorts by time.
  newest=$(ls -t "$1"_*/"$2"/*.log 2>/dev/null | head -n 1)
  [ -z "$newest" ] || tail -n "$3" "$newest"
}

# The functions that work on containers take the runtime's endpoint first, and use whichever client the node has.
use_runtime() {
  use_endpoint "$1"
  if command -v crictl >/dev/null; then client=crictl
  elif command -v ctr >/dev/null; then client=ctr
  else fail "neither crictl nor ctr is installed"
  fi
}

# The other arguments are pairs of a namespace and a pod.
list_containers() {
  use_runtime "$1"; shift
  echo "$client"
  if [ "$client" = crictl ]; then cri ps -a -o json; exit; fi
  containerd tasks ls
  while [ $# -gt 0 ]; do
    echo "pod $1 $2"
    containerd containers ls -q "labels.\"io.cri-containerd.kind\"==container,labels.\"io.kubernetes.pod.namespace\"==\"$1\",labels.\"io.kubernetes.pod.name\"==\"$2\""
    shift 2
  done
}

# The other arguments are pairs of a verb and an ID. Failures show in the next listing.
kill_containers() {
  use_runtime "$1"; shift
  while [ $# -gt 0 ]; do
    if [ "$client" = ctr ]; then containerd tasks kill --signal SIGKILL "$2" &
    elif [ "$1" = stop ]; then cri stop --timeout 0 "$2" &
    else { cri stop --timeout 0 "$2" && cri rm "$2"; } &
    fi
    shift 2
  done
  wait
}
