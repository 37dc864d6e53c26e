# shellcheck shell=bash
# The container images, made without a registry: one layer holds every program,
# and it is tagged under each name that kubeadm asks for. OpenShift's names are added on each node.

build_images() {
  if [[ -f $IMAGES && -z $(find "$BIN" "$ETCD_BIN" -maxdepth 1 -newer "$IMAGES" -type f) ]]; then return; fi
  local dir=$IMAGES.d tags='"lab.invalid/pause:3.10"' kube arch
  if [[ $LAB_FLAVOUR == kubeadm ]]; then
    kube=$(kube_version)
    tags+=$(printf ',"lab.invalid/%s"' "etcd:$(etcd_version)-0" kube-{apiserver,controller-manager,scheduler}:"$kube")
  fi
  case $(uname -m) in
    x86_64) arch=amd64 ;;
    aarch64) arch=arm64 ;;
    *) arch=$(uname -m) ;;
  esac
  rm -rf "$dir"
  make_layer "$dir/fs"
  tar -C "$dir/fs" -cf "$dir/layer.tar" .
  cat >"$dir/config.json" <<JSON
{"architecture":"$arch","os":"linux",
 "config":{"Env":["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin"],"Cmd":["/bin/sleep","2147483647"]},
 "rootfs":{"type":"layers","diff_ids":["sha256:$(sha256sum <"$dir/layer.tar" | head -c64)"]}}
JSON
  cat >"$dir/manifest.json" <<JSON
[{"Config":"config.json","Layers":["layer.tar"],"RepoTags":[$tags]}]
JSON
  tar -C "$dir" -cf "$dir/images.tar" manifest.json config.json layer.tar
  mv "$dir/images.tar" "$IMAGES"
  rm -rf "$dir"
}

make_layer() {
  local fs=$1 program library
  mkdir -p "$fs"/{usr/{local/bin,lib,lib64},bin,tmp,run}
  ln -s usr/lib "$fs/lib"
  ln -s usr/lib64 "$fs/lib64"
  cp "$BIN"/kube-{apiserver,controller-manager,scheduler} "$ETCD_BIN"/etcd* "$fs/usr/local/bin"
  if [[ $LAB_FLAVOUR == openshift ]]; then
    cp "$OPENSHIFT/lab-openshift" "$fs/usr/local/bin"
    ln -s lab-openshift "$fs/usr/local/bin/discover-etcd-initial-cluster"
  fi
  cp "$(type -P busybox)" "$fs/bin/busybox"
  ln -s busybox "$fs/bin/sh"
  ln -s busybox "$fs/bin/sleep"
  # conda-forge's Kubernetes needs the ELF loader and no library, which ldd calls static.
  cp -L /lib64/ld-linux*.so.* "$fs/lib64" 2>/dev/null || cp -L /lib/ld-linux*.so.* "$fs/lib"
  for program in "$fs"/usr/local/bin/* "$fs/bin/busybox"; do
    for library in $(ldd "$program" 2>/dev/null | sed -n 's/.*=> \(\/[^ ]*\).*/\1/p'); do
      cp -L --parents "$library" "$fs"
    done
  done
}
