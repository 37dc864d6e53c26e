# shellcheck shell=sh

# --- Looking

# print_states UNIT... A failure is a line of the output, since a backup can do without the states.
print_states() {
  for unit; do
    echo "unit=$unit"
    if state=$(systemctl show -p Id,LoadState,UnitFileState,ActiveState,SubState,InvocationID,MainPID,Job,DropInPaths,TriggeredBy -- "$unit" 2>&1); then printf '%s\n' "$state"
    else printf 'failed=%s\n' "$state"
    fi
  done
}

# find_units FOLDER... An instance of a template has no file of its own, so those are found by the links that enable them.
find_units() {
  found=$(for folder; do
    grep -lsE 'etcd|kube-(apiserver|controller-manager|scheduler)' "$folder"/*.service "$folder"/*.wants/*@*.service || :
  done | sed 's|.*/||' | grep -v '@\.service$' | sort -u)
  set -f
  # shellcheck disable=SC2086 # A unit's name has no space.
  print_states $found
}

# describe_unit UNIT PROGRAM USER GROUP PROCESS WITH-VERSION DATABASE
describe_unit() {
  if program=$(command -v -- "$2"); then
    # A program that another user can replace must not run as root.
    # shellcheck disable=SC3067 # Every shell has -O.
    if [ "$(head -c 2 "$program")" = '#!' ]; then echo script yes
    elif [ -O "$program" ] && [ "$6" = true ]; then echo "version $("$program" --version 2>/dev/null | head -n 1)"
    fi
  fi
  if [ -n "$3" ] && user=$(getent passwd -- "$3"); then
    group=$(echo "$user" | cut -d: -f4)
    [ -z "$4" ] || group=$(getent group -- "$4" | cut -d: -f3)
    echo "owner $(echo "$user" | cut -d: -f3):$group"
  fi
  for bound in $(systemctl show -p BoundBy -- "$1" | cut -d= -f2-); do
    if systemctl is-active --quiet -- "$bound"; then echo "bound $bound"; fi
  done
  for part in cmdline environ; do echo "$part $(base64 -w0 "$5/$part" 2>/dev/null)"; done
  [ -z "$7" ] || for open in "$5"/fd/*; do
    file=$(readlink "$open") || continue
    # shellcheck disable=SC3013 # Every shell has -ef.
    case $file in */member/snap/db) [ "$open" -ef "$7" ] || echo "elsewhere ${file%/member/snap/db}" ;; esac
  done
}

print_unit_log() { journalctl --quiet --no-pager --output cat --lines "$2" "_SYSTEMD_UNIT=$1"; }

# The file is opened for reading, since flock would create one that is missing.
require_unlocked() { [ ! -e "$1" ] || flock --nonblock --shared 9 9<"$1" || fail "a process still has $1 open"; }

# --- Changing

# write_drop_in FILE SIZE. systemd warns of a unit's file that not everyone can read.
write_drop_in() {
  (umask 022; make_folders "${1%/*}")
  fenced_write "$1" "$2" chmod 644
}

# set_joining FILE SIZE. systemd must know of it before the parking ends, or a start would have the old member list.
set_joining() { write_drop_in "$@"; systemctl daemon-reload; }

# park_units [FILE TEXT]...
park_units() {
  while [ $# -gt 0 ]; do
    printf %s "$2" | write_drop_in "$1" "${#2}"
    shift 2
  done
  systemctl daemon-reload
}

# Without that mode, systemd would also stop every unit that requires one of these.
stop_units() { fence; systemctl stop --job-mode=ignore-requirements -- "$@"; }

# release_units "UNIT..." DROP-IN... deletes drop-ins, and starts the units.
release_units() {
  start=$1; shift
  for file; do
    fenced_rm -f "${file%/*}/.${file##*/}".draft-*
    fenced_delete "$file"
    rmdir "${file%/*}" 2>/dev/null || :
  done
  systemctl daemon-reload
  for unit in $start; do start_unit "$unit"; done
}

# A unit that has failed too often needs the reset.
start_unit() {
  systemctl reset-failed -- "$1" 2>/dev/null || :
  fence
  systemctl start --no-block -- "$1"
}

# The stop ends the wait of RestartSec=.
start_unit_again() { stop_units "$1"; start_unit "$1"; }
