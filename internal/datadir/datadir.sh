# shellcheck shell=sh
# These work on one master's data for one run. Each takes the four arguments of use_run first.
#
# In the run's folder, new/ appears complete when staging ends, and holds member/ until the swap. old/ receives the data from before.
# A WAL with a directory of its own has a second folder for the run there. That directory may be a mount point, so its files move
# one by one. While the file "cleared" exists the files there are the new ones, and otherwise the old.

use_run() {
  data=$1 wal=$2 run=$3 work=$4
  walwork=$wal/etcd-restore/$run
}

# An attempt that was killed may not have synced its last change, and this one goes by what it finds.
continue_run() {
  use_run "$@"
  sync_paths "$data" "$work"/* ${wal:+"$walwork"/*}
}

# --- Looking

any() { [ -e "$1" ]; }
is_swapped() { [ -d "$work/new" ] && [ ! -e "$work/new/member" ]; }
is_moved() { is_swapped || any "$work/old"/* || { [ -n "$wal" ] && { [ -e "$walwork/cleared" ] || any "$walwork/old"/*; }; }; }
is_complete() { [ -s "$data/member/snap/db" ] && any "${wal:-$data/member/wal}"/*.wal; }
print_whether() { if "$@"; then printf 'true '; else printf 'false '; fi; }

print_state() {
  use_run "$@"; last_staged=$5
  print_whether [ -d "$work/$last_staged" ]
  print_whether is_moved
  print_whether is_complete
}

# A member that has archived its data is still fetching a new copy, and its pod never bootstraps a cluster.
require_new_data() {
  use_run "$@"; archived=$5
  if ! is_swapped || { ! is_complete && [ "$archived" != true ]; }; then fail "the new data is not complete in $data, so etcd stays parked and does not start"; fi
}

# --- Staging

make_data_folder() { [ -d "$1" ] || { (umask 022; mkdir -p "$(dirname "$1")"); mkdir "$1"; chown "$2" "$1"; sync_paths "$1"; }; }

# Each attempt has its own folder, since a dropped connection can leave the previous upload running.
begin_staging() {
  continue_run "$@"; incoming=$5 owner=$6
  if [ -d "$work/new" ]; then echo staged; exit; fi
  for dir in "$data" ${wal:+"$wal"}; do make_data_folder "$dir" "$owner"; done
  fenced_rm -rf "$work"/incoming-*
  make_folders "$work/old" ${wal:+"$walwork/old"}
  mkdir -p "$work/$incoming/member/snap"
  if [ -z "$wal" ]; then
    mkdir "$work/$incoming/member/wal"
  else
    fenced_rm -rf "$walwork"/incoming-* "$walwork/new"
    mkdir "$walwork/$incoming"
  fi
}

unpack() { if [ "$1" = cat ]; then cat; else "$1" -dc; fi; }

# The digest is of the file as it was written. Taking it on the way, with tee, would cost twice the time.
receive_file() {
  use_run "$@"; shift 4
  incoming=$1 part=$2 name=$3 decompressor=$4 want=$5 size=$6 length=$7
  file=$work/$incoming/member/$part/$name
  [ -z "$wal" ] || [ "$part" != wal ] || file=$walwork/$incoming/$name
  unpack "$decompressor" >"$file" || fail "$name arrived damaged, or could not be written completely"
  got=$(digest <"$file")
  [ "${got%% *}" = "$want" ] || fail "$name arrived damaged"
  [ "$length" = "$size" ] || dd if=/dev/null of="$file" bs=1 seek="$length"
}

# adopt DESTINATION STAGED LIKE gives staged data the owner, and the SELinux label of LIKE.
adopt() {
  require_rename "$2" "$1" "$run"
  chown -R "$owner" "$2"
  if command -v selinuxenabled >/dev/null && selinuxenabled; then chcon -R --reference="$3" "$2"; fi
  sync_paths "$2"/* "$2"/*/*/*
}

finish_staging() {
  use_run "$@"; incoming=$5 owner=$6
  if [ -n "$wal" ]; then
    adopt "$wal" "$walwork/$incoming" "$wal"
    fenced_mv "$walwork/$incoming" "$walwork/new"
  fi
  like=$data; [ ! -d "$data/member" ] || like=$data/member
  adopt "$data" "$work/$incoming" "$like"
  [ -d "$work/new" ] || fenced_mv "$work/$incoming" "$work/new"
}

# The rename comes first: new/ without member/ would read as swapped. rmdir spares any folder that holds data.
# pods/ is what the platform has staged beside the data.
unstage() {
  continue_run "$@"
  if [ -d "$work/new" ]; then
    [ -d "$work/new/member" ] || fail "the staged data is in use"
    fenced_mv "$work/new" "$work/incoming-unwanted-$$"
  fi
  if [ -d "$work/pods" ]; then
    [ ! -e "$work/pods/placed" ] || fail "the staged static pod resources are in use"
    fenced_mv "$work/pods" "$work/incoming-unwanted-pods-$$"
  fi
  fenced_rm -rf "$work"/incoming-* "$data/.probe-$run"
  rmdir "$work/old" "$work" "${work%/*}" 2>/dev/null || :
  if [ -n "$wal" ]; then
    fenced_rm -rf "$walwork"/incoming-* "$walwork/new" "$wal/.probe-$run"
    rmdir "$walwork/old" "$walwork" "${walwork%/*}" 2>/dev/null || :
  fi
  sync_paths "$work" ${wal:+"$walwork"}
}

# --- Swapping

# Every move names the folder to move into, so that a repeated move fails instead of nesting folders.
fenced_move() { fenced_mv "$1" "$2/"; }
fenced_move_if_there() { [ ! -e "$1" ] || fenced_move "$1" "$2"; }

fenced_move_wal() {
  for file in "$1"/*.wal "$1"/*.tmp "$1"/*.broken; do fenced_move_if_there "$file" "$2"; done
}

# A member/ that is in the way was made by an etcd that someone started in mid-swap. It is kept like any other.
keep_stray_member() { if [ -e "$data/member" ]; then make_folders "$work/stray-$$"; fenced_move "$data/member" "$work/stray-$$"; fi; }

# revision.json has the cluster ID of the data beside it. etcd's pod trusts that file first, so it moves with the data.
keep_old_member() {
  if [ -e "$data/member" ] && [ ! -e "$work/old/member" ]; then fenced_move "$data/member" "$work/old"; fi
  keep_stray_member
  if [ -e "$work/old/revision.json" ]; then fenced_delete "$data/revision.json"; else fenced_move_if_there "$data/revision.json" "$work/old"; fi
  fenced_move_if_there "$data/revision.json.tmp" "$work/old"
}

swap_data() {
  continue_run "$@"
  [ -d "$work/new" ] || fail "the staged data is gone from $work"
  if [ -n "$wal" ]; then
    if [ ! -e "$walwork/cleared" ]; then
      fenced_move_wal "$wal" "$walwork/old"
      fenced_mark "$walwork/cleared"
    fi
    fenced_move_wal "$walwork/new" "$wal"
  fi
  if [ -d "$work/new/member" ]; then
    keep_old_member
    fenced_move "$work/new/member" "$data"
  fi
}

# This is the swap for a master that the platform will add later. Its pod waits to be added only if it has no data.
swap_for_nothing() {
  continue_run "$@"
  [ -d "$work/pods" ] || fail "the run's folder $work is gone"
  keep_old_member
}

unswap_data() {
  continue_run "$@"
  if is_swapped; then
    fenced_move_if_there "$data/revision.json" "$work/new"
    fenced_move "$data/member" "$work/new"
  fi
  if [ -n "$wal" ] && [ -d "$walwork/old" ]; then
    if [ -e "$walwork/cleared" ]; then
      fenced_move_wal "$wal" "$walwork/new"
      fenced_delete "$walwork/cleared"
    fi
    fenced_move_wal "$walwork/old" "$wal"
  fi
  fenced_move_if_there "$work/old/revision.json.tmp" "$data"
  fenced_move_if_there "$work/old/revision.json" "$data"
  if [ -e "$work/old/member" ]; then keep_stray_member; fenced_move "$work/old/member" "$data"; fi
}

# --- Replacing a member

# An etcd with no data deletes its WAL directory and re-creates it. So the runs' folders in there are moved beside it until then.
return_kept_wals() {
  continue_run "$@"
  kept_wals=$wal/etcd-restore waiting=$wal.etcd-restore
  if [ -n "$wal" ] && [ -d "$waiting" ]; then
    [ ! -e "$kept_wals" ] || fail "both $kept_wals and $waiting exist"
    make_folders "$wal"; fenced_mv "$waiting" "$kept_wals"
  fi
}

# A WAL that appears after the first one was moved belongs to an etcd that someone started in between.
set_data_aside() {
  return_kept_wals "$@"; owner=$5
  make_data_folder "$data" "$owner"
  make_folders "$work/old"
  require_rename "$work/old" "$data" "$run"
  if [ -n "$wal" ] && [ -d "$wal" ]; then
    kept=$walwork/old; [ ! -e "$walwork/cleared" ] || kept=$walwork/stray-$$
    make_folders "$kept"
    fenced_move_wal "$wal" "$kept"
    fenced_mark "$walwork/cleared"
    require_rename "$wal" "$wal/.." "$run"
    fenced_mv "$kept_wals" "$waiting"
  fi
  keep_old_member
}

sync_snapshot_folder() { use_run "$@"; sync_paths "$data/member/snap"; }

# The first copy is the original, so a repeated call keeps it. The new file gets the old file's owner, mode and label.
rewrite_file() {
  use_run "$@"; file=$5 kept=$work/files$6 size=$7
  make_folders "${kept%/*}"
  [ -e "$kept" ] || fenced_copy "$file" "$kept"
  fenced_write "$file" "$size" cp -p "$file"
  # An attempt that was killed leaves its draft, which may hold a key.
  fenced_rm -f "${file%/*}/.${file##*/}".draft-*
}
