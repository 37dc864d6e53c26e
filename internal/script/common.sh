# shellcheck shell=sh
# Every script starts with these. It runs as root, with set -eu, LC_ALL=C and umask 077.

fail() { echo "$*" >&2; exit 1; }

# A slow disk or a dropped connection can delay a script for any time. So a script checks the lock again before each change.
fence() { [ -z "${lock_ours-}" ] || lock_require; }

# fenced_rm is for drafts and other things that a power cut may bring back without harm.
fenced_rm() { fence; rm "$@"; }

# sync_paths PATH... syncs those that exist, and the folders above them. A read-only folder may not support that.
sync_paths() {
  sync_seen=''
  for sync_path; do
    shift
    while :; do
      case $sync_seen in *"<$sync_path>"*) break ;; esac
      sync_seen="$sync_seen<$sync_path>"
      [ ! -w "${sync_path:-/}" ] || set -- "$@" "${sync_path:-/}"
      sync_path=${sync_path%/*}
    done
  done
  [ $# = 0 ] || sync "$@"
}

# Each of these four survives a power cut once it has returned, so such changes reach the disk in their order.
# fenced_mv FROM TO moves into TO if that ends with a slash.
fenced_mv() { fence; mv -f "$1" "$2"; sync "${1%/*}/" "${2%/*}/"; }
fenced_delete() { fenced_rm -rf "$1"; sync_paths "$1"; }
fenced_mark() { fence; : >"$1"; sync_paths "$1"; }
make_folders() { mkdir -p "$@"; sync_paths "$@"; }

discard_input() { cat >/dev/null; }

# fenced_write FILE SIZE [SETUP...] replaces FILE with standard input atomically, and syncs it. SETUP runs first, with
# the temporary file's path as its last argument, and can set that file's owner and mode.
fenced_write() {
  write_file=$1 write_size=$2; shift 2
  # The kubelet ignores a name that starts with a dot.
  write_draft=${write_file%/*}/.${write_file##*/}.draft-$$
  trap 'rm -f "$write_draft"' EXIT
  : >"$write_draft"
  [ $# = 0 ] || "$@" "$write_draft"
  cat >"$write_draft"
  [ "$(($(wc -c <"$write_draft")))" = "$write_size" ] || fail "${write_file##*/} arrived cut short"
  sync "$write_draft"
  fenced_mv "$write_draft" "$write_file"
  trap - EXIT
}

# fenced_copy FROM TO is fenced_write from a file, with that file's owner and mode.
# shellcheck disable=SC2094 # FROM is only read.
fenced_copy() { fenced_write "$2" "$(($(wc -c <"$1")))" cp -p "$1" <"$1"; }

# use_endpoint ENDPOINT names the container runtime for the next three. An empty one means the client's default.
use_endpoint() { endpoint=$1; }
cri() { crictl ${endpoint:+--runtime-endpoint "$endpoint"} --timeout 20s "$@"; }
containerd() { ctr ${endpoint:+--address "${endpoint#unix://}"} --timeout 20s -n k8s.io "$@"; }
is_containerd() { case ${endpoint:-containerd} in *containerd*) command -v ctr >/dev/null ;; *) false ;; esac; }

# OpenSSL uses the processor's SHA instructions, and is four times as fast as a sha256sum that does not.
digest() {
  case $(openssl dgst -sha256 -r </dev/null 2>/dev/null) in
    e3b0c44298fc1c14*) openssl dgst -sha256 -r ;;
    *) if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi ;;
  esac
}

# require_rename FROM TO RUN: mv copies silently across mounts, even two of one filesystem. A hard link fails wherever a rename would.
require_rename() {
  fenced_rm -f "$2/.probe-$3"
  : >"$1/.probe"
  ln "$1/.probe" "$2/.probe-$3" || fail "$1 is not on the same mount as $2, so the swap would not be a rename"
  fenced_rm "$1/.probe" "$2/.probe-$3"
}
