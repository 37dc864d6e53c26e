# shellcheck shell=bash
# One network namespace for each host, and one for the switch that joins them.

make_network() {
  local host
  ip netns add "$ID-switch"
  ip -n "$ID-switch" link add br0 up type bridge mcast_snooping 0
  for host in "${HOSTS[@]}" operator; do
    ip netns add "$ID-$host"
    ip -n "$ID-switch" link add "$host" up master br0 type veth peer eth0 netns "$ID-$host"
    ip -n "$ID-$host" addr add "${IP[$host]}/24" dev eth0
    ip -n "$ID-$host" link set lo up
    ip -n "$ID-$host" link set eth0 up
    ip -n "$ID-$host" route add default dev eth0 # Kubernetes wants a default route; this one leads nowhere.
  done
}

remove_network() {
  local host
  for host in switch "${!IP[@]}"; do
    if [[ -e /run/netns/$ID-$host ]]; then ip netns del "$ID-$host"; fi
  done
}

# set_link NAME up|down acts on the switch's end, so that the node keeps its routes.
set_link() { ip -n "$ID-switch" link set "$1" "$2"; }

hosts_file() {
  local host
  echo "127.0.0.1 localhost"
  for host in "${HOSTS[@]}" operator; do echo "${IP[$host]} $host"; done
}
