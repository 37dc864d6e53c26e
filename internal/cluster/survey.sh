# shellcheck shell=sh
# These only look. Each prints lines of a key and a value.

print_hostname() { uname -n; }

print_route() { ip route get "$1"; }

# describe_machine RESOLV-CONF PROC
describe_machine() {
  echo "clock $(date +%s)"
  echo "hostname $(uname -n)"
  if command -v ip >/dev/null; then ip -o addr show | while read -r _ name _ address _; do printf 'address %s\ninterface %s %s\n' "${address%/*}" "$name" "$address"; done
  else for address in $(hostname -I 2>/dev/null); do echo "address $address"; done
  fi
  [ ! -f "$1" ] || while read -r key value _; do [ "$key" != nameserver ] || echo "nameserver $value"; done <"$1"
  for file in "$2"/[0-9]*/comm; do
    { read -r name <"$file"; } 2>/dev/null || continue
    case $name in kube-proxy | kube-router | cilium-agent | ovnkube | openshift-sdn* | antrea-agent) echo "proxy $name" ;; esac
  done
}

nearest_folder() { while [ ! -d "$1" ]; do set -- "$(dirname "$1")"; done; printf %s "$1"; }

# describe_folders PODS FOLDER... For root too, test -w fails on a filesystem that is mounted read-only.
describe_folders() {
  pods=$1; shift
  for folder; do [ -w "$(nearest_folder "$folder")" ] || printf 'read-only %s\n' "$folder"; done
  set -- "$pods"/*/volumes/*/*
  [ ! -e "$1" ] || echo volumes
  if command -v iptables >/dev/null && command -v systemd-run >/dev/null; then echo firewall; fi
}

# Prints the free KiB and the mount point.
filesystem() { df -Pk "$1" | tail -n 1 | { read -r _ _ _ free _ mount; printf '%s %s' "$free" "$mount"; }; }

# Prints what two folders share if a rename between them works. Beside the mount point, a project quota shows in the
# size, and a subvolume in the device.
rename_domain() {
  set -- "$(nearest_folder "$1")"
  df -Pk "$1" | tail -n 1 | { read -r _ total _ _ _ mount; printf '%s %s ' "$total" "$mount"; }
  stat -c %d "$1" 2>/dev/null || :
}

# shellcheck disable=SC2046 # This splits the listing into its fields.
read_listing() { set -f; set -- $(ls -dnL "$1"); set +f; user=$3 group=$4 size=$5; }

# describe_images VAR-LIB ENDPOINT DATA-MOUNT
describe_images() {
  images=$1
  for store in containers containerd; do [ ! -d "$1/$store" ] || images=$1/$store; done
  df -Pk "$(nearest_folder "$images")" | tail -n 1 | {
    read -r _ total _ free _ mount
    printf 'images-size %s\nimages-free %s\n' "$total" "$free"
    [ "$mount" != "$3" ] || echo images-with-data yes
  }
  use_endpoint "$2"
  # The server's version comes last.
  if is_containerd; then containerd version 2>/dev/null | sed -n 's/^ *Version: */containerd /p' | tail -n 1; fi
}

describe_disk() {
  data=$1 wal=$2 state=$3
  here=$(filesystem "$(nearest_folder "$data")")
  echo "free ${here%% *}"
  describe_images "$4" "$5" "${here#* }"
  parent=$(nearest_folder "$(dirname "$data")")
  ours=$(rename_domain "$data")
  if [ -L "$data" ]; then :
  elif [ "$(rename_domain "$state")" = "$ours" ]; then echo mount-shared-with state
  elif [ "$(rename_domain "$parent")" = "$ours" ] && [ -w "$parent" ]; then echo mount-shared-with parent
  fi
  printf archives
  for archive in "$data"/member-removed-archive-*; do [ ! -d "$archive" ] || printf ' %s' "${archive##*/}"; done
  echo
  [ -z "$wal" ] || { there=$(filesystem "$(nearest_folder "$wal")"); echo "wal-free ${there%% *}"; }
  for part in member member/snap member/wal; do
    if [ -L "$data/$part" ]; then echo "obstacle $part is a symbolic link"
    elif [ -d "$data/$part" ]; then
      there=$(filesystem "$data/$part")
      [ "${there#* }" = "${here#* }" ] || echo "obstacle $part is a mount point"
    elif [ -e "$data/$part" ] && [ $part = member ]; then echo "obstacle member is not a folder"
    fi
  done
  user=$(id -u) group=$(id -g)
  [ ! -d "$data" ] || read_listing "$data"
  [ ! -d "$data/member" ] || { read_listing "$data/member"; echo data yes; }
  echo "owner $user:$group"
  [ ! -f "$data/member/snap/db" ] || { read_listing "$data/member/snap/db"; echo "size $size"; }
  for program in zstd gzip; do
    if command -v $program >/dev/null; then echo "decompressor $program"; fi
  done
  echo "clock $(date +%s)"
}

kubelet_property() { printf '%s\n' "$properties" | sed -n "s/^$1=//p"; }

# kubelet_flag NAME prints the value that the running kubelet has for a flag, in either of the two forms.
kubelet_flag() { tr '\0' '\n' <"$process/cmdline" | sed -n -e "s/^--$1=//p" -e "/^--$1\$/{n;p;}" | tail -n 1; }

# print_restart_risk ROOT prints why the running kubelet may be unable to start again. It prints nothing if it sees no reason.
print_restart_risk() {
  root=${1%/}
  properties=$(TZ=UTC systemctl show kubelet -p MainPID,ExecMainStartTimestamp,FragmentPath,DropInPaths,EnvironmentFiles 2>/dev/null) || return 0
  process=/proc/$(kubelet_property MainPID)
  [ -e "$process/exe" ] || return 0
  started=$(date -d "$(kubelet_property ExecMainStartTimestamp)" +%s) || return 0
  case $(readlink "$process/exe") in *' (deleted)') echo "its program has been replaced or deleted since it started"; return ;; esac
  config=$(kubelet_flag config) kubeconfig=$(kubelet_flag kubeconfig)
  for file in $config $kubeconfig; do
    [ -s "$root$file" ] || { echo "$file is missing or empty"; return; }
  done
  for file in $config $(kubelet_property FragmentPath) $(kubelet_property DropInPaths) $(kubelet_property EnvironmentFiles | cut -d' ' -f1); do
    if [ -e "$root$file" ] && [ "$(stat -Lc %Y "$root$file")" -gt "$started" ]; then echo "$file has changed since it started"; return; fi
  done
  if [ "$(wc -l <"$root/proc/swaps")" -gt 1 ] && [ "$(kubelet_flag fail-swap-on)" != false ] && ! grep -qs 'failSwapOn"*: *false' "$root$config"; then
    echo "swap is on, and its configuration forbids that"
  fi
}
