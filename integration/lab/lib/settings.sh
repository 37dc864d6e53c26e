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
  [worker-0]=10.1.10.20 [worker-1]=10.1.10.21
  [spare-0]=10.1.10.60 [spare-1]=10.1.10.61 [spare-2]=10.1.10.62 [spare-3]=10.1.10.63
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
  set_defaults
  check_settings
  MASTERS=("${ALL_MASTERS[@]:0:LAB_MASTERS}")
  ETCD_HOSTS=("${ALL_ETCD_HOSTS[@]:0:LAB_ETCD_HOSTS}")
  [[ $LAB_FLAVOUR != debian ]] || MASTERS=()
  # MEMBERS are the hosts that run etcd.
  MEMBERS=("${ETCD_HOSTS[@]}")
  ((LAB_ETCD_HOSTS > 0)) || MEMBERS=("${MASTERS[@]}")
  BIN=$LAB_TOOLS/bin
  KUBE_BIN=$LAB_TOOLS/kubernetes-$LAB_KUBERNETES
  ETCD_BIN=$LAB_TOOLS/etcd-$LAB_ETCD
  OPENSHIFT=$LAB_TOOLS/openshift
  API_ADDRESS=$VIP:8443
  [[ $LAB_ADDRESS == haproxy ]] || API_ADDRESS=$VIP:6443
}

set_defaults() {
  [[ ${LAB_FLAVOUR:-} != debian ]] || : "${LAB_ETCD_HOSTS:=3}"
  : "${LAB_FLAVOUR:=kubeadm}" "${LAB_KUBERNETES:=1.34}" "${LAB_MASTERS:=3}" "${LAB_ETCD_HOSTS:=0}" "${LAB_ADDRESS:=haproxy}" "${LAB_VAR_SIZE:=4G}" "${LAB_CONTAINERD:=system}"
  # Restored members of 3.5 have no name until they start, which OpenShift's start-up rules react to.
  [[ $LAB_FLAVOUR != openshift ]] || : "${LAB_ETCD:=3.5}"
  [[ $LAB_FLAVOUR == kubeadm ]] || : "${LAB_SHAPE:=light}"
  [[ $LAB_KUBERNETES == 1.34 ]] || : "${LAB_ETCD:=3.5}"
  : "${LAB_SHAPE:=production}" "${LAB_ETCD:=3.6}" "${LAB_EVENTS_ETCD:=0}"
  LAB_TOOLS=$(realpath -m "${LAB_TOOLS:-/var/tmp/etcd-restore-lab-tools}")
}

check_settings() {
  one_of LAB_FLAVOUR kubeadm openshift kubespray units debian
  one_of LAB_SHAPE production light
  one_of LAB_KUBERNETES 1.3{0..4}
  one_of LAB_ETCD 3.{4..7}
  one_of LAB_MASTERS 1 3 5
  one_of LAB_ETCD_HOSTS 0 1 3
  one_of LAB_EVENTS_ETCD 0 1
  one_of LAB_ADDRESS haproxy floating
  one_of LAB_CONTAINERD system 1.7
  if [[ $LAB_FLAVOUR == openshift ]]; then
    [[ $LAB_SHAPE:$LAB_KUBERNETES:$LAB_ETCD_HOSTS:$LAB_ADDRESS == light:1.34:0:haproxy ]] ||
      die "the OpenShift flavour has only the light shape, with Kubernetes 1.34, haproxy and no etcd hosts"
    [[ $LAB_ETCD != 3.4 ]] || die "the OpenShift flavour needs etcd 3.5 or later"
  fi
  [[ $LAB_FLAVOUR != units || $LAB_SHAPE:$LAB_ETCD_HOSTS == light:0 ]] || die "the units flavour has only the light shape, with no etcd hosts"
  [[ $LAB_FLAVOUR != debian || $LAB_SHAPE:$LAB_ETCD_HOSTS == light:[13] ]] || die "the debian flavour has only the light shape, with 1 or 3 etcd hosts"
  [[ $LAB_EVENTS_ETCD == 0 ]] || is_kubespray || die "only the kubespray flavour has an etcd for Events"
  [[ $LAB_SHAPE:$LAB_ETCD != production:3.4 ]] || die "kubeadm cannot start etcd 3.4 by itself: use LAB_SHAPE=light"
}

# one_of VARIABLE VALUE...
one_of() { [[ " ${*:2} " == *" ${!1} "* ]] || die "$1 is '${!1}'; it must be one of: ${*:2}"; }

save_settings() {
  local name
  for name in LAB_{FLAVOUR,SHAPE,KUBERNETES,ETCD,MASTERS,ETCD_HOSTS,EVENTS_ETCD,ADDRESS,VAR_SIZE,CONTAINERD,TOOLS}; do
    printf '%s=%q\n' "$name" "${!name}"
  done >"$LAB/lab.env"
}

# is_stacked is true if kubeadm itself runs etcd on the masters.
is_stacked() { ((LAB_ETCD_HOSTS == 0)) && ! is_kubespray; }

is_production() { [[ $LAB_SHAPE == production ]]; }

need_nodes() {
  local name
  for name; do
    [[ $name != operator && -n ${IP[$name]:-} && -d $LAB/$name ]] || die "the lab has no node named '$name'"
  done
}
