# shellcheck shell=sh
# These only look.

# It prints nothing if the kubelet is not installed.
print_kubelet_version() { if command -v kubelet >/dev/null; then kubelet --version; fi; }

# print_missing_images ENDPOINT IMAGE...
print_missing_images() {
  use_endpoint "$1"; shift
  for image; do
    if command -v crictl >/dev/null; then cri inspecti "$image" >/dev/null 2>&1 || echo "$image"
    else containerd images ls -q | grep -qxF -- "$image" || echo "$image"
    fi
  done
}
