apiVersion: batch/v1
kind: CronJob
metadata:
  name: etcd-backup
spec:
  schedule: "17 * * * *"
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 900
  successfulJobsHistoryLimit: 3
  failedJobsHistoryLimit: 5
  jobTemplate:
    spec:
      # Less than the hour between backups, so that a stuck backup cannot delay the next.
      activeDeadlineSeconds: 2700
      # A new pod may land on a master whose etcd member is healthy.
      backoffLimit: 2
      template:
        metadata:
          labels:
            app.kubernetes.io/name: etcd-restore
        spec:
          serviceAccountName: etcd-restore
          automountServiceAccountToken: false
          enableServiceLinks: false
          restartPolicy: Never
          priorityClassName: system-cluster-critical
          # etcd is reached at the node's own address, whatever state the pod network is in.
          hostNetwork: true
          dnsPolicy: ClusterFirstWithHostNet
          tolerations:
          - {key: node-role.kubernetes.io/control-plane, operator: Exists}
          - {key: node-role.kubernetes.io/master, operator: Exists}
          - {key: node.kubernetes.io/unschedulable, operator: Exists}
          securityContext:
            # The keys belong to root. The pod needs to be their owner, and no capability.
            runAsUser: 0
            seccompProfile: {type: RuntimeDefault}
          containers:
          - name: backup
            image: etcd-restore
            imagePullPolicy: IfNotPresent
            args: [backup, --local]
            # ETCD_RESTORE_TO, ETCD_RESTORE_RECIPIENT, any other flag's variable, and the bucket's credentials.
            # A bucket is refused unless there is a recipient, or ETCD_RESTORE_UNENCRYPTED=true.
            envFrom:
            - secretRef: {name: etcd-restore}
            env:
            - {name: ETCD_RESTORE_HOST_ROOT, value: /host}
            terminationMessagePolicy: FallbackToLogsOnError
            securityContext:
              allowPrivilegeEscalation: false
              readOnlyRootFilesystem: true
              capabilities: {drop: [ALL]}
            # docs/figures.md has the measurements. A drill needs more.
            resources:
              requests: {cpu: 500m, memory: 192Mi}
            volumeMounts:
            # /host has what it takes to rebuild a master: the static pods' files and the kubelet's settings.
            - {name: etc, mountPath: /host/etc, readOnly: true}
            # Without the propagation, this mount would keep other pods' volumes from being released.
            - {name: kubelet, mountPath: /host/var/lib/kubelet, readOnly: true, mountPropagation: HostToContainer}
            # This is for --cacert, --cert and --key.
            - {name: kubernetes, mountPath: /etc/kubernetes, readOnly: true}
            - {name: scratch, mountPath: /tmp}
          volumes:
          - name: etc
            hostPath: {path: /etc, type: Directory}
          - name: kubelet
            hostPath: {path: /var/lib/kubelet, type: Directory}
          - name: kubernetes
            hostPath: {path: /etc/kubernetes, type: Directory}
          - name: scratch
            emptyDir: {}
