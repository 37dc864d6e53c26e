# The settings of etcd-backup.service and etcd-follow.service. The keys are the flags' names: see etcd-restore-backup(1).

# Choose one of these two.
# On a host outside the cluster, with a key and known_hosts in ~etcd-restore/.ssh:
#node: [core@master-0, core@master-1]
# On a master, with the drop-in /usr/share/etcd-restore/local.conf on both services:
#local: true

# A master's own disk is lost with it, so use a bucket there. Its credentials go in /etc/etcd-restore/environment.
to: /var/lib/etcd-backups
#to: s3://backups/prod

# Backups hold every Secret and the cluster's CA keys. Keep the private key somewhere else.
#recipient: /etc/etcd-restore/recipients.txt

keep-last: 24
keep-daily: 14

# The service's user must be able to write in this file's folder.
#metrics-file: /var/lib/prometheus/node-exporter/etcd-restore.prom
# Only follow uses this.
#listen: 127.0.0.1:9779
