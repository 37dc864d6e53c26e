# shellcheck shell=bash
# One network namespace for each host, and one for the switch that joins them.

make_network() {
  ip netns add "$ID-switch"
  ip -n "$ID-switch" link add br0 up type bridge mcast_snooping 0
  add_host_network operator
}

add_host_network() {
  [[ ! -e /run/netns/$ID-$1 ]] || return 0
  ip netns add "$ID-$1"
  # The card keeps its hardware address across a reboot, or the other hosts would go on sending to the old one.
  ip -n "$ID-switch" link add "$1" up master br0 type veth peer eth0 address "$(printf '02:00:00:00:00:%02x' "${IP[$1]##*.}")" netns "$ID-$1"
  ip -n "$ID-$1" addr add "${IP[$1]}/24" dev eth0
  ip -n "$ID-$1" link set lo up
  ip -n "$ID-$1" link set eth0 up
  ip -n "$ID-$1" route add default dev eth0 # Kubernetes wants a default route; this one leads nowhere.
}

remove_host_network() {
  [[ -e /run/netns/$ID-$1 ]] || return 0
  # The kernel would take its time to delete the cable with the namespace.
  ip -n "$ID-switch" link del "$1" 2>/dev/null || true
  ip netns del "$ID-$1"
}

remove_network() {
  local host
  for host in "${!IP[@]}" switch; do remove_host_network "$host"; done
}

# set_link NAME up|down acts on the switch's end, so that the node keeps its routes.
set_link() { ip -n "$ID-switch" link set "$1" "$2"; }

hosts_file() {
  local host
  echo "127.0.0.1 localhost"
  for host in "${!IP[@]}"; do echo "${IP[$host]} $host"; done | sort -V
}
