# shellcheck shell=sh
# Each of these takes the record's folder and the host's root first. Paths are as the host has them.
#
# Before a file changes, the record gets its original under replaced/, or an empty file under added/ if there was none.

use_record() { record=$1 root=$2; }

# Others must be able to pass through the host's own folders.
make_host_folders() { (umask 022; make_folders "$@"); }

add_folder() { use_record "$@"; make_host_folders "$root$3"; }

# note_original PATH. An attempt that was killed may have left a note, and not synced it.
note_original() {
  replaced=$record/replaced$1 added=$record/added$1
  if [ -e "$replaced" ] || [ -e "$added" ]; then sync_paths "$replaced" "$added"
  elif [ -e "$root$1" ]; then make_folders "${replaced%/*}"; fenced_copy "$root$1" "$replaced"
  else mkdir -p "${added%/*}"; fenced_mark "$added"
  fi
}

# An attempt that was killed leaves its draft, which may hold a key.
remove_drafts() { fenced_rm -f "${1%/*}/.${1##*/}".draft-*; }

# set_owner OWNER MODE FILE
set_owner() { chown "$1" "$3"; chmod "$2" "$3"; }

# put_file RECORD ROOT PATH SIZE OWNER MODE
put_file() {
  use_record "$@"
  file=$root$3
  note_original "$3"
  make_host_folders "${file%/*}"
  fenced_write "$file" "$4" set_owner "$5" "$6"
  remove_drafts "$file"
}

# add_link RECORD ROOT PATH TARGET leaves a link alone that is there.
add_link() {
  use_record "$@"
  link=$root$3
  if [ ! -L "$link" ]; then
    [ ! -e "$link" ] || fail "the host has a file or a folder of that name"
    note_original "$3"
    make_host_folders "${link%/*}"
    fence
    ln -s -- "$4" "$link"
  fi
  sync "${link%/*}/"
}

finish_changes() { use_record "$@"; mkdir -p "$record"; fenced_mark "$record/finished"; }

# each_note FUNCTION PART PATH calls FUNCTION with every path that the record has under PART.
each_note() {
  if [ -f "$record/$2$3" ]; then "$1" "$3"
  elif [ -d "$record/$2$3" ]; then
    for note in "$record/$2$3"/* "$record/$2$3"/.[!.]* "$record/$2$3"/..?*; do
      case $note in */.*.draft-*) ;; *) each_note "$1" "$2" "${note#"$record/$2"}" ;; esac
    done
  fi
}

remove_added() { remove_drafts "$root$1"; fenced_rm -f "$root$1"; sync_paths "$root$1"; }
put_back() { fenced_copy "$record/replaced$1" "$root$1"; remove_drafts "$root$1"; }

# The record goes last and at once, since a part of it could not tell what is still to be undone.
undo_changes() {
  use_record "$@"
  if [ -d "$record" ]; then
    fenced_delete "$record/finished"
    each_note remove_added added ''
    each_note put_back replaced ''
    fenced_rm -rf "$record.undone"
    fenced_mv "$record" "$record.undone"
  fi
  fenced_delete "$record.undone"
  rmdir "${record%/*}" 2>/dev/null || :
  sync_paths "${record%/*}"
}
