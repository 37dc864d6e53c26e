# scripts/release runs nfpm in the folder of an archive, so the sources are paths in that.
name: etcd-restore
arch: ${PACKAGE_ARCH}
version: ${PACKAGE_VERSION}
version_schema: none
release: "1"
section: admin
maintainer: The etcd-restore authors
license: Apache-2.0
description: |-
  Back up and restore a Kubernetes control plane
  Takes verified backups of etcd and the masters' files, records every change
  in between, and restores or repairs a cluster over SSH.
contents:
- {src: etcd-restore, dst: /usr/bin/etcd-restore}
- {src: man/*.1.gz, dst: /usr/share/man/man1/}
- {src: completions/etcd-restore.bash, dst: /usr/share/bash-completion/completions/etcd-restore}
- {src: completions/etcd-restore.fish, dst: /usr/share/fish/vendor_completions.d/etcd-restore.fish}
- {src: completions/etcd-restore.zsh, dst: /usr/share/zsh/vendor-completions/_etcd-restore, packager: deb}
- {src: completions/etcd-restore.zsh, dst: /usr/share/zsh/site-functions/_etcd-restore, packager: rpm}
- {src: deploy/systemd/etcd-*, dst: /usr/lib/systemd/system/}
- {dst: /etc/etcd-restore, type: dir}
- {src: deploy/systemd/config.yaml, dst: /etc/etcd-restore/config.yaml, type: config|noreplace}
- {src: deploy/systemd/environment, dst: /etc/etcd-restore/environment, type: config|noreplace, file_info: {mode: 0600}}
- {dst: /usr/share/etcd-restore, type: dir}
- {src: deploy/systemd/local.conf, dst: /usr/share/etcd-restore/local.conf}
- {src: deploy/prometheus/rules.yaml, dst: /usr/share/etcd-restore/rules.yaml}
- {src: deploy/grafana/dashboard.json, dst: /usr/share/etcd-restore/dashboard.json}
- {src: sbom.cdx.json, dst: /usr/share/etcd-restore/sbom.cdx.json}
# The runbook is needed when little else works.
- {src: docs, dst: /usr/share/doc/etcd-restore, type: tree}
- {src: LICENSE, dst: /usr/share/doc/etcd-restore/copyright}
scripts:
  postinstall: deploy/package/postinstall
  preremove: deploy/package/preremove
  postremove: deploy/package/postremove
overrides:
  deb: {depends: [passwd]}
  rpm: {depends: [/usr/sbin/useradd]}
rpm:
  # The default is the name of the machine, which would differ between builds.
  buildhost: localhost
