# shellcheck shell=bash
# The container images, made without a registry: one layer holds every program,
# and it is tagged under each name that kubeadm asks for.

build_images() {
  if [[ -f $IMAGES && -z $(find "$BIN" "$ETCD_BIN" -maxdepth 1 -newer "$IMAGES" -type f) ]]; then return; fi
  local dir=$IMAGES.d kube arch
  kube=$(kube_version)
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
[{"Config":"config.json","Layers":["layer.tar"],"RepoTags":["lab.invalid/pause:3.10","lab.invalid/etcd:$(etcd_version)-0",
 "lab.invalid/kube-apiserver:$kube","lab.invalid/kube-controller-manager:$kube","lab.invalid/kube-scheduler:$kube"]}]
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
