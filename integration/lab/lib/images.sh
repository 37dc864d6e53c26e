# shellcheck shell=bash
# The container images, made without a registry. As in a real cluster, each program has an image of its own,
# so the kubelet can delete one that no container uses. OpenShift's names are added on each node.

# Each version of kubeadm asks for one of these.
PAUSE_TAGS='pause:3.9 pause:3.10 pause:3.10.1'

build_images() {
  local program
  if [[ $LAB_FLAVOUR == openshift ]]; then
    build_image "$OPENSHIFT/images-$LAB_ETCD.tar" pause:3.10 '' "$KUBE_BIN"/kube-{apiserver,controller-manager,scheduler} "$ETCD_BIN"/etcd* "$OPENSHIFT/lab-openshift"
    return
  fi
  build_image "$BIN/pause.tar" "$PAUSE_TAGS" ''
  build_image "$ETCD_BIN/image.tar" "etcd:$(etcd_version)-0" '' "$ETCD_BIN"/etcd*
  for program in kube-{apiserver,controller-manager,scheduler}; do
    build_image "$KUBE_BIN/$program.tar" "$program:$(kube_version)" '' "$KUBE_BIN/$program"
  done
  is_production || return 0
  build_image "$KUBE_BIN/kube-proxy.tar" "kube-proxy:$(kube_version)" '' "$KUBE_BIN/kube-proxy" /usr/sbin/{iptables{,-save,-restore},conntrack}
  build_image "$BIN/coredns.tar" "coredns:v$COREDNS_RELEASE" coredns "$BIN/coredns"
  build_image "$BIN/workload.tar" workload:1 workload "$BIN/workload"
}

# images_of NAME prints the archives that a node needs.
images_of() {
  if [[ $LAB_FLAVOUR == openshift ]]; then
    echo "$OPENSHIFT/images-$LAB_ETCD.tar"
    return
  fi
  echo "$BIN/pause.tar"
  [[ $1 == worker-* ]] || echo "$ETCD_BIN/image.tar"
  [[ $1 != master-* && $1 != spare-* ]] || printf '%s\n' "$KUBE_BIN"/kube-{apiserver,controller-manager,scheduler}.tar
  if is_production; then printf '%s\n' "$KUBE_BIN/kube-proxy.tar" "$BIN"/{coredns,workload}.tar; fi
}

import_images() {
  local archive
  images_of "$1" | while read -r archive; do
    node "$1" ctr -n k8s.io images import - <"$archive" >/dev/null
  done
}

# build_image ARCHIVE "TAG..." ENTRYPOINT PROGRAM... With no entry point, a container sleeps.
build_image() {
  if [[ -f $1 && -z $(find -L "$LIB/images.sh" "${@:4}" -newer "$1") ]]; then return; fi
  local dir=$1.d start='"Cmd":["/bin/sleep","2147483647"]' tags arch
  [[ -z $3 ]] || start="\"Entrypoint\":[\"$3\"]"
  read -ra tags <<<"$2"
  case $(uname -m) in
    x86_64) arch=amd64 ;;
    aarch64) arch=arm64 ;;
    *) arch=$(uname -m) ;;
  esac
  rm -rf "$dir"
  make_layer "$dir/fs" "${@:4}"
  tar -C "$dir/fs" -cf "$dir/layer.tar" .
  cat >"$dir/config.json" <<JSON
{"architecture":"$arch","os":"linux",
 "config":{"Env":["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin"],$start},
 "rootfs":{"type":"layers","diff_ids":["sha256:$(sha256sum <"$dir/layer.tar" | head -c64)"]}}
JSON
  cat >"$dir/manifest.json" <<JSON
[{"Config":"config.json","Layers":["layer.tar"],"RepoTags":[$(printf '"lab.invalid/%s"\n' "${tags[@]}" | paste -sd,)]}]
JSON
  tar -C "$dir" -cf "$dir/image.tar" manifest.json config.json layer.tar
  mv "$dir/image.tar" "$1"
  rm -rf "$dir"
}

# make_layer DIR PROGRAM... also adds a shell, and the libraries that the programs need.
make_layer() {
  local fs=$1 program library plugins=()
  mkdir -p "$fs"/{usr/{local/bin,lib,lib64},bin,tmp,run}
  ln -s usr/lib "$fs/lib"
  ln -s usr/lib64 "$fs/lib64"
  for program in "${@:2}"; do
    cp -L "$program" "$fs/usr/local/bin"
    case $program in
      */lab-openshift) ln -s lab-openshift "$fs/usr/local/bin/discover-etcd-initial-cluster" ;;
      */iptables) plugins=(/usr/lib/*/xtables/*.so); cp -L --parents "${plugins[@]}" "$fs" ;;
    esac
  done
  cp "$(type -P busybox)" "$fs/bin/busybox"
  ln -s busybox "$fs/bin/sh"
  ln -s busybox "$fs/bin/sleep"
  # conda-forge's Kubernetes needs the ELF loader and no library, which ldd calls static.
  cp -L /lib64/ld-linux*.so.* "$fs/lib64" 2>/dev/null || cp -L /lib/ld-linux*.so.* "$fs/lib"
  for library in $(ldd "$fs"/usr/local/bin/* "$fs/bin/busybox" "${plugins[@]}" 2>/dev/null | sed -n 's/.*=> \(\/[^ ]*\).*/\1/p' | sort -u); do
    cp -L --parents "$library" "$fs"
  done
}
