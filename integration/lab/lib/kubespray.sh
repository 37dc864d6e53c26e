# shellcheck shell=bash
# kubespray's default layout, in either shape: kubeadm's three pods over etcd.service, on the masters or on hosts of their own.
# kubespray itself is not run. The paths, names, owners and timeouts are its own.

ETCD_SSL=/etc/ssl/etcd/ssl

is_kubespray() { [[ $LAB_FLAVOUR == kubespray ]]; }

# kubespray_etcd_config NAME prints the etcd section of kubeadm's configuration.
kubespray_etcd_config() {
  echo "external: {endpoints: [$(member_urls '"https://%s:2379"')], caFile: $ETCD_SSL/ca.pem, certFile: $ETCD_SSL/node-$1.pem, keyFile: $ETCD_SSL/node-$1-key.pem}"
}

# member_urls FORMAT [SEPARATOR]
member_urls() {
  local host
  # shellcheck disable=SC2059 # The callers' formats are constants.
  for host in "${MEMBERS[@]}"; do printf "$1\n" "${IP[$host]}"; done | paste -sd"${2:-,}"
}

events_override() { ((LAB_EVENTS_ETCD == 0)) || echo "etcd-servers-overrides=/events#$(member_urls 'https://%s:2383' ';')"; }

write_kubespray_kubelet() {
  local dir=$LAB/$1/etc/kubernetes
  mkdir "$dir/ssl"
  ln -s ssl "$dir/pki"
  cat >"$dir/kubelet.env" <<ENV
KUBELET_ADDRESS="--node-ip=${IP[$1]}"
KUBELET_HOSTNAME="--hostname-override=$1"
KUBELET_ARGS="--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf \\
--config=/etc/kubernetes/kubelet-config.yaml \\
--kubeconfig=/etc/kubernetes/kubelet.conf"
ENV
  cat >"$dir/kubelet-config.yaml" <<YAML
$(kubelet_config)
authentication: {x509: {clientCAFile: /etc/kubernetes/ssl/ca.crt}}
clusterDNS: [10.96.0.10]
clusterDomain: cluster.local
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
rotateCertificates: true
staticPodPath: /etc/kubernetes/manifests
YAML
}

start_kubespray_etcd() {
  local host
  on_each make_unit_host "${ETCD_HOSTS[@]}"
  make_etcd_certificates
  for host in "${MASTERS[@]}" "${ETCD_HOSTS[@]}"; do
    add_etcd_user "$host"
    mkdir -p "$LAB/$host${ETCD_SSL%/*}"
    cp -r "$LAB/operator/etcd" "$LAB/$host$ETCD_SSL"
    [[ $host == "${MEMBERS[0]}" ]] || rm "$LAB/$host$ETCD_SSL/ca-key.pem"
    chown -R 999:0 "$LAB/$host$ETCD_SSL"
    chmod -R go= "$LAB/$host$ETCD_SSL"
  done
  on_each start_kubespray_member "${MEMBERS[@]}"
}

make_etcd_certificates() (
  local host name new=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650)
  mkdir "$LAB/operator/etcd"
  cd "$LAB/operator/etcd" || exit
  "${new[@]}" -subj /CN=etcd-ca -keyout ca-key.pem -out ca.pem 2>/dev/null
  for name in "${MEMBERS[@]/#/member-}" "${MEMBERS[@]/#/admin-}" "${MASTERS[@]/#/node-}"; do
    host=${name#*-}
    "${new[@]}" -CA ca.pem -CAkey ca-key.pem -subj "/CN=etcd-$name" -keyout "$name-key.pem" -out "$name.pem" \
      -addext basicConstraints=CA:FALSE -addext extendedKeyUsage=clientAuth,serverAuth -addext "subjectAltName=DNS:$host,IP:${IP[$host]},IP:127.0.0.1" 2>/dev/null
  done
)

start_kubespray_member() {
  cp "$ETCD_BIN/etcd" "$LAB/$1/opt/lab"
  start_kubespray_unit "$1" '' 2379 2380
  ((LAB_EVENTS_ETCD == 0)) || start_kubespray_unit "$1" -events 2383 2382
}

# start_kubespray_unit NAME SUFFIX CLIENT-PORT PEER-PORT
start_kubespray_unit() {
  local i name peers='' own=$ETCD_SSL/member-$1
  for i in "${!MEMBERS[@]}"; do
    peers+=,etcd$((i + 1))$2=https://${IP[${MEMBERS[i]}]}:$4
    [[ ${MEMBERS[i]} != "$1" ]] || name=etcd$((i + 1))$2
  done
  cat >"$LAB/$1/etc/etcd$2.env" <<ENV
ETCD_NAME=$name
ETCD_DATA_DIR=/var/lib/etcd$2
ETCD_ADVERTISE_CLIENT_URLS=https://${IP[$1]}:$3
ETCD_LISTEN_CLIENT_URLS=https://${IP[$1]}:$3,https://127.0.0.1:$3
ETCD_INITIAL_ADVERTISE_PEER_URLS=https://${IP[$1]}:$4
ETCD_LISTEN_PEER_URLS=https://${IP[$1]}:$4
ETCD_INITIAL_CLUSTER=${peers#,}
ETCD_INITIAL_CLUSTER_STATE=new
ETCD_INITIAL_CLUSTER_TOKEN=k8s_etcd
ETCD_ELECTION_TIMEOUT=5000
ETCD_HEARTBEAT_INTERVAL=250
ETCD_QUOTA_BACKEND_BYTES=2147483648
ETCD_PROXY=off

ETCD_TRUSTED_CA_FILE=$ETCD_SSL/ca.pem
ETCD_CERT_FILE=$own.pem
ETCD_KEY_FILE=$own-key.pem
ETCD_CLIENT_CERT_AUTH=true
ETCD_PEER_TRUSTED_CA_FILE=$ETCD_SSL/ca.pem
ETCD_PEER_CERT_FILE=$own.pem
ETCD_PEER_KEY_FILE=$own-key.pem
ETCD_PEER_CLIENT_CERT_AUTH=True

ETCDCTL_ENDPOINTS=https://127.0.0.1:$3
ETCDCTL_CACERT=$ETCD_SSL/ca.pem
ETCDCTL_CERT=$ETCD_SSL/admin-$1.pem
ETCDCTL_KEY=$ETCD_SSL/admin-$1-key.pem
ENV
  chmod 640 "$LAB/$1/etc/etcd$2.env"
  write_service "$1" "etcd$2" /usr/local/bin/etcd Type=notify User=root "EnvironmentFile=/etc/etcd$2.env" NotifyAccess=all Restart=always RestartSec=10s
  enable_services "$1" "etcd$2"
}
