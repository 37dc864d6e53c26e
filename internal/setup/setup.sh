# shellcheck shell=sh

# The kubelet's unit and its drop-ins may be among the new files, and it must start at the next boot too.
enable_kubelet() {
  systemctl daemon-reload
  systemctl is-enabled kubelet >/dev/null || systemctl enable kubelet
}

# stop_containers ENDPOINT [POD] stops a pod's containers, or all. They get time to end, in which keepalived gives up its address.
stop_containers() {
  use_endpoint "$1"
  if command -v crictl >/dev/null; then
    containers=$(cri ps -q ${2:+--label "io.kubernetes.pod.name=$2"})
    for container in $containers; do cri stop --timeout 10 "$container" >/dev/null; done
  else
    containers=$(containerd containers ls -q "labels.\"io.cri-containerd.kind\"==container${2:+,labels.\"io.kubernetes.pod.name\"==\"$2\"}")
    for container in $containers; do containerd tasks kill "$container" 2>/dev/null || :; done # One that has exited has no task.
  fi
}

# stop_everything ENDPOINT is for a host that goes back to being blank. Its kubelet would start the pods again.
stop_everything() { systemctl stop kubelet; stop_containers "$1"; }

# A blank host's kubelet keeps failing until it has a configuration, as it did before the run.
reset_kubelet() { systemctl daemon-reload; systemctl restart kubelet || :; }
