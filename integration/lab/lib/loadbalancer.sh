# shellcheck shell=bash
# The static pods that hold the API's virtual address.

# write_load_balancer NODE NAMESPACE
write_load_balancer() {
  local etc=$LAB/$1/etc
  if [[ $LAB_ADDRESS == haproxy ]]; then
    write_keepalived_config "$1" ''
    write_haproxy_config "$1"
    network_pod haproxy "$2" '[haproxy, -db, -f, /conf/haproxy.conf]' >"$etc/kubernetes/manifests/haproxy.yaml"
  else
    write_floating_config "$1"
  fi
  network_pod keepalived "$2" '[keepalived, -nlP, -f, /conf/keepalived.conf]' >"$etc/kubernetes/manifests/keepalived.yaml"
}

# write_keepalived_config NODE MORE-SETTINGS
write_keepalived_config() {
  cat >>"$LAB/$1/etc/lab/keepalived.conf" <<CONF
vrrp_instance api {
  interface eth0
  virtual_router_id 51
  priority $((150 - ${1##*-}))
  virtual_ipaddress {
    $VIP/24
  }
$2
}
CONF
}

# kube-vip holds the address only while it can renew a lease through its own API server.
# While the API is down no master has it, so packets to it get no answer.
write_floating_config() {
  cat >"$LAB/$1/etc/lab/keepalived.conf" <<CONF
vrrp_script ready {
  script "/usr/bin/curl -fsk -o /dev/null --max-time 2 https://127.0.0.1:6443/readyz"
  user root
  interval 1
  timeout 3
  fall 3
  init_fail
}
CONF
  write_keepalived_config "$1" $'  nopreempt\n  track_script {\n    ready\n  }'
}

write_haproxy_config() {
  local etc=$LAB/$1/etc master
  cat >"$etc/lab/haproxy.conf" <<CONF
global
  maxconn 1000
defaults
  mode tcp
  timeout connect 2s
  timeout client 1h
  timeout server 1h
listen api
  bind :8443
  option httpchk GET /readyz
CONF
  # Rollouts restart API servers all the time. A connection that one refuses goes to the next at once.
  [[ $LAB_FLAVOUR != openshift ]] || echo '  option redispatch 1' >>"$etc/lab/haproxy.conf"
  for master in "${MASTERS[@]}"; do
    echo "  server $master ${IP[$master]}:6443 check check-ssl verify none inter 1s rise 1"
  done >>"$etc/lab/haproxy.conf"
}

# network_pod NAME NAMESPACE COMMAND runs a program from the node's /usr.
network_pod() {
  cat <<YAML
apiVersion: v1
kind: Pod
metadata: {name: $1, namespace: $2}
spec:
  hostNetwork: true
  containers:
  - name: $1
    image: lab.invalid/pause:3.10
    command: $3
    securityContext: {capabilities: {add: [NET_ADMIN, NET_RAW]}}
    volumeMounts: [{name: usr, mountPath: /usr, readOnly: true}, {name: conf, mountPath: /conf}, {name: users, mountPath: /etc/passwd, readOnly: true}]
  volumes: [{name: usr, hostPath: {path: /usr}}, {name: conf, hostPath: {path: /etc/lab}}, {name: users, hostPath: {path: /etc/passwd}}]
YAML
}
