# shellcheck shell=sh
# Every script starts with these. It runs as root, with set -eu, LC_ALL=C and umask 077.

fail() { echo "$*" >&2; exit 1; }

# A slow disk or a dropped connection can delay a script for any time. So a script checks the lock again before each change.
fence() { [ -z "${lock_ours-}" ] || lock_require; }
fenced_mv() { fence; mv "$@"; }
fenced_rm() { fence; rm "$@"; }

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
  fenced_mv -f "$write_draft" "$write_file"
  trap - EXIT
  sync "${write_file%/*}"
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
