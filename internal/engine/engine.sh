# shellcheck shell=sh
# The lock is a folder of files that are named by epoch. The highest is in force, and holds one line: the node's time at
# the last heartbeat, the holder's token and the holder's name. Taking the lock is linking the next number, which only one can do.
# These share a shell with the command that they guard, so their variables start with lock_.

# The holder may raise its own epoch between the listing and the read, which must not look like a lost lock.
lock_read() {
  for _ in 1 2 3; do
    lock_epoch=0 lock_beat=0 lock_token='' lock_holder=''
    for lock_file in "$lock_dir"/*; do
      lock_file=${lock_file##*/}
      case $lock_file in *[!0-9]*) ;; *) [ "$lock_file" -le "$lock_epoch" ] || lock_epoch=$lock_file ;; esac
    done
    if [ "$lock_epoch" = 0 ] || read -r lock_beat lock_token lock_holder 2>/dev/null <"$lock_dir/$lock_epoch"; then break; fi
  done
  case $lock_beat in '' | *[!0-9]*) lock_beat=0 ;; esac
}

lock_lost() { echo "the lock was taken over by ${lock_holder:-another command, or was lost when this master restarted}" >&2; exit 97; }

# lock_is_live SECONDS
lock_is_live() { lock_age=$(($(date +%s) - lock_beat)); [ "${lock_age#-}" -lt "$1" ]; }

# lock_require exits unless the epoch and token in lock_ours are still current. This stops commands that are left
# running after a dropped connection.
lock_require() { lock_read; [ "$lock_epoch $lock_token" = "${lock_ours-}" ] || lock_lost; }

lock_take() {
  lock_dir=$1 token=$2 holder=$3 lease=$4 renewing=$5
  mkdir -p "$lock_dir"
  lock_read
  if [ "$lock_token" != "$token" ]; then
    [ "$renewing" = false ] || lock_lost
    if lock_is_live "$lease"; then echo "$lock_holder" >&2; exit 96; fi
  fi
  draft=$lock_dir/.$$
  trap 'rm -f "$draft"' EXIT
  printf '%s %s %s\n' "$(date +%s)" "$token" "$holder" >"$draft"
  if ! ln "$draft" "$lock_dir/$((lock_epoch + 1))"; then
    [ -e "$lock_dir/$((lock_epoch + 1))" ] || exit 1
    exit 96
  fi
  rm -f "$lock_dir/$lock_epoch"
  echo $((lock_epoch + 1))
}

# lock_renew DIR TOKEN [TIME]. A heartbeat need not survive a power cut, so it is not synced.
lock_renew() {
  lock_dir=$1
  lock_read
  [ "$lock_token" = "$2" ] || lock_lost
  printf '%s %s %s\n' "${3:-$(date +%s)}" "$2" "$lock_holder" >"$lock_dir/.$$"
  mv -f "$lock_dir/.$$" "$lock_dir/$lock_epoch"
}

# lock_print_holder DIR SECONDS
lock_print_holder() {
  lock_dir=$1
  lock_read
  if lock_is_live "$2"; then echo "$lock_holder"; fi
}

# write_journal DIR RUN SIZE
write_journal() {
  make_folders "$1"
  fenced_write "$1/$2.json" "$3"
}
