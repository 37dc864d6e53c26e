# shellcheck shell=bash
# What a kubelet needs to run inside a node of the lab, in either flavour.

# kubelet_config [FEATURE-GATE]
kubelet_config() {
  cat <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: [none]
failSwapOn: false
featureGates: {KubeletInUserNamespace: true${1:+, $1: true}}
volumePluginDir: /var/lib/kubelet/volume-plugins
YAML
  if is_production; then
    echo 'resolvConf: /etc/lab/resolv.conf'
    return
  fi
  # A light node has this machine's disk, however full that is.
  cat <<YAML
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: 0%, imagefs.available: 0%, nodefs.inodesFree: 0%}
YAML
}
