# shellcheck shell=sh

# park_copy LIVE PARKED FILE SIZE parks standard input in place of a manifest that is missing.
park_copy() {
  if [ -e "$1/$3" ] || [ -e "$2/$3" ]; then discard_input; exit; fi
  make_folders "$2"
  fenced_write "$2/$3" "$4"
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
