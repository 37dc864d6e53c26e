# shellcheck shell=bash
# A node's systemd. The units of sshd and containerd are this machine's, unchanged.

write_units() {
  local etc=$1/etc/systemd unit
  mkdir -p "$etc"/{system/multi-user.target.wants,system-generators}
  # Whatever else this machine's packages start at boot could change the kernel, which the nodes share with it.
  for unit in /usr/lib/systemd/system/{sysinit,sockets,timers,basic,local-fs,multi-user}.target.wants/*; do
    case ${unit##*/} in
      '*' | systemd-journald.service | systemd-journald.socket | systemd-journald-dev-log.socket | systemd-journal-flush.service) ;;
      *) ln -sf /dev/null "$etc/system/${unit##*/}" ;;
    esac
  done
  for unit in /usr/lib/systemd/system-generators/*; do ln -s /dev/null "$etc/system-generators/${unit##*/}"; done
  mkdir -p "$1/opt/usr/lib/systemd"
  if [[ -d $LIB/../guest/$LAB_FLAVOUR ]]; then cp -r "$LIB/../guest/$LAB_FLAVOUR/." "$1"; fi
  for unit in ssh containerd kubelet; do
    ln -s "/usr/lib/systemd/system/$unit.service" "$etc/system/multi-user.target.wants"
  done
}

# start_systemd replaces process 1. It gets no means to set the clock, reboot or load modules for the whole machine.
start_systemd() {
  exec "${NODE_ENV[@]}" container=lab setpriv --bounding-set=-sys_time,-sys_boot,-sys_module \
    /usr/lib/systemd/systemd --unit=multi-user.target --log-target=journal --show-status=no
}
