# shellcheck shell=sh
# These make a master of a blank host. No file of the host's own is overwritten.

require_kubeadm() { command -v kubeadm; }

# begin_preparing MARK PARKING-FOLDER MANIFESTS-FOLDER
begin_preparing() { make_folders "$2"; fenced_mark "$1"; umask 022; make_folders "$3"; }

finish_preparing() { fenced_delete "$1"; }

# set_owner OWNER MODE FILE
set_owner() { chown "$1" "$3"; chmod "$2" "$3"; }

# replace_file FILE SIZE OWNER MODE
replace_file() {
  (umask 022; make_folders "${1%/*}")
  fenced_write "$1" "$2" set_owner "$3" "$4"
}

# An attempt that was killed may have left the file, and not synced its folder.
keep_file() { discard_input; sync "${1%/*}/"; }

add_file() { if [ -e "$1" ]; then keep_file "$1"; else replace_file "$@"; fi; }

# The kubelet renews its certificate only if the file is a symbolic link.
add_linked_file() {
  if [ -e "$1" ]; then keep_file "$1"; exit; fi
  target=${1%-*}-restored.pem
  replace_file "$target" "$2" "$3" "$4"
  ln -sf "${target##*/}" "$1"
  sync "${1%/*}/"
}

# run_kubeadm CONFIG KUBELET-CONFIG. Once the kubelet has its configuration, kubeadm has run.
# Running it again would hand the kubelet an etcd with no data.
run_kubeadm() {
  if [ -e "$2" ]; then discard_input; exit; fi
  cat >"$1"
  for phase in 'certs all' 'kubeconfig admin' 'kubeconfig kubelet' 'kubeconfig controller-manager' 'kubeconfig scheduler' 'etcd local' 'control-plane all'; do
    # shellcheck disable=SC2086 # A phase is two words.
    (umask 022; kubeadm init phase $phase --config "$1" >&2)
  done
  sync
}
