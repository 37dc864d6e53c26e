rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
- name: hourly successes are quiet
  interval: 1m
  input_series:
  - {series: etcd_restore_backup_last_success_timestamp_seconds, values: 0+60x300}
  - {series: etcd_restore_backup_last_attempt_timestamp_seconds, values: 0+60x300}
  - {series: etcd_restore_backup_last_attempt_succeeded, values: 1+0x300}
  - {series: etcd_restore_backup_last_suspect, values: 0+0x300}
  - {series: etcd_restore_drill_last_attempt_succeeded, values: 1+0x300}
  - {series: etcd_restore_drill_last_success_timestamp_seconds, values: 0+0x300}
  promql_expr_test:
  - {expr: ALERTS, eval_time: 5h, exp_samples: []}

- name: one cluster's schedule stops, and another's has never succeeded
  interval: 1m
  input_series:
  - {series: 'etcd_restore_backup_last_success_timestamp_seconds{cluster="stopped"}', values: 0+0x300}
  - {series: 'etcd_restore_backup_last_attempt_timestamp_seconds{cluster="stopped"}', values: 0+0x300}
  - {series: 'etcd_restore_backup_last_attempt_timestamp_seconds{cluster="new"}', values: 0+60x300}
  - {series: 'etcd_restore_backup_last_attempt_succeeded{cluster="new"}', values: 0+0x300}
  promql_expr_test:
  - expr: count by (alertname, cluster) (ALERTS{alertstate="firing"})
    eval_time: 2h
    exp_samples:
    - {labels: '{alertname="EtcdBackupStale", cluster="new"}', value: 1}
    - {labels: '{alertname="EtcdBackupFailing", cluster="new"}', value: 1}
  - expr: count by (cluster) (ALERTS{alertname="EtcdBackupStale", alertstate="firing"})
    eval_time: 3h15m
    exp_samples:
    - {labels: '{cluster="new"}', value: 1}
    - {labels: '{cluster="stopped"}', value: 1}

- name: a suspect backup with a gap, a failed drill, and no report of attempts
  interval: 1m
  input_series:
  - {series: etcd_restore_backup_last_suspect, values: 1+0x300}
  - {series: etcd_restore_drill_last_attempt_succeeded, values: 0+0x300}
  - {series: etcd_restore_backup_rebuild_gaps, values: 1+0x300}
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 3h
    exp_samples:
    - {labels: '{alertname="EtcdBackupSuspect"}', value: 1}
    - {labels: '{alertname="EtcdDrillFailing"}', value: 1}
    - {labels: '{alertname="EtcdBackupCannotRebuild"}', value: 1}
    - {labels: '{alertname="EtcdBackupMetricsMissing"}', value: 1}

- name: a follower keeps up, falls behind and stops
  interval: 1m
  input_series:
  - {series: etcd_restore_follow_lag_seconds, values: 3+0x9 70+60x9}
  - {series: etcd_restore_follow_revision, values: 1+1x19}
  - {series: etcd_restore_follow_base_timestamp_seconds, values: 0+0x19}
  promql_expr_test:
  - {expr: 'ALERTS{alertstate="firing"}', eval_time: 9m, exp_samples: []}
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 15m
    exp_samples: [{labels: '{alertname="EtcdChangeLogBehind"}', value: 1}]
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 40m
    exp_samples: [{labels: '{alertname="EtcdChangeLogStopped"}', value: 1}]

- name: a follower takes a suspect base
  interval: 1m
  input_series:
  - {series: etcd_restore_follow_base_suspect, values: 0+0x4 1+0x4}
  promql_expr_test:
  - {expr: 'ALERTS{alertstate="firing"}', eval_time: 3m, exp_samples: []}
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 8m
    exp_samples: [{labels: '{alertname="EtcdChangeLogBaseSuspect"}', value: 1}]

- name: a healthy cluster hides neither a silent one nor a failing one
  interval: 1m
  input_series:
  - {series: 'etcd_restore_backup_last_attempt_timestamp_seconds{cluster_name="healthy"}', values: 0+60x300}
  - {series: 'etcd_restore_backup_last_success_timestamp_seconds{cluster_name="healthy"}', values: 0+60x300}
  - {series: 'etcd_restore_backup_last_attempt_succeeded{cluster_name="healthy"}', values: 1+0x300}
  - {series: 'etcd_restore_follow_revision{cluster_name="healthy", instance="old"}', values: 1+1x9}
  - {series: 'etcd_restore_follow_revision{cluster_name="healthy", instance="new"}', values: 1+1x300}
  - {series: 'etcd_restore_backup_last_attempt_timestamp_seconds{cluster_name="silent"}', values: 0+60x9}
  - {series: 'etcd_restore_backup_last_success_timestamp_seconds{cluster_name="silent"}', values: 0+60x9}
  - {series: 'etcd_restore_follow_revision{cluster_name="silent"}', values: 1+1x9}
  - {series: 'etcd_restore_backup_last_attempt_timestamp_seconds{cluster_name="failing"}', values: 0+60x300}
  - {series: 'etcd_restore_backup_last_attempt_succeeded{cluster_name="failing"}', values: 0+0x300}
  promql_expr_test:
  - expr: count by (alertname, cluster_name) (ALERTS{alertstate="firing"})
    eval_time: 3h
    exp_samples:
    - {labels: '{alertname="EtcdBackupMetricsMissing", cluster_name="silent"}', value: 1}
    - {labels: '{alertname="EtcdChangeLogStopped", cluster_name="silent"}', value: 1}
    - {labels: '{alertname="EtcdBackupStale", cluster_name="failing"}', value: 1}
    - {labels: '{alertname="EtcdBackupFailing", cluster_name="failing"}', value: 1}
