# shellcheck shell=bash
# A node's root filesystem, $LAB/NAME. Its /usr is this machine's, read-only, with its /opt/usr laid over it at boot.

make_rootfs() {
  local root=$LAB/$1 link
  if is_production; then make_disks "$1"; fi
  mkdir -p "$root"/{usr,proc,sys,dev,run,tmp,root,opt/{lab,tools,kubernetes,usr/lib/modules},home/core/.ssh,var/{log/journal,tmp,lib/kubelet}} \
    "$root"/etc/{ssh,pam.d,containerd,cni/net.d,ssl/certs,kubernetes/manifests,lab}
  chmod 1777 "$root/tmp" "$root/var/tmp"
  for link in bin sbin lib lib64; do ln -s "usr/$link" "$root/$link"; done
  ln -s ../run "$root/var/run"
  cp -a /etc/alternatives "$root/etc"
  cp -L /etc/{ld.so.cache,os-release} "$root/etc"
  if [[ -f /etc/protocols ]]; then cp /etc/protocols "$root/etc"; fi
  hosts_file >"$root/etc/hosts"
  : >"$root/etc/resolv.conf"
  echo "nameserver ${IP[operator]}" >"$root/etc/lab/resolv.conf" # CoreDNS wants a server to forward to. Nothing listens there.
  tr -d - </proc/sys/kernel/random/uuid >"$root/etc/machine-id"
  write_accounts "$root"
  write_sshd_config "$1"
  write_runtime_config "$root"
  write_units "$root"
  # This kubelet does not take "none" without cgroupsPerQOS, and kubeadm would drop an empty list from the configuration.
  if [[ $LAB_KUBERNETES == 1.30 ]]; then
    mkdir "$root/etc/default"
    echo KUBELET_EXTRA_ARGS=--enforce-node-allocatable= >"$root/etc/default/kubelet"
  fi
  ln -st "$root/opt/lab" /opt/tools/crictl /opt/kubernetes/{kubelet,kubectl}
  if [[ $LAB_CONTAINERD != system ]]; then
    mkdir "$root/opt/usr/bin"
    ln -s "/opt/tools/containerd-$LAB_CONTAINERD" "$root/opt/usr/bin/containerd"
  fi
  [[ $LAB_FLAVOUR == openshift ]] || ln -st "$root/opt/lab" /opt/kubernetes/{kubeadm,kube-proxy}
  if is_kubespray && [[ $1 != etcd-* ]]; then write_kubespray_kubelet "$1"; fi
}

write_accounts() {
  local etc=$1/etc
  printf '%s\n' root:x:0:0::/root:/bin/bash sshd:x:100:65534::/run/sshd:/bin/false core:x:1000:1000::/home/core:/bin/bash >"$etc/passwd"
  printf '%s\n' root:x:0: core:x:1000: nogroup:x:65534: >"$etc/group"
  printf '%s\n' 'root:*:1::::::' 'core:*:1::::::' >"$etc/shadow"
  printf '%s required pam_permit.so\n' auth account session >"$etc/pam.d/other"
  printf '%s\n' 'Defaults secure_path=/usr/local/bin:/usr/sbin:/usr/bin' 'core ALL=(ALL) NOPASSWD: ALL' >"$etc/sudoers"
}

# sshd has two host keys and the operator knows only one, as is common.
write_sshd_config() {
  local root=$LAB/$1 type
  cp "$LAB/operator/.ssh/id_ed25519.pub" "$root/home/core/.ssh/authorized_keys"
  chown -R 1000:1000 "$root/home/core"
  for type in ed25519 ecdsa; do ssh-keygen -qN '' -C '' -t "$type" -f "$root/etc/ssh/ssh_host_${type}_key"; done
  echo "$1,${IP[$1]} $(cut -d' ' -f1,2 "$root/etc/ssh/ssh_host_ed25519_key.pub")" >>"$LAB/operator/.ssh/known_hosts"
  printf '%s\n' 'PasswordAuthentication no' 'PermitRootLogin no' 'Subsystem sftp internal-sftp' >"$root/etc/ssh/sshd_config"
}

write_runtime_config() {
  echo 'runtime-endpoint: unix:///run/containerd/containerd.sock' >"$1/etc/crictl.yaml"
  # The light shape has no pod network: this file only lets nodes become Ready, and pods need hostNetwork.
  is_production || echo '{"cniVersion":"0.4.0","name":"lab","type":"loopback"}' >"$1/etc/cni/net.d/lab.conf"
  cat >"$1/etc/containerd/config.toml" <<TOML
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "lab.invalid/pause:3.10"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
TOML
}
