# shellcheck shell=bash
# The keepalived and haproxy static pods, which hold the API's virtual address.

# write_load_balancer NODE NAMESPACE
write_load_balancer() {
  local etc=$LAB/$1/etc master
  cat >"$etc/lab/keepalived.conf" <<CONF
vrrp_instance api {
  interface eth0
  virtual_router_id 51
  priority $((150 - ${1##*-}))
  virtual_ipaddress {
    $VIP/24
  }
}
CONF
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
  network_pod keepalived "$2" '[keepalived, -nlP, -f, /conf/keepalived.conf]' >"$etc/kubernetes/manifests/keepalived.yaml"
  network_pod haproxy "$2" '[haproxy, -db, -f, /conf/haproxy.conf]' >"$etc/kubernetes/manifests/haproxy.yaml"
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
    volumeMounts: [{name: usr, mountPath: /usr, readOnly: true}, {name: conf, mountPath: /conf}]
  volumes: [{name: usr, hostPath: {path: /usr}}, {name: conf, hostPath: {path: /etc/lab}}]
YAML
}
