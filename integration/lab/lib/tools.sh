# shellcheck shell=bash
# Gets the programs that the lab runs. For each, the first of these wins:
# already in LAB_TOOLS, on PATH, installed from apt, conda-forge or Go modules.

declare -A KUBE_RELEASE=([1.30]=1.30.3 [1.31]=1.31.4 [1.32]=1.32.3 [1.33]=1.33.4 [1.34]=1.34.3)
KUBE_PROGRAMS=(kubeadm kubelet kubectl kube-proxy kube-apiserver kube-controller-manager kube-scheduler)
CRICTL_RELEASE=1.34.0
COREDNS_RELEASE=1.8.4
CONTAINERD_RELEASE=1.7.28
declare -A ETCD_RELEASE=([3.4]=3.4.16 [3.5]=3.5.37 [3.6]=3.6.17 [3.7]=3.7.4)
declare -A APT_PACKAGE=(
  [containerd]=containerd [ctr]=containerd [runc]=runc [sshd]=openssh-server [ssh]=openssh-client
  [sudo]=sudo [keepalived]=keepalived [haproxy]=haproxy [busybox]=busybox-static
  [iptables]=iptables [ip]=iproute2 [nsenter]=util-linux [pidof]=sysvinit-utils [zstd]=zstd [dnsmasq]=dnsmasq-base [curl]=curl
  [systemctl]=systemd [conntrack]=conntrack [openssl]=openssl [mkfs.ext4]=e2fsprogs [xfs_io]=xfsprogs
  [/usr/lib/cni/bridge]=containernetworking-plugins
)

tools() {
  MISSING=()
  mkdir -p "$BIN" "$KUBE_BIN" "$ETCD_BIN"
  get_system_programs
  get_kubernetes
  get_crictl
  get_etcd
  [[ $LAB_FLAVOUR != debian ]] || get_debian_etcd
  [[ $LAB_CONTAINERD == system ]] || has "$BIN" containerd-1.7 || build_containerd
  if is_production; then
    get_coredns
    build_workload
  fi
  ((${#MISSING[@]} == 0)) || die "${MISSING[@]}"
  [[ $LAB_FLAVOUR != openshift ]] || build_openshift
  build_images
}

kube_version() { "${1:-$KUBE_BIN/kubeadm}" version -o short; }

etcd_version() { "${1:-$ETCD_BIN/etcd}" --version | sed -n 's/^etcd Version: //p'; }

# Nodes share this machine's /usr, except /usr/local/bin, so these must be the system's own.
get_system_programs() {
  local program packages=()
  for program in "${!APT_PACKAGE[@]}"; do
    PATH=/usr/sbin:/usr/bin type -P "$program" >/dev/null || packages+=("${APT_PACKAGE[$program]}")
  done
  ((${#packages[@]} > 0)) || return 0
  if ((EUID == 0)) && type -P apt-get >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends "${packages[@]}" >/dev/null
  else
    MISSING+=("install these packages as root (Debian's names): ${packages[*]}")
  fi
}

get_kubernetes() {
  local release=${KUBE_RELEASE[$LAB_KUBERNETES]}
  has "$KUBE_BIN" "${KUBE_PROGRAMS[@]}" && return
  [[ $(kube_version kubeadm 2>/dev/null) == "v$LAB_KUBERNETES".* ]] && copy_from_path "$KUBE_BIN" "${KUBE_PROGRAMS[@]}" && return
  if conda_client >/dev/null; then
    copy_from_conda "$KUBE_BIN" "kubernetes-server=$release kubernetes-client=$release" "${KUBE_PROGRAMS[@]}"
  else
    MISSING+=("Kubernetes is missing. Put ${KUBE_PROGRAMS[*]} from the v$release release's server archive in $KUBE_BIN or on PATH, or install micromamba, mamba or conda.")
  fi
}

get_coredns() {
  has "$BIN" coredns && return
  copy_from_path "$BIN" coredns && return
  if conda_client >/dev/null; then
    copy_from_conda "$BIN" "coredns=$COREDNS_RELEASE" coredns
  else
    MISSING+=("CoreDNS is missing. Put coredns, from its v$COREDNS_RELEASE release, in $BIN or on PATH, or install micromamba, mamba or conda.")
  fi
}

build_workload() {
  if [[ -x $BIN/workload && -z $(find "$LIB/../workload" -newer "$BIN/workload") ]]; then return; fi
  if type -P go >/dev/null; then
    CGO_ENABLED=0 go build -C "$LIB/../workload" -buildvcs=false -o "$BIN/workload" .
    touch "$BIN/workload"
  else
    MISSING+=("The production shape needs Go, to build its sample application.")
  fi
}

get_crictl() {
  has "$BIN" crictl && return
  copy_from_path "$BIN" crictl && return
  if type -P go >/dev/null; then
    echo "Building crictl $CRICTL_RELEASE" >&2
    CGO_ENABLED=0 GOBIN=$BIN go install "sigs.k8s.io/cri-tools/cmd/crictl@v$CRICTL_RELEASE"
  else
    MISSING+=("crictl is missing. Put it, from cri-tools v$CRICTL_RELEASE, in $BIN or on PATH, or install Go.")
  fi
}

get_etcd() {
  local release=${ETCD_RELEASE[$LAB_ETCD]} programs=(etcd etcdctl etcdutl) or="Go"
  if [[ $LAB_ETCD == 3.4 ]]; then
    programs=(etcd etcdctl) # etcdutl came with 3.5.
    or="micromamba, mamba or conda"
  fi
  has "$ETCD_BIN" "${programs[@]}" && return
  [[ $(etcd_version etcd 2>/dev/null) == "$LAB_ETCD".* ]] && copy_from_path "$ETCD_BIN" "${programs[@]}" && return
  # 3.4 is not a Go module that builds, and it is the newest that conda-forge has.
  if [[ $LAB_ETCD == 3.4 ]] && conda_client >/dev/null; then
    copy_from_conda "$ETCD_BIN" "etcd=$release" "${programs[@]}"
  elif [[ $LAB_ETCD != 3.4 ]] && type -P go >/dev/null; then
    build_etcd "$release"
  else
    MISSING+=("etcd $LAB_ETCD is missing. Put ${programs[*]} from its v$release release in $ETCD_BIN or on PATH, or install $or.")
  fi
}

# The package is not installed, since it would start an etcd on this machine.
get_debian_etcd() {
  ! compgen -G "$LAB_TOOLS/debian/etcd-server_*.deb" >/dev/null || return 0
  mkdir -p "$LAB_TOOLS/debian"
  (cd "$LAB_TOOLS/debian" && apt-get update -qq && apt-get download -qq etcd-server 2>/dev/null) ||
    MISSING+=("Debian's package etcd-server is missing. Put its .deb file in $LAB_TOOLS/debian.")
}

# etcd's modules carry replace directives, so `go install` refuses them; a scratch module works.
build_etcd() (
  echo "Building etcd $1" >&2
  mkdir -p "$ETCD_BIN/module"
  cd "$ETCD_BIN/module" || exit
  export CGO_ENABLED=0 GOWORK=off
  printf 'module labetcd\ngo 1.26\n' >go.mod
  go get -tool go.etcd.io/etcd/{server,etcdutl,etcdctl}/v3@"v$1"
  go build -o ../etcd go.etcd.io/etcd/server/v3
  go build -o ../etcdutl go.etcd.io/etcd/etcdutl/v3
  go build -o ../etcdctl go.etcd.io/etcd/etcdctl/v3
)

build_containerd() (
  echo "Building containerd $CONTAINERD_RELEASE" >&2
  local module=github.com/containerd/containerd
  mkdir -p "$LAB_TOOLS/containerd"
  cd "$LAB_TOOLS/containerd" || exit
  printf 'module labcontainerd\ngo 1.26\n' >go.mod
  env GOWORK=off go get -tool "$module/cmd/containerd@v$CONTAINERD_RELEASE"
  env CGO_ENABLED=0 GOWORK=off go build -tags no_btrfs,no_zfs,no_aufs,no_devmapper -o "$BIN/containerd-1.7" "$module/cmd/containerd"
)

# has DIR PROGRAM...
has() {
  local program
  for program in "${@:2}"; do [[ -x $1/$program ]] || return 1; done
}

# copy_from_path DIR PROGRAM... takes all or none, so that versions are not mixed.
copy_from_path() {
  local program
  for program in "${@:2}"; do type -P "$program" >/dev/null || return 1; done
  for program in "${@:2}"; do install "$(type -P "$program")" "$1/$program" || return 1; done
}

conda_client() { type -P micromamba || type -P mamba || type -P conda; }

# copy_from_conda DIR "PACKAGE..." PROGRAM...
copy_from_conda() {
  local prefix=$LAB_TOOLS/conda packages program
  read -ra packages <<<"$2"
  echo "Installing $2 from conda-forge" >&2
  rm -rf "$prefix"
  "$(conda_client)" create -qy -p "$prefix" --override-channels -c conda-forge "${packages[@]}" >&2
  for program in "${@:3}"; do ln -fL "$prefix/bin/$program" "$1/$program"; done
  rm -rf "$prefix"
}
