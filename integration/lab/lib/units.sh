# shellcheck shell=bash
# The two flavours that have no kubelet: a control plane that is all units, and Debian's own etcd with no Kubernetes.

# make_unit_host NAME boots a host that has no kubelet.
make_unit_host() {
  make_rootfs "$1"
  find "$LAB/$1"/{etc,opt/usr/lib}/systemd -name 'kubelet.service*' -prune -exec rm -r {} +
  [[ $LAB_FLAVOUR != debian ]] || unpack_debian_etcd "$1"
  boot "$1"
}

add_etcd_user() {
  echo etcd:x:999:999::/var/lib/etcd/:/usr/sbin/nologin >>"$LAB/$1/etc/passwd"
  echo etcd:x:999: >>"$LAB/$1/etc/group"
}

# write_service NAME UNIT COMMAND SETTING...
write_service() {
  printf '%s\n' '[Service]' "${@:4}" "ExecStart=$3" '' '[Install]' WantedBy=multi-user.target >"$LAB/$1/etc/systemd/system/$2.service"
}

# enable_services NAME UNIT... returns once they have started, which for etcd takes a quorum.
enable_services() {
  node "$1" sh -c 'systemctl daemon-reload && systemctl enable --now "$@"' - "${@:2}" >>"$LAB/$1.log" 2>&1 || die "${*:2} did not start on $1:" "$(tail -n 5 "$LAB/$1.log")"
}

# The layout is that of a cluster which was set up by hand: every flag is in a unit, etcd has no TLS, the keys are in
# /var/lib/kubernetes, and no administrator's kubeconfig is on a master. kubeadm only makes the keys.
up_units() {
  on_all make_unit_host
  on_all write_kubeadm_config
  make_shared_secrets
  on_all write_control_plane_units
  on_all enable_services etcd kube-{apiserver,controller-manager,scheduler}
  on_all await_api
}

write_control_plane_units() {
  local master program peers='' keys=/var/lib/kubernetes etc=$LAB/$1/etc/kubernetes next=$' \\\n  '
  phase "$1" certs all
  phase "$1" kubeconfig all
  sed -i "s|server: .*|server: https://${IP[$1]}:6443|" "$etc"/*.conf
  [[ $1 != master-0 ]] || cp "$etc/super-admin.conf" "$LAB/operator/kubeconfig"
  mkdir "$LAB/$1$keys"
  cp "$etc"/{pki/{ca,apiserver}.{crt,key},pki/sa.{key,pub},enc/encryption.yaml,controller-manager.conf,scheduler.conf} "$LAB/$1$keys"
  rm -r "$etc"
  cp "$ETCD_BIN/etcd" "$LAB/$1/opt/lab"
  for program in kube-{apiserver,controller-manager,scheduler}; do ln -s "/opt/kubernetes/$program" "$LAB/$1/opt/lab"; done
  for master in "${MASTERS[@]}"; do peers+=,controller${master##*-}=http://${IP[$master]}:2380; done
  write_service "$1" etcd "/usr/local/bin/etcd$next--name controller${1##*-}$next--data-dir=/var/lib/etcd$next--initial-cluster ${peers#,}\
$next--initial-advertise-peer-urls http://${IP[$1]}:2380 --listen-peer-urls http://${IP[$1]}:2380\
$next--advertise-client-urls http://${IP[$1]}:2379 --listen-client-urls http://${IP[$1]}:2379,http://127.0.0.1:2379" Type=notify Restart=on-failure RestartSec=5
  write_service "$1" kube-apiserver "/usr/local/bin/kube-apiserver$next--etcd-servers=http://127.0.0.1:2379$next--authorization-mode=Node,RBAC\
$next--client-ca-file=$keys/ca.crt --tls-cert-file=$keys/apiserver.crt --tls-private-key-file=$keys/apiserver.key\
$next--service-account-key-file=$keys/sa.pub --service-account-signing-key-file=$keys/sa.key --service-account-issuer='https://kubernetes.default'\
$next--encryption-provider-config=$keys/encryption.yaml --service-cluster-ip-range=10.96.0.0/12" Restart=on-failure RestartSec=5
  write_service "$1" kube-controller-manager "/usr/local/bin/kube-controller-manager$next--kubeconfig=$keys/controller-manager.conf\
$next--root-ca-file=$keys/ca.crt --service-account-private-key-file=$keys/sa.key --use-service-account-credentials\
$next--flex-volume-plugin-dir=/var/lib/kubelet/volume-plugins" Restart=on-failure RestartSec=5
  write_service "$1" kube-scheduler "/usr/local/bin/kube-scheduler --kubeconfig=$keys/scheduler.conf" Restart=on-failure RestartSec=5
}

up_debian() { on_each start_debian_member "${ETCD_HOSTS[@]}"; }

# A node's /usr is read-only, so dpkg cannot install there. This does what the package and its scripts do.
unpack_debian_etcd() {
  local root=$LAB/$1
  dpkg-deb -x "$LAB_TOOLS"/debian/etcd-server_*.deb "$root/tmp/package"
  # Debian 12 has the unit in /lib, and later releases in /usr/lib.
  if [[ -d $root/tmp/package/lib ]]; then cp -r "$root/tmp/package/lib" "$root/opt/usr"; fi
  cp -r "$root/tmp/package/usr" "$root/opt"
  cp -r "$root/tmp/package/etc/default" "$root/etc"
  rm -r "$root/tmp/package"
  add_etcd_user "$1"
  install -d -m 700 -o 999 -g 999 "$root/var/lib/etcd"
}

# A lone member keeps the package's settings.
start_debian_member() {
  local host peers=''
  make_unit_host "$1"
  for host in "${ETCD_HOSTS[@]}"; do peers+=,$host=http://${IP[$host]}:2380; done
  ((LAB_ETCD_HOSTS == 1)) || cat >>"$LAB/$1/etc/default/etcd" <<ENV
ETCD_LISTEN_PEER_URLS="http://${IP[$1]}:2380"
ETCD_LISTEN_CLIENT_URLS="http://${IP[$1]}:2379,http://localhost:2379"
ETCD_INITIAL_ADVERTISE_PEER_URLS="http://${IP[$1]}:2380"
ETCD_ADVERTISE_CLIENT_URLS="http://${IP[$1]}:2379"
ETCD_INITIAL_CLUSTER="${peers#,}"
ENV
  enable_services "$1" etcd
}
