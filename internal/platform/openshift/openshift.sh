# shellcheck shell=sh
# On OpenShift a run's folder also has pods/, which appears complete. before/ is what the master ran: the operators use revision
# numbers again after a restore, and overwrite those folders. after/ is what is put back, and replaced/ the folders that had the
# same names. The file "placed" exists while any may be swapped.

# The functions take a run's four folder arguments first, and most then take the folder of the static pod resources.
# An attempt that was killed may not have synced its last change, and this one goes by what it finds.
continue_with_resources() {
  data=$1 run=$3 work=$4 resources=${5-}
  pods=$work/pods
  sync_paths "$data" "$pods/placed"
}

sync_tree() { find "$1" -exec sync {} +; }

stage_resources() {
  continue_with_resources "$@"; incoming=$work/$6 want=$7
  if [ -d "$pods" ]; then discard_input; exit; fi
  make_folders "$work/old"
  mkdir -p "$incoming/replaced"
  [ ! -d "$data" ] || require_rename "$incoming" "$data" "$run"
  got=$(tee "$incoming/files.tar" | digest)
  [ "${got%% *}" = "$want" ] || fail "the static pod resources arrived damaged"
  tar -xpmf "$incoming/files.tar" -C "$incoming"
  fenced_rm "$incoming/files.tar"
  for folder in "$incoming"/after/static-pod-resources/*; do
    [ ! -d "$folder" ] || [ ! -e "$resources/${folder##*/}" ] || cp -pR "$resources/${folder##*/}" "$incoming/replaced/"
  done
  sync_tree "$incoming"
  [ -d "$pods" ] || fenced_mv "$incoming" "$pods"
}

# The copy takes its SELinux label from where it is made. The pruner would fail on a draft that was named like a revision.
fenced_place() {
  draft=$resources/.etcd-restore-draft
  fenced_rm -rf "$draft"
  cp -pR "$1" "$draft"
  sync_tree "$draft"
  fenced_rm -rf "${resources:?}/${1##*/}"
  fenced_mv "$draft" "$resources/${1##*/}"
}

place_resources() {
  continue_with_resources "$@"
  fenced_mark "$pods/placed"
  for folder in "$pods"/after/static-pod-resources/*; do fenced_place "$folder"; done
}

unplace_resources() {
  continue_with_resources "$@"
  [ -e "$pods/placed" ] || exit 0
  for folder in "$pods"/after/static-pod-resources/*; do
    name=${folder##*/}
    if [ -d "$pods/replaced/$name" ]; then fenced_place "$pods/replaced/$name"; else fenced_delete "${resources:?}/$name"; fi
  done
  fenced_rm -rf "$resources/.etcd-restore-draft"
  fenced_delete "$pods/placed"
}

# The other arguments are the archives that were there before the run, and are not ours to move.
move_archives() {
  continue_with_resources "$@"; shift 4
  for archive in "$data"/member-removed-archive-*; do
    case " $* " in *" ${archive##*/} "*) continue ;; esac
    [ -d "$archive" ] || continue
    fenced_mv "$archive" "$work/${archive##*/}-$$"
    echo moved
  done
}
