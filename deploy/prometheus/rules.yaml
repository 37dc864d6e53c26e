# For an hourly backup and a weekly drill. Each alert has the cluster_name of its series, if they have one.
groups:
- name: etcd-restore
  rules:
  - alert: EtcdBackupStale
    # The second half of the expression catches a schedule that has never succeeded.
    expr: |
      time() - etcd_restore_backup_last_success_timestamp_seconds > 3 * 3600
      or etcd_restore_backup_last_attempt_timestamp_seconds unless etcd_restore_backup_last_success_timestamp_seconds
    for: 10m
    labels: {severity: critical}
    annotations:
      summary: There is no good etcd backup from the last 3 hours.
  - alert: EtcdBackupFailing
    expr: etcd_restore_backup_last_attempt_succeeded == 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The latest etcd backup failed. Read its log.
  - alert: EtcdBackupSuspect
    expr: etcd_restore_backup_last_suspect == 1
    labels: {severity: warning}
    annotations:
      summary: The latest etcd backup is suspect, so it may lack data. etcd-restore list says why.
  - alert: EtcdBackupCannotRebuild
    expr: etcd_restore_backup_rebuild_gaps > 0
    labels: {severity: warning}
    annotations:
      summary: The latest etcd backup cannot rebuild a lost master. etcd-restore inspect says what it lacks.
  - alert: EtcdBackupMetricsMissing
    # absent() sees nothing while any cluster reports, so the second half looks for a cluster that did within a day.
    expr: |
      absent(etcd_restore_backup_last_attempt_timestamp_seconds)
      or count by (cluster_name) (max_over_time(etcd_restore_backup_last_attempt_timestamp_seconds[1d]))
        unless count by (cluster_name) (etcd_restore_backup_last_attempt_timestamp_seconds)
    for: 2h
    labels: {severity: critical}
    annotations:
      summary: The etcd backups report no metrics.
  - alert: EtcdDrillFailing
    expr: etcd_restore_drill_last_attempt_succeeded == 0 or time() - etcd_restore_drill_last_success_timestamp_seconds > 8 * 86400
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The latest drill of an etcd backup failed, or none has passed for 8 days.
- name: etcd-restore-follow
  rules:
  - alert: EtcdChangeLogBehind
    expr: etcd_restore_follow_lag_seconds > 60
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: The change log is over a minute behind etcd. Read the follower's log.
  - alert: EtcdChangeLogStopped
    # This alert does not fire where no follower has run recently.
    expr: count by (cluster_name) (max_over_time(etcd_restore_follow_revision[1d])) unless count by (cluster_name) (etcd_restore_follow_revision)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: etcd-restore follow has stopped reporting metrics.
  - alert: EtcdChangeLogWithoutBase
    expr: time() - etcd_restore_follow_base_timestamp_seconds > 86400
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: The change log has no base backup from the last day.
  - alert: EtcdChangeLogBaseSuspect
    expr: etcd_restore_follow_base_suspect == 1
    labels: {severity: warning}
    annotations:
      summary: The change log's newest base backup is suspect, so it may lack data. etcd-restore list says why.
