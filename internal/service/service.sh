# shellcheck shell=sh

# park_copy LIVE PARKED FILE SIZE parks standard input in place of a manifest that is missing.
park_copy() {
  if [ -e "$1/$3" ] || [ -e "$2/$3" ]; then discard_input; exit; fi
  make_folders "$2"
  fenced_write "$2/$3" "$4"
}

# await_taken_up PODS LOGS MANIFEST TICKS prints "waiting" unless the kubelet makes a pod's folder after the manifest's date, within that many twentieths of a second.
# A shell that compares whole seconds errs towards "taken up", and so does an empty PODS. A kubelet with another --root-dir may have left
# old folders in PODS, so a folder in LOGS counts too. That is made later, but before the pod's first container.
# shellcheck disable=SC3013 # Every shell has -nt, and POSIX has had it since 2024.
await_taken_up() {
  ticks=$4
  while :; do
    for folder in "$1"/*; do
      [ -e "$folder" ] && [ "$3" -nt "$folder" ] || return 0
    done
    for folder in "$2"/*; do
      [ ! -e "$folder" ] || [ "$3" -nt "$folder" ] || return 0
    done
    [ "$ticks" -gt 0 ] || break
    ticks=$((ticks - 1))
    sleep 0.05
  done
  echo waiting
}

# replace_manifest FILE SIZE does nothing if the manifest has been parked meanwhile.
replace_manifest() {
  if [ -e "$1" ]; then fenced_write "$1" "$2" cp -p "$1"; else discard_input; fi
}

# The rules live as long as this transient unit, so a stop, its time limit and a reboot all remove them.
refusal=etcd-restore-refuse.service

end_refusal() { systemctl stop "$refusal" 2>/dev/null || ! systemctl is-active "$refusal" >/dev/null; }

# refuse_address SECONDS HOST PORT OWN-API leaves out the master's own API server, which the run must reach, and which calls itself over loopback.
refuse_address() {
  seconds=$1 host=$2 port=$3 own=$4
  end_refusal
  case $host in
    *:*) addresses=$host ;;
    *[!0-9.]*) addresses=$(getent ahosts "$host" | cut -d ' ' -f 1 | sort -u) ;;
    *) addresses=$host ;;
  esac
  set --
  for address in $addresses; do
    case $own in "$address:$port" | "[$address]:$port") continue ;; esac
    case $address in 127.* | ::1) [ "$port" != "${own##*:}" ] || continue ;; esac
    case $address in *:*) program=ip6tables ;; *) program=iptables ;; esac
    program=$(command -v "$program")
    rule="OUTPUT -p tcp -d $address --dport $port -j REJECT --reject-with tcp-reset"
    set -- "$@" -p "ExecStartPre=$program -w 2 -I $rule" -p "ExecStopPost=-$program -w -D $rule"
  done
  [ $# = 0 ] || systemd-run --quiet --collect --unit "$refusal" "$@" sleep "$seconds"
}

# The kubelet deletes no image that has the first label. The second says that the pin is ours to remove.
pinned=io.cri-containerd.pinned ours=etcd-restore.pinned

# pin_images ENDPOINT IMAGE...
pin_images() {
  use_endpoint "$1"; shift
  is_containerd || return 0
  unpinned=$(containerd images ls -q "labels.\"$pinned\"!=pinned")
  for image; do
    # A short name, or one with both a tag and a digest, is stored in another form.
    printf '%s\n' "$unpinned" | grep -qxF -- "$image" ||
      image=$(cri inspecti -o go-template --template '{{.status.id}}' "$image" 2>/dev/null) || continue
    if printf '%s\n' "$unpinned" | grep -qxF -- "$image"; then containerd images label "$image" "$pinned=pinned" "$ours=true" >/dev/null; fi
  done
}

unpin_images() {
  use_endpoint "$1"
  is_containerd || return 0
  for image in $(containerd images ls -q "labels.\"$ours\"==true"); do containerd images label "$image" "$pinned=" "$ours=" >/dev/null; done
}

came_back() { echo "$*" >&2; exit 73; }

# require_parked_pods LIVE FILE...
require_parked_pods() {
  live=$1; shift
  for file; do
    [ ! -e "$live/$file" ] || came_back "$file is back in $live; stop whatever puts it there"
  done
}

# require_parked_units [UNIT DROP-IN]...
require_parked_units() {
  while [ $# -gt 0 ]; do
    [ -e "$2" ] || came_back "$1 can start again, since $2 is gone; stop whatever deletes that file"
    shift 2
  done
}
