# shellcheck shell=bash
# The operator's machine: this one's files, on the lab's network, with a home of its own.

make_operator() {
  local home=$LAB/operator
  mkdir -p "$home/.ssh"
  ssh-keygen -qN '' -C operator -t ed25519 -f "$home/.ssh/id_ed25519"
  echo 'User core' >"$home/.ssh/config"
  hosts_file >"$home/hosts"
  # OpenSSH finds ~/.ssh through the password file, not through HOME.
  echo "root:x:0:0::$home:/bin/bash" >"$home/passwd"
}

# run replaces the shell, so that a signal sent to `lab run` reaches the command itself.
run() {
  local home=$LAB/operator
  # shellcheck disable=SC2016 # The inner shell expands these.
  exec nsenter --net="/run/netns/$ID-operator" unshare --mount --propagation slave bash -c \
    'mount --bind "$0/hosts" /etc/hosts && mount --bind "$0/passwd" /etc/passwd && exec "$@"' "$home" \
    env --unset={http_proxy,https_proxy,HTTP_PROXY,HTTPS_PROXY,SSH_AUTH_SOCK} \
    HOME="$home" KUBECONFIG="$home/kubeconfig" PATH="$KUBE_BIN:$BIN:$ETCD_BIN:$PATH" "$@"
}

operator_kubectl() (run kubectl "$@")
