# shellcheck shell=bash disable=SC2034 # The other files use these variables.
# What a lab consists of, and where it lives.

LAB=$(realpath -m "${LAB:-/var/tmp/etcd-restore-lab}")
export LAB
ID=${LAB##*/}
CGROUP2=$(findmnt -fnt cgroup2 -o TARGET || true)
CGROUP=$CGROUP2/$ID

VIP=10.1.10.100
# One address is a prefix of another on purpose.
declare -A IP=(
  [master-0]=10.1.10.2 [master-1]=10.1.10.3 [master-2]=10.1.10.31
  [master-3]=10.1.10.4 [master-4]=10.1.10.5 [operator]=10.1.10.200
  [etcd-0]=10.1.10.10 [etcd-1]=10.1.10.11 [etcd-2]=10.1.10.12
)
ALL_MASTERS=(master-0 master-1 master-2 master-3 master-4)
ALL_ETCD_HOSTS=(etcd-0 etcd-1 etcd-2)

# A running lab remembers its settings, so that only `up` has to be given them.
load_settings() {
  if [[ $1 != tools && $1 != up ]]; then
    if [[ -f $LAB/lab.env ]]; then
      # shellcheck source=/dev/null
      source "$LAB/lab.env"
    elif [[ $1 != down ]]; then
      die "no lab is up in $LAB: run '$0 up'"
    fi
  fi
  LAB_MASTERS=${LAB_MASTERS:-3}
  LAB_ETCD_HOSTS=${LAB_ETCD_HOSTS:-0}
  LAB_FLAVOUR=${LAB_FLAVOUR:-kubeadm}
  case $LAB_FLAVOUR in
    kubeadm) LAB_ETCD=${LAB_ETCD:-3.6} ;;
    # Restored members of 3.5 have no name until they start, which OpenShift's start-up rules react to.
    openshift) LAB_ETCD=${LAB_ETCD:-3.5} ;;
    *) die "LAB_FLAVOUR is '$LAB_FLAVOUR'; it must be kubeadm or openshift" ;;
  esac
  LAB_TOOLS=$(realpath -m "${LAB_TOOLS:-/var/tmp/etcd-restore-lab-tools}")
  [[ $LAB_MASTERS == [135] ]] || die "LAB_MASTERS is '$LAB_MASTERS'; it must be 1, 3 or 5"
  [[ $LAB_ETCD == 3.[4-7] ]] || die "LAB_ETCD is '$LAB_ETCD'; it must be 3.4, 3.5, 3.6 or 3.7"
  [[ $LAB_FLAVOUR:$LAB_ETCD != openshift:3.4 ]] || die "the OpenShift flavour needs etcd 3.5 or later"
  [[ $LAB_ETCD_HOSTS == 0 || $LAB_FLAVOUR:$LAB_ETCD_HOSTS == kubeadm:[13] ]] || die "LAB_ETCD_HOSTS is '$LAB_ETCD_HOSTS'; it must be 0, or with kubeadm 1 or 3"
  MASTERS=("${ALL_MASTERS[@]:0:LAB_MASTERS}")
  ETCD_HOSTS=("${ALL_ETCD_HOSTS[@]:0:LAB_ETCD_HOSTS}")
  HOSTS=("${MASTERS[@]}" "${ETCD_HOSTS[@]}")
  BIN=$LAB_TOOLS/bin
  ETCD_BIN=$LAB_TOOLS/etcd-$LAB_ETCD
  OPENSHIFT=$LAB_TOOLS/openshift
  IMAGES=$LAB_TOOLS/images-$LAB_ETCD.tar
  [[ $LAB_FLAVOUR == kubeadm ]] || IMAGES=$OPENSHIFT/images-$LAB_ETCD.tar
}

save_settings() {
  printf '%s=%q\n' LAB_FLAVOUR "$LAB_FLAVOUR" LAB_MASTERS "$LAB_MASTERS" LAB_ETCD "$LAB_ETCD" \
    LAB_ETCD_HOSTS "$LAB_ETCD_HOSTS" LAB_TOOLS "$LAB_TOOLS" >"$LAB/lab.env"
}

need_master() {
  local master
  for master in "${HOSTS[@]}"; do [[ $1 != "$master" ]] || return 0; done
  die "no node is named '$1'; there are: ${HOSTS[*]}"
}
